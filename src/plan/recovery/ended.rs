//! The Ended state: how a recovery ended, and when that of a deleted Node does.

use std::time::Duration;

use super::{Clearing, ClearingStage, Decision, State, checkpoint};
use crate::{
    model::{Name, Node},
    plan::{Heartbeats, NodeInfo, cache::DeletedNodeChange},
};

/// By then Kubernetes has removed a deleted Node's pods, and forced its volumes off, by itself.
const GIVE_UP_ON_DELETED: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Ending {
    TaintRemoved,
    TaintNotOurs,
    NodeReturned,
    /// The Node was deleted, and nothing was left on it.
    Retired,
    NodeDeleted,
    NoLongerGoverned,
}

impl Ending {
    pub fn of_deleted_node(was_cleared: bool) -> Self {
        if was_cleared { Self::Retired } else { Self::NodeDeleted }
    }
}

/// How far the recovery had got. The checkpoint is gone by the end, so only the record can tell.
pub struct History {
    pub was_tainted: bool,
    pub was_cleared: bool,
    pub was_releasing: bool,
}

/// `node` is the Node as it is now, or `None` if it has been deleted.
pub fn state(node: Option<&Node>, history: History) -> Ending {
    match node {
        None => Ending::of_deleted_node(history.was_cleared),
        Some(node) if history.was_tainted && node.has_foreign_taint() => Ending::TaintNotOurs,
        Some(_) if history.was_tainted => Ending::TaintRemoved,
        Some(node) if node.is_ready() || history.was_releasing => Ending::NodeReturned,
        Some(_) => Ending::NoLongerGoverned,
    }
}

/// We finish clearing a deleted Node if we had begun. We begin only if it is proven off or has a volume.
pub fn should_clear_deleted_node(info: &NodeInfo) -> bool {
    let Some((policy, deleted_since)) = info.policy.zip(info.cached.signs.deleted_since) else {
        return false;
    };
    let give_up_at = deleted_since + policy.spec.volumes.delete_attachments_after.0 + GIVE_UP_ON_DELETED;
    // An autoscaler deletes nodes all day, and Kubernetes soon removes the pods of those with no volume.
    let is_silent_with_volumes =
        info.node.volumes_attached > 0 && info.heartbeats.and_then(Heartbeats::last) < Some(deleted_since);
    let has_work =
        info.cached.proof.is_some() || info.clearing_checkpoint().is_some() || is_silent_with_volumes;
    has_work && info.timer.is_before(give_up_at)
}

pub fn change_to_deleted_node(Decision { info, state, .. }: &Decision) -> Option<(Name, DeletedNodeChange)> {
    let change = match *state {
        State::Clearing(Clearing { stage: ClearingStage::NewlyDeleted, dead }) => {
            DeletedNodeChange::KeepCheckpoint(Box::new(checkpoint::for_clearing(info, dead)))
        }
        State::Ended(Ending::Retired) => DeletedNodeChange::Retire,
        State::Ended(_) => DeletedNodeChange::Forget,
        _ => return None,
    };
    Some((info.node.name.clone(), change))
}
