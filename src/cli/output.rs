//! Standard output for people and for programs. A reader that leaves early, as `head` does, is no
//! error: the command goes on, so that its exit status still tells of a finding.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Prints a line. Styles are dropped unless the output is a terminal.
pub(crate) fn say(line: impl Display) -> io::Result<()> {
    unless_closed(writeln!(anstream::stdout(), "{line}"))
}

/// Prints text for a program or a file, byte for byte.
pub(crate) fn verbatim(text: impl Display) -> io::Result<()> {
    unless_closed(write!(io::stdout(), "{text}"))
}

fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints what `--json` asks for.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    verbatim(serde_json::to_string_pretty(value)? + "\n")
}

pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints rows in aligned columns under a dim header. Cells may be painted.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let width = |cell: &str| -> usize {
        let parts = anstream::adapter::strip_str(cell);
        parts.map(|part| part.chars().count()).sum()
    };
    let header = header.map(|title| paint(DIM, title));
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| width(&row[i])).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, full)| format!("{cell}{}", " ".repeat(full - width(cell) + 2)))
            .collect();
        say(line.trim_end())
    })
}

/// `1 probe`, `2 probes`
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}
