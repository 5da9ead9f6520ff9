//! Remembers each policy's storm for as long as any of its nodes is still down.
//!
//! When a storm ends, and each time that one of its nodes returns after that, the rest may be just
//! behind. So they get a fresh grace period.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeCounts;
use super::counts::counts_as_down;
use crate::model::{Moment, Name, Policy};
use crate::plan::cache::ShortGap;
use crate::plan::{Cache, NodeInfo};

/// By policy name.
#[derive(Default)]
pub struct Storms(BTreeMap<Name, StormHistory>);

#[derive(Default)]
struct StormHistory {
    is_ongoing: bool,
    still_down: BTreeSet<Name>,
    /// When the storm ended, or one of its nodes last returned.
    eased_at: Option<Moment>,
}

impl Storms {
    pub fn refresh(
        &mut self,
        cache: &Cache,
        nodes: &[NodeInfo],
        counts: &BTreeMap<Name, NodeCounts>,
        now: Moment,
    ) {
        let storm_of = |policy: &Name| counts.get(policy)?.storm;
        for (policy, storm) in cache.policies.values().filter_map(|it| Some((it, storm_of(&it.name)?))) {
            let down = nodes.iter().filter(|it| counts_as_down(it)).map(|it| it.node);
            let names = down.filter(|it| storm.cluster_wide || policy.selects(it)).map(|it| it.name.clone());
            self.0.entry(policy.name.clone()).or_default().still_down.extend(names);
        }
        self.0.retain(|policy, history| {
            history.update(storm_of(policy).is_some(), cache, now);
            !history.still_down.is_empty()
        });
    }

    pub fn postpone_waits(&mut self, gap: ShortGap) {
        self.0.values_mut().flat_map(|history| &mut history.eased_at).for_each(|it| gap.postpone(it));
    }

    pub fn is_ongoing(&self, policy: &Policy) -> bool {
        self.0.get(&policy.name).is_some_and(|history| history.is_ongoing)
    }

    /// When a storm that this node was part of last eased.
    pub fn eased_at(&self, policy: &Policy, node: &Name) -> Option<Moment> {
        self.0.get(&policy.name).filter(|history| history.still_down.contains(node))?.eased_at
    }
}

impl StormHistory {
    fn update(&mut self, is_ongoing: bool, cache: &Cache, now: Moment) {
        let is_ready = |name: &Name| cache.nodes.get(name).map(|it| it.node.is_ready());
        let has_returns = || self.still_down.iter().any(|name| is_ready(name) == Some(true));
        if !is_ongoing && (self.is_ongoing || has_returns()) {
            self.eased_at = Some(now);
        }
        self.still_down.retain(|name| is_ready(name) == Some(false));
        self.is_ongoing = is_ongoing;
    }
}
