//! Applies what the watch, our writes and our probes show of NodeWatchdogs to the cache.

use super::{Cache, Heartbeats};
use crate::{
    api::Evidence,
    model::{Change, FenceCall, Moment, Name, Watchdog},
    plan::fencing::countdown::{self, Finding},
    self_fencing::proof::{Hearing, Sighting},
};

/// Returns whether more has changed than an agent's count of writes.
pub fn apply(cache: &mut Cache, change: Change<Box<Watchdog>>, now: Moment) -> bool {
    match change {
        Change::Listed(objects) => {
            let mut known = std::mem::take(&mut *cache.watchdogs);
            for object in objects {
                cache.watchdogs.extend(known.remove_entry(&object.node));
                store(cache, *object, now, false);
            }
            cache.watchdogs.is_current = true;
        }
        Change::Applied(object) => return update(cache, *object, now, true),
        Change::Deleted(object) => {
            // Our own write may already have made its successor.
            if cache.watchdogs.get(&object.node).is_some_and(|known| known.object.uid == object.uid) {
                cache.watchdogs.remove(&object.node);
                note_change(cache, &object.node);
            }
        }
        // They are kept, because a status that the next list finds unchanged was not written meanwhile.
        Change::Lost(_) => cache.watchdogs.is_current = false,
    }
    true
}

/// Ignores an object that is older than the cached one, as our own calls can be ahead of the watch.
pub fn update(cache: &mut Cache, object: Watchdog, now: Moment, is_recent: bool) -> bool {
    let is_old =
        cache.watchdogs.get(&object.node).is_some_and(|known| object.version <= known.object.version);
    !is_old && store(cache, object, now, is_recent)
}

fn store(cache: &mut Cache, object: Watchdog, now: Moment, is_recent: bool) -> bool {
    let node = object.node.clone();
    if let Some(cached) = cache.nodes.get_mut(&node).filter(|it| it.proof == Some(Evidence::Watchdog))
        && object.status.boot_id.as_deref() == Some(&*cached.node.boot_id)
        && cache.watchdogs.get(&node).is_some_and(|known| known.object.status != object.status)
    {
        countdown::record_write(cached, now);
    }
    let is_change = match cache.watchdogs.get_mut(&node) {
        Some(known) => known.update(object, now, is_recent),
        None => cache.watchdogs.insert(node.clone(), Box::new(Sighting::new(object, now))).is_none(),
    };
    if is_change {
        note_change(cache, &node);
    }
    is_change
}

fn note_change(cache: &mut Cache, node: &Name) {
    cache.witness_changes += 1;
    if let Some(cached) = cache.nodes.get_mut(node) {
        cached.fences.watchdogs().for_each(|fence| fence.needs_check = true);
    }
}

pub fn note_failed_order(cache: &mut Cache, node: &Name, cause: &str) {
    if let Some(cached) = cache.nodes.get_mut(node) {
        let error = format!("it has run out, but the reset order cannot be stored: {cause}");
        cached.fences.watchdogs().for_each(|fence| fence.order_error = Some(error.as_str().into()));
    }
}

/// Takes in a probe that has just ended. It is weighed against all that was seen of the object before.
pub fn hear(cache: &mut Cache, call: &FenceCall, hearing: Hearing, now: Moment) {
    let first_sighting = Sighting::new(hearing.object.clone(), now);
    let sighting = cache.watchdogs.get(&call.node).map_or(&first_sighting, |it| it);
    let finding = Finding {
        shows_life: sighting.shows_life(&hearing, now),
        quiet: sighting.judge(&hearing, &call.boot_id, now),
        last_heartbeat: cache.heartbeats.get(&call.node).and_then(Heartbeats::last),
        has_order: hearing.object.proves_off(&call.boot_id),
        version: hearing.object.version,
        unheard: hearing.unheard.first().cloned(),
    };
    if cache.watchdogs.contains_key(&call.node) {
        update(cache, hearing.object, now, false);
    }
    if let Some(cached) = cache.nodes.get_mut(&call.node).filter(|it| it.node.uid == call.node_uid) {
        countdown::record(cached, call, finding, now);
    }
}
