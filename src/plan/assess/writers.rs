//! Could clearing a node that still runs give one of its volumes two writers?
//!
//! A node that is only cut off keeps writing. So under `withoutProof: IfSafe`, a node is cleared without
//! proof only if every volume that would be written elsewhere is *fenced on detach*: it is attached to
//! this node alone, and its driver is on the built-in list or in `volumes.fencedOnDetach`.

use super::NodeInfo;
use super::kept::is_kept;
use super::pods::{has_attachment, is_held_exclusively, needs_proof_by_policy, treatment};
use super::volumes::attached_without_a_pod;
use crate::api::{Method, TimerRule};
use crate::model::drivers::{self, Detach};
use crate::model::{Access, Deletion, Name, Pod, Volume};

/// A volume that could get two writers.
#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    /// `None` for a volume that is still attached although its pod has gone.
    pub pod: Option<Name>,
    pub volume: Name,
    /// Empty if the driver is not known.
    pub driver: Name,
    pub cause: Cause,
    uses_rdma: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Shared,
    Inline,
    NoAttachment,
    /// The claim has no PersistentVolume that we could read.
    Unbound,
    Driver,
    /// The node's gate is not known to cut the volume off.
    BeyondTheGate,
}

/// A volume that clearing the node would free for another node.
enum Moving {
    Fenced(Detach, TimerRule),
    /// The volume is not fenced, but its pod only reads it.
    Unwritten,
    AtRisk(Risk),
}

/// The rule that makes it safe to clear the node without proof, or a volume for which it is not.
/// `cannot_be_kept` says whether the API server has refused to cancel a pod's eviction.
pub fn check(info: &NodeInfo, cannot_be_kept: impl Fn(&Pod) -> bool) -> Result<TimerRule, Risk> {
    let mut rule = TimerRule::NoVolumeAtRisk;
    for moving in on_node(info, cannot_be_kept) {
        match moving {
            Moving::Fenced(_, allowed_by) => rule = rule.max(allowed_by),
            Moving::Unwritten => {}
            Moving::AtRisk(risk) => return Err(risk),
        }
    }
    Ok(rule)
}

/// A volume that would move, and that neither a detach nor the node's gate cuts off.
pub fn beyond_the_gate(info: &NodeInfo, cannot_be_kept: impl Fn(&Pod) -> bool) -> Option<Risk> {
    on_node(info, cannot_be_kept).filter_map(Moving::risk).find_map(|risk| unless_cut_off(info, risk))
}

pub fn of_pod_beyond_the_gate(info: &NodeInfo, pod: &Pod) -> Vec<Risk> {
    risks_of_clearing(info, pod).into_iter().filter_map(|risk| unless_cut_off(info, risk)).collect()
}

fn unless_cut_off(info: &NodeInfo, risk: Risk) -> Option<Risk> {
    let lists_it =
        |method: Method| method.gate().is_some_and(|it| it.drivers.iter().any(|it| **it == *risk.driver));
    let is_on_the_network = drivers::is_on_the_network(&risk.driver)
        || info.policy.is_some_and(|policy| policy.methods_for(info.node).any(lists_it));
    (!is_on_the_network || risk.uses_rdma).then_some(Risk { cause: Cause::BeyondTheGate, ..risk })
}

/// Whether clearing the node moves a volume whose old mount could work again later.
pub fn leaves_a_mount_that_may_revive(info: &NodeInfo) -> bool {
    on_node(info, |_| false).any(|moving| !matches!(moving, Moving::Fenced(Detach::Final, _)))
}

/// The volumes of this pod that could get two writers if the pod left the node.
pub fn risks_of(info: &NodeInfo, pod: &Pod) -> Vec<Risk> {
    of_pod(info, pod).into_iter().filter_map(Moving::risk).collect()
}

/// Like [`risks_of`], but a pod that stays on the tainted node has none.
pub fn risks_of_clearing(info: &NodeInfo, pod: &Pod) -> Vec<Risk> {
    if leaves(info, pod, false) { risks_of(info, pod) } else { Vec::new() }
}

/// Whether the pod is removed from a node that has our taint: by us, or by Kubernetes in the end.
pub fn leaves(info: &NodeInfo, pod: &Pod, cannot_be_kept: bool) -> bool {
    let has_never_run = pod.pending && info.is_late(pod);
    if pod.finished || has_never_run {
        return false;
    }
    let treatment = treatment(info, pod);
    if treatment.deletes() || info.is_deleted() || pod.deletion != Deletion::None || pod.being_evicted {
        true
    } else if is_kept(info, pod, treatment) {
        cannot_be_kept && pod.can_be_evicted()
    } else {
        let adds_no_execute = info.policy.is_some_and(|policy| policy.spec.taint.add_no_execute);
        pod.can_be_evicted() || adds_no_execute && !pod.tolerates_no_execute
    }
}

fn on_node(info: &NodeInfo, cannot_be_kept: impl Fn(&Pod) -> bool) -> impl Iterator<Item = Moving> {
    let leaving = info.each_pod().filter(move |pod| leaves(info, pod, cannot_be_kept(pod)));
    leaving.flat_map(|pod| of_pod(info, pod)).chain(without_a_pod(info))
}

fn of_pod(info: &NodeInfo, pod: &Pod) -> Vec<Moving> {
    // Kubernetes starts a second pod of a Deployment or a Job by itself, and none for a pod with no
    // controller. All that we add for these is that an attached volume is taken from the node.
    let may_run_twice = pod.is_interchangeable() && !needs_proof_by_policy(info, pod);
    let is_replaced_through_us = pod.owner.is_some() && !may_run_twice;
    let at_risk = |volume: &Name, driver: &Name, cause, uses_rdma| {
        Moving::AtRisk(Risk {
            pod: Some(pod.name.clone()),
            volume: volume.clone(),
            driver: driver.clone(),
            cause,
            uses_rdma,
        })
    };
    let inline = pod.written_inline_volumes.iter().filter(|it| is_replaced_through_us || it.is_attached);
    let mut moving =
        Vec::from_iter(inline.map(|it| at_risk(&it.name, &it.driver, Cause::Inline, it.uses_rdma)));

    for claim in pod.lasting_claims() {
        let is_written = !pod.read_only_claims.contains(claim);
        let Some(volume) = info.cache.volumes.get(claim) else {
            if is_replaced_through_us && is_written && !pod.pending {
                moving.push(at_risk(claim, &Name::default(), Cause::Unbound, false));
            }
            continue;
        };
        let is_taken_from_node = is_held_exclusively(info, volume);
        let moves = is_taken_from_node || is_replaced_through_us && is_written;
        if !moves || volume.is_local && !is_taken_from_node {
            continue;
        }
        match fencing(info, volume) {
            Ok(fenced) => moving.push(fenced),
            // A volume that needs an attachment cannot have been mounted without one.
            Err(Cause::NoAttachment) if pod.pending && needs_attachment(info, volume) => {}
            Err(_) if !is_written => moving.push(Moving::Unwritten),
            Err(cause) => moving.push(Moving::at_risk(Some(&pod.name), volume, cause)),
        }
    }
    moving
}

fn needs_attachment(info: &NodeInfo, volume: &Volume) -> bool {
    volume.detach != Detach::Unfenced
        || info.cache.attachments.values().any(|it| it.volume.as_ref() == Some(&volume.name))
}

/// Someone may have force-deleted the pod of such a volume while its process runs on.
fn without_a_pod(info: &NodeInfo) -> Vec<Moving> {
    let judge = |volume| fencing(info, volume).unwrap_or_else(|cause| Moving::at_risk(None, volume, cause));
    attached_without_a_pod(info).into_iter().map(judge).collect()
}

/// How the volume is fenced on detach, or why it is not.
fn fencing(info: &NodeInfo, volume: &Volume) -> Result<Moving, Cause> {
    let is_declared = info.policy.is_some_and(|policy| policy.declares(&volume.driver));
    if volume.access != Access::OneNode {
        return Err(Cause::Shared);
    }
    let fenced = if volume.detach != Detach::Unfenced {
        Moving::Fenced(volume.detach, TimerRule::BuiltInDriver)
    } else if is_declared && !drivers::is_built_in(&volume.driver) {
        Moving::Fenced(Detach::Revocable, TimerRule::DeclaredDriver)
    } else if has_attachment(info, volume) || drivers::never_fences(&volume.driver) {
        return Err(Cause::Driver);
    } else {
        return Err(Cause::NoAttachment);
    };
    if has_attachment(info, volume) { Ok(fenced) } else { Err(Cause::NoAttachment) }
}

impl Moving {
    fn at_risk(pod: Option<&Name>, volume: &Volume, cause: Cause) -> Self {
        let Volume { name, driver, uses_rdma, .. } = volume;
        Self::AtRisk(Risk {
            pod: pod.cloned(),
            volume: name.clone(),
            driver: driver.clone(),
            cause,
            uses_rdma: *uses_rdma,
        })
    }

    fn risk(self) -> Option<Risk> {
        if let Self::AtRisk(risk) = self { Some(risk) } else { None }
    }
}

impl Risk {
    /// Which pod uses which volume, as a sentence.
    pub fn subject(&self) -> String {
        match &self.pod {
            Some(pod) => format!("Pod {pod} writes to the volume {}.", self.volume),
            None => format!("The volume {} is still attached, and its pod may still run.", self.volume),
        }
    }

    /// Why the volume is not fenced, as a sentence. It is the same for all volumes of one kind.
    pub fn explanation(&self) -> String {
        let driver = if self.driver.is_empty() { "an unknown driver" } else { &self.driver };
        match self.cause {
            Cause::Driver => format!("The driver {driver} {}.", drivers::doubt_about(driver)),
            Cause::Shared => format!("It is a shared volume of {driver}, so the old node keeps its mount."),
            Cause::Inline => format!("It is an inline volume of {driver}, so nothing is known to fence it."),
            Cause::NoAttachment => {
                format!(
                    "It is a volume of {driver} with no VolumeAttachment, so nothing takes it from the old node."
                )
            }
            Cause::BeyondTheGate if self.uses_rdma => {
                "It is mounted over RDMA, which goes round the gate.".to_owned()
            }
            Cause::BeyondTheGate => format!(
                "The gate does not cut off a volume of {driver}, unless the node reaches it only through its IP \
                 stack. If that is so, list the driver in the gate's drivers."
            ),
            Cause::Unbound => "Its claim has no PersistentVolume, so its storage is not known.".to_owned(),
        }
    }

    /// Whether `volumes.fencedOnDetach` would allow the move, and could be true of the driver.
    pub fn may_be_declared(&self) -> bool {
        self.cause == Cause::Driver
            && !drivers::never_fences(&self.driver)
            && !drivers::is_built_in(&self.driver)
    }
}
