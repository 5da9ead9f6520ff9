//! Picks the nodes that the planner must see to decide about the dead ones as it would in the whole cluster.
//!
//! A plan passes over every node that it is given. But other nodes matter to it in only four ways: they
//! make etcd's quorum, they are down too, they share something with a dead node, or they are counted to
//! tell whether there is a storm.

use std::collections::BTreeSet;

use super::census::peers::{Trait, identities};
use super::census::{Census, Host};
use crate::api::MaxUnhealthy;
use crate::model::Name;

pub fn around<'a>(census: &'a Census, dead: &'a BTreeSet<Name>) -> Vec<&'a Host<'a>> {
    let first = |count, common| {
        let indices = census.peers.0.get(&common).iter().take(count);
        indices.filter_map(|index| census.hosts.get(*index)).map(|host| &host.node.name)
    };
    let mut names = BTreeSet::from_iter(dead);
    names.extend(census.control_plane.iter().chain(&census.not_ready).map(|node| &node.name));

    let mut policies = BTreeSet::new();
    for host in dead.iter().filter_map(|name| census.host(name)) {
        // Of two that share something, at least one is another node.
        names.extend(identities(host).into_iter().flat_map(|identity| first(2, identity)));
        for label in host.node.labels.iter().filter(|(_, value)| host.node.is_named_by(value)) {
            let label = [label];
            let alike = census.hosts_with(&label).take(2).filter_map(|it| census.host(&it.node.name));
            names.extend(alike.map(|it| &it.node.name));
        }
        if let Some(policy) = host.policy.filter(|policy| policies.insert(&policy.name))
            && let MaxUnhealthy::Percent(percent @ 1..) = policy.spec.limits.max_unhealthy
        {
            // With so many nodes there is no storm, and more would change nothing.
            let enough = ((dead.len() + census.not_ready.len()) * 100).div_ceil(percent);
            names.extend(first(enough, Trait::CountedBy(Some(policy.name.clone()))));
            names.extend(first(enough, Trait::CountedBy(None)));
        }
    }
    names.into_iter().filter_map(|name| census.host(name)).collect()
}
