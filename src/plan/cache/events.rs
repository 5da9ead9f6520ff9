//! Applies watch events to the cache.

use std::collections::BTreeSet;

use super::{Cache, Heartbeats, ShortGap, Table, watchdogs};
use crate::model::{Change, Lease, Loss, Moment, Name, Node, Pod, Volume};
use crate::plan::{Target, WatchEvent};

/// Returns whether anything that we keep has changed, and the short gap that the event has ended.
pub fn apply(cache: &mut Cache, event: WatchEvent, now: Moment) -> (bool, Option<ShortGap>) {
    let watch = event.watch();
    // What a list shows after a short gap has only just changed.
    let is_recent = cache.gaps.is_briefly_broken(&watch, now);
    let short_gap = match &event {
        WatchEvent::Policies(change) => cache.gaps.follow(watch, change, cache.policies.is_current, now),
        WatchEvent::Nodes(change) => cache.gaps.follow(watch, change, cache.nodes.is_current, now),
        WatchEvent::Leases(change) => cache.gaps.follow(watch, change, cache.heartbeats.is_current, now),
        _ => None,
    };
    if let Some(gap) = short_gap {
        cache.postpone_waits(gap);
    }

    let mut is_change = true;
    cache.needs_assignment |= matches!(event, WatchEvent::Policies(_) | WatchEvent::Nodes(Change::Listed(_)));
    match event {
        WatchEvent::Nodes(Change::Listed(nodes)) => {
            let names = BTreeSet::from_iter(nodes.iter().map(|node| node.name.clone()));
            for node in nodes {
                store_node(cache, node, now, is_recent);
            }
            cache.nodes.sort_out(|name| names.contains(name));
            (cache.nodes.is_current, cache.machines_changed) = (true, true);
        }
        WatchEvent::Nodes(Change::Applied(node)) => is_change = update_node(cache, node, now),
        WatchEvent::Nodes(Change::Deleted(node)) => cache.mark_deleted(&Target::new(&node.name, &node.uid)),
        WatchEvent::Nodes(Change::Lost(_)) => cache.nodes.is_current = false,
        WatchEvent::Leases(change) => apply_to_leases(cache, change, is_recent, now),
        WatchEvent::Pods(node, change) => apply_to_pods(cache, node, change),
        WatchEvent::Volumes(change) => apply_to_volumes(cache, change),
        WatchEvent::Watchdogs(change) => is_change = watchdogs::apply(cache, change, now),
        WatchEvent::Webhooks(Change::Listed(names)) if names != cache.webhooks => cache.webhooks = names,
        WatchEvent::Webhooks(_) => is_change = false,
        WatchEvent::Policies(change) => cache.policies.apply(change, |it| (it.name.clone(), *it)),
        WatchEvent::Attachments(change) => cache.attachments.apply(change, |it| (it.key(), it)),
        WatchEvent::Namespaces(change) => cache.namespaces.apply(change, |it| (it.name, it.labels)),
    }
    (is_change, short_gap)
}

/// Returns whether anything but the resourceVersion has changed.
pub fn update_node(cache: &mut Cache, node: Node, now: Moment) -> bool {
    let known = cache.nodes.get(&node.name).map(|cached| &cached.node);
    // Our own reads and writes can be ahead of the watch.
    if known.is_some_and(|known| node.version <= known.version) {
        return false;
    }
    let is_change = known.is_none_or(|known| Node { version: node.version, ..known.clone() } != node);
    cache.needs_assignment |= is_change;
    store_node(cache, node, now, true);
    is_change
}

fn store_node(cache: &mut Cache, node: Node, now: Moment, is_recent: bool) {
    let known = cache.nodes.get(&node.name);
    cache.machines_changed |=
        known.is_none_or(|it| it.node.uid != node.uid || it.node.system_uuid != node.system_uuid);
    if is_recent
        && let Some(old) = known
        && let Some(policy) = old.assignment.policy_name().and_then(|name| cache.policies.get(name))
    {
        cache.past.follow(old, &node, policy, now);
    }
    cache.nodes.store(node, now, is_recent);
}

fn apply_to_leases(cache: &mut Cache, change: Change<Lease>, is_recent: bool, now: Moment) {
    match change {
        Change::Listed(leases) => {
            let mut known = std::mem::take(&mut *cache.heartbeats);
            for lease in leases {
                let mut heartbeats =
                    known.remove(&lease.node).unwrap_or_else(|| Heartbeats::listed(&lease, now));
                // A heartbeat from within a long gap voids proof, but does not show that the node is alive now.
                let is_heartbeat = heartbeats.update(&lease, now);
                heartbeats.streak_is_broken |= is_heartbeat && !is_recent;
                cache.heartbeats.insert(lease.node, heartbeats);
            }
            // An answer of On is tied to the last heartbeat, which a deleted Node can no longer show.
            let is_deleted = |node: &Name| cache.nodes.get(node).is_some_and(|it| it.deleted.is_some());
            known.retain(|node, heartbeats| heartbeats.lease_is_missing && is_deleted(node));
            cache.heartbeats.append(&mut known);
            cache.heartbeats.is_current = true;
        }
        Change::Applied(lease) => {
            if let Some(heartbeats) = update_lease(cache, &lease, now) {
                heartbeats.note_watched();
            }
        }
        Change::Deleted(lease) if cache.nodes.get(&lease.node).is_some() => {
            cache.heartbeats.entry(lease.node).and_modify(|it| it.lease_is_missing = true);
        }
        Change::Deleted(lease) => drop(cache.heartbeats.remove(&lease.node)),
        Change::Lost(Loss::Stopped) => cache.heartbeats = Table::default(),
        // The heartbeats are kept, so that the next list shows which of them have changed.
        Change::Lost(_) => cache.heartbeats.is_current = false,
    }
}

/// Returns the node's heartbeats, if the Lease shows a new one.
pub fn update_lease<'a>(cache: &'a mut Cache, lease: &Lease, now: Moment) -> Option<&'a mut Heartbeats> {
    if !cache.heartbeats.is_current {
        return None;
    }
    let known = cache.heartbeats.entry(lease.node.clone()).or_insert_with(|| Heartbeats::created(lease, now));
    // Our own reads can be ahead of the watch.
    (lease.version > known.version && known.update(lease, now)).then_some(known)
}

fn apply_to_pods(cache: &mut Cache, node: Name, change: Change<Pod>) {
    match (change, cache.pods.get_mut(&node)) {
        (Change::Listed(pods), _) => {
            cache.pods.insert(node, pods.into_iter().map(|pod| (pod.uid.clone(), pod)).collect());
        }
        (Change::Applied(pod), Some(pods)) => drop(pods.insert(pod.uid.clone(), pod)),
        (Change::Deleted(pod), Some(pods)) => drop(pods.remove(&pod.uid)),
        (Change::Lost(_), _) | (_, None) => drop(cache.pods.remove(&node)),
    }
}

/// Keeps bound volumes only. A Released volume still names its old claim, which may have another volume by
/// now.
fn apply_to_volumes(cache: &mut Cache, change: Change<Volume>) {
    let change = match change {
        Change::Listed(volumes) => Change::Listed(volumes.into_iter().filter(|it| it.bound).collect()),
        Change::Applied(volume) if volume.bound => Change::Applied(volume),
        Change::Applied(volume) | Change::Deleted(volume) => {
            if cache.volumes.get(&volume.claim).is_none_or(|serving| serving.name != volume.name) {
                return;
            }
            Change::Deleted(volume)
        }
        Change::Lost(loss) => Change::Lost(loss),
    };
    cache.volumes.apply(change, |it| (it.claim.clone(), it));
}
