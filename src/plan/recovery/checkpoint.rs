//! What a node's checkpoint should say at each point of its recovery.

use std::cmp::Reverse;

use super::Work;
use super::verdict::{Dead, NeedsProof};
use crate::api::ReleaseSpec;
use crate::model::{Checkpoint, Effect, Pod, Policy, RecordedPod, RecordedVolume, Taint};
use crate::plan::assess::pods::{Treatment, is_stateful, treatment};
use crate::plan::assess::writers;
use crate::plan::fencing::{drill, proof};
use crate::plan::{NodeInfo, NodePatch, Step, Timer};

/// Keeps the checkpoint well inside the 256 KiB that all of a Node's annotations share.
const MAX_RECORDED: usize = 512;

pub fn for_fencing(info: &NodeInfo, NeedsProof { policy, is_due, .. }: NeedsProof) -> Checkpoint {
    let earlier = match info.outage {
        Some(_) => info.valid_checkpoint(),
        // No heartbeat makes such a checkpoint out of date.
        None => info
            .node
            .checkpoint()
            .filter(|it| it.stops_live_boot(&info.node.boot_id) && it.policy_uid == policy.uid),
    };
    let mut checkpoint = earlier.cloned().unwrap_or_else(|| fresh(info, policy));
    checkpoint.kubelet_was_alive = info.outage.is_none();
    checkpoint.is_early = !is_due;
    checkpoint.forget_removed_taints(&info.node.taints);
    checkpoint.said_on |= proof::has_said_on(info);
    checkpoint.void_proof();
    checkpoint
}

/// The checkpoint lists those of our taints that the node has now. The caller adds any new ones.
pub fn for_clearing(info: &NodeInfo, Dead { policy, evidence, allowed_by }: Dead) -> Checkpoint {
    let begin = || Checkpoint { allowed_by, ..with_all_present(info, policy) };
    let mut checkpoint = info.clearing_checkpoint().cloned().unwrap_or_else(begin);
    checkpoint.evidence = Some(evidence);
    if let Some(drill) = &mut checkpoint.drill {
        drill::note_proof(info, drill);
    }
    // The pods that have gone no longer show which rule they needed, so the stored one can only be raised.
    if checkpoint.allowed_by.is_some() {
        checkpoint.allowed_by = checkpoint.allowed_by.max(allowed_by);
    }
    // This is stored under proof too. A machine that really was off has a new boot ID anyway.
    if policy.checks_storage() && !checkpoint.needs_reboot {
        checkpoint.needs_reboot = writers::leaves_a_mount_that_may_revive(info);
    }
    checkpoint.forget_removed_taints(&info.node.taints);
    checkpoint.release = policy.spec.release;
    // A pod that came after a full record of the others has never run on the node.
    let may_have_run = |pod: &&Pod| checkpoint.has_pod(&pod.uid) || checkpoint.pods.len() >= MAX_RECORDED;
    let graces = info
        .each_pod()
        .filter(|pod| treatment(info, pod).is_forced())
        .filter(may_have_run)
        .map(|pod| pod.termination_grace.as_secs());
    checkpoint.termination_grace_seconds = graces.fold(checkpoint.termination_grace_seconds, u64::max);
    checkpoint
}

/// Records the pods and attachments that are on the node now. If there are too many, the pods that
/// ignore taints come first: they are deleted only if they are recorded.
fn with_all_present(info: &NodeInfo, policy: &Policy) -> Checkpoint {
    let mut pods: Vec<_> = info.each_pod().filter(|pod| treatment(info, pod).may_be_deleted()).collect();
    pods.sort_by_cached_key(|pod| {
        Reverse((pod.ignores_taints(), treatment(info, pod).is_forced(), pod.rank))
    });
    let pods = pods.into_iter().map(|pod| RecordedPod {
        uid: pod.uid.clone(),
        name: pod.name.clone(),
        stateful: is_stateful(pod, treatment(info, pod)),
        blocks_volume: treatment(info, pod) == Treatment::DeleteToFreeVolume,
    });
    let attachments = info.cache.attachments_on(&info.node.name);
    let volumes =
        attachments.map(|it| RecordedVolume { attachment: it.uid.clone(), name: it.volume_name().clone() });
    // The checkpoint of a deleted Node is kept in memory alone.
    let most = if info.is_deleted() { usize::MAX } else { MAX_RECORDED };
    Checkpoint {
        pods: pods.take(most).collect(),
        volumes: volumes.take(most).collect(),
        ..fresh(info, policy)
    }
}

/// A checkpoint for a new verdict. It keeps what must outlast an earlier one, such as our taints.
fn fresh(info: &NodeInfo, policy: &Policy) -> Checkpoint {
    let earlier = info.node.checkpoint();
    let of_this_boot = earlier.filter(|it| it.boot_id == info.node.boot_id);
    Checkpoint {
        format: Checkpoint::FORMAT,
        node: info.node.uid.clone(),
        policy: policy.name.clone(),
        policy_uid: policy.uid.clone(),
        lease: info.heartbeats.map(|it| it.version),
        renew_time: info.heartbeats.and_then(|it| it.silence.0),
        boot_id: info.node.boot_id.clone(),
        said_on: info.valid_checkpoint().is_some_and(|it| it.said_on),
        power_off: of_this_boot.and_then(|it| it.power_off),
        is_early: of_this_boot.is_some_and(|it| it.is_early),
        drill: of_this_boot.and_then(|it| it.drill.clone()),
        taints: earlier.map(|it| it.taints.clone()).unwrap_or_default(),
        was_tainted: earlier.is_some_and(|it| it.was_tainted),
        no_execute_withdrawn: earlier.is_some_and(|it| it.no_execute_withdrawn),
        needs_reboot: of_this_boot.is_some_and(|it| it.needs_reboot),
        termination_grace_seconds: earlier.map_or(0, |it| it.termination_grace_seconds),
        release: policy.spec.release,
        ..Checkpoint::default()
    }
}

pub fn add_taint(checkpoint: &mut Checkpoint, effect: Effect, timer: &Timer) {
    checkpoint.was_tainted = true;
    if !checkpoint.taints.iter().any(|taint| taint.effect == effect) {
        checkpoint.taints.push(Taint::out_of_service(effect, timer.stamp()));
    }
}

/// The policy's release settings while it exists and can be read, and the checkpoint's copy otherwise.
pub fn release_settings(info: &NodeInfo, checkpoint: &Checkpoint) -> ReleaseSpec {
    let policy = info.policy.filter(|it| it.name == checkpoint.policy && it.stalled.is_none());
    policy.map_or(checkpoint.release, |policy| policy.spec.release)
}

/// Keeps the stored checkpoint current: the release settings, in case the policy is deleted, and whether
/// its proof still holds, for the next leader. It also takes off a NoExecute taint that now does harm.
pub fn update(info: &NodeInfo, work: &Work) -> Option<Step> {
    let stored = info.node.checkpoint()?;
    let release = release_settings(info, stored);
    let is_voided = info.valid_checkpoint().and_then(Checkpoint::proof).is_some() && info.proof().is_none();
    let taints_stand = stored.taints.iter().all(|taint| info.node.taints.contains(taint));
    let withdraws_no_execute =
        info.node.has_our_taint(Effect::NoExecute) && work.memory.bars_no_execute.is_some();
    (release != stored.release && taints_stand || is_voided || withdraws_no_execute).then(|| {
        let mut checkpoint = Checkpoint { release, ..stored.clone() };
        checkpoint.forget_removed_taints(&info.node.taints);
        if withdraws_no_execute {
            checkpoint.taints.retain(|taint| taint.effect != Effect::NoExecute);
            checkpoint.no_execute_withdrawn = true;
        }
        if is_voided {
            checkpoint.said_on |= proof::has_said_on(info);
            checkpoint.void_proof();
        }
        Step::UpdateCheckpoint(NodePatch::to(Some(checkpoint), info.node))
    })
}
