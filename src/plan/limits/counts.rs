//! Counts each policy's nodes, and finds out whether too many of them are down.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Evidence, MaxUnhealthy};
use crate::model::Name;
use crate::plan::fencing::health::FencingHealth;
use crate::plan::watchdogs::{Watchdogs, chosen_reason};
use crate::plan::{Cache, NodeInfo};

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
    /// These two count the governed nodes with a self-fence. A node that a person has disarmed is in neither.
    pub armed: usize,
    pub unarmed: usize,
    /// The nodes whose gate is closed for good.
    pub gated: usize,
    pub has_watchdogs: bool,
}

/// More nodes are down than `limits.maxUnhealthy` allows, which looks like a broken network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storm {
    pub cluster_wide: bool,
    pub down: usize,
    pub allowed: usize,
}

/// How many nodes there are, and how many are down. Excluded nodes are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct StormCount {
    all: usize,
    down: usize,
}

/// By policy name.
pub fn count_nodes(cache: &Cache, nodes: &[NodeInfo], watchdogs: &Watchdogs) -> BTreeMap<Name, NodeCounts> {
    let mut policies: Vec<_> = cache.policies.values().map(|it| (it, NodeCounts::default())).collect();
    policies.sort_by_cached_key(|(policy, _)| policy.precedence());
    let (mut cluster, mut contested) = (StormCount::default(), Vec::new());
    for info in nodes {
        cluster.add(info);
        let mut selecting = policies.iter_mut().filter(|(policy, _)| policy.selects(info.node));
        let Some((policy, counts)) = selecting.next() else { continue };
        counts.add_selected(info);
        counts.governed += 1;
        if let Some(spec) = &policy.spec.fencing {
            counts.fencing.add(info, spec);
        }
        counts.add_watchdog(info, watchdogs);
        for (_, its_counts) in selecting {
            its_counts.add_selected(info);
            contested.push(info.node);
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
pub fn counts_as_down(info: &NodeInfo) -> bool {
    !info.node.excluded && !info.node.is_ready() && info.proof().is_none()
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
    fn add_watchdog(&mut self, info: &NodeInfo, watchdogs: &Watchdogs) {
        if info.fences.self_fence().is_some() {
            let node = info.node;
            self.fencing.add_weaknesses(info, watchdogs.weaknesses_of(&node.name));
            let is_armed =
                info.cache.watchdogs.get(&node.name).is_some_and(|it| it.object.is_armed_for(&node.boot_id));
            self.gated += usize::from(info.proof() == Some(Evidence::Gate));
            self.has_watchdogs |= info.fences.gate().is_none();
            self.armed += usize::from(is_armed);
            self.unarmed += usize::from(!is_armed && chosen_reason(info).is_none());
        }
    }

    fn add_selected(&mut self, info: &NodeInfo) {
        self.selected += 1;
        self.unhealthy += usize::from(!info.node.is_ready());
        self.for_storm.add(info);
    }
}

impl StormCount {
    fn add(&mut self, info: &NodeInfo) {
        self.all += usize::from(!info.node.excluded);
        self.down += usize::from(counts_as_down(info));
    }
}
