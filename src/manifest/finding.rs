//! Errors and warnings about a file, each with its line.

use std::collections::HashMap;
use std::fmt;

use derive_more::Display;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize, Display)]
#[display("{file}:{line}")]
pub struct Place {
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    /// The field's path. It is empty if the finding is about the whole file or document.
    pub field: String,
    pub message: String,
}

/// An error that stops the rest of a file from being read.
#[derive(Debug)]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

/// Collects the findings on one document. It records each field's line, so that a check only has
/// to name the field.
pub struct Notes<'a> {
    file: &'a str,
    first_line: usize,
    lines: HashMap<String, usize>,
    findings: Vec<Finding>,
}

impl ParseError {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    pub fn in_file(self, file: &str, severity: Severity) -> Finding {
        let place = Place { file: file.to_owned(), line: self.line };
        Finding { severity, place, field: String::new(), message: self.message }
    }
}

impl<'a> Notes<'a> {
    pub fn new(file: &'a str, first_line: usize) -> Self {
        Self { file, first_line, lines: HashMap::new(), findings: Vec::new() }
    }

    pub fn locate(&mut self, field: &str, line: usize) {
        self.lines.insert(field.to_owned(), line);
    }

    /// Returns where the field is written or, if it is absent, where its nearest parent is.
    pub fn place(&self, field: &str) -> Place {
        let line = self_and_parents(field).find_map(|it| self.lines.get(it));
        Place { file: self.file.to_owned(), line: line.copied().unwrap_or(self.first_line) }
    }

    pub fn error(&mut self, field: &str, message: impl Into<String>) {
        self.note(Severity::Error, field, message.into());
    }

    pub fn warn(&mut self, field: &str, message: impl Into<String>) {
        self.note(Severity::Warning, field, message.into());
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    pub fn has_errors_in(&self, field: &str) -> bool {
        self.errors().any(|error| self_and_parents(&error.field).any(|it| it == field))
    }

    pub fn into_findings(mut self) -> Vec<Finding> {
        self.findings.sort_by_key(|finding| finding.place.line);
        self.findings
    }

    fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    fn note(&mut self, severity: Severity, field: &str, message: String) {
        let place = self.place(field);
        // A key may hold invisible characters or terminal escape codes.
        let field = field.replace(char::is_control, "?").replace('\u{A0}', "<no-break space>");
        self.findings.push(Finding { severity, place, field, message });
    }
}

fn self_and_parents(field: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(field), |field| Some(field.rsplit_once(['.', '['])?.0))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => write!(f, "{}: {}", self.place, self.message),
            field => write!(f, "{}: {field}: {}", self.place, self.message),
        }
    }
}
