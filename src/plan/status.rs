//! What the planner says of each node in trouble.

use std::borrow::Cow;

use crate::{
    api::{Evidence, Mode, Phase, PodFate, Reason, VolumeFate, Warning},
    model::{Moment, Name, Uid},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub phase: Phase,
    pub reason: Reason,
    /// When the wait ends, if nothing else happens.
    pub until: Option<Moment>,
}

#[derive(Clone, Debug)]
pub struct NodeReport {
    pub name: Name,
    pub uid: Uid,
    pub policy: Name,
    pub mode: Mode,
    pub status: Status,
    pub has_checkpoint: bool,
    pub evidence: Option<Evidence>,
    /// Why a step keeps failing.
    pub error: Option<String>,
    /// `None` while the node's pods are not in view.
    pub details: Option<Details>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub pods: Vec<PodReport>,
    pub volumes: Vec<VolumeReport>,
}

#[derive(Clone, Debug)]
pub struct PodReport {
    pub name: Name,
    pub uid: Uid,
    pub fate: PodFate,
    pub note: Cow<'static, str>,
}

#[derive(Clone, Debug)]
pub struct VolumeReport {
    pub name: Name,
    pub fate: VolumeFate,
    pub note: Cow<'static, str>,
}

impl Status {
    pub fn new(phase: Phase, reason: Reason) -> Self {
        Self { phase, reason, until: None }
    }

    pub fn held(reason: Reason) -> Self {
        Self::new(Phase::Held, reason)
    }

    pub fn until(self, moment: Moment) -> Self {
        Self { until: Some(moment), ..self }
    }
}

impl Details {
    /// What was still to be deleted now stays.
    pub fn on_a_live_node(mut self) -> Self {
        use PodFate::{AwaitingEviction, DeleteFailed, Pending};
        for pod in &mut self.pods {
            if matches!(pod.fate, Pending | AwaitingEviction | DeleteFailed) {
                pod.fate = PodFate::Skipped;
                pod.note = "Its node is alive.".into();
            }
        }
        self
    }
}
