//! Questions about one node: which policy governs it, whether it is alive or due, and which of its
//! pods can move. Only [`refresh`] changes anything.

pub mod due;
pub mod eviction;
pub mod exposure;
pub mod kept;
mod node_info;
pub mod pods;
pub mod stranded;
pub mod volumes;
pub mod writers;

use std::time::Duration;

pub use node_info::NodeInfo;

use super::{
    Timer,
    cache::{Assignment, Cache, CachedNode, Heartbeats},
    fencing::{annotations, proof, sharing},
};
use crate::model::{Moment, Name, Policy, Readiness};

/// How long a new node may take to become Ready before it counts as in trouble. If it dies
/// meanwhile, Kubernetes turns Ready to Unknown, which ends the wait at once.
const JOIN_TIME: Duration = Duration::from_secs(600);

/// Brings each node's policy, fences and proof up to date with the cache and the time.
pub fn refresh(cache: &mut Cache, timer: &Timer) {
    cache.policies.values_mut().for_each(|policy| follow_pause(policy, timer));
    if std::mem::take(&mut cache.needs_assignment) || cache.machines_changed {
        assign_policies(cache, timer.now());
        cache.witness_changes += 1;
    }
    let has_leases = cache.heartbeats.is_current;
    for (cached, heartbeats) in join(cache.nodes.iter_mut(), cache.heartbeats.iter_mut()) {
        cached.joining_since.take_if(|since| timer.has_reached(*since + JOIN_TIME));
        let policy = cached.assignment.policy_name().and_then(|name| cache.policies.get(name));
        let watched_since = cache.gaps.watched_since;
        // This needs the silence of the previous plan, so it comes before that is reset.
        if cached.deleted != cached.signs.deleted_since.is_some() {
            let has_been_silent = has_leases
                && proof::has_been_silent(cached, policy, heartbeats.as_deref(), watched_since, timer);
            // A cloud deletes a Node as soon as Kubernetes has found it silent, before we have watched its Lease.
            let is_unreachable = cached.node.ready == Readiness::Unknown
                && heartbeats.as_deref().and_then(Heartbeats::last) < Some(cached.readiness_since);
            cached.signs.follow_deletion(
                cached.deleted,
                cached.silence.is_some() || has_been_silent || is_unreachable,
                timer.now(),
            );
        }
        (cached.silence, cached.proof) = (None, None);
        if has_leases {
            proof::refresh(cached, policy, heartbeats, watched_since, timer);
        }
    }
}

fn follow_pause(policy: &mut Policy, timer: &Timer) {
    policy.forget_ended_pause(timer.clocks().wall);
    if let Some(until) = policy.paused.as_ref().and_then(|pause| pause.until) {
        timer.wake_at(timer.clocks().moment_at(until.0));
    }
}

/// The nodes that are in trouble, or that have an annotation of ours to be put right.
pub fn nodes_to_attend_to<'a>(cache: &'a Cache, timer: &'a Timer) -> Vec<NodeInfo<'a>> {
    let nodes = join(cache.nodes.iter(), cache.heartbeats.iter());
    let nodes = nodes.map(|(cached, heartbeats)| NodeInfo::with_heartbeats(cache, cached, heartbeats, timer));
    nodes.filter(|info| info.is_in_trouble() || annotations::next_write(info).is_some()).collect()
}

/// Pairs each node with its heartbeats. Both come sorted by name, and a lookup for each of thousands
/// of nodes would be most of a plan's cost.
fn join<'a, N, H>(
    nodes: impl Iterator<Item = (&'a Name, N)>,
    heartbeats: impl Iterator<Item = (&'a Name, H)>,
) -> impl Iterator<Item = (N, Option<H>)> {
    let mut heartbeats = heartbeats.peekable();
    nodes.map(move |(name, node)| {
        while heartbeats.next_if(|(other, _)| *other < name).is_some() {}
        (node, heartbeats.next_if(|(other, _)| *other == name).map(|(_, it)| it))
    })
}

fn assign_policies(cache: &mut Cache, now: Moment) {
    let mut policies: Vec<_> = cache.policies.values().collect();
    policies.sort_by_cached_key(|policy| policy.precedence());
    let mut fences_changed = false;
    for cached in cache.nodes.values_mut() {
        let policy = policies.iter().copied().find(|it| it.selects(&cached.node));
        assign(cached, policy, now);
        cached.naming_labels.take();
        fences_changed |= cached.fences.follow(policy, &cached.node);
    }
    if std::mem::take(&mut cache.machines_changed) || fences_changed {
        sharing::mark_shared(cache, now);
    }
}

/// A node that comes under another policy, or from Observe to Enforce, gets a fresh grace period.
fn assign(cached: &mut CachedNode, policy: Option<&Policy>, now: Moment) {
    let earlier =
        std::mem::replace(&mut cached.assignment, policy.map_or(Assignment::NoPolicy, Assignment::to));
    if earlier != Assignment::Pending && earlier != cached.assignment {
        cached.grace_from = Some(now);
    }
}
