//! `validate`: checks policy files without a cluster, and prints the findings.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::Exit;
use super::output::{BAD, BOLD, GOOD, Output, PLAIN, WARN, wrapped};
use crate::manifest::{self, Finding, Place, Review, Severity};

const EXAMPLES: &str = "\
Examples:
  # Check a file, or every .yaml, .yml and .json file under a folder
  node-recovery validate policy.yaml clusters/prod

  # Check what Kustomize renders, and fail on warnings too
  kubectl kustomize clusters/prod | node-recovery validate --strict -

Exits with 3 if a file has an error, and with 1 if one cannot be opened or no policy is found.";

/// Check policy files, with no cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Validate {
    /// YAML or JSON files, folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Summary<'a> {
    passed: bool,
    policies: Vec<Valid<'a>>,
    findings: &'a [Finding],
    skipped: usize,
}

#[derive(Serialize)]
struct Valid<'a> {
    name: &'a str,
    #[serde(flatten)]
    place: &'a Place,
}

impl Validate {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let review = manifest::review(&self.paths)?;
        let passed =
            if self.strict { review.findings.is_empty() } else { review.count(Severity::Error) == 0 };
        let policies = review.policies.iter().map(|(place, it)| Valid { name: &it.name, place }).collect();
        let verdict = Summary { passed, policies, findings: &review.findings, skipped: review.skipped };
        self.output.print(&verdict, |out: &mut dyn Write| describe(&review, passed, out))?;
        Ok(if passed { Exit::Success } else { Exit::Findings })
    }
}

fn describe(review: &Review, passed: bool, out: &mut dyn Write) -> io::Result<()> {
    for (place, policy) in &review.policies {
        writeln!(out, "{place}: {GOOD}valid{GOOD:#}: {}", policy.name)?;
    }
    for Finding { severity, place, field, message } in &review.findings {
        let (style, word) = match severity {
            Severity::Error => (BAD, "error"),
            Severity::Warning => (WARN, "warning"),
        };
        let colon = if field.is_empty() { "" } else { ": " };
        writeln!(out, "{place}: {style}{word}{style:#}{colon}{BOLD}{field}{BOLD:#}")?;
        wrapped(out, PLAIN, "  ", message)?;
    }
    let mut counts = vec![
        count(review.policies.len(), "valid policy", "valid policies"),
        count(review.count(Severity::Error), "error", "errors"),
        count(review.count(Severity::Warning), "warning", "warnings"),
    ];
    if review.skipped > 0 {
        counts.push(count(review.skipped, "other document skipped", "other documents skipped"));
    }
    let (style, word) = if passed { (GOOD, "Passed") } else { (BAD, "Failed") };
    writeln!(out, "\n{style}{word}{style:#}: {}", counts.join(", "))
}

fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
