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
    newcomers: BTreeMap<&'a Name, Vec<&'a ScheduledPod>>,
}

impl<'a, 'f> Scheduler<'a, 'f> {
    pub fn new(forecaster: &'f Forecaster<'a>, dead: &BTreeSet<Name>) -> Self {
        let hosts = forecaster.inventory.hosts.iter();
        let survivors =
            hosts.filter(|host| host.node.is_ready() && !dead.contains(&host.node.name)).collect();
        Self { forecaster, survivors, newcomers: BTreeMap::new() }
    }

    /// Returns whether the pod's replacement found a node.
    pub fn place(&mut self, resident: &'a ScheduledPod) -> bool {
        let taken = self.domains_to_avoid(resident);
        let is_taken = |node: &Node| taken.iter().any(|(key, value)| node.labels.get(key) == Some(value));
        let mut hosts = self.survivors.iter();
        let host = hosts.find(|host| {
            self.suits(&host.node, resident) && !is_taken(&host.node) && self.has_room(host, resident)
        });
        host.map(|host| self.newcomers.entry(&host.node.name).or_default().push(resident)).is_some()
    }

    fn suits(&self, node: &Node, resident: &'a ScheduledPod) -> bool {
        let allows =
            |affinity: &[Selector]| affinity.is_empty() || affinity.iter().any(|it| node.labels.satisfy(it));
        let tolerates = |taint: &Taint| {
            let only_a_preference = matches!(taint.effect, Effect::Other(_));
            only_a_preference
                || resident.tolerations.iter().any(|it| it.covers(&taint.key, &taint.value, &taint.effect))
        };
        !node.cordoned
            && node.labels.satisfy(&resident.node_selector)
            && allows(&resident.affinity)
            && self.forecaster.disks_of(resident).all(|disk| allows(&disk.affinity))
            && node.taints.iter().all(tolerates)
    }

    /// Pods of a lower priority would be preempted.
    fn has_room(&self, host: &SchedulableNode, resident: &ScheduledPod) -> bool {
        let staying = self
            .pods_on(&host.node.name)
            .filter(|other| other.pod.rank.priority >= resident.pod.rank.priority);
        staying.fold(resident.requests, |sum, other| sum + other.requests).fit_in(host.allocatable)
    }

    fn domains_to_avoid(&self, resident: &'a ScheduledPod) -> BTreeSet<(&'a str, &'a str)> {
        let mut domains = BTreeSet::new();
        for (selector, key) in &resident.avoids {
            let is_rival = |other: &ScheduledPod| {
                other.pod.namespace() == resident.pod.namespace() && other.pod.labels.satisfy(selector)
            };
            let hosts = self.survivors.iter().filter(|host| self.pods_on(&host.node.name).any(is_rival));
            domains.extend(hosts.filter_map(|host| Some((key.as_str(), host.node.labels.get(key)?))));
        }
        domains
    }

    fn pods_on(&self, node: &Name) -> impl Iterator<Item = &'a ScheduledPod> {
        self.forecaster.residents_of(node).chain(self.newcomers.get(node).into_iter().flatten().copied())
    }
}
