//! The Releasing state. When does the taint come off?
//!
//! The node must be back and renewing its Lease. Then [`wait_for_release`] waits, in this order, for:
//!
//! 1. A person, if `release.mode` is Manual.
//! 2. A reboot, if `release.requireReboot` is set.
//! 3. The processes of force-deleted pods to end, if the node has not rebooted.
//! 4. The node to stay Ready for `release.stableFor`.
//! 5. The node to let go of the volumes that have moved.
//!
//! Waits 3 to 5 end at `release.cleanupTimeout`. A person's `release` annotation skips all five.

use std::time::Duration;

use super::checkpoint;
use crate::{
    api::{Evidence, ReleaseMode, ReleaseSpec, Warning, WarningReason},
    model::{Checkpoint, Effect, Moment},
    plan::{
        NodeInfo, NodePatch, Step,
        assess::volumes::has_moved_volumes,
        cache::{Streak, has_renewed_since},
    },
};

pub struct Releasing<'a> {
    pub stage: Stage,
    checkpoint: &'a Checkpoint,
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// It has the moment at which the wait ends, if that is known.
    Waiting(Wait, Option<Moment>),
    Untainting {
        timed_out: Option<Wait>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    ForPerson,
    ForReboot,
    ForOldProcesses,
    ForStability,
    ForVolumes,
}

/// Why it would not be safe for a person to take our taint off. A wait that only takes time is no obstacle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    NotBack,
    NotRebooted,
    VolumesInUse,
}

/// Returns `None` unless the node has a checkpoint and is back.
pub fn state<'a>(info: &NodeInfo<'a>) -> Option<Releasing<'a>> {
    let checkpoint = info.node.checkpoint().filter(|it| is_back(info, it))?;
    let stage = match wait_for_release(info, checkpoint) {
        Ok(timed_out) => Stage::Untainting { timed_out },
        Err((wait, until)) => Stage::Waiting(wait, until),
    };
    Some(Releasing { stage, checkpoint })
}

pub fn step(info: &NodeInfo, releasing: &Releasing) -> Option<Step> {
    let checkpoint = match releasing.stage {
        Stage::Untainting { .. } => None,
        Stage::Waiting(..) => Some(with_taint_restored(info, releasing.checkpoint)?),
    };
    Some(Step::UpdateCheckpoint(NodePatch::to(checkpoint, info.node)))
}

/// Heartbeats show that the node is back. So does Ready, unless it is left over from before the
/// node was proven off.
fn is_back(info: &NodeInfo, checkpoint: &Checkpoint) -> bool {
    let has_renewed = has_renewed_since(checkpoint, info.heartbeats);
    let was_not_ready = checkpoint.evidence.is_none_or(|evidence| evidence == Evidence::Assumed);
    let is_ready_again = info.node.is_ready() && (has_renewed || was_not_ready);
    (is_ready_again || has_renewed && info.streak().is_some()) && info.cached.proof.is_none()
}

/// A wait that is not over, and when it will be.
type Unfinished = (Wait, Option<Moment>);

/// Succeeds if the taint may come off, with the wait that was cut short for that, if any.
fn wait_for_release(info: &NodeInfo, checkpoint: &Checkpoint) -> Result<Option<Wait>, Unfinished> {
    if !checkpoint.was_tainted && checkpoint.power_off.is_none() {
        return Ok(None);
    }
    let settings = checkpoint::release_settings(info, checkpoint);
    let streak = info.streak().ok_or((Wait::ForStability, None))?;
    let timeout = settings.cleanup_timeout.0;
    if !checkpoint.was_tainted {
        // A power-off that was accepted may still take effect, and the checkpoint must then show it to be ours.
        return outlast(streak, settings.stable_for.0.min(timeout), Wait::ForStability).map(|()| None);
    }
    if info.node.release_allowed {
        return Ok(None);
    }
    if settings.mode == ReleaseMode::Manual {
        return Err((Wait::ForPerson, None));
    }
    let has_rebooted = info.node.boot_id != checkpoint.boot_id;
    if !has_rebooted && !has_reported_boot(info) {
        return Err((Wait::ForStability, None));
    }
    if !has_rebooted && settings.require_reboot {
        return Err((Wait::ForReboot, None));
    }

    let grace = Duration::from_secs(if has_rebooted { 0 } else { checkpoint.termination_grace_seconds });
    match outlast(streak, grace, Wait::ForOldProcesses)
        .and_then(|()| wait_until_stable_and_clean(info, streak, &settings))
    {
        Ok(()) => Ok(None),
        // Our own taint may be what keeps the node's network or storage DaemonSet away.
        Err((wait, _)) if streak.has_lasted(timeout) => Ok(Some(wait)),
        Err((wait, until)) => Err((wait, until.map(|until| until.min(streak.since + timeout)))),
    }
}

fn wait_until_stable_and_clean(
    info: &NodeInfo,
    streak: Streak,
    settings: &ReleaseSpec,
) -> Result<(), Unfinished> {
    if !info.node.is_ready() {
        return Err((Wait::ForStability, None));
    }
    let since = streak.since.max(info.cached.readiness_since).max(info.cache.gaps.watched_since);
    outlast(Streak { since, ..streak }, settings.stable_for.0, Wait::ForStability)?;
    if info.pods.is_none() || has_moved_volumes(info) {
        return Err((Wait::ForVolumes, Some(streak.since + settings.cleanup_timeout.0)));
    }
    Ok(())
}

fn outlast(streak: Streak, duration: Duration, wait: Wait) -> Result<(), Unfinished> {
    if streak.has_lasted(duration) { Ok(()) } else { Err((wait, Some(streak.since + duration))) }
}

/// Whether the kubelet has run for long enough to have posted its boot ID.
fn has_reported_boot(info: &NodeInfo) -> bool {
    info.heartbeats.zip(info.streak()).is_some_and(|(it, streak)| it.renewed_steadily_after(streak.since))
}

/// Until the release our taint must stay on, so it is put back if someone has removed it.
fn with_taint_restored(info: &NodeInfo, checkpoint: &Checkpoint) -> Option<Checkpoint> {
    let is_missing = checkpoint.was_tainted && !info.node.has_our_taint(Effect::NoSchedule);
    let may_taint = info.is_enforced() && !info.node.has_foreign_taint();
    (is_missing && may_taint && info.cached.taint_removals.may_restore(info.timer)).then(|| {
        let mut restored = checkpoint.clone();
        restored.forget_removed_taints(info.node);
        checkpoint::add_taint(&mut restored, Effect::NoSchedule, info.timer);
        restored
    })
}

pub fn warnings(info: &NodeInfo, &Releasing { stage, checkpoint }: &Releasing) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let was_taken_for_dead = checkpoint.evidence.is_some() || checkpoint.proof_voided;
    if was_taken_for_dead && info.node.boot_id == checkpoint.boot_id && has_reported_boot(info) {
        let message = "The node came back with the same boot ID, so it was never off. Any pod that was deleted \
                       may have run beside its replacement: check its data.";
        warnings.push(Warning { reason: WarningReason::NotRebooted, message: message.to_owned() });
    }
    if let Stage::Untainting { timed_out: Some(wait) } = stage {
        let timeout = checkpoint::release_settings(info, checkpoint).cleanup_timeout;
        let unfinished = match wait {
            Wait::ForOldProcesses => "without a reboot, which is less than its deleted pods may take to end",
            _ => "without becoming stable and clean",
        };
        let message = format!("The node was alive for {timeout} {unfinished}, and is released anyway.");
        warnings.push(Warning { reason: WarningReason::CleanupTimedOut, message });
    }
    warnings
}

pub fn obstacle(info: &NodeInfo) -> Option<Obstacle> {
    let checkpoint = info.node.checkpoint().filter(|it| it.was_tainted)?;
    let needs_reboot = checkpoint::release_settings(info, checkpoint).require_reboot
        || checkpoint.termination_grace_seconds > 0;
    if info.streak().is_none() || !info.node.is_ready() {
        Some(Obstacle::NotBack)
    } else if needs_reboot && info.node.boot_id == checkpoint.boot_id {
        Some(Obstacle::NotRebooted)
    } else {
        has_moved_volumes(info).then_some(Obstacle::VolumesInUse)
    }
}
