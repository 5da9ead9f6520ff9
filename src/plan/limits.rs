//! The limits that span many nodes: storms, `limits.maxConcurrent` and `fencing.maxPoweredOff`.

mod activity;
mod counts;
mod storms;

use std::collections::{BTreeMap, BTreeSet};

pub use activity::Activity;
pub use counts::{NodeCounts, count_nodes};
pub use storms::Storms;

use super::NodeInfo;
use crate::model::{Name, Policy, Uid};

/// Each plan counts anew, as the recoveries take their steps.
pub struct Limits<'a> {
    pub storms: &'a Storms,
    /// All the Nodes that exist, for the control plane's quorum.
    pub nodes: &'a [NodeInfo<'a>],
    /// By policy name.
    slots_taken: BTreeMap<Name, i32>,
    powered_off: BTreeMap<Name, BTreeSet<Uid>>,
}

impl<'a> Limits<'a> {
    pub fn new(storms: &'a Storms, nodes: &'a [NodeInfo<'a>]) -> Self {
        Self { storms, nodes, slots_taken: BTreeMap::new(), powered_off: BTreeMap::new() }
    }

    pub fn has_free_slot(&self, policy: &Policy) -> bool {
        self.slots_taken.get(&policy.name).copied().unwrap_or(0) < policy.spec.limits.max_concurrent
    }

    pub fn take_slot(&mut self, policy: &Policy) {
        *self.slots_taken.entry(policy.name.clone()).or_default() += 1;
    }

    /// Whether fewer than `limit` other machines are powered off. An intent in the node's own
    /// checkpoint gives it no right to go ahead, because it may date from under another limit. But a
    /// power-off that has begun is not stopped for another node's intent that has turned up since.
    pub fn may_power_off(&self, policy: &Policy, node: &Uid, limit: i32, has_begun: bool) -> bool {
        let counted = self.powered_off.get(&policy.name).into_iter().flatten();
        let limit = usize::try_from(limit).unwrap_or(0);
        limit > 0 && (has_begun || counted.filter(|other| *other != node).count() < limit)
    }

    pub fn is_counted_as_powered_off(&self, node: &Uid) -> bool {
        self.powered_off.values().any(|nodes| nodes.contains(node))
    }

    pub fn count_powered_off(&mut self, policy: &Policy, node: &Uid) {
        self.powered_off.entry(policy.name.clone()).or_default().insert(node.clone());
    }
}
