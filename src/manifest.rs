//! Policy files, read as kubectl and the API server would read them, with no cluster.

mod document;
mod finding;
mod risks;
mod shape;
mod source;
mod spelling;
#[cfg(test)]
mod tests;
mod yaml;

use std::{io, path::PathBuf};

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

/// All that some files hold.
#[derive(Debug, Default)]
pub struct Review {
    /// Only those with no error.
    pub policies: Vec<(Place, Policy)>,
    /// In the order of the files, and then of their lines.
    pub findings: Vec<Finding>,
    /// How many documents were of other kinds.
    pub skipped: usize,
}

/// Reads files, folders, and `-` for standard input. What is wrong inside them is a finding.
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

/// Like [`review`], but any error fails it.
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
            // A repository also holds templates, which are no YAML until they are rendered.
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
