//! The Releasing state. When does the taint come off?
//!
//! The node must be back and renewing its Lease. Then [`state`] waits, in this order, for:
//!
//! 1. A person, if `release.mode` is Manual.
//! 2. A new boot ID, or enough heartbeats to show that there will be none.
//! 3. A reboot, if `release.requireReboot` is set or an old mount could come back to life.
//! 4. The longest termination grace period of the force-deleted pods, if the node has not rebooted.
//! 5. The node to stay Ready for `release.stableFor`.
//! 6. The node to let go of the volumes that have moved.
//!
//! Waits 4 to 6 end at `release.cleanupTimeout`. A person's `release` annotation skips all six.
//! A node that was never tainted has none of them, but waits a little if we tried to power it off.

use std::time::Duration;

use super::state::ReleaseStage::*;
use super::state::{ReleaseStage, Releasing};
use super::{Recovery, checkpoint};
use crate::api::{Evidence, ReleaseMode, ReleaseSpec, Warning, WarningReason};
use crate::model::{Checkpoint, Effect, Moment};
use crate::plan::assess::volumes::has_moved_volumes;
use crate::plan::cache::Streak;
use crate::plan::fences::POWER_OFF_TIME;
use crate::plan::fencing::drill;
use crate::plan::{NodeInfo, NodePatch, Step};

type Wait = (ReleaseStage, Option<Moment>);

/// Why it would not be safe for a person to take our taint off. `release.stableFor` is no obstacle.
/// Force-deleted pods that had a termination grace period are one until the node has rebooted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    NotBack,
    NotRebooted,
    VolumesInUse,
}

/// Returns `None` unless the node has a checkpoint and is back.
pub fn state(info: &NodeInfo, recovery: &Recovery) -> Option<Releasing> {
    let checkpoint = info.node.checkpoint().filter(|it| is_back(info, it))?;
    let settings = checkpoint::release_settings(info, checkpoint);
    let at = |stage, until| Some(Releasing { stage, until, timed_out: None });
    if !checkpoint.was_tainted && checkpoint.power_off.is_none() {
        return at(Untainting, None);
    }
    let Some(streak) = info.streak() else { return at(Stabilizing, None) };
    let (has_rebooted, timeout) = (info.node.boot_id != checkpoint.boot_id, settings.cleanup_timeout.0);
    if checkpoint.stops_live_boot(&info.node.boot_id) {
        // The machine may yet go off, and only the checkpoint says that we must then switch it on.
        let spared_at =
            recovery.last_powering_off.map_or(streak.since, |it| it.max(streak.since)) + POWER_OFF_TIME;
        if streak.last_heartbeat < spared_at {
            return at(Stabilizing, Some(spared_at));
        }
    }
    if !checkpoint.was_tainted {
        // An accepted power-off may still take effect, so the checkpoint that records it is kept a while.
        let wait = settings.stable_for.0.min(timeout);
        if streak.has_lasted(wait) {
            at(Untainting, None)
        } else {
            at(Stabilizing, Some(streak.since + wait))
        }
    } else if info.node.release_allowed {
        at(Untainting, None)
    } else if settings.mode == ReleaseMode::Manual {
        at(AwaitingPerson, None)
    } else if !has_rebooted && !has_reported_boot(info) {
        at(Stabilizing, None)
    } else if !has_rebooted && (settings.require_reboot || checkpoint.needs_reboot) {
        at(AwaitingReboot, None)
    } else {
        let grace = Duration::from_secs(if has_rebooted { 0 } else { checkpoint.termination_grace_seconds });
        match cleanup_wait(info, streak, grace, &settings) {
            None => at(Untainting, None),
            // Our own taint may be what keeps the node's network or storage DaemonSet away.
            Some((stage, _)) if streak.has_lasted(timeout) => {
                Some(Releasing { stage: Untainting, until: None, timed_out: Some(stage) })
            }
            Some((stage, until)) => at(stage, until.map(|until| until.min(streak.since + timeout))),
        }
    }
}

/// The first of the waits 4 to 6 that is not over, and when it will be.
fn cleanup_wait(info: &NodeInfo, streak: Streak, grace: Duration, settings: &ReleaseSpec) -> Option<Wait> {
    let ready_since = streak.since.max(info.cached.readiness_since).max(info.cache.gaps.watched_since);
    let stable_at = ready_since + settings.stable_for.0;
    if !streak.has_lasted(grace) {
        Some((AwaitingOldProcesses, Some(streak.since + grace)))
    } else if !info.node.is_ready() || streak.last_heartbeat < stable_at {
        Some((Stabilizing, info.node.is_ready().then_some(stable_at)))
    } else if info.pods.is_none() || has_moved_volumes(info) {
        Some((AwaitingVolumes, Some(streak.since + settings.cleanup_timeout.0)))
    } else {
        None
    }
}

pub fn step(info: &NodeInfo, releasing: &Releasing) -> Option<Step> {
    if let Some(conclusion) = drill::conclusion(info) {
        return Some(conclusion);
    }
    Some(Step::UpdateCheckpoint(match releasing.stage {
        Untainting => NodePatch::release(info.node),
        _ => NodePatch::to(Some(with_taint_restored(info)?), info.node),
    }))
}

/// Heartbeats show that the node is back. So does Ready, unless it is left over from before the
/// node was proven off.
fn is_back(info: &NodeInfo, checkpoint: &Checkpoint) -> bool {
    if checkpoint.kubelet_was_alive {
        return info.streak().is_some() && info.outage.is_none() && info.silent_gate().is_none();
    }
    let has_renewed = info.cached.is_heard_since(checkpoint, info.heartbeats);
    let was_not_ready = checkpoint.evidence.is_none_or(|evidence| evidence == Evidence::Assumed);
    let is_ready_again = info.node.is_ready() && (has_renewed || was_not_ready);
    (is_ready_again || has_renewed && info.streak().is_some()) && info.proof().is_none()
}

/// Whether the kubelet has run for long enough to have posted its boot ID.
fn has_reported_boot(info: &NodeInfo) -> bool {
    info.heartbeats.zip(info.streak()).is_some_and(|(it, streak)| it.renewed_steadily_after(streak.since))
}

/// Until the release our taint must stay on, so it is put back if someone has removed it.
fn with_taint_restored(info: &NodeInfo) -> Option<Checkpoint> {
    let is_missing = info.node.checkpoint()?.was_tainted && !info.node.has_our_taint(Effect::NoSchedule);
    let may_taint = info.is_enforced() && !info.node.has_foreign_taint();
    if !(is_missing && may_taint && info.cached.taint_removals.may_restore(info.timer)) {
        return None;
    }
    let mut restored = info.node.checkpoint()?.clone();
    restored.forget_removed_taints(&info.node.taints);
    checkpoint::add_taint(&mut restored, Effect::NoSchedule, info.timer);
    Some(restored)
}

pub fn warnings(info: &NodeInfo, releasing: &Releasing) -> Vec<Warning> {
    let Some(checkpoint) = info.node.checkpoint() else { return Vec::new() };
    let mut warnings = Vec::new();
    let was_taken_for_dead = checkpoint.evidence.is_some() || checkpoint.proof_voided;
    if was_taken_for_dead && info.node.boot_id == checkpoint.boot_id && has_reported_boot(info) {
        let message = "The node came back with the same boot ID, so it was never off. Any pod that was deleted \
                       may have run beside its replacement: check its data.";
        warnings.push(Warning { reason: WarningReason::NotRebooted, message: message.to_owned() });
    }
    if let Some(stage) = releasing.timed_out {
        let timeout = checkpoint::release_settings(info, checkpoint).cleanup_timeout;
        let unfinished = match stage {
            AwaitingOldProcesses => "without a reboot, so its deleted pods may still be running",
            _ => "without becoming stable and clean",
        };
        let message = format!("The node was alive for {timeout} {unfinished}. It is released anyway.");
        warnings.push(Warning { reason: WarningReason::CleanupTimedOut, message });
    }
    warnings
}

pub fn obstacle(info: &NodeInfo) -> Option<Obstacle> {
    let checkpoint = info.node.checkpoint().filter(|it| it.was_tainted)?;
    let needs_reboot = checkpoint::release_settings(info, checkpoint).require_reboot
        || checkpoint.needs_reboot
        || checkpoint.termination_grace_seconds > 0;
    if info.streak().is_none() || !info.node.is_ready() {
        Some(Obstacle::NotBack)
    } else if needs_reboot && info.node.boot_id == checkpoint.boot_id {
        Some(Obstacle::NotRebooted)
    } else {
        has_moved_volumes(info).then_some(Obstacle::VolumesInUse)
    }
}
