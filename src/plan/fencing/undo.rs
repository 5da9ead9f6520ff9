//! Undoing a fence: powering the machine on again, and cancelling a fence Job that is no longer wanted.

use std::time::Duration;

use crate::api::Method;
use crate::model::{Checkpoint, Moment, Node, PowerOff};
use crate::plan::fences::Fence;
use crate::plan::{Attempts, NodeInfo, NodePatch, Step, StepKind, Target, Timer};

/// A standby never sees the cancellation succeed, so it must forget the Job after some time.
const REMEMBER_JOB_FOR: Duration = Duration::from_secs(15 * 60);

/// The next step towards powering on a node that is cleared and proven off, if its method asks for that.
pub fn power_on(info: &NodeInfo, attempts: &Attempts) -> Option<Step> {
    let checkpoint = info.node.checkpoint()?;
    let intent = checkpoint.power_off.filter(|intent| intent.then_on && !info.node.cordoned)?;
    if attempts.has_done(StepKind::PowerOn) {
        let done = Checkpoint {
            power_off: Some(PowerOff { then_on: false, powered_on: true, ..intent }),
            ..checkpoint.clone()
        };
        return Some(Step::UpdateCheckpoint(NodePatch::to(Some(done), info.node)));
    }
    // A plug that has cut the power has taken the BMC with it, so only the plug can undo that.
    let has_switched = |fence: &Fence| {
        info.silence().and_then(|it| fence.power_off_in(it)).is_some_and(|it| it.result.is_ok())
    };
    let gave_proof = |fence: &Fence| checkpoint.evidence == Some(fence.method.evidence());
    let fences = info.fences.usable().filter(|fence| fence.method.abilities().powers_on);
    let fence = fences.min_by_key(|fence| (!gave_proof(fence), !has_switched(fence)))?;
    Some(Step::PowerOn(fence.call(info.node, info.silence())))
}

/// Whether a fence method has shown the machine to be off on our order, and we will not power it on.
pub fn is_left_off(info: &NodeInfo) -> bool {
    let checkpoint =
        info.valid_checkpoint().filter(|it| it.proof().is_some_and(|it| Method::ASKED.contains(&it)));
    // The first release does not store that it has powered a machine on, but leaves this annotation.
    let was_to_be_powered_on = info.node.fenced_boot.as_ref() == Some(&info.node.boot_id);
    checkpoint.and_then(|it| it.power_off).filter(|intent| !intent.only_resets).is_some_and(|intent| {
        match intent.then_on {
            true => info.node.cordoned,
            false => !intent.powered_on && !was_to_be_powered_on,
        }
    })
}

/// Whether a fence Job for the node's present silence may be running, ours or an earlier leader's.
pub fn job_may_be_running(info: &NodeInfo, attempts: &Attempts) -> bool {
    info.valid_checkpoint().is_some_and(has_job) && !attempts.has_done(StepKind::CancelPowerOff)
}

fn has_job(checkpoint: &Checkpoint) -> bool {
    checkpoint.power_off.is_some_and(|intent| intent.needs_cancelling)
}

/// A node for which a fence Job may exist, and when its checkpoint last said so. This is kept in
/// memory because the Job can outlast both the checkpoint and the Node.
#[derive(Default)]
pub struct FenceJob(Option<(Target, Moment)>);

impl FenceJob {
    pub fn follow(&mut self, node: &Node, now: Moment) {
        if node.checkpoint().is_some_and(has_job) {
            self.0 = Some((Target::new(&node.name, &node.uid), now));
        }
    }

    /// The Job's node, unless the Job has been cancelled.
    pub fn node(&self, attempts: &Attempts, timer: &Timer) -> Option<&Target> {
        let (node, seen) = self.0.as_ref()?;
        (!attempts.has_done(StepKind::CancelPowerOff) && timer.is_before(*seen + REMEMBER_JOB_FOR))
            .then_some(node)
    }

    /// A Job that we no longer want must not get to run, even if an earlier leader created it.
    pub fn cancellation(&self, attempts: &Attempts, timer: &Timer) -> Option<Step> {
        self.node(attempts, timer)?;
        (!attempts.is_under_way(StepKind::PowerOff)).then_some(Step::CancelPowerOff)
    }
}
