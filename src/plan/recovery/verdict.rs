//! May we act on a node that is down? This decides between waiting, holding, fencing and clearing.

use super::objections::{goes_by_timer, may_be_running};
use super::{Recovery, slot};
use crate::api::{Evidence, FencingSpec, TimerRule};
use crate::model::{CheckpointState, Moment, Policy, Restraint};
use crate::plan::assess::due::{self, NotDue};
use crate::plan::fencing::fallback::{self, Fallback};
use crate::plan::fencing::proof::has_said_on;
use crate::plan::fencing::{Trigger, trigger};
use crate::plan::gate;
use crate::plan::{Limits, NodeInfo};

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    NotDue(NotDue),
    Held(Hold),
    /// We may get proof that the node is off, but we may not clear it yet.
    NeedsProof(NeedsProof<'a>),
    /// We may clear the node.
    Dead(Dead<'a>),
}

#[derive(Clone, Copy)]
pub struct NeedsProof<'a> {
    pub policy: &'a Policy,
    pub spec: &'a FencingSpec,
    /// Why the node is fenced whether or not it is due.
    pub trigger: Option<Trigger>,
    pub is_due: bool,
    /// When the node will be cleared without proof, if that moment is known.
    pub fallback_at: Option<Moment>,
}

#[derive(Clone, Copy)]
pub struct Dead<'a> {
    pub policy: &'a Policy,
    pub evidence: Evidence,
    /// `None` if there is proof.
    pub allowed_by: Option<TimerRule>,
}

/// What forbids us to act on a node. [`hold`] has the condition for each.
#[derive(Clone, Copy)]
pub enum Hold {
    /// The node's taint may be ours, but its checkpoint was changed or removed.
    CheckpointUnreadable,
    CheckpointFromLaterRelease,
    NoPolicy,
    /// The node has the label or the annotation `noderecovery.dev/exclude`.
    Excluded,
    /// The policy's spec is invalid.
    PolicyStalled,
    /// Someone else has put the out-of-service taint on the node.
    ForeignTaint,
    /// The policy has `suspend`, or is paused.
    Suspended,
    /// There is no proof and no request to fence the node, and more nodes are down than `limits.maxUnhealthy` allows.
    Storm,
    /// Only the timer or a deleted Node says that the node is off, and a fence method has said that it is on.
    SaidOn,
    /// Only the timer says that the node is off, and one of its pods or volumes objects to that. Or the node's
    /// gate is the proof, and does not cut one of its volumes off.
    ProofRequired,
    /// Our taint would have Kubernetes restart a pod elsewhere, without the data that it has on the node.
    DataOnNode,
    /// The policy's mode is Observe.
    ObserveMode,
    /// As many nodes are being recovered as `limits.maxConcurrent` allows.
    ConcurrencyLimit,
    /// The node is dead, and will be cleared as soon as its pods have been listed.
    PodsNotListed,
}

impl Verdict<'_> {
    pub fn is_dead(&self) -> bool {
        matches!(self, Self::Dead(_) | Self::Held(Hold::PodsNotListed))
    }
}

/// This hold applies whether the node is up or down.
pub fn unreadable_checkpoint(info: &NodeInfo) -> Option<Hold> {
    match info.node.checkpoint {
        CheckpointState::FromLaterRelease => Some(Hold::CheckpointFromLaterRelease),
        _ => info.node.has_orphaned_taint().then_some(Hold::CheckpointUnreadable),
    }
}

pub fn trigger(info: &NodeInfo, limits: &Limits) -> Option<Trigger> {
    trigger::of(info, limits.storms.eased_at(info.policy?, &info.node.name))
}

pub fn reach<'a>(info: &NodeInfo<'a>, recovery: &Recovery, limits: &Limits) -> Verdict<'a> {
    let Some(policy) = info.policy else { return Verdict::Held(Hold::NoPolicy) };
    let (storm_eased, trigger) = (limits.storms.eased_at(policy, &info.node.name), trigger(info, limits));
    // Proof is the one shortcut past the grace period. A Node that is deleted cannot return, so it has none.
    let is_deleted_and_silent = info.is_deleted() && info.silence().is_some();
    let due = if info.proof().is_some() || is_deleted_and_silent {
        Ok(())
    } else {
        due::check(info, policy, storm_eased)
    };
    if let (Err(why), None) = (due, trigger) {
        return Verdict::NotDue(match gate::spared_until(info) {
            Some(until) => NotDue::GateClosed(until),
            None if info.is_overlooked() => NotDue::Overlooked,
            None if info.silent_gate().is_some() && info.node.is_ready() => NotDue::AgentSilent,
            None => why,
        });
    }
    if let Some(hold) = hold(info, policy, trigger, recovery, limits) {
        return Verdict::Held(hold);
    }

    let (evidence, allowed_by) = match (info.proof(), &policy.spec.fencing) {
        (Some(proof), _) => (proof, None),
        (None, Some(spec)) if !goes_by_timer(info) => {
            let needs_proof = recovery.objections.pod.is_some() || trigger.is_some();
            let after = if needs_proof { None } else { spec.fallback_after };
            let fallback =
                fallback::check(info, after, due::moment(info, policy, storm_eased), &recovery.attempts);
            if let Fallback::NotNow(fallback_at) = fallback {
                return Verdict::NeedsProof(NeedsProof {
                    policy,
                    spec,
                    trigger,
                    is_due: due.is_ok(),
                    fallback_at,
                });
            }
            (Evidence::Assumed, Some(TimerRule::FallbackAfter))
        }
        (None, _) => (Evidence::Assumed, Some(recovery.objections.rule())),
    };
    match info.pods {
        Some(_) => Verdict::Dead(Dead { policy, evidence, allowed_by }),
        None => Verdict::Held(Hold::PodsNotListed),
    }
}

/// The first hold that applies is the one that is reported.
fn hold(
    info: &NodeInfo,
    policy: &Policy,
    trigger: Option<Trigger>,
    recovery: &Recovery,
    limits: &Limits,
) -> Option<Hold> {
    let (node, is_unproven) = (info.node, info.proof().is_none());
    let (by_timer, objections) = (goes_by_timer(info), &recovery.objections);
    let restraint = policy.restraints(node).next();
    let holds = [
        (Hold::Excluded, restraint == Some(Restraint::Excluded)),
        (Hold::PolicyStalled, restraint == Some(Restraint::Stalled)),
        // Only a deleted Node gets this far with a broken checkpoint.
        (Hold::CheckpointUnreadable, node.has_foreign_taint() && node.checkpoint == CheckpointState::Broken),
        (Hold::ForeignTaint, node.has_foreign_taint()),
        (Hold::Suspended, restraint == Some(Restraint::Suspended)),
        (Hold::Storm, is_unproven && trigger != Some(Trigger::Request) && limits.storms.is_ongoing(policy)),
        (Hold::SaidOn, may_be_running(info) && has_said_on(info)),
        (Hold::ProofRequired, by_timer && objections.pod.is_some() || objections.volume(info).is_some()),
        (Hold::DataOnNode, objections.pod_with_data(info).is_some()),
        (Hold::ObserveMode, restraint == Some(Restraint::Observe)),
        (Hold::ConcurrencyLimit, !limits.has_free_slot(policy) && !slot::was_given(info, recovery)),
    ];
    holds.into_iter().find_map(|(hold, applies)| applies.then_some(hold))
}
