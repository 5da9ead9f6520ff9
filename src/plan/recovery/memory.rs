//! What the planner remembers of one recovery between plans. Losing it costs time, never safety.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::arrivals::Arrivals;
use super::objections::Objections;
use crate::api::PodEntry;
use crate::model::{Moment, Name, Pod, Uid};
use crate::plan::assess::eviction;
use crate::plan::fencing::undo::FenceJob;
use crate::plan::limits::Activity;
use crate::plan::{Attempts, Timer};

/// By the UID of the node. A storm makes thousands, so the recoveries are boxed to keep the tree's empty slots small.
pub type Recoveries = BTreeMap<Uid, Box<Recovery>>;

#[derive(Default)]
pub struct Recovery {
    pub attempts: Attempts,
    pub activity: Activity,
    /// The node counts towards `fencing.maxPoweredOff`, although its checkpoint may not show that yet.
    pub is_powering_off: bool,
    /// The last plan that could have sent a power-off.
    pub last_powering_off: Option<Moment>,
    pub job: FenceJob,
    pub objections: Objections,
    pub work: WorkMemory,
}

/// What clearing remembers between plans. This outlasts a hold, and a gap in the watch of the pods.
#[derive(Clone, Default)]
pub struct WorkMemory {
    /// When the node was first found dead with its pods listed.
    pub dead_since: Option<Moment>,
    /// Since when Kubernetes has been free to detach each attachment.
    pub unused_since: BTreeMap<Uid, Moment>,
    /// The pods that were already Terminating when their eviction drew near.
    pub left_to_pod_gc: BTreeSet<Uid>,
    /// The pods that are deleted without the DisruptionTarget condition, each with the error.
    pub unmarked: BTreeMap<Uid, String>,
    pub arrivals: Arrivals,
    /// When we first saw each of the pods that are on the node.
    pub first_seen: BTreeMap<Uid, Moment>,
    /// The stateful pods that were there when the node became due. They may be gone before they are reported.
    pub stranded: Option<Arc<[PodEntry]>>,
    /// When our own NoExecute taint went on, which has Kubernetes evict what is left.
    pub no_execute_since: Option<Moment>,
    pub deletes_done_at: Option<Moment>,
    /// When a pod that must stay was last about to be evicted. That eviction may be queued already.
    pub kept_pod_faced_eviction_at: Option<Moment>,

    // The rest is what the pods showed when they were last listed, so that a held node needs no watch.
    pub nothing_stranded: bool,
    /// Nothing is stranded, and the node is tainted or deleted.
    pub is_cleared: bool,
    /// A pod that our NoExecute taint must not evict, and why not.
    pub bars_no_execute: Option<(Name, &'static str)>,
}

impl WorkMemory {
    pub fn first_seen(&self, pod: &Pod, timer: &Timer) -> Moment {
        self.first_seen.get(&pod.uid).copied().unwrap_or(timer.now())
    }

    /// When the taint stops waiting for evictions.
    pub fn stop_waiting_at(&self, timer: &Timer) -> Moment {
        self.dead_since.unwrap_or(timer.now()) + eviction::LONGEST_WAIT
    }
}
