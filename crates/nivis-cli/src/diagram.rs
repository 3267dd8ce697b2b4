//! A layout's bits, drawn field by field.

use std::io::{self, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use nivis::{Field, Layout, Role};

const DIM: Style = Style::new().dimmed();

/// Whether stdout takes colours, with `NO_COLOR` and its like heeded.
static COLOURED: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);

/// Two lines: the bits of `id`, or a letter for each bit without one, and the names below them.
pub fn write(out: &mut impl Write, layout: &Layout, id: Option<u64>) -> io::Result<()> {
    let spare = 64 - layout.bits() as usize;
    let mut columns = Vec::new();
    if spare > 0 {
        columns.push((DIM, "0".repeat(spare), String::new()));
    }
    let mut worker_colours = [AnsiColor::Yellow, AnsiColor::Magenta].into_iter().cycle();
    for field in layout.fields() {
        let colour = match field.role() {
            Role::Time => Some(AnsiColor::Cyan),
            Role::Sequence => Some(AnsiColor::Green),
            Role::Gene => Some(AnsiColor::Blue),
            _ => worker_colours.next(),
        };
        let style = Style::new().fg_color(colour.map(Into::into));
        columns.push((style, bits(field, id), field.name().to_owned()));
    }
    for names in [false, true] {
        write!(out, " ")?;
        for (index, (style, bits, name)) in columns.iter().enumerate() {
            let width = if index + 1 == columns.len() { 0 } else { bits.len().max(name.len()) };
            let style = if *COLOURED { *style } else { Style::new() };
            write!(out, " {style}{:width$}{style:#}", if names { name } else { bits })?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn bits(field: &Field, id: Option<u64>) -> String {
    let width = field.bits() as usize;
    match id {
        Some(id) => format!("{:0width$b}", field.get(id)),
        None => field.name()[..1].repeat(width),
    }
}
