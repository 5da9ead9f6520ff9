//! Questions that commands put to a planner, so that their answers are the operator's own.

use super::{Planner, Timer, Treatment, case::Case};
use crate::model::{Name, Now, Pod};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    NotBack,
    NotRebooted,
    VolumesInUse,
}

impl Planner {
    /// What clearing the node would do with this pod, under the policy of the last plan.
    pub fn treatment(&self, node: &Name, pod: &Pod) -> Option<Treatment> {
        let timer = Timer::new(Now::default());
        Some(Case::open(&self.view, node, &timer)?.treatment(pod))
    }

    /// Why it would not be safe to take our taint off right now. Waits that only take time, or
    /// that only a person's word ends, are no obstacle.
    pub fn obstacle_to_release(&self, node: &Name, now: Now) -> Option<Obstacle> {
        let timer = Timer::new(now);
        let case = Case::open(&self.view, node, &timer)?;
        let checkpoint = case.node.checkpoint().filter(|checkpoint| checkpoint.was_tainted)?;
        let same_boot = case.node.boot_id == checkpoint.boot_id;
        if case.life().is_none() || !case.node.is_ready() {
            Some(Obstacle::NotBack)
        } else if same_boot
            && (case.release_settings(checkpoint).require_reboot || checkpoint.termination_grace_seconds > 0)
        {
            Some(Obstacle::NotRebooted)
        } else {
            case.holds_moved_volumes().then_some(Obstacle::VolumesInUse)
        }
    }
}
