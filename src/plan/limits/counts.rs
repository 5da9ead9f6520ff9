//! Counts each policy's nodes, and finds out whether too many of them are down.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::MaxUnhealthy,
    model::Name,
    plan::{Cache, CachedNode, fencing::health::FencingHealth, watchdogs},
};

/// One policy's nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCounts {
    pub selected: usize,
    /// Selected, and not outranked by another policy.
    pub governed: usize,
    /// Selected, and not Ready.
    pub unhealthy: usize,
    for_storm: StormCount,
    pub overlaps_with: BTreeSet<Name>,
    pub storm: Option<Storm>,
    pub fencing: FencingHealth,
    /// Of the governed nodes with a watchdog method. Those that a person has disarmed are in neither.
    pub armed: usize,
    pub unarmed: usize,
}

/// More nodes are down than `limits.maxUnhealthy` allows, which looks like a broken network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storm {
    pub cluster_wide: bool,
    pub down: usize,
    pub allowed: usize,
}

/// The two sides of the comparison. Excluded nodes are on neither.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct StormCount {
    all: usize,
    down: usize,
}

pub fn by_policy(cache: &Cache) -> BTreeMap<Name, NodeCounts> {
    let mut policies: Vec<_> = cache.policies.values().map(|it| (it, NodeCounts::default())).collect();
    policies.sort_by_cached_key(|(policy, _)| policy.precedence());
    let (mut cluster, mut contested) = (StormCount::default(), Vec::new());
    for cached in cache.nodes.existing() {
        cluster.add(cached);
        let mut selecting = policies.iter_mut().filter(|(policy, _)| policy.selects(&cached.node));
        let Some((policy, counts)) = selecting.next() else { continue };
        counts.add_selected(cached);
        counts.governed += 1;
        policy.spec.fencing.iter().for_each(|spec| counts.fencing.add(cached, spec));
        counts.add_watchdog(cache, cached);
        for (_, its_counts) in selecting {
            its_counts.add_selected(cached);
            contested.push(&cached.node);
        }
    }
    // A deleted Node is counted nowhere, but its policies still compete for its recovery.
    for node in contested.into_iter().chain(cache.nodes.deleted().map(|it| &it.node)) {
        let mut selecting = policies.iter_mut().filter(|(policy, _)| policy.selects(node));
        let Some((policy, counts)) = selecting.next() else { continue };
        for (outranked, its_counts) in selecting {
            its_counts.overlaps_with.insert(policy.name.clone());
            counts.overlaps_with.insert(outranked.name.clone());
        }
    }
    for (policy, counts) in &mut policies {
        counts.storm = storm(policy.spec.limits.max_unhealthy, counts.for_storm, cluster);
    }
    policies.into_iter().map(|(policy, counts)| (policy.name.clone(), counts)).collect()
}

/// A node that is proven off is no sign of a broken network.
pub fn counts_as_down(cached: &CachedNode) -> bool {
    !cached.node.excluded && !cached.node.is_ready() && cached.proof.is_none()
}

/// A percentage applies both to the whole cluster and to the policy's own nodes.
fn storm(limit: MaxUnhealthy, own: StormCount, cluster: StormCount) -> Option<Storm> {
    let over =
        |cluster_wide, down, allowed| (down > allowed).then_some(Storm { cluster_wide, down, allowed });
    match limit {
        MaxUnhealthy::Count(count) => over(false, own.down, count),
        MaxUnhealthy::Percent(percent) => {
            let share = |nodes: usize| (nodes * percent / 100).max(1);
            over(true, cluster.down, share(cluster.all)).or(over(false, own.down, share(own.all)))
        }
    }
}

impl NodeCounts {
    fn add_watchdog(&mut self, cache: &Cache, cached: &CachedNode) {
        if cached.fences.self_fence().is_some() {
            let node = &cached.node;
            self.fencing.add_weaknesses(cache, cached);
            let is_armed =
                cache.watchdogs.get(&node.name).is_some_and(|it| it.object.is_armed_for(&node.boot_id));
            self.armed += usize::from(is_armed);
            self.unarmed += usize::from(!is_armed && watchdogs::chosen_reason(cache, cached).is_none());
        }
    }

    fn add_selected(&mut self, cached: &CachedNode) {
        self.selected += 1;
        self.unhealthy += usize::from(!cached.node.is_ready());
        self.for_storm.add(cached);
    }
}

impl StormCount {
    fn add(&mut self, cached: &CachedNode) {
        self.all += usize::from(!cached.node.excluded);
        self.down += usize::from(counts_as_down(cached));
    }
}
