//! Applies the outcomes of our own calls to the cache.

use std::time::Duration;

use super::{Cache, events, watchdogs};
use crate::model::{Moment, Node};
use crate::plan::{Action, Failure, LiveRead, Outcome, Target};

pub fn apply(cache: &mut Cache, action: &Action, outcome: Outcome, now: Moment) {
    match outcome {
        Outcome::Read(read) => apply_live_read(cache, *read, &action.node, now),
        Outcome::Stored(object) => _ = watchdogs::update(cache, *object, now, false),
        Outcome::Patched(node) => update_known_node(cache, *node, now),
        _ => {}
    }
}

/// The failure that a call really was, although the API server reported success.
pub fn hidden_failure(cache: &Cache, action: &Action, outcome: &Outcome) -> Option<Outcome> {
    let has_lease = cache.heartbeats.get(&action.node.name).is_some_and(|it| !it.lease_is_missing);
    Some(Outcome::Failed(match outcome {
        // Only the watch can tell whether a Lease that is gone was renewed before it went.
        Outcome::Read(read) if read.lease.is_none() && has_lease => Failure::Conflict,
        Outcome::Patched(node) if !action.step.is_reflected_in(node) => {
            let message =
                "the Node was stored without our change, which a mutating admission webhook must have undone";
            Failure::Error { message: message.into(), retry_after: None }
        }
        _ => return None,
    }))
}

/// Takes in a Node that a call returned, unless the watch has since seen it go.
fn update_known_node(cache: &mut Cache, node: Node, now: Moment) {
    if cache.nodes.get(&node.name).is_some() {
        events::update_node(cache, node, now);
    }
}

fn apply_live_read(cache: &mut Cache, read: LiveRead, expected: &Target, now: Moment) {
    match read.node {
        Some(node) => update_known_node(cache, node, now),
        None => cache.mark_deleted(expected),
    }
    if let Some(lease) = read.lease {
        events::update_lease(cache, &lease, now);
    }
    // Both timestamps come from the control plane, so an error in our own clock does not matter.
    if let Some(cached) = cache.nodes.get_mut(&expected.name)
        && let Some(eviction) = &mut cached.eviction_timer
        && let Some(added) = cached.node.eviction_taint().and_then(|taint| taint.time_added)
        && let Some(server_time) = read.server_time
    {
        let age = Duration::try_from(server_time.duration_since(added.0)).unwrap_or_default();
        eviction.earliest = eviction.earliest.min(now - age);
    }
}
