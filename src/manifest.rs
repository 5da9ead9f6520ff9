//! Reads policy files as kubectl and the API server would, without a cluster.
//!
//! `source` finds and decodes the files, and `yaml` parses them. `document` picks out the policies
//! and checks them, with `shape` for the CRD's schema and `risks` for the warnings.

mod document;
mod finding;
mod risks;
mod shape;
mod source;
mod spelling;
#[cfg(test)]
pub mod tests;
mod yaml;

use std::io;
use std::path::PathBuf;

pub use finding::{Finding, Place, Severity};

use crate::model::Policy;
use source::Source;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("found no NodeRecoveryPolicy in {0}")]
    NoPolicy(String),
    #[error("{}", .0.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Finding>),
}

/// The result of checking a set of files.
#[derive(Debug, Default)]
pub struct Review {
    /// The policies that have no errors.
    pub policies: Vec<(Place, Policy)>,
    /// The errors and warnings, sorted by file and then by line.
    pub findings: Vec<Finding>,
    /// The number of documents of other kinds.
    pub skipped: usize,
}

/// Reads files, folders, and `-` for standard input. A mistake inside a file becomes a finding.
pub fn review(paths: &[PathBuf]) -> Result<Review, Error> {
    let mut review = Review::default();
    for source in source::find(paths)? {
        review.add(&source, &source.read()?);
    }
    if review.policies.is_empty() && review.count(Severity::Error) == 0 {
        return Err(Error::NoPolicy(
            paths.iter().map(|path| source::name(path)).collect::<Vec<_>>().join(", "),
        ));
    }
    Ok(review)
}

/// Reads policies as [`review`] does, but fails if any finding is an error.
pub fn read_policies(paths: &[PathBuf]) -> Result<Vec<Policy>, Error> {
    let Review { policies, mut findings, .. } = review(paths)?;
    findings.retain(|finding| finding.severity == Severity::Error);
    if !findings.is_empty() {
        return Err(Error::Invalid(findings));
    }
    Ok(policies.into_iter().map(|(_, policy)| policy).collect())
}

impl Review {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    fn add(&mut self, source: &Source, bytes: &[u8]) {
        let file = source::name(&source.path);
        let text = match source::decode(bytes) {
            Ok(text) => text,
            Err(error) => return self.findings.push(error.in_file(&file, Severity::Error)),
        };
        match yaml::parse(&text) {
            Ok(documents) => documents.iter().for_each(|it| self.add_document(&file, it)),
            // A repository also holds templates, which are not valid YAML until they are rendered.
            Err(error) if source.is_from_folder && !text.contains(crate::api::POLICY_KIND) => {
                self.findings.push(error.in_file(&file, Severity::Warning));
            }
            Err(error) => self.findings.push(error.in_file(&file, Severity::Error)),
        }
    }

    fn add_document(&mut self, file: &str, node: &yaml::Node) {
        if let Some(items) = document::list_items(node) {
            return items.iter().for_each(|item| self.add_document(file, item));
        }
        if !document::is_meant_as_policy(node) {
            self.skipped += 1;
            return;
        }
        let mut notes = finding::Notes::new(file, node.line);
        if let Some(policy) = document::read(node, &mut notes) {
            match self.policies.iter().find(|(_, other)| other.name == policy.name) {
                Some((first, _)) => notes.error(
                    "metadata.name",
                    format!(
                        "{} is also the name of the policy at {first}, which this would replace",
                        policy.name
                    ),
                ),
                None => self.policies.push((notes.place(""), policy)),
            }
        }
        self.findings.extend(notes.into_findings());
    }
}
