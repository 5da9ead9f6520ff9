//! Questions about one node: which policy governs it, whether it is alive or due, and which of its
//! pods can move. Only [`refresh`] changes anything.

pub mod due;
pub mod eviction;
pub mod exposure;
pub mod kept;
pub mod pods;
pub mod stranded;
pub mod volumes;
pub mod writers;

use std::collections::BTreeMap;
use std::time::Duration;

use super::Timer;
use super::cache::{Assignment, Cache, CachedNode, Heartbeats, in_order};
use super::fences::{FenceTable, Fences, NO_FENCES};
use super::fencing::{annotations, proof};
use super::node_info::{NodeInfo, Outage};
use crate::model::{Moment, Name, Policy};

/// How long a new node may take to become Ready before it counts as in trouble. If it dies
/// meanwhile, Kubernetes turns Ready to Unknown, which ends the wait at once.
const JOIN_TIME: Duration = Duration::from_secs(600);

/// Brings the policies, the cache and the fences up to date with each other and the time. Returns what
/// `proof::find` makes of them, by node name.
pub fn refresh(cache: &mut Cache, table: &mut FenceTable, timer: &Timer) -> BTreeMap<Name, Outage> {
    cache.policies.values_mut().for_each(|policy| follow_pause(policy, timer));
    if cache.needs_assignment || cache.machines_changed {
        assign_policies(cache, timer.now());
        table.follow(cache, timer.now());
        (cache.needs_assignment, cache.machines_changed) = (false, false);
        cache.witness_changes += 1;
    }
    let (has_leases, watched_since) = (cache.heartbeats.is_current, cache.gaps.watched_since);
    let mut outages = BTreeMap::new();
    for nodes in cache.nodes.runs_mut() {
        let (mut heartbeats_of, mut fences_of) =
            (in_order(cache.heartbeats.iter_mut()), in_order(table.by_node.iter_mut()));
        let mut sighting_of = in_order(cache.watchdogs.iter());
        for cached in nodes {
            let (heartbeats, mut fences) = (heartbeats_of(&cached.node.name), fences_of(&cached.node.name));
            let seen = heartbeats.as_deref();
            let policy = cached.assignment.policy_name().and_then(|name| cache.policies.get(name));
            cached.joining_since.take_if(|since| timer.has_reached(*since + JOIN_TIME));
            if cached.deleted.is_some_and(|deleted| deleted.since.is_none()) {
                let is_silent =
                    has_leases && proof::has_been_silent(cached, policy, seen, watched_since, timer);
                cached.date_deletion(is_silent, seen, timer.now());
            }
            cached.was_silent = false;
            if !has_leases {
                continue;
            }
            cached.signs.follow_heartbeats(&cached.node, seen);
            if let Some(fences) = &mut fences {
                fences.follow_node(&cached.node, seen, timer.now());
            }
            let fences = fences.map_or(&*NO_FENCES, |it| it);
            let watchdog = sighting_of(&cached.node.name).map(|it| &it.object);
            if let Some(outage) = proof::find(cached, fences, policy, seen, watchdog, watched_since, timer) {
                remember(&outage, cached, fences, heartbeats);
                outages.insert(cached.node.name.clone(), outage);
            }
        }
    }
    outages
}

/// An answer of On voids an earlier confirmation for good, and proof ends the node's streak of heartbeats.
fn remember(outage: &Outage, cached: &mut CachedNode, fences: &Fences, heartbeats: Option<&mut Heartbeats>) {
    cached.was_silent = true;
    cached.signs.confirmed_since.take_if(|since| Some(*since) <= fences.last_on(outage.silence));
    if let Some(heartbeats) = heartbeats {
        heartbeats.streak_is_broken |= outage.proof.is_some();
    }
}

fn follow_pause(policy: &mut Policy, timer: &Timer) {
    policy.forget_ended_pause(timer.clocks().wall);
    if let Some(until) = policy.paused.as_ref().and_then(|pause| pause.until) {
        timer.wake_at(timer.clocks().moment_at(until.0));
    }
}

/// Whether the node is in trouble, or has an annotation of ours to be put right.
pub fn needs_attention(info: &NodeInfo) -> bool {
    info.is_in_trouble() || annotations::next_write(info).is_some()
}

fn assign_policies(cache: &mut Cache, now: Moment) {
    let mut policies: Vec<_> = cache.policies.values().collect();
    policies.sort_by_cached_key(|policy| policy.precedence());
    for cached in cache.nodes.runs_mut().into_iter().flatten() {
        let policy = policies.iter().copied().find(|it| it.selects(&cached.node));
        let earlier =
            std::mem::replace(&mut cached.assignment, policy.map_or(Assignment::NoPolicy, Assignment::to));
        // A node that comes under another policy, or from Observe to Enforce, gets a fresh grace period.
        if earlier != Assignment::Pending && earlier != cached.assignment {
            cached.grace_from = Some(now);
        }
        cached.naming_labels.take();
    }
}
