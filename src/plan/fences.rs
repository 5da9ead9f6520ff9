//! What each node's fence methods have answered, and how far they can be believed.
//!
//! A [`Fence`] is one of the policy's fence methods, applied to one node. It is not believed if it has lied
//! ([`trust`]), or if its device does not single out the node ([`sharing`]). [`super::fencing`] draws the
//! conclusions.

mod fence;
mod node;
mod sharing;
mod trust;

use std::collections::BTreeMap;

pub use self::fence::{Answer, Fence, POWER_OFF_TIME, PowerOffState};
pub use self::node::{Fences, NO_FENCES};
use super::Cache;
use crate::model::{Moment, Name};

#[derive(Default)]
pub struct FenceTable {
    /// A node that has never been under a policy with fencing has no entry.
    pub by_node: BTreeMap<Name, Box<Fences>>,
}

impl FenceTable {
    pub fn of(&self, node: &str) -> &Fences {
        self.by_node.get(node).map_or(&NO_FENCES, Box::as_ref)
    }

    /// Takes in changes of the Nodes and of their policies.
    pub fn follow(&mut self, cache: &Cache, now: Moment) {
        let mut has_changed = cache.machines_changed;
        for cached in cache.nodes.existing().chain(cache.nodes.deleted()) {
            let (node, policy) = (&cached.node, cache.policy_of(cached));
            if let Some(fences) = self.by_node.get_mut(&node.name)
                && fences.node == node.uid
            {
                has_changed |= fences.follow(policy, node);
            } else if policy.is_some_and(|policy| policy.spec.fencing.is_some()) {
                let mut fences = Box::new(Fences::new(node));
                has_changed |= fences.follow(policy, node);
                self.by_node.insert(node.name.clone(), fences);
            } else {
                // An entry of this name is an earlier Node's.
                self.by_node.remove(&node.name);
            }
        }
        if has_changed {
            sharing::mark_shared(&mut self.by_node, cache, now);
        }
    }
}
