//! Printing for people and for programs. Colour is dropped when it is not wanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use serde::Serialize;

use crate::api::{GoDuration, Phase, Time};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const BOLD: Style = Style::new().bold();
pub const PLAIN: Style = Style::new();
const WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Output {
    /// Print in a machine-readable format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Output {
    pub fn is_for_people(&self) -> bool {
        self.output.is_none()
    }

    /// A closed pipe changes neither what a command does nor its exit code.
    pub fn print(
        &self,
        data: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        self.print_or_fail(data, for_people).or_else(|error| Ok(ignore_closed_pipe(error.downcast()?)?))
    }

    /// Like [`Self::print`], but a closed pipe is an error, which ends a `--watch`.
    pub fn print_or_fail(
        &self,
        data: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = anstream::stdout().lock();
        match self.output {
            None => for_people(&mut out)?,
            Some(Format::Json) => writeln!(out, "{}", serde_json::to_string_pretty(data)?)?,
            Some(Format::Yaml) => write!(out, "---\n{}", serde_saphyr::to_string(data)?)?,
        }
        Ok(out.flush()?)
    }
}

/// Columns as kubectl lays them out. The last one wraps.
#[derive(Default)]
pub struct Table {
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self { rows: vec![(BOLD, headings.iter().map(|it| (*it).to_owned()).collect())] }
    }

    pub fn row(&mut self, style: Style, cells: &[&dyn std::fmt::Display]) {
        self.rows.push((style, cells.iter().map(ToString::to_string).collect()));
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let column = |index: usize| self.rows.iter().filter_map(move |(_, row)| row.get(index));
        let width = |index| column(index).map(|cell| cell.chars().count()).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        for (style, row) in &self.rows {
            let Some((last, cells)) = row.split_last() else {
                continue;
            };
            let lead: String =
                cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            wrapped(out, *style, &lead, last)?;
        }
        Ok(())
    }
}

/// Writes `text` after `lead`, and indents later lines to match. Control characters are replaced, so
/// that text from the cluster cannot send escape sequences to the terminal.
pub fn wrapped(out: &mut dyn Write, style: Style, lead: &str, text: &str) -> io::Result<()> {
    let indent = " ".repeat(lead.chars().count().min(WIDTH * 6 / 10));
    let mut lines = vec![lead.to_owned()];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() <= WIDTH || line.trim().is_empty() => {
                line.extend([word, " "])
            }
            _ => lines.push(format!("{indent}{word} ")),
        }
    }
    lines.iter().try_for_each(|line| {
        writeln!(out, "{style}{}{style:#}", line.trim_end().replace(char::is_control, "?"))
    })
}

/// Prints one paragraph.
pub fn say(style: Style, text: &str) -> io::Result<()> {
    wrapped(&mut anstream::stdout().lock(), style, "", text).or_else(ignore_closed_pipe)
}

fn ignore_closed_pipe(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
}

pub fn style_of(phase: Phase) -> Style {
    match phase {
        Phase::Held => BAD,
        Phase::Waiting | Phase::Fencing | Phase::Clearing | Phase::Releasing => WARN,
        Phase::OutOfService | Phase::Released | Phase::Cancelled => PLAIN,
    }
}

/// `in 1m5s` or `3h2m ago`, by this machine's clock.
pub fn relative(time: Time) -> String {
    let ahead = time.0.duration_since(Timestamp::now()).as_secs();
    let seconds = ahead.unsigned_abs();
    let span = GoDuration::seconds(if seconds < 3600 { seconds } else { seconds - seconds % 60 });
    match ahead {
        0 => "now".to_owned(),
        1.. => format!("in {span}"),
        _ => format!("{span} ago"),
    }
}

/// The name of an enum's variant, as the API spells it.
pub fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

pub fn word_or_dash(value: Option<impl std::fmt::Debug>) -> String {
    value.map_or_else(|| "-".to_owned(), word)
}
