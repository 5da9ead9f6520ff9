//! What on a node stands against clearing it.
//!
//! This is remembered from when the node's pods were last listed, so that a held node needs no watch.

use crate::api::{Evidence, TimerRule};
use crate::model::{Deletion, Effect, Name, Pod, Policy, Uid};
use crate::plan::assess::pods::{could_leave_its_data, has_fixed_identity, needs_proof_by_policy};
use crate::plan::assess::writers::{self, Risk};
use crate::plan::{Attempts, NodeInfo, StepKind};

/// After this many errors in cancelling a pod's eviction, the taint no longer waits. The pod then
/// counts as one that Kubernetes will remove.
const MAX_ERRORS: usize = 2;

#[derive(Default)]
pub struct Objections {
    /// The UID and the generation of the policy under which the objections were found.
    basis: Option<(Uid, i64)>,
    /// A pod that `pods.requireProof` selects.
    pub pod: Option<Name>,
    /// A pod that our taint would part from its data.
    pod_with_data: Option<Name>,
    /// `None` if the storage has not been checked.
    storage: Option<Result<TimerRule, Box<Risk>>>,
    /// A volume for which the node's closed gate is no proof.
    pub beyond_the_gate: Option<Box<Risk>>,
}

impl Objections {
    pub fn follow(&mut self, info: &NodeInfo, attempts: &Attempts) {
        let basis = info.policy.map(|policy| (policy.uid.clone(), policy.generation));
        if info.pods.is_none() && self.basis == basis {
            return;
        }
        *self = Self { basis, ..Self::default() };
        self.pod = info.each_pod().find(|pod| needs_proof_by_policy(info, pod)).map(|pod| pod.name.clone());
        let loses_data = |pod: &&Pod| would_lose_its_data(info, pod, cannot_be_kept(pod, attempts));
        self.pod_with_data = info.each_pod().find(loses_data).map(|pod| pod.name.clone());
        if info.proof() == Some(Evidence::Gate) || info.silent_gate().is_some() {
            self.beyond_the_gate =
                writers::beyond_the_gate(info, |pod| cannot_be_kept(pod, attempts)).map(Box::new);
        }
        if info.pods.is_some() && storage_decides(info) {
            self.storage = Some(writers::check(info, |pod| cannot_be_kept(pod, attempts)).map_err(Box::new));
        }
    }

    /// A volume that could get two writers, if that holds the node.
    pub fn volume(&self, info: &NodeInfo) -> Option<&Risk> {
        match &self.storage {
            Some(Err(risk)) if storage_decides(info) => Some(risk),
            _ => self.beyond_the_gate.as_deref().filter(|_| info.proof() == Some(Evidence::Gate)),
        }
    }

    /// Proof does not help such a pod. Nor does a hold, once the taint is on or the Node is deleted.
    pub fn pod_with_data(&self, info: &NodeInfo) -> Option<&Name> {
        let can_be_saved = !info.is_deleted() && !info.node.has_our_taint(Effect::NoSchedule);
        let is_guarded = info.policy.is_some_and(Policy::checks_storage);
        if can_be_saved && is_guarded { self.pod_with_data.as_ref() } else { None }
    }

    /// The rule that lets the timer clear the node, given that nothing objects.
    pub fn rule(&self) -> TimerRule {
        match self.storage {
            Some(Ok(rule)) => rule,
            _ => TimerRule::Always,
        }
    }
}

/// Whether only the timer says that the node is off. Fencing cannot help a node whose Node is deleted.
pub fn goes_by_timer(info: &NodeInfo) -> bool {
    let has_fencing = info.policy.is_some_and(|policy| policy.spec.fencing.is_some());
    info.proof().is_none() && (!has_fencing || info.is_deleted())
}

/// Whether the node would be cleared on what a running machine can show too: silence, or a deleted Node.
pub fn may_be_running(info: &NodeInfo) -> bool {
    goes_by_timer(info) || info.proof() == Some(Evidence::NodeDeleted)
}

fn storage_decides(info: &NodeInfo) -> bool {
    info.policy.is_some_and(Policy::checks_storage) && may_be_running(info)
}

pub fn cannot_be_kept(pod: &Pod, attempts: &Attempts) -> bool {
    attempts.errors_on(StepKind::CancelEviction, &pod.uid) >= MAX_ERRORS
}

/// Whether our taint would have Kubernetes restart this pod elsewhere without its data, because it is too
/// late to keep the pod. With no taint the pod would stay Terminating.
fn would_lose_its_data(info: &NodeInfo, pod: &Pod, cannot_be_kept: bool) -> bool {
    has_fixed_identity(info, pod)
        && pod.deletion != Deletion::Forced
        && could_leave_its_data(info, pod)
        && writers::leaves(info, pod, cannot_be_kept)
}
