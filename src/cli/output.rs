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
pub const WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Output {
    /// Print in a machine-readable format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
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

/// The last column of a table gets at least this much room before it wraps.
const NARROWEST_TEXT: usize = 30;

/// Columns as kubectl lays them out. The last one wraps. If long names leave too little room, each row goes on
/// in a second line after its widest column.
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

    /// Each row as the lines that it takes.
    pub fn lines(&self) -> Vec<Vec<Line>> {
        let column = |index: usize| self.rows.iter().filter_map(move |(_, row)| row.get(index));
        let width = |index| column(index).map(|cell| cell.chars().count()).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        let Some((last_width, leading)) = widths.split_last() else { return Vec::new() };
        let words = column(leading.len()).flat_map(|cell| cell.split_whitespace());
        let needed = words.map(|word| word.chars().count()).fold(NARROWEST_TEXT.min(*last_width), usize::max);
        let fits = leading.iter().map(|width| width + 2).sum::<usize>() + needed <= WIDTH;
        let widest = (0..leading.len()).max_by_key(|index| leading[*index]).filter(|_| !fits);
        let rows = self.rows.iter().filter_map(|(style, row)| {
            let (last, cells) = row.split_last()?;
            let mut padded = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
            let first =
                widest.map(|index| Line { style: *style, text: padded.by_ref().take(index + 1).collect() });
            let lead = String::from_iter(first.iter().map(|_| "  ".to_owned()).chain(padded));
            Some(first.into_iter().chain(wrap(*style, &lead, last)).collect())
        });
        rows.collect()
    }

    pub fn say(&self) -> io::Result<()> {
        self.write(&mut anstream::stdout().lock()).or_else(ignore_closed_pipe)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.lines().iter().flatten().try_for_each(|line| line.write(out))
    }
}

#[derive(Clone, Default)]
pub struct Line {
    pub style: Style,
    pub text: String,
}

impl Line {
    /// A command has a line of its own and is never wrapped, so that it can be copied.
    pub fn command(indent: usize, command: &str) -> Self {
        let command = command
            .strip_prefix("node-recovery ")
            .map_or(command.to_owned(), |it| format!("{} {it}", super::program_name()));
        Self { style: BOLD, text: format!("{:indent$}{command}", "") }
    }

    /// Control characters are replaced, so that text from the cluster cannot send escape sequences to the terminal.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { style, text } = self;
        writeln!(out, "{style}{}{style:#}", text.trim_end().replace(char::is_control, "?"))
    }
}

/// Puts `text` after `lead`, and indents later lines to match.
pub fn wrap(style: Style, lead: &str, text: &str) -> Vec<Line> {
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
    lines.into_iter().map(|text| Line { style, text }).collect()
}

pub fn wrapped(out: &mut dyn Write, style: Style, lead: &str, text: &str) -> io::Result<()> {
    wrap(style, lead, text).iter().try_for_each(|line| line.write(out))
}

pub fn say_command(command: &str) -> io::Result<()> {
    Line::command(2, command).write(&mut anstream::stdout().lock()).or_else(ignore_closed_pipe)
}

/// Prints one paragraph.
pub fn say(style: Style, text: &str) -> io::Result<()> {
    say_after(style, "", text)
}

pub fn say_after(style: Style, lead: &str, text: &str) -> io::Result<()> {
    wrapped(&mut anstream::stdout().lock(), style, lead, text).or_else(ignore_closed_pipe)
}

fn ignore_closed_pipe(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
}

pub fn style_of(phase: Phase) -> Style {
    match phase {
        Phase::Held => BAD,
        Phase::Waiting | Phase::Fencing | Phase::Clearing | Phase::Releasing => WARN,
        Phase::OutOfService | Phase::Released | Phase::Retired | Phase::Cancelled => PLAIN,
    }
}

/// How long ago this was, by this machine's clock.
pub fn age(time: Time) -> String {
    rounded(Time(Timestamp::now()).since(time).as_secs()).to_string()
}

/// `in 1m5s` or `3h2m ago`, by this machine's clock.
pub fn relative(time: Time) -> String {
    let ahead = time.0.duration_since(Timestamp::now()).as_secs();
    let span = rounded(ahead.unsigned_abs());
    match ahead {
        0 => "now".to_owned(),
        1.. => format!("in {span}"),
        _ => format!("{span} ago"),
    }
}

/// From an hour on, the seconds are left out.
fn rounded(seconds: u64) -> GoDuration {
    GoDuration::seconds(if seconds < 3600 { seconds } else { seconds - seconds % 60 })
}

/// The name of an enum's variant, as the API spells it.
pub fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

pub fn word_or_dash(value: Option<impl std::fmt::Debug>) -> String {
    value.map_or_else(|| "-".to_owned(), word)
}
