//! A rough scheduler: selectors, affinities, taints, volume topology and requests. It knows nothing
//! of spread constraints, ports, devices or autoscalers.

use std::collections::{BTreeMap, BTreeSet};

use super::Forecaster;
use crate::{
    api::Selector,
    model::{Effect, Name, Node, SchedulableNode, ScheduledPod, Taint},
};

pub struct Scheduler<'a, 'f> {
    forecaster: &'f Forecaster<'a>,
    survivors: Vec<&'a SchedulableNode>,
    replacements: BTreeMap<&'a Name, Vec<&'a ScheduledPod>>,
}

impl<'a, 'f> Scheduler<'a, 'f> {
    pub fn new(forecaster: &'f Forecaster<'a>, dead: &BTreeSet<Name>) -> Self {
        let nodes = forecaster.inventory.nodes.iter();
        let survivors = nodes.filter(|it| it.node.is_ready() && !dead.contains(&it.node.name)).collect();
        Self { forecaster, survivors, replacements: BTreeMap::new() }
    }

    /// Returns whether the pod's replacement found a node.
    pub fn place(&mut self, scheduled: &'a ScheduledPod) -> bool {
        let taken = self.domains_to_avoid(scheduled);
        let is_taken = |node: &Node| taken.iter().any(|(key, value)| node.labels.get(key) == Some(value));
        let found = self.survivors.iter().find(|it| {
            self.suits(&it.node, scheduled) && !is_taken(&it.node) && self.has_room(it, scheduled)
        });
        found.map(|it| self.replacements.entry(&it.node.name).or_default().push(scheduled)).is_some()
    }

    fn suits(&self, node: &Node, scheduled: &'a ScheduledPod) -> bool {
        let allows =
            |affinity: &[Selector]| affinity.is_empty() || affinity.iter().any(|it| node.labels.satisfy(it));
        let tolerates = |taint: &Taint| {
            let only_a_preference = matches!(taint.effect, Effect::Other(_));
            only_a_preference
                || scheduled.tolerations.iter().any(|it| it.covers(&taint.key, &taint.value, &taint.effect))
        };
        !node.cordoned
            && node.labels.satisfy(&scheduled.node_selector)
            && allows(&scheduled.affinity)
            && self.forecaster.volumes_of(scheduled).all(|info| allows(&info.affinity))
            && node.taints.iter().all(tolerates)
    }

    /// Pods of a lower priority are not counted, because they would be preempted.
    fn has_room(&self, survivor: &SchedulableNode, scheduled: &ScheduledPod) -> bool {
        let staying = self
            .pods_on(&survivor.node.name)
            .filter(|other| other.pod.rank.priority >= scheduled.pod.rank.priority);
        staying.fold(scheduled.requests, |sum, other| sum + other.requests).fit_in(survivor.allocatable)
    }

    fn domains_to_avoid(&self, scheduled: &'a ScheduledPod) -> BTreeSet<(&'a str, &'a str)> {
        let mut domains = BTreeSet::new();
        for (selector, key) in &scheduled.anti_affinity {
            let conflicts = |other: &ScheduledPod| {
                other.pod.namespace() == scheduled.pod.namespace() && other.pod.labels.satisfy(selector)
            };
            let nodes = self.survivors.iter().filter(|it| self.pods_on(&it.node.name).any(conflicts));
            domains.extend(nodes.filter_map(|it| Some((key.as_str(), it.node.labels.get(key)?))));
        }
        domains
    }

    fn pods_on(&self, node: &Name) -> impl Iterator<Item = &'a ScheduledPod> {
        self.forecaster.pods_on(node).chain(self.replacements.get(node).into_iter().flatten().copied())
    }
}
