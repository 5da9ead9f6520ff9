//! What has lately happened to nodes that are no longer in trouble. Only reports use it.

use std::collections::VecDeque;
use std::time::Duration;

use super::CachedNode;
use crate::api::ShortOutage;
use crate::model::{Moment, Name, Node, Policy, Readiness, Uid};

const MAX_RETIRED: usize = 100;

#[derive(Default)]
pub struct Past {
    /// The nodes that were cleared, and whose Nodes are gone.
    retired: VecDeque<Uid>,
    pub returns: VecDeque<Return>,
}

/// An unreachable node has come back inside its grace period.
pub struct Return {
    pub policy: Name,
    pub node: Name,
    pub at: Moment,
    pub after: Duration,
}

impl Past {
    pub fn note_retired(&mut self, node: Uid) {
        self.retired.push_front(node);
        self.retired.truncate(MAX_RETIRED);
    }

    pub fn is_retired(&self, node: &Uid) -> bool {
        self.retired.contains(node)
    }

    /// Takes in a Node's change. An outage whose start we did not see has no known length, and is left out.
    pub fn follow(&mut self, old: &CachedNode, new: &Node, policy: &Policy, now: Moment) {
        let is_back = old.node.ready == Readiness::Unknown
            && new.ready != Readiness::Unknown
            && old.node.uid == new.uid;
        let Some(after) = old.grace_from.map(|from| now.since(from)) else { return };
        if is_back && new.checkpoint().is_none() && after < policy.spec.grace_period.0 {
            let (policy, node) = (policy.name.clone(), new.name.clone());
            self.returns.push_front(Return { policy, node, at: now, after });
            self.returns.truncate(ShortOutage::MAX_KEPT);
        }
    }
}
