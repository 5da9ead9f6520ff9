//! Follows each stateful pod of a dead node until it serves again, its owner no longer wants it, or an
//! hour has passed.
//!
//! No pods are watched for this. Each [`Lookup`] is one request. They are made one at a time, at most ten
//! a second, and less often for a pod the longer it stays down. The time at which a replacement became
//! Ready comes from the pod, so a late lookup costs no accuracy.

mod judge;

use std::collections::BTreeSet;
use std::time::Duration;

pub use self::judge::take_answer;
use super::entry::{Entry, Trail};
use super::{Notice, Topic, notify};
use crate::api::{
    Availability, Following, Phase, PodEntry, RecordStatus, Time, TimelineEntry, Wait, Warning, WarningReason,
};
use crate::model::{Demand, Moment, Name, Now, Owner, Query};

pub const BETWEEN_LOOKUPS: Duration = Duration::from_millis(100);
/// The pause between one pod's lookups is an eighth of the time for which it has been looked for, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const FOLLOW_FOR: Duration = Duration::from_secs(3600);
/// A pod that is still down this long after its node was cleared needs a person.
const NOT_SERVING_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub record: Name,
    /// The UID of the pod whose replacement is looked for.
    pub pod: String,
    pub namespace: String,
    pub query: Query,
}

/// Brings a record up to date with the time, and adds the lookups that are due. Returns when the next is.
pub fn advance(
    entry: &mut Entry,
    now: Now,
    lookups: &mut Vec<(Moment, Lookup)>,
    notices: &mut Vec<Notice>,
) -> Option<Moment> {
    let is_back = entry.status.is_node_back();
    let has_ended = entry.status.ended_at.is_some();
    let overdue_at = overdue_at(&entry.status).map(|at| now.moment_at(at.0));
    let (mut next, mut overdue) = (overdue_at.filter(|at| *at > now.moment), Vec::new());
    for (index, pod) in entry.status.pods.iter_mut().enumerate() {
        give_up_in_time(pod, has_ended, now);
        let (Some(following), Some(Availability::Down)) = (&pod.following, pod.availability) else {
            entry.trails.remove(&pod.uid);
            continue;
        };
        // While the pod is on the dead node, no other can have its name.
        if following.since.is_none() && following.selector.is_none() && !is_back {
            if overdue_at.is_some_and(|at| at <= now.moment) {
                overdue.push(index);
            }
            continue;
        }
        let trail = entry.trails.entry(pod.uid.clone()).or_default();
        let due = trail.next_lookup(now.moment);
        next = Some(next.map_or(due, |next| next.min(due)));
        if due <= now.moment {
            lookups.push((due, trail.lookup(&entry.name, pod, following)));
        }
    }
    count(&mut entry.status);
    notices.extend(overdue.into_iter().flat_map(|index| warn_of(entry, index)));
    next
}

pub fn lookup_failed(entry: &mut Entry, lookup: &Lookup, error: &str, now: Now) {
    let Some(trail) = entry.trails.get_mut(&lookup.pod) else { return };
    trail.last = Some(now.moment);
    // Without permission to read the owner, the pod is simply followed for the whole hour.
    trail.misses += usize::from(matches!(lookup.query, Query::Owner(_)));
    let pod = entry.status.pods.iter_mut().find(|pod| pod.uid == lookup.pod);
    if let Some(following) = pod.and_then(|pod| pod.following.as_mut()) {
        let failed =
            || Wait::new("LookupFailing", &format!("The operator cannot look for its replacement: {error}"));
        following.wait.get_or_insert_with(failed);
    }
}

/// The pods that this lookup could find, and that are known to replace other pods.
pub fn replacements<'a>(entries: impl Iterator<Item = &'a Entry>, lookup: &Lookup) -> BTreeSet<String> {
    if !matches!(lookup.query, Query::PodsLabelled(_)) {
        return BTreeSet::new();
    }
    let pods = entries.flat_map(|entry| &entry.status.pods).filter(|pod| pod.uid != lookup.pod);
    pods.filter_map(|pod| Some(pod.replacement.as_ref()?.name.clone())).collect()
}

impl Trail {
    fn next_lookup(&mut self, now: Moment) -> Moment {
        let began = *self.began.get_or_insert(now);
        let last = self.last.unwrap_or(began);
        last + (last.since(began) / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// While nothing is found, the lookups also ask the owner, and look among pods with other labels.
    fn lookup(&self, record: &Name, pod: &PodEntry, following: &Following) -> Lookup {
        let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
        let owner =
            owner_of(pod).filter(|owner| Demand::can_be_read_from(owner) && following.since.is_some());
        let query = match (self.misses % 3, owner, &following.selector) {
            (1, Some(owner), _) => Query::Owner(owner),
            (2, _, None) if !self.pods_before.is_empty() => {
                let pods = Vec::from_iter(self.pods_before.iter().map(String::as_str).chain([name]));
                Query::PodsLabelled(Query::selector_of(&pods))
            }
            (_, _, None) => Query::PodNamed(name.to_owned()),
            (2, _, Some(_)) => Query::PodsLabelled(String::new()),
            (_, _, Some(selector)) => Query::PodsLabelled(selector.clone()),
        };
        Lookup { record: record.clone(), pod: pod.uid.clone(), namespace: namespace.to_owned(), query }
    }
}

/// A node that was back has failed again, and with it the pods that had returned to it. Only those pods still
/// have their `following`.
pub fn fail_again(status: &mut RecordStatus, silent_since: Time) {
    for pod in status.pods.iter_mut().filter(|pod| pod.availability == Some(Availability::Serving)) {
        if let Some(following) = &mut pod.following {
            (following.down_again_since, following.overdue) = (Some(silent_since), false);
            (pod.availability, pod.replacement, pod.downtime) = (Some(Availability::Down), None, None);
            notify::forget_outcome(&mut status.notified);
        }
    }
}

/// From when a pod that is down is worth a warning. A node that is back has a minute from its release.
fn overdue_at(status: &RecordStatus) -> Option<Time> {
    let is_cleared = |step: &&TimelineEntry| matches!(step.phase, Phase::OutOfService | Phase::Retired);
    let this_failure = status.timeline.iter().rev().take_while(|step| step.phase != Phase::Releasing);
    let from = match status.is_node_back() {
        true => status.tainted_at.and(status.ended_at),
        false => this_failure.filter(is_cleared).last().map(|step| step.time),
    };
    from?.0.checked_add(NOT_SERVING_AFTER).ok().map(Time)
}

fn give_up_in_time(pod: &mut PodEntry, has_ended: bool, now: Now) {
    let (Some(following), Some(Availability::Down)) = (&mut pod.following, pod.availability) else { return };
    if (pod.fate.has_left() || has_ended)
        && Time(now.wall).since(*following.since.get_or_insert(Time::in_seconds(now.wall))) >= FOLLOW_FOR
    {
        let last_seen = following.wait.as_ref().map_or("", |wait| &wait.message);
        let message = format!("It was still down after an hour, and is no longer followed. {last_seen}");
        settle(pod, Availability::Unknown, message.trim_end());
    }
}

/// Ends the following of a pod.
fn settle(pod: &mut PodEntry, availability: Availability, message: &str) {
    pod.message = format!("{} {message}", pod.message).trim().to_owned();
    (pod.availability, pod.following) = (Some(availability), None);
}

fn count(status: &mut RecordStatus) {
    let Some(stranded) = status.stranded else { return };
    let having =
        |availability| status.pods.iter().filter(|pod| pod.availability == Some(availability)).count();
    let (serving, not_wanted) = (having(Availability::Serving), having(Availability::NotWanted));
    let longest = status.pods.iter().filter_map(|pod| pod.downtime).max();
    status.downtime = if serving + not_wanted == stranded { longest } else { None };
    (status.serving, status.serving_of_stranded) = (Some(serving), Some(format!("{serving}/{stranded}")));
}

/// Tells the owner of a pod that is overdue, and warns of the record's first such pod.
fn warn_of(entry: &mut Entry, index: usize) -> Vec<Notice> {
    if entry.status.pods[index].following.as_mut().is_none_or(|it| std::mem::replace(&mut it.overdue, true)) {
        return Vec::new();
    }
    let pod = &entry.status.pods[index];
    let (node, name, cause) = (&entry.spec.node_name, &pod.name, entry.status.cause(pod));
    let message = format!("Pod {name} was still down a minute after node {node} was cleared. {cause}");
    let mut notices = Vec::from_iter(tell_owner(entry, pod, Topic::StillDown, &message));
    if !entry.status.warns(WarningReason::NotServing) {
        notices.extend(entry.warn(&Warning { reason: WarningReason::NotServing, message }));
    }
    notices
}

fn tell_owner(entry: &Entry, pod: &PodEntry, topic: Topic, message: &str) -> Option<Notice> {
    let (namespace, _) = pod.name.split_once('/')?;
    let notice = entry.notice(topic == Topic::StillDown, topic, message);
    Some(Notice { owner: owner_of(pod).map(|owner| (namespace.into(), owner)), ..notice })
}

fn owner_of(pod: &PodEntry) -> Option<Owner> {
    let ((kind, name), following) = pod.owner.as_ref()?.split_once('/').zip(pod.following.as_ref())?;
    let (api_version, uid) =
        (following.owner_api_version.as_str().into(), following.owner_uid.as_str().into());
    Some(Owner { api_version, kind: kind.into(), name: name.into(), uid })
}
