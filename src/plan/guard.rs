//! The cluster-wide brakes: the storm guard, and the limits on recoveries and power-offs.

use std::collections::{BTreeMap, BTreeSet};

use super::{census::Census, sight::ShortGap, timer::Timer, view::View};
use crate::model::{Moment, Name, Policy, Uid};

/// By policy name.
#[derive(Default)]
pub struct Guards {
    storms: BTreeMap<Name, Weather>,
    places_taken: BTreeMap<Name, i32>,
    powered_off: BTreeMap<Name, BTreeSet<Uid>>,
}

/// A storm, remembered for as long as any of its nodes is still down.
#[derive(Default)]
struct Weather {
    raging: bool,
    still_down: BTreeSet<Name>,
    /// When it cleared, or one of its nodes last returned: the rest may be just behind.
    last_recovery: Option<Moment>,
}

impl Guards {
    pub fn survey(&mut self, view: &View, census: &Census, timer: &Timer) {
        self.places_taken.clear();
        self.powered_off.clear();
        for (name, counts) in &census.node_counts {
            let (Some(storm), Some(policy)) = (counts.storm, view.policies.get(name)) else {
                continue;
            };
            let selects = |node: &Name| view.nodes.get(node).is_some_and(|it| policy.selects(&it.node));
            let down = census.suspects.iter().filter(|node| storm.cluster_wide || selects(node));
            self.storms.entry(name.clone()).or_default().still_down.extend(down.cloned());
        }
        self.storms.retain(|name, weather| {
            let counts = census.node_counts.get(name);
            weather.update(counts.is_some_and(|it| it.storm.is_some()), view, timer.now());
            !weather.still_down.is_empty()
        });
    }

    pub fn postpone_waits(&mut self, gap: ShortGap) {
        self.storms
            .values_mut()
            .flat_map(|weather| &mut weather.last_recovery)
            .for_each(|it| gap.postpone(it));
    }

    pub fn is_storm(&self, policy: &Policy) -> bool {
        self.storms.get(&policy.name).is_some_and(|weather| weather.raging)
    }

    /// The moment from which a storm owes this node a fresh grace period.
    pub fn grace_from(&self, policy: &Policy, node: &Name) -> Option<Moment> {
        let weather = self.storms.get(&policy.name)?;
        weather.last_recovery.filter(|_| weather.still_down.contains(node))
    }

    pub fn has_free_place(&self, policy: &Policy) -> bool {
        self.places_taken.get(&policy.name).copied().unwrap_or(0) < policy.spec.limits.max_concurrent
    }

    /// The node's own intent gives it no right to a place, as it may date from under another limit.
    /// A power-off that has begun is not stopped for an intent that has turned up since.
    pub fn may_power_off(&self, policy: &Policy, node: &Uid, limit: i32, has_begun: bool) -> bool {
        let counted = self.powered_off.get(&policy.name).into_iter().flatten();
        let others = counted.filter(|other| *other != node && !has_begun).count();
        others < limit.try_into().unwrap_or(0)
    }

    pub fn count_powered_off(&mut self, policy: &Policy, node: &Uid) {
        self.powered_off.entry(policy.name.clone()).or_default().insert(node.clone());
    }

    pub fn take_place(&mut self, policy: &Policy) {
        *self.places_taken.entry(policy.name.clone()).or_default() += 1;
    }
}

impl Weather {
    fn update(&mut self, raging: bool, view: &View, now: Moment) {
        let mut recovering = self.raging && !raging;
        self.still_down.retain(|name| {
            let tracked = view.nodes.get(name);
            let returned = tracked.is_some_and(|it| it.node.is_ready());
            recovering |= returned && !raging;
            tracked.is_some() && !returned
        });
        self.raging = raging;
        if recovering {
            self.last_recovery = Some(now);
        }
    }
}
