//! The Ended state: how a recovery ended.

use super::Ending;
use crate::model::Node;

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
