//! A digest of all that the operator did and reported, and when. A refactoring leaves it unchanged.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::Moment;
use crate::plan::{Action, Report, Step};

#[derive(Default)]
pub struct Digest {
    hasher: DefaultHasher,
    /// A plan that only repeats the last report does not count.
    last_report: u64,
}

impl Digest {
    pub fn add_action(&mut self, Action { node, step }: &Action, now: Moment) {
        (now.0, &node.uid, step.name(), step.object().map(|it| &it.uid)).hash(&mut self.hasher);
        if let Step::PrepareToPowerOff(patch) | Step::PrepareToClear(patch) | Step::UpdateCheckpoint(patch) =
            step
        {
            let written = serde_json::json!([patch.taints, patch.checkpoint, patch.annotations]);
            written.to_string().hash(&mut self.hasher);
        }
    }

    /// The wording of messages is left out.
    pub fn add_report(&mut self, report: &Report, now: Moment) {
        let mut hasher = DefaultHasher::new();
        for node in &report.nodes {
            let (status, evidence) = (node.status, node.evidence.map(|it| it as u8));
            (&node.uid, status.phase as u8, status.reason as u8, status.until.map(|it| it.0))
                .hash(&mut hasher);
            (&node.policy, node.mode as u8, evidence, node.error.is_some()).hash(&mut hasher);
            node.warnings.iter().for_each(|warning| (warning.reason as u8).hash(&mut hasher));
            if let Some(details) = &node.details {
                details.pods.iter().for_each(|pod| (&pod.uid, pod.fate as u8).hash(&mut hasher));
                details.volumes.iter().for_each(|volume| (&volume.name, volume.fate as u8).hash(&mut hasher));
            }
        }
        let report = hasher.finish();
        if std::mem::replace(&mut self.last_report, report) != report {
            (now.0, report).hash(&mut self.hasher);
        }
    }

    pub fn value(&self) -> u64 {
        self.hasher.finish()
    }
}
