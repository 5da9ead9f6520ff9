//! The recovery of a Node that has been deleted while its pods and volumes may still be there.
//!
//! It goes through the same states as any other, with these differences:
//!
//! - It has no grace period once it is silent, because it cannot return. No fence method is called for it.
//! - It can take no taint and no annotation, so its checkpoint is kept in the cache alone.
//! - If it was deleted before it fell silent, its pods are left to PodGC, because its kubelet may be alive.
//! - It ends as soon as it is cleared, and the cache then forgets it.

use std::time::Duration;

use super::{Clearing, ClearingStage, Ending, State, checkpoint};
use crate::model::{Checkpoint, CheckpointState};
use crate::plan::fences::FenceTable;
use crate::plan::{Cache, Heartbeats, NodeInfo, Target, Timer};

/// By then Kubernetes has removed a deleted Node's pods, and forced its volumes off, by itself.
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

/// What a plan does to the cache's copy of a deleted Node, as no write to the cluster can.
pub enum Update {
    KeepCheckpoint(Box<Checkpoint>),
    Forget { was_cleared: bool },
}

/// We finish clearing a deleted Node if we had begun. We begin only if it is proven off or has a volume.
pub fn should_be_cleared(info: &NodeInfo) -> bool {
    let (Some(policy), Some(deleted_since)) = (info.policy, info.cached.deleted.and_then(|it| it.since))
    else {
        return false;
    };
    let give_up_at = deleted_since + policy.spec.volumes.delete_attachments_after.0 + GIVE_UP_AFTER;
    // An autoscaler deletes nodes all day, and Kubernetes soon removes the pods of those with no volume.
    let is_silent_with_volumes =
        info.node.volumes_attached > 0 && info.heartbeats.and_then(Heartbeats::last) < Some(deleted_since);
    let has_work = info.proof().is_some() || info.clearing_checkpoint().is_some() || is_silent_with_volumes;
    has_work && info.timer.is_before(give_up_at)
}

impl Update {
    /// Only a deleted Node is ever in these states.
    pub fn of(info: &NodeInfo, state: &State) -> Option<(Target, Self)> {
        let update = match *state {
            State::Clearing(Clearing { stage: ClearingStage::NewlyDeleted, dead }) => {
                Self::KeepCheckpoint(Box::new(checkpoint::for_clearing(info, dead)))
            }
            State::Ended(ending) => Self::Forget { was_cleared: matches!(ending, Ending::Retired) },
            _ => return None,
        };
        Some((Target::new(&info.node.name, &info.node.uid), update))
    }

    pub fn apply(self, node: Target, cache: &mut Cache, fences: &mut FenceTable, timer: &Timer) {
        match self {
            Self::KeepCheckpoint(checkpoint) => {
                if let Some(cached) = cache.nodes.get_mut(&node.name) {
                    cached.node.checkpoint = CheckpointState::Ours(checkpoint.into());
                }
                // No watch event will announce this change.
                timer.wake_at(timer.now());
            }
            Self::Forget { was_cleared } => {
                cache.nodes.forget_deleted(&node.name);
                cache.heartbeats.remove(&node.name);
                fences.by_node.remove(&node.name);
                if was_cleared {
                    cache.past.note_retired(node.uid);
                }
            }
        }
    }
}
