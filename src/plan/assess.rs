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
    cache::{Assignment, Cache, CachedNode, Deleted, Heartbeats, in_order},
    fencing::{annotations, proof, sharing},
};
use crate::model::{Moment, Policy, Readiness};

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
    for nodes in cache.nodes.runs_mut() {
        let mut heartbeats_of = in_order(cache.heartbeats.iter_mut());
        for cached in nodes {
            let heartbeats = heartbeats_of(&cached.node.name);
            cached.joining_since.take_if(|since| timer.has_reached(*since + JOIN_TIME));
            let policy = cached.assignment.policy_name().and_then(|name| cache.policies.get(name));
            let watched_since = cache.gaps.watched_since;
            // This needs the silence of the previous plan, so it comes before that is reset.
            if cached.deleted.is_some_and(|deleted| deleted.since.is_none()) {
                let has_been_silent = has_leases
                    && proof::has_been_silent(cached, policy, heartbeats.as_deref(), watched_since, timer);
                // A cloud deletes a Node as soon as Kubernetes has found it silent, before we have watched its Lease.
                let is_unreachable = cached.node.ready == Readiness::Unknown
                    && heartbeats.as_deref().and_then(Heartbeats::last) < Some(cached.readiness_since);
                let was_silent = cached.silence.is_some() || has_been_silent || is_unreachable;
                cached.deleted = Some(Deleted { since: Some(timer.now()), was_silent });
            }
            (cached.silence, cached.proof) = (None, None);
            if has_leases {
                proof::refresh(cached, policy, heartbeats, watched_since, timer);
            }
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
    let mut heartbeats_of = in_order(cache.heartbeats.iter());
    let existing = cache
        .nodes
        .existing()
        .map(|it| NodeInfo::with_heartbeats(cache, it, heartbeats_of(&it.node.name), timer));
    let existing = existing.filter(|info| info.is_in_trouble() || annotations::next_write(info).is_some());
    let mut nodes =
        Vec::from_iter(existing.chain(cache.nodes.deleted().map(|it| NodeInfo::new(cache, it, timer))));
    nodes.sort_unstable_by_key(|info| &info.node.name);
    nodes
}

fn assign_policies(cache: &mut Cache, now: Moment) {
    let mut policies: Vec<_> = cache.policies.values().collect();
    policies.sort_by_cached_key(|policy| policy.precedence());
    let mut fences_changed = false;
    for cached in cache.nodes.runs_mut().into_iter().flatten() {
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
