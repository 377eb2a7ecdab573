//! Writes to the terminal. Much of what is shown comes from untrusted requests, so text must go through [`escaped`]
//! first.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use hookshelf_core::model::drives_terminal;
use serde::Serialize;
use serde_json::Value;

pub(super) use crate::terminal::escaped;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const WARN: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// Like [`escaped`], with its lines and tabs kept.
pub(super) fn escaped_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(escaped).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Empty if there is none.
pub(super) fn shown(value: Option<impl Display>) -> String {
    value.map(|value| escaped(&value.to_string())).unwrap_or_default()
}

/// As compact JSON, and text without its quotes. Empty for null.
pub(super) fn as_json(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => String::new(),
        Value::String(text) => escaped(&text),
        other => escaped(&other.to_string()),
    }
}

pub(super) fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Colours are dropped unless it goes to a terminal.
pub(super) fn print(text: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "{text}")
}

/// On one line.
pub(super) fn print_json(value: &impl Serialize) -> io::Result<()> {
    print_json_lines((serde_json::to_string(value)? + "\n").as_bytes())
}

/// Prints compact JSON texts, each on a line. JSON itself leaves some controls unescaped; in UTF-8 they
/// all start with one of three bytes.
pub(super) fn print_json_lines(lines: &[u8]) -> io::Result<()> {
    let (mut out, mut printed) = (io::stdout().lock(), 0);
    for at in memchr::memchr3_iter(0x7f, 0xc2, 0xe2, lines) {
        let first =
            lines[at..lines.len().min(at + 3)].utf8_chunks().next().and_then(|it| it.valid().chars().next());
        if let Some(control) = first.filter(|c| drives_terminal(*c)) {
            out.write_all(&lines[printed..at])?;
            write!(out, "\\u{:04x}", u32::from(control))?;
            printed = at + control.len_utf8();
        }
    }
    out.write_all(&lines[printed..])
}

/// Prints progress or a warning to standard error, so that it stays out of piped output.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(anstream::stderr(), "{}", paint(DIM, &escaped(text)));
}

/// Asks before what cannot be undone. Off a terminal no one can agree, so it fails.
pub(super) fn confirm(question: &str) -> anyhow::Result<()> {
    check_can_ask()?;
    remark(&format!("{question} [y/N]"));
    let input = io::stdin().lines().next().transpose()?.unwrap_or_default();
    anyhow::ensure!(input.trim().starts_with(['y', 'Y']), "nothing was changed");
    Ok(())
}

/// For a question that takes long to prepare.
pub(super) fn check_can_ask() -> anyhow::Result<()> {
    anyhow::ensure!(
        io::stdin().is_terminal(),
        "this cannot be undone, and there is no terminal to ask on; add --yes"
    );
    Ok(())
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Rows in columns, the first as a heading.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |(index, row): (usize, &[String; N])| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        paint(if index == 0 { DIM } else { Style::new() }, cells.trim_end())
    };
    rows.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}

/// Labelled lines, without those that are empty.
pub(super) fn facts(facts: &[(&str, String)]) -> String {
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known
        .map(|(label, value)| format!("{}{value}", paint(DIM, &format!("{label:14}"))))
        .collect::<Vec<_>>()
        .join("\n")
}
