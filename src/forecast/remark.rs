//! A warning or a note. What it is about is kept apart from what it says, so that those of many
//! failures can be folded into one.

use std::collections::BTreeSet;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::report::some_of;

#[derive(Clone, Debug)]
pub struct Remark {
    pub reason: RemarkKind,
    /// Such as claims, workloads or host names.
    pub subjects: BTreeSet<String>,
    /// What would happen, and the remedy.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum RemarkKind {
    // Warnings
    ControlPlaneLost,
    WatchdogsReset,
    TwoWritersOnTimer,
    SharedWriteOnTimer,
    NoAttachment,
    CephWithoutReboot,
    DetachNeedsHost,
    FencingFails,
    HeldWithoutDevice,
    OnlyCsiController,
    OnlyWebhook,
    OnlyOperator,
    OnlyClusterDns,
    MostReplicasLost,
    Preempts,
    WebhooksUnchecked,
    // Notes
    NotInstalled,
    PolicyUnused,
    TaintUnchecked,
    ListUnread,
    UnknownDriver,
}

impl Remark {
    pub fn new(reason: RemarkKind, text: &str) -> Self {
        Self { reason, subjects: BTreeSet::new(), text: text.to_owned() }
    }

    /// `None` if there are no subjects.
    pub fn about(subjects: BTreeSet<String>, reason: RemarkKind, text: &str) -> Option<Self> {
        (!subjects.is_empty()).then(|| Self { subjects, ..Self::new(reason, text) })
    }

    pub fn is_warning(&self) -> bool {
        !matches!(
            self.reason,
            RemarkKind::NotInstalled
                | RemarkKind::PolicyUnused
                | RemarkKind::TaintUnchecked
                | RemarkKind::ListUnread
                | RemarkKind::UnknownDriver
        )
    }

    pub fn message(&self) -> String {
        if self.subjects.is_empty() {
            self.text.clone()
        } else {
            format!("{}: {}", list(&self.subjects), self.text)
        }
    }
}

pub fn list(names: &BTreeSet<String>) -> String {
    some_of(&Vec::from_iter(names.iter().map(String::as_str)), str::to_owned)
}

impl Serialize for Remark {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Remark", 3)?;
        fields.serialize_field("reason", &self.reason)?;
        fields.serialize_field("subjects", &self.subjects)?;
        fields.serialize_field("message", &self.message())?;
        fields.end()
    }
}
