//! A NodeRecovery as the cluster stores it.

use serde_json::{Value, json};

use super::{Name, Uid, Version};
use crate::api::{RecordSpec, RecordStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    /// `None` if the record cannot be read. Such a record is left alone.
    pub content: Option<(RecordSpec, RecordStatus)>,
}

/// A record with the details that the operator's cache drops once it has ended.
#[derive(Clone, Debug)]
pub struct WholeRecord {
    pub name: Name,
    pub content: Option<(RecordSpec, RecordStatus)>,
    /// The value of the annotation that `ack` sets.
    pub acknowledged: String,
}

impl WholeRecord {
    /// The names of what a person should read in an ended record: its warnings, and a reason that needs one.
    pub fn concerns(&self) -> Vec<String> {
        let Some((_, status)) = self.content.as_ref().filter(|(_, it)| it.ended_at.is_some()) else {
            return Vec::new();
        };
        let reason = status.reason.needs_a_person().then(|| format!("{:?}", status.reason));
        status.warnings.iter().map(|it| format!("{:?}", it.reason)).chain(reason).collect()
    }

    /// A warning that comes after an `ack` has not been read.
    pub fn has_unread_concerns(&self) -> bool {
        self.concerns().iter().any(|concern| !self.acknowledged.split(',').any(|read| read == concern))
    }
}

impl Record {
    /// Whether the record will not change again: its recovery has ended, and no pod is still followed.
    pub fn is_final(status: &RecordStatus) -> bool {
        status.ended_at.is_some() && status.pods_down().next().is_none()
    }

    /// The record without its `apiVersion`, `kind` and `metadata`.
    pub fn body((spec, status): &(RecordSpec, RecordStatus)) -> Value {
        json!({"spec": spec, "status": status})
    }
}
