//! Applies what the watch, our writes and our probes show of NodeWatchdogs to the cache.

use super::Cache;
use crate::model::{Change, Moment, Name, Watchdog};
use crate::self_fencing::proof::Sighting;

/// What has happened to the NodeWatchdog of the named node.
pub enum News {
    /// The agent of the node's present boot has written its status.
    Written(Name),
    /// More has changed than the count of writes.
    Changed(Name),
}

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
        // The sightings are kept, because a status that the next list finds unchanged was not written
        // meanwhile.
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
    if cache.nodes.get(&node).is_some_and(|it| object.status.boot_id.as_deref() == Some(&it.node.boot_id))
        && cache.watchdogs.get(&node).is_some_and(|known| known.object.status != object.status)
    {
        cache.watchdog_news.push(News::Written(node.clone()));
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
    cache.watchdog_news.push(News::Changed(node.clone()));
}
