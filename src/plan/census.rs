//! The passes over all nodes: who governs each, how many are down, and which need a closer look.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    annotations, sharing,
    timer::Timer,
    view::{Tracked, View},
};
use crate::{
    api::{FencingProblem, FencingSpec, MaxUnhealthy},
    model::{Moment, Name, Policy},
};

pub const MAX_FENCING_PROBLEMS: usize = 25;

#[derive(Default)]
pub struct Census {
    /// Some node has a confirmation that its next renewal would void.
    pub awaits_life: bool,
    pub troubled: Vec<Name>,
    /// Every node that counts towards a storm, governed or not.
    pub suspects: Vec<Name>,
    pub node_counts: BTreeMap<Name, NodeCounts>,
}

/// One policy's nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCounts {
    pub selected: usize,
    pub governed: usize,
    /// Selected, and not Ready.
    pub unhealthy: usize,
    /// The two sides of the count for a storm. Excluded nodes are on neither.
    counted: usize,
    suspects: usize,
    pub overlaps_with: BTreeSet<Name>,
    pub storm: Option<Storm>,
    pub fencing: FencingHealth,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FencingHealth {
    pub failing: usize,
    pub unchecked: usize,
    pub problems: Vec<FencingProblem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storm {
    pub cluster_wide: bool,
    pub down: usize,
    pub allowed: usize,
}

pub fn take(view: &mut View, timer: &Timer) -> Census {
    let in_sight_since = view.sight.since;
    let mut policies: Vec<_> = view.policies.values().map(|it| (it, NodeCounts::default())).collect();
    policies.sort_by_cached_key(|(policy, _)| policy.precedence());

    let mut census = Census::default();
    let mut cluster_size = 0;
    for (name, tracked) in view.nodes.iter_mut() {
        let governor = tracked.governor.as_ref().and_then(|name| view.policies.get(name));
        tracked.follow_deletion(timer.now());
        tracked.follow_join(timer);
        (tracked.silence, tracked.proof) = (None, None);
        if view.pulses.is_current {
            tracked.weigh_evidence(governor, view.pulses.get(name), in_sight_since, timer);
        }
        if let Some(pulse) = tracked.proof.and_then(|_| view.pulses.get_mut(name)) {
            pulse.interrupted = true;
        }

        let exists = !tracked.deleted;
        let unhealthy = exists && !tracked.node.is_ready();
        let counted = exists && !tracked.node.excluded;
        let suspect = counted && unhealthy && tracked.proof.is_none();
        cluster_size += usize::from(counted);
        census.suspects.extend(suspect.then(|| name.clone()));
        let count = |counts: &mut NodeCounts| {
            counts.selected += usize::from(exists);
            counts.unhealthy += usize::from(unhealthy);
            counts.counted += usize::from(counted);
            counts.suspects += usize::from(suspect);
        };
        let mut selecting = policies.iter_mut().filter(|(policy, _)| policy.selects(&tracked.node));
        if let Some((governor, governed)) = selecting.next() {
            count(governed);
            governed.governed += usize::from(exists);
            if let Some(fencing) = governor.spec.fencing.as_ref().filter(|_| exists) {
                governed.fencing.count(tracked, fencing);
            }
            for (rival, outranked) in selecting {
                count(outranked);
                outranked.overlaps_with.insert(governor.name.clone());
                governed.overlaps_with.insert(rival.name.clone());
            }
        }
        let needs_tidying =
            || annotations::next_write(tracked, governor, view.pulses.get(name), timer).is_some();
        census.troubled.extend((tracked.is_in_trouble() || needs_tidying()).then(|| name.clone()));
        census.awaits_life |= tracked.confirmed_since.is_some() && governor.is_some();
    }

    for (policy, mut counts) in policies {
        let limit = policy.spec.limits.max_unhealthy;
        counts.storm = storm(limit, &counts, census.suspects.len(), cluster_size);
        census.node_counts.insert(policy.name.clone(), counts);
    }
    census
}

/// Gives each node its policy and its fence methods.
pub fn assign(view: &mut View, now: Moment) {
    let mut policies: Vec<_> = view.policies.values().collect();
    policies.sort_by_cached_key(|policy| policy.precedence());
    let mut methods_changed = false;
    for tracked in view.nodes.values_mut() {
        let governor = policies.iter().copied().find(|it| it.selects(&tracked.node));
        put_under(governor, tracked, now);
        methods_changed |= tracked.readings.follow(governor, &tracked.node);
    }
    if std::mem::take(&mut view.machines_changed) || methods_changed {
        sharing::find_shared(view, now);
    }
}

/// A node that comes under another policy, or from Observe to Enforce, gets a fresh grace period.
fn put_under(governor: Option<&Policy>, tracked: &mut Tracked, now: Moment) {
    let regime = governor.map(|policy| (&policy.uid, policy.spec.mode));
    let known = tracked.regime.as_ref().map(|known| known.as_ref().map(|(uid, mode)| (uid, *mode)));
    if known == Some(regime) {
        return;
    }
    if known.is_some() {
        tracked.grace_from = Some(now);
    }
    tracked.regime = Some(regime.map(|(uid, mode)| (uid.clone(), mode)));
    tracked.governor = governor.map(|policy| policy.name.clone());
}

impl FencingHealth {
    fn count(&mut self, tracked: &Tracked, fencing: &FencingSpec) {
        let readings = &tracked.readings;
        let uncovered = readings.each.is_empty() && !fencing.methods.is_empty();
        let uncovered = uncovered.then(|| (None, "no method is for this node".to_owned()));
        let failing = readings
            .each
            .iter()
            .filter_map(|it| Some((Some(it.method.evidence()), it.problem(&tracked.node)?)));
        let mut problems = failing.chain(uncovered).peekable();
        if problems.peek().is_some() {
            self.failing += 1;
        } else if readings.usable().any(|reading| reading.answer.is_none()) {
            self.unchecked += 1;
        }
        let listed = problems.take(MAX_FENCING_PROBLEMS - self.problems.len());
        self.problems.extend(listed.map(|(method, message)| FencingProblem {
            node: tracked.node.name.to_string(),
            method,
            message,
        }));
    }
}

fn storm(
    limit: MaxUnhealthy,
    own: &NodeCounts,
    cluster_suspects: usize,
    cluster_size: usize,
) -> Option<Storm> {
    let over =
        |cluster_wide, down, allowed| (down > allowed).then_some(Storm { cluster_wide, down, allowed });
    match limit {
        MaxUnhealthy::Count(count) => over(false, own.suspects, count),
        MaxUnhealthy::Percent(percent) => {
            let share = |nodes: usize| (nodes * percent / 100).max(1);
            over(true, cluster_suspects, share(cluster_size)).or(over(
                false,
                own.suspects,
                share(own.counted),
            ))
        }
    }
}
