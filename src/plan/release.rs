//! Taking our taint off a node that is back: with care, but never in deadlock.

use std::time::Duration;

use super::{
    NodePatch, Status, Step,
    case::{Case, Decision},
    episode::Episode,
    pulse::Life,
};
use crate::{
    api::{Phase, Reason, ReleaseMode, ReleaseSpec, Warning, WarningReason},
    model::{Checkpoint, Effect},
};

impl Case<'_> {
    pub fn release(&self, checkpoint: &Checkpoint, episode: &mut Episode) -> Decision {
        let mut warnings = Vec::from_iter(self.reboot_warning(checkpoint));
        let (status, step) = match self.wait_for_release(checkpoint, &mut warnings) {
            Ok(()) => (releasing(Reason::Untainting), Some(NodePatch::to(None, self.node))),
            Err(status) => (status, self.restore_taint(checkpoint)),
        };
        Decision {
            steps: Vec::from_iter(step.map(Step::UpdateCheckpoint)),
            details: self.pods.map(|_| self.survey(episode).details.on_a_live_node()),
            warnings,
            ..status.into()
        }
    }

    /// The policy's settings while it is there and readable, and the checkpoint's copy otherwise.
    pub fn release_settings(&self, checkpoint: &Checkpoint) -> ReleaseSpec {
        let policy = self.policy.filter(|it| it.name == checkpoint.policy && it.stalled.is_none());
        policy.map_or(checkpoint.release, |policy| policy.spec.release)
    }

    fn wait_for_release(&self, checkpoint: &Checkpoint, warnings: &mut Vec<Warning>) -> Result<(), Status> {
        if !checkpoint.was_tainted && checkpoint.power_off.is_none() {
            return Ok(());
        }
        let settings = self.release_settings(checkpoint);
        let life = self.life().ok_or(releasing(Reason::Stabilizing))?;
        let timeout = settings.cleanup_timeout;
        if !checkpoint.was_tainted {
            // A power-off that was accepted may still take effect, and then it was ours.
            return outlast(life, settings.stable_for.min(timeout).0, Reason::Stabilizing);
        }
        if self.node.release_allowed {
            return Ok(());
        }
        if settings.mode == ReleaseMode::Manual {
            return Err(releasing(Reason::ManualRelease));
        }
        let has_rebooted = self.node.boot_id != checkpoint.boot_id;
        if !has_rebooted && !self.has_reported_boot() {
            return Err(releasing(Reason::Stabilizing));
        }
        if !has_rebooted && settings.require_reboot {
            return Err(releasing(Reason::RebootRequired));
        }

        let grace = Duration::from_secs(if has_rebooted { 0 } else { checkpoint.termination_grace_seconds });
        let clean = outlast(life, grace, Reason::OldProcesses);
        let Err(wait) = clean.and_then(|()| self.wait_until_stable_and_clean(life, &settings)) else {
            return Ok(());
        };
        // Our own taint may be what keeps the node's network or storage DaemonSet away.
        if !life.has_lasted(timeout.0) {
            return Err(Status { until: wait.until.map(|until| until.min(life.since + timeout.0)), ..wait });
        }
        let unfinished = match wait.reason {
            Reason::OldProcesses => "without a reboot, which is less than its deleted pods may take to end",
            _ => "without becoming stable and clean",
        };
        warnings.push(Warning {
            reason: WarningReason::CleanupTimedOut,
            message: format!("The node was alive for {timeout} {unfinished}, and is released anyway."),
        });
        Ok(())
    }

    fn wait_until_stable_and_clean(&self, life: Life, settings: &ReleaseSpec) -> Result<(), Status> {
        if !self.node.is_ready() {
            return Err(releasing(Reason::Stabilizing));
        }
        let ready_and_alive =
            Life { since: life.since.max(self.tracked.readiness_since).max(self.view.sight.since), ..life };
        outlast(ready_and_alive, settings.stable_for.0, Reason::Stabilizing)?;
        if self.pods.is_none() || self.holds_moved_volumes() {
            return Err(releasing(Reason::VolumesInUse).until(life.since + settings.cleanup_timeout.0));
        }
        Ok(())
    }

    /// A volume has moved if the node has it and none of the node's pods wants it.
    pub fn holds_moved_volumes(&self) -> bool {
        let used = self.usage(self.each_pod());
        self.view.attachments_on(&self.node.name).any(|it| it.volume.is_some() && !used.is_known_to_use(it))
            || self.node.volumes_in_use.iter().any(|name| !used.accounts_for(name))
    }

    /// While a recovery stands its taint stands, whoever wrote the list without it.
    fn restore_taint(&self, checkpoint: &Checkpoint) -> Option<NodePatch> {
        let may_taint =
            self.policy.is_some_and(|it| it.enforces() && !it.is_suspended()) && !self.node.excluded;
        if !may_taint
            || !checkpoint.was_tainted
            || self.node.has_our_taint(Effect::NoSchedule)
            || self.node.has_foreign_taint()
            || !self.tracked.taint_removals.may_restore(self.timer)
        {
            return None;
        }
        let mut checkpoint = checkpoint.clone();
        checkpoint.forget_removed_taints(self.node);
        self.add_taint(&mut checkpoint, Effect::NoSchedule);
        Some(NodePatch::to(Some(checkpoint), self.node))
    }

    fn has_reported_boot(&self) -> bool {
        self.pulse.zip(self.life()).is_some_and(|(pulse, life)| pulse.renewed_steadily_after(life.since))
    }

    fn reboot_warning(&self, checkpoint: &Checkpoint) -> Option<Warning> {
        ((checkpoint.evidence.is_some() || checkpoint.proof_voided)
            && self.node.boot_id == checkpoint.boot_id
            && self.has_reported_boot())
        .then(|| Warning {
            reason: WarningReason::NotRebooted,
            message:
                "The node came back with the same boot ID, so it was never off. Any pod that was deleted \
                      may have run beside its replacement: check its data."
                    .to_owned(),
        })
    }
}

fn releasing(reason: Reason) -> Status {
    Status::new(Phase::Releasing, reason)
}

fn outlast(life: Life, duration: Duration, reason: Reason) -> Result<(), Status> {
    if life.has_lasted(duration) {
        return Ok(());
    }
    Err(releasing(reason).until(life.since + duration))
}
