//! What the answer to a lookup says of a stateful pod.

use std::collections::BTreeSet;

use super::{Lookup, Trail, count, overdue_at, owner_of, settle, tell_owner, warn_of};
use crate::api::{
    Availability, GoDuration, PodEntry, RecordStatus, Replacement, Time, Wait, Warning, WarningReason,
};
use crate::model::{LookupResult, Name, Node, Now, PossibleReplacement, Query};
use crate::plan::Planner;
use crate::report::entry::Entry;
use crate::report::{Notice, Topic};

/// A pod with no known owner is given up after this many lookups that find none of its name.
const MAX_MISSES_WITHOUT_OWNER: usize = 5;

/// `taken` has the pods that replace others already.
pub fn take_answer(
    entry: &mut Entry,
    lookup: &Lookup,
    answer: LookupResult,
    taken: &BTreeSet<String>,
    planner: &Planner,
    now: Now,
) -> Vec<Notice> {
    let is_followed = |pod: &PodEntry| pod.uid == lookup.pod && pod.availability == Some(Availability::Down);
    let Some(index) = entry.status.pods.iter().position(is_followed) else { return Vec::new() };
    let trail = entry.trails.entry(lookup.pod.clone()).or_default();
    (trail.last, trail.misses) = (Some(now.moment), trail.misses + 1);

    let mut notices = match answer {
        LookupResult::Owner(demand) => {
            let pod = &mut entry.status.pods[index];
            trail.pods_before = demand.pods_before(&pod.name);
            if !demand.includes(&pod.name, trail.siblings) {
                settle(pod, Availability::NotWanted, "Its owner no longer wants it.");
            }
            Vec::new()
        }
        LookupResult::Pods(pods) => {
            let (status, pod) = (&entry.status, &entry.status.pods[index]);
            let live = pods.iter().filter(|it| !it.is_ending);
            trail.siblings = live.clone().filter(|it| *it.uid != *pod.uid && has_same_owner(it, pod)).count();
            // A Node that was deleted or left its policy can come back after its record has ended.
            let is_back = status.is_node_back()
                || status.ended_at.is_some()
                    && planner.node(&entry.spec.node_name).is_some_and(Node::is_ready);
            // While its node is dead, the pod's own Ready condition is out of date.
            let matching = live
                .filter(|it| if *it.uid == *pod.uid { is_back } else { replaces(it, pod, status, taken) });
            let known = pod.replacement.as_ref().map(|it| it.name.as_str());
            match matching.max_by_key(|it| (it.is_ready, Some(&*it.name) == known)) {
                Some(found) => {
                    // A replacement that the selector misses is looked for in the same way again.
                    trail.misses = if lookup.query == Query::PodsLabelled(String::new()) { 2 } else { 0 };
                    take_replacement(entry, index, found, planner, now)
                }
                None => {
                    take_miss(&mut entry.status.pods[index], trail, lookup, &pods);
                    Vec::new()
                }
            }
        }
    };
    count(&mut entry.status);
    if is_followed(&entry.status.pods[index]) && overdue_at(&entry.status).is_some_and(|at| at.0 <= now.wall)
    {
        notices.extend(warn_of(entry, index));
    }
    notices
}

fn has_same_owner(candidate: &PossibleReplacement, pod: &PodEntry) -> bool {
    let owners = candidate.owner.as_ref().zip(owner_of(pod));
    owners.is_some_and(|(new, old)| (&new.kind, &new.name) == (&old.kind, &old.name))
}

fn replaces(
    candidate: &PossibleReplacement,
    pod: &PodEntry,
    status: &RecordStatus,
    taken: &BTreeSet<String>,
) -> bool {
    let Some(following) = &pod.following else { return false };
    if following.selector.is_none() {
        return *candidate.name == pod.name;
    }
    // A rollout gives it a new owner. A backup Job may use the same claim, but replaces nothing.
    let is_of_same_kind =
        candidate.owner.as_ref().map(|it| it.kind.clone()) == owner_of(pod).map(|it| it.kind);
    let shares_a_claim =
        || candidate.claims.iter().any(|claim| following.claims.iter().any(|it| **it == **claim));
    following.by_claim && shares_a_claim()
        || candidate.created >= Some(Time::in_seconds(status.failed_at().0))
            && (has_same_owner(candidate, pod) || is_of_same_kind && shares_a_claim())
            && !taken.contains(&*candidate.name)
}

fn take_miss(pod: &mut PodEntry, trail: &mut Trail, lookup: &Lookup, listed: &[PossibleReplacement]) {
    pod.replacement = None;
    let Some(following) = pod.following.as_mut().filter(|it| it.since.is_some()) else { return };
    if let Query::PodsLabelled(_) = lookup.query {
        let is_ready =
            |name: &String| listed.iter().any(|it| *it.name == **name && it.is_ready && !it.is_ending);
        let mut before = trail.pods_before.iter().map(|name| format!("{}/{name}", lookup.namespace));
        trail.waits_for = before.find(|name| !is_ready(name));
    }
    following.wait = Some(match &trail.waits_for {
        Some(other) => Wait::new(
            "WaitsForAnotherPod",
            &format!("Its StatefulSet makes its pods in order, and waits for {other} to be Ready."),
        ),
        None => Wait::new("NotCreated", "No replacement has been found yet."),
    });
    let is_given_up = pod.owner.is_none() && trail.misses >= MAX_MISSES_WITHOUT_OWNER;
    if following.by_claim {
        if is_given_up && lookup.query == Query::PodsLabelled(String::new()) {
            match listed.len() < Query::MAX_PODS as usize {
                true => settle(pod, Availability::NotWanted, "No pod uses its claim now."),
                false => settle(pod, Availability::Unknown, "No pod was found that uses its claim."),
            }
        }
    } else if is_given_up {
        settle(pod, Availability::Unknown, "No pod has its name now, and it has no known owner.");
    }
}

fn take_replacement(
    entry: &mut Entry,
    index: usize,
    found: &PossibleReplacement,
    planner: &Planner,
    now: Now,
) -> Vec<Notice> {
    let (silent_since, node) = (entry.status.down_since(&entry.status.pods[index]), entry.node().name);
    // If Kubernetes never noticed the outage, the pod says Ready before its kubelet has restarted it.
    let is_stale = *found.uid == *entry.status.pods[index].uid && found.ready_since < Some(silent_since);
    let is_ready = found.is_ready && !(is_stale && entry.status.ended_at.is_none());
    let pod = &mut entry.status.pods[index];
    let trail = entry.trails.entry(pod.uid.clone()).or_default();
    // The kubelet's clock may be wrong, so its word counts only within what we have seen ourselves.
    let stated = if is_stale { Time(now.wall) } else { found.ready_since.unwrap_or(Time(now.wall)) };
    let ready_at = [trail.down_at, found.created]
        .into_iter()
        .flatten()
        .fold(stated.max(silent_since), Time::max)
        .min(Time(now.wall));
    pod.owner = pod.owner.take().or(found.owner.as_ref().map(|it| format!("{}/{}", it.kind, it.name)));
    pod.replacement = Some(Replacement {
        name: found.name.to_string(),
        node: found.node.as_ref().map(Name::to_string),
        ready_at: is_ready.then_some(ready_at),
    });
    let Some(following) = &mut pod.following else { return Vec::new() };
    if following.by_claim {
        pod.name = found.name.to_string();
    }
    if following.owner_uid.is_empty()
        && let Some(owner) = &found.owner
    {
        (following.owner_api_version, following.owner_uid) =
            (owner.api_version.to_string(), owner.uid.to_string());
    }
    if !is_ready {
        (following.wait, trail.down_at) = (Some(wait_of(found, &node, planner)), Some(Time(now.wall)));
        return Vec::new();
    }

    let (name, new_node) = (pod.name.clone(), found.node.clone().unwrap_or_default());
    if following.has_local_data && new_node != node {
        let message = format!("Pod {name} now runs on {new_node}, without the data that it had on {node}.");
        settle(pod, Availability::WithoutData, &message);
        return Vec::from_iter(entry.warn(&Warning { reason: WarningReason::MovedWithoutData, message }));
    }
    let downtime = GoDuration::measured(ready_at.since(silent_since));
    (following.wait, pod.downtime, pod.availability) = (None, Some(downtime), Some(Availability::Serving));
    let message = format!(
        "Pod {name} was down for {downtime} after node {node} failed. {} is Ready on {new_node}.",
        found.name
    );
    let notice = tell_owner(entry, &entry.status.pods[index], Topic::Served(downtime), &message);
    entry.status.pods[index].following.take_if(|_| new_node != node);
    Vec::from_iter(notice)
}

/// The attacher's reason comes first, because a pod that waits for a volume only says ContainerCreating.
fn wait_of(replacement: &PossibleReplacement, dead_node: &Name, planner: &Planner) -> Wait {
    let Some(node) = &replacement.node else {
        return replacement
            .wait
            .clone()
            .unwrap_or(Wait::new("NotScheduled", "Its replacement has no node yet."));
    };
    if planner.is_in_recovery(node) {
        return Wait::new("NodeDown", &format!("It waits on {node}, which is not back in service."));
    }
    let for_volume = planner.volume_wait(&replacement.claims, dead_node, node);
    let not_ready = || Wait::new("NotReady", &format!("Its replacement is on {node}, and is not Ready yet."));
    for_volume.or(replacement.wait.clone()).unwrap_or_else(not_ready)
}
