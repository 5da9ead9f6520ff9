//! When our taint may come off.

use std::time::Duration;

use super::{Verdict, ensure};
use crate::api::ReleaseMode;
use crate::model::{Moment, Policy};
use crate::plan::NodePatch;
use crate::simulation::{Fault, LEASE_DURATION, World};

impl World {
    pub(super) fn check_release(&self, index: usize, patch: &NodePatch, policy: Option<&Policy>) -> Verdict {
        let untaints = self.api.nodes[index]
            .as_ref()
            .filter(|it| it.version == patch.version && it.taints != patch.taints);
        let Some(node) = untaints else {
            return Ok(());
        };
        let checkpoint = node.checkpoint().ok_or("a node is released whose checkpoint cannot be read")?;
        let alive = self.machines[index].last_renewal + LEASE_DURATION >= self.informed_until();
        ensure(alive, "a node is released that is not alive")?;
        if node.release_allowed {
            return Ok(());
        }

        let policy = policy.filter(|it| it.name == checkpoint.policy && it.stalled.is_none());
        let settings = policy.map_or(checkpoint.release, |policy| policy.spec.release);
        ensure(settings.mode == ReleaseMode::Automatic, "a node is released that waits for a person")?;
        let has_rebooted = node.boot_id != checkpoint.boot_id;
        ensure(has_rebooted || !settings.require_reboot, "a node is released that must reboot first")?;

        let truth = &self.ledger.nodes[index];
        let is_careful = truth.policies_since(Moment(0)).flatten().all(Policy::checks_storage);
        let was_tampered_with = self.faults.iter().any(|(_, it)| {
            matches!(
                it,
                Fault::AllowRelease(_)
                    | Fault::GarbleCheckpoint(_)
                    | Fault::DropSeal(_)
                    | Fault::ExtendCheckpoint { .. }
            )
        });
        let may_revive = truth.has_stale_mount && is_careful && !was_tampered_with;
        ensure(!may_revive, "a node is released whose old mount could come back to life")?;

        let back_for = self.now.since(truth.alive_since);
        if back_for >= settings.cleanup_timeout.0 {
            return Ok(());
        }
        let processes_ended =
            has_rebooted || back_for >= Duration::from_secs(checkpoint.termination_grace_seconds);
        ensure(processes_ended, "a node is released while its deleted pods may still run")?;
        let stable = truth.ready.had_lasted(settings.stable_for.0, self.now, self.now);
        ensure(stable && back_for >= settings.stable_for.0, "a node is released before it is stable")
    }
}
