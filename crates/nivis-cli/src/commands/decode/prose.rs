//! An ID explained for people.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::tz::TimeZone;
use nivis::Role;
use nivis::internal::{Explained, Trace, format_duration, when};

use super::Place;
use crate::diagram;

pub struct Prose {
    /// For the local time.
    pub zone: TimeZone,
    /// Whether to draw the bits.
    pub on_terminal: bool,
}

impl Prose {
    pub fn write(
        &self,
        out: &mut impl Write,
        explained: &Explained,
        place: Option<Place>,
    ) -> io::Result<()> {
        let Explained { decoded, generator, guess, holder, rivals } = explained;
        writeln!(out, "{}", decoded.id)?;
        let width = decoded.fields.iter().map(|(name, _)| name.len()).fold(10, Ord::max);
        let mut row = |name: &str, value: &dyn Display| writeln!(out, "  {name:width$}  {value}");
        if let Some(Place { file, line }) = place {
            row("found in", &format_args!("{file}, line {line}"))?;
        }
        if let Some(name) = generator {
            let doubt = if *guess == Some(true) { " (a guess)" } else { "" };
            row("generator", &format_args!("{name}{doubt}"))?;
        }
        let guess = if decoded.assumed { " (assumed; --layout names another)" } else { "" };
        row("layout", &format_args!("{}{guess}", decoded.layout))?;
        match decoded.time {
            None => row("time", &"none in this kind of ID")?,
            Some(time) => {
                let span = Some(decoded.span_ms).filter(|ms| *ms > 1).map(format_duration);
                let span = span.map(|span| format!(", or up to {span} later")).unwrap_or_default();
                row("time", &format_args!("{time}{span}"))?;
                when::local(time, &self.zone).map_or(Ok(()), |local| row("local time", &local))?;
            }
        }
        for (name, value) in &decoded.fields {
            row(name, value)?;
        }
        if let (Some(worker), Some((_, layout))) = (decoded.worker, &decoded.bits) {
            let parts = layout.fields().iter().filter(|f| f.role() == Role::Worker);
            if parts.count() > 1 {
                row("worker id", &worker)?;
            }
        }
        if let Some(holder) = holder {
            // An ID of an unknown generator may have the same worker id and time.
            let doubt = match (holder, decoded.looks_rounded) {
                (Trace::Held { .. }, true) => " (if that generator made the ID, and it is intact)",
                (Trace::Held { .. }, false) => " (if that generator made the ID)",
                (_, true) => " (if the ID is intact)",
                (_, false) => "",
            };
            row("held by", &format_args!("{holder}{doubt}"))?;
        }
        decoded.warnings.iter().try_for_each(|warning| row("warning", warning))?;
        decoded.notes.iter().try_for_each(|note| row("note", note))?;
        let rivals = rivals.iter().map(|rival| {
            let time = rival.time.as_ref().map(|time| format!("{time} ")).unwrap_or_default();
            let holder = match &rival.holder {
                Some(Trace::Held { described, .. }) => format!(", held by {described}"),
                _ => String::new(),
            };
            format!("{time}from generator {}{holder}", rival.generator)
        });
        let presets = decoded.alternatives.iter().map(|it| format!("{} as {}", it.time, it.layout));
        for (index, other) in rivals.chain(presets).enumerate() {
            row(if index == 0 { "or else" } else { "" }, &other)?;
        }
        match &decoded.bits {
            Some((id, layout)) if self.on_terminal => diagram::write(out, layout, Some(*id)),
            _ => Ok(()),
        }
    }
}
