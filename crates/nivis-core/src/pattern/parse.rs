//! From a pattern's text to its parts, with errors that point at the place.

use std::ops::Range;

use super::date::{self, DateField};
use super::{MAX_KEY_LEN, MAX_ORDER_LEN, MAX_SERIAL_LEN, Part, Purpose};
use crate::error::nearest;
use crate::text::is_visible;
use crate::{Result, error};

const MAX_DIGITS: usize = 18;
const MAX_WORKER_DIGITS: usize = 6;
const MAX_ORDER_SEQUENCE_DIGITS: usize = 9;
const TOKENS: &str = "{yyyy} {yy} {MM} {dd} {DDD} {HH} {mm} {ss} {S} {SS} {SSS} \
                      {FY} {fy} {FY+1} {fy+1} {Q} {GGGG} {ww} {worker:N} {key} {key:N} {seq} {seq:N}";

/// A part and the bytes of the pattern that it came from.
type Placed = (Part, Range<usize>);

/// What is wrong, and at which bytes.
struct Fault(String, Range<usize>);

macro_rules! fault {
    ($place:expr, $($message:tt)+) => {
        return Err(Fault(format!($($message)+), Range::clone(&$place)))
    };
}

pub(super) fn parts(text: &str, purpose: Purpose) -> Result<Vec<Part>> {
    let checked = split(text).and_then(|parts| {
        let end = text.len()..text.len();
        check_readable(&parts, &end, purpose)?;
        match purpose {
            Purpose::Order => check_order(&parts, &end)?,
            Purpose::Serial => check_serial(&parts)?,
        }
        Ok(parts.into_iter().map(|(part, _)| part).collect())
    });
    checked.map_err(|Fault(message, place)| {
        let column = text[..place.start].chars().count() + 1;
        let indent = " ".repeat(columns(&text[..place.start]));
        let mark = "^".repeat(columns(&text[place]).max(1));
        let shown: String = text.chars().map(|c| if is_visible(c) { c } else { ' ' }).collect();
        error!(Config, "pattern, column {column}: {message}\n    {shown}\n    {indent}{mark}")
    })
}

/// Roughly how wide a text is on a terminal, where East Asian characters take two columns.
fn columns(text: &str) -> usize {
    text.chars().map(|c| if c >= '\u{2e80}' && is_visible(c) { 2 } else { 1 }).sum()
}

fn split(text: &str) -> Result<Vec<Placed>, Fault> {
    let mut parts = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        let (part, len) = if let Some(inner) = rest.strip_prefix('{') {
            match inner.find(['{', '}']) {
                Some(end) if inner[end..].starts_with('}') => {
                    let token = token(&inner[..end]);
                    (token.map_err(|message| Fault(message, at..at + end + 2))?, end + 2)
                }
                _ => fault!(at..at + 1, "this {{ is never closed"),
            }
        } else {
            let literal = &rest[..rest.find('{').unwrap_or(rest.len())];
            match literal.char_indices().find(|(_, c)| *c == '}' || !is_visible(*c)) {
                Some((i, '}')) => fault!(at + i..at + i + 1, "this }} closes nothing"),
                Some((i, c)) => fault!(
                    at + i..at + i + c.len_utf8(),
                    "{c:?} cannot be seen in a number and gets lost in copying; use - or _"
                ),
                None => (Part::Literal(literal.to_owned()), literal.len()),
            }
        };
        parts.push((part, at..at + len));
        at += len;
    }
    Ok(parts)
}

fn token(text: &str) -> Result<Part, String> {
    let (name, width) = text.split_once(':').map_or((text, None), |(n, w)| (n, Some(w)));
    let digits = |most: usize| {
        let checked = width.map(|width| match width.parse() {
            Ok(n) if (1..=most).contains(&n) && !width.starts_with(['+', '0']) => Ok(n),
            _ => Err(format!("the width of {{{name}}} is from 1 to {most} digits, not {width:?}")),
        });
        checked.transpose()
    };
    match (name, DateField::ALL.into_iter().find(|field| field.token() == name)) {
        (_, Some(field)) if width.is_none() => Ok(Part::Date(field)),
        (_, Some(_)) => Err(format!("{{{name}}} takes no width")),
        ("key", _) => Ok(Part::Key(digits(MAX_DIGITS)?)),
        ("seq", _) => Ok(Part::Sequence(digits(MAX_DIGITS)?)),
        ("worker", _) => match digits(MAX_WORKER_DIGITS)? {
            Some(width) => Ok(Part::Worker(width)),
            None => Err("{worker} needs a width, as in {worker:2}".to_owned()),
        },
        _ => Err(format!("unknown token {{{}}}; {}", text.escape_debug(), advice(name))),
    }
}

fn advice(name: &str) -> String {
    let meant = match name {
        "YYYY" => Some("{yyyy}".to_owned()),
        "YY" => Some("{yy}".to_owned()),
        "DD" | "d" => Some("{dd}".to_owned()),
        "hh" | "H" => Some("{HH}".to_owned()),
        "q" | "QQ" => Some("{Q}".to_owned()),
        "w" | "WW" => Some("{ww}".to_owned()),
        "gggg" | "GG" => Some("{GGGG}".to_owned()),
        "machine" => Some("{worker}".to_owned()),
        _ => one_token_each(name)
            .or_else(|| nearest(name, ["worker", "key", "seq"]).map(|word| format!("{{{word}}}"))),
    };
    meant.map_or_else(|| format!("the tokens are {TOKENS}"), |text| format!("did you mean {text}?"))
}

/// Rewrites a date format such as `yyyyMMdd` as `{yyyy}{MM}{dd}`.
fn one_token_each(format: &str) -> Option<String> {
    let runs = format.as_bytes().chunk_by(|a, b| a == b).map(|run| {
        let field = DateField::ALL.into_iter().find(|field| field.token().as_bytes() == run)?;
        Some(format!("{{{}}}", field.token()))
    });
    runs.collect::<Option<String>>().filter(|text| !text.is_empty())
}

fn field_name(part: &Part) -> Option<&'static str> {
    match part {
        Part::Literal(_) => None,
        Part::Date(field) => Some(field.name()),
        Part::Worker(_) => Some("worker"),
        Part::Key(_) => Some("key"),
        Part::Sequence(_) => Some("sequence"),
    }
}

fn check_readable(parts: &[Placed], end: &Range<usize>, purpose: Purpose) -> Result<(), Fault> {
    let most = if purpose == Purpose::Order { MAX_ORDER_LEN } else { MAX_SERIAL_LEN };
    let (mut seen, mut varies, mut len) = (Vec::new(), false, 0);
    for (part, place) in parts {
        if let Some(name) = field_name(part) {
            if seen.contains(&name) {
                fault!(place, "the {name} is already in the pattern");
            }
            seen.push(name);
        }
        if part.width().is_none() {
            if purpose == Purpose::Order {
                fault!(place, "an order number never changes length; give a width, such as :4");
            } else if varies {
                fault!(
                    place,
                    "with two fields of variable width, two numbers could read alike; \
                     give one a width, as in {{seq:6}}"
                );
            }
            varies = true;
        }
        len += match part {
            Part::Key(None) => MAX_KEY_LEN,
            _ => part.width().unwrap_or(MAX_DIGITS + 1),
        };
        if len > most {
            fault!(place, "here a number can reach {len} bytes, and the most is {most}");
        }
    }
    if !seen.contains(&"sequence") {
        fault!(end, "without a sequence the numbers would repeat; add one, such as {{seq:4}}");
    }
    Ok(())
}

fn dates(parts: &[Placed]) -> Vec<(DateField, &Range<usize>)> {
    let dates = parts.iter().filter_map(|(part, place)| match part {
        Part::Date(field) => Some((*field, place)),
        _ => None,
    });
    dates.collect()
}

fn check_order(parts: &[Placed], end: &Range<usize>) -> Result<(), Fault> {
    let dates = dates(parts);
    if let Some((field, place)) = dates.iter().find(|(field, _)| field.is_for_serials_only()) {
        fault!(place, "an order number has no {}; use kind = \"serial\"", field.name());
    }
    let fields: Vec<DateField> = dates.iter().map(|(field, _)| *field).collect();
    if let Some(missing) = date::first_missing(&fields) {
        let finer = dates.iter().filter(|(field, _)| field.depth() > missing.depth());
        let place = finer.min_by_key(|(field, _)| field.depth()).map_or(end, |(_, place)| place);
        fault!(
            place,
            "without the {} the numbers would repeat; an order pattern needs every field from \
             the year down to its finest, so add {{{}}}",
            missing.name(),
            missing.token()
        );
    }
    if let Some((finest, place)) = dates.iter().max_by_key(|(field, _)| field.depth())
        && finest.length_ms().is_none()
    {
        fault!(
            place,
            "an order pattern goes down to the day at least; for numbers that restart each {}, \
             use kind = \"serial\"",
            finest.name()
        );
    }
    let has_worker = parts.iter().any(|(part, _)| matches!(part, Part::Worker(_)));
    for (part, place) in parts {
        match part {
            Part::Sequence(_) if !has_worker => fault!(
                place,
                "without a worker two processes would make the same numbers; \
                 add {{worker:2}} before the sequence"
            ),
            Part::Sequence(Some(width)) if *width > MAX_ORDER_SEQUENCE_DIGITS => fault!(
                place,
                "an order number's sequence has at most {MAX_ORDER_SEQUENCE_DIGITS} digits"
            ),
            _ => {}
        }
    }
    Ok(())
}

fn check_serial(parts: &[Placed]) -> Result<(), Fault> {
    if let Some((_, place)) = parts.iter().find(|(part, _)| matches!(part, Part::Worker(_))) {
        fault!(
            place,
            "a serial has no worker, since all nodes share its counter; remove this, \
             or use kind = \"order\""
        );
    }
    let dates = dates(parts);
    let place = |wanted| dates.iter().find(|(field, _)| *field == wanted).map(|(_, place)| *place);
    if let Some(minute) = place(DateField::Minute)
        && dates.iter().all(|(field, _)| !matches!(field, DateField::Month | DateField::Hour))
        && dates.iter().any(|(field, _)| field.depth() < DateField::Hour.depth())
    {
        fault!(minute, "{{mm}} is the minute, and there is no hour; the month is {{MM}}");
    }
    // Around New Year, a week belongs to another year than some of its days do.
    let has = |fields: &[DateField]| fields.iter().any(|field| place(*field).is_some());
    match (place(DateField::WeekYear), place(DateField::Week)) {
        (Some(year), None) => fault!(
            year,
            "{{GGGG}} is the year of the week {{ww}}, and there is no week; the year is {{yyyy}}"
        ),
        (None, Some(week))
            if has(&[DateField::Year, DateField::ShortYear])
                && !has(&[DateField::Month, DateField::DayOfYear]) =>
        {
            fault!(
                week,
                "the last days of December can lie in week 01, and would print as the first days \
                 of that year did; use {{GGGG}} for the year"
            )
        }
        _ => {}
    }
    Ok(())
}
