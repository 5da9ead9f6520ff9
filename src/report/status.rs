//! Computes a policy's whole status from a plan's report.

use std::cmp::Reverse;
use std::time::Duration;

use super::ConditionDraft;
use super::notify::Sinks;
use super::protection::Protection;
use crate::api::{
    Condition, FencingProblem, Mode, NodeSummary, PolicyStatus, ShortOutage, Time, UnprovenMethod,
};
use crate::model::{Name, Now, Policy};
use crate::plan::{NodeCounts, Planner, Report};

const MAX_LISTED_NODES: usize = 25;

/// `None` for a policy that was created after the report was made.
pub fn of(
    policy: &Policy,
    stored: &PolicyStatus,
    report: &Report,
    sinks: &Sinks,
    protection: &Protection,
    planner: &Planner,
    now: Now,
) -> Option<PolicyStatus> {
    let counts = report.node_counts.get(&policy.name)?;
    let mut nodes: Vec<_> = report.nodes.iter().filter(|node| node.policy == policy.name).collect();
    nodes.sort_by_key(|node| (node.is_maintenance, Reverse(node.status.phase.is_recovering()), &node.name));
    let recovering = nodes.iter().filter(|node| node.status.phase.is_recovering()).count();

    let stalled =
        policy.stalled.as_ref().map(|it| (Condition::STALLED, "True", "InvalidSpec", it.to_string()));
    let findings = [ready(policy), recovery(recovering), storm(counts), overlap(counts)];
    let optional =
        [protection.finding(policy, stored, counts), fencing(policy, counts), notify(policy, sinks), stalled];
    let findings = findings.into_iter().chain(optional.into_iter().flatten());
    let conditions = findings.map(|(kind, status, reason, message)| {
        let unchanged = stored.condition(kind).filter(|it| it.status == status);
        Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.chars().take(1000).collect(),
            observed_generation: policy.generation,
            last_transition_time: unchanged.map_or(Time::in_seconds(now.wall), |it| it.last_transition_time),
        }
    });
    let listed = nodes.iter().take(MAX_LISTED_NODES).map(|node| NodeSummary {
        name: node.name.to_string(),
        zone: node.zone.as_ref().map(Name::to_string),
        phase: node.status.phase,
        reason: node.status.reason,
        until: node.status.until.map(|until| Time::in_seconds(now.wall_at(until))),
        detail: node.detail.as_deref().cloned(),
        maintenance: node.is_maintenance,
        pods: node.pods_at_risk.iter().map(Name::to_string).collect(),
    });
    let never_proven = counts.fencing.unproven_methods.iter().map(|(method, (first, nodes))| {
        UnprovenMethod { method: (*method).to_owned(), nodes: *nodes, first_node: first.to_string() }
    });
    Some(PolicyStatus {
        observed_generation: policy.generation,
        conditions: conditions.collect(),
        decides_by: policy.stalled.is_none().then(|| decides_by(policy)),
        selected_nodes: counts.selected.try_into().ok(),
        governed_nodes: counts.governed.try_into().ok(),
        unhealthy_nodes: counts.unhealthy.try_into().ok(),
        recovering_nodes: recovering.try_into().ok(),
        troubled_nodes: nodes.iter().filter(|node| !node.is_maintenance).count().try_into().ok(),
        nodes: listed.collect(),
        fencing_problems: counts.fencing.problems.clone(),
        never_proven: never_proven.collect(),
        short_outages: short_outages(
            &stored.short_outages,
            planner.short_outages(&policy.name, now),
            policy.spec.history.ttl.0,
        ),
    })
}

fn decides_by(policy: &Policy) -> String {
    let Some(fencing) = &policy.spec.fencing else { return "timer".to_owned() };
    let methods = fencing.methods.iter().filter_map(|it| it.method()).map(|method| method.key());
    let mut ways = Vec::new();
    for way in methods.chain(fencing.fallback_after.map(|_| "timer")) {
        if !ways.contains(&way) {
            ways.push(way);
        }
    }
    if ways.is_empty() { "confirm".to_owned() } else { ways.join(",") }
}

/// Ready stays True during an outage, so that it never blocks a GitOps pipeline.
fn ready(policy: &Policy) -> ConditionDraft {
    let (reason, message) = match (&policy.stalled, &policy.paused) {
        (Some(problem), _) => return (Condition::READY, "False", "InvalidSpec", problem.to_string()),
        (_, Some(why)) => ("Paused", format!("Paused: {why}. Returned nodes are still released.")),
        _ if policy.spec.suspend => ("Suspended", "Suspended. Returned nodes are still released.".into()),
        _ if policy.spec.mode == Mode::Observe => {
            ("Observing", "Records what it would do, and does none of it.".into())
        }
        _ => ("Enforcing", "Recovers dead nodes.".into()),
    };
    (Condition::READY, "True", reason, message)
}

fn recovery(nodes: usize) -> ConditionDraft {
    match nodes {
        0 => (Condition::RECOVERING, "False", "Idle", "No node is being recovered.".into()),
        _ => (Condition::RECOVERING, "True", "NodesInRecovery", format!("Nodes in recovery: {nodes}.")),
    }
}

fn storm(counts: &NodeCounts) -> ConditionDraft {
    let Some(storm) = counts.storm else {
        let message = "No more nodes are down than limits.maxUnhealthy allows.";
        return (Condition::STORM_HOLD, "False", "WithinLimit", message.into());
    };
    let among = if storm.cluster_wide { "the cluster's" } else { "the selected" };
    let message = format!(
        "{} of {among} nodes are not Ready, and limits.maxUnhealthy allows {}. Nodes without proof are held.",
        storm.down, storm.allowed
    );
    (Condition::STORM_HOLD, "True", "TooManyUnhealthy", message)
}

fn fencing(policy: &Policy, counts: &NodeCounts) -> Option<ConditionDraft> {
    if policy.spec.fencing.is_none() || policy.stalled.is_some() {
        return None;
    }
    let (health, nodes) = (&counts.fencing, counts.governed);
    let (status, reason, message) = match health.problems.first() {
        Some(FencingProblem { node, message, .. }) => {
            let failing = health.failing;
            let message = format!("Fencing would fail for {failing} of {nodes} nodes. {node}: {message}");
            (
                "False",
                "MethodFails",
                [message].into_iter().chain(weaknesses(counts)).collect::<Vec<_>>().join(" "),
            )
        }
        None if !health.weaknesses.is_empty() => ("False", "NoMargin", weaknesses(counts).join(" ")),
        // The message leaves out how many are unchecked, because each change to it would cost a write.
        None if health.unchecked > 0 => {
            ("Unknown", "Checking", format!("Checking the methods of {nodes} nodes."))
        }
        // The last checks may be from before the policy asked for that.
        None if counts.unarmed > 0 => ("Unknown", "Checking", "Arming the nodes.".to_owned()),
        None => ("True", "MethodsWork", format!("No method fails for any of {nodes} nodes.")),
    };
    Some((Condition::FENCING_READY, status, reason, message))
}

/// A sentence for each of the gravest weaknesses.
fn weaknesses(counts: &NodeCounts) -> Vec<String> {
    const MOST_NAMED: usize = 6;
    let all = &counts.fencing.weaknesses;
    let mut sentences = Vec::new();
    for (weakness, (first, count)) in all.iter().take(MOST_NAMED) {
        let nodes = if *count == 1 { first.to_string() } else { format!("{first} and {} more", count - 1) };
        sentences.push(weakness.sentence(&nodes, if counts.has_watchdogs { "reset" } else { "cut off" }));
    }
    if all.len() > MOST_NAMED {
        sentences.push(format!("Weaknesses not shown: {}.", all.len() - MOST_NAMED));
    }
    if all.keys().any(|weakness| weakness.is_about_a_domain()) {
        sentences.push("Add nodes in other domains, or take the label out of topologyKeys.".to_owned());
    }
    sentences
}

fn notify(policy: &Policy, sinks: &Sinks) -> Option<ConditionDraft> {
    policy.spec.notify.first()?;
    let failing = sinks
        .failing(&policy.name)
        .map(|(secret, cause)| format!("The webhook of Secret {secret} fails: {cause}."));
    Some(match Vec::from_iter(failing).join(" ") {
        problems if problems.is_empty() => {
            (Condition::NOTIFY_READY, "True", "NoFailure", "No webhook is known to fail.".into())
        }
        problems => (Condition::NOTIFY_READY, "False", "WebhookFails", problems),
    })
}

/// Adds the outages that this replica has seen to those that earlier leaders stored.
fn short_outages(
    stored: &[ShortOutage],
    seen: impl Iterator<Item = ShortOutage>,
    ttl: Duration,
) -> Vec<ShortOutage> {
    // Two replicas see one return at slightly different times, by slightly different clocks.
    let is_same = |a: &ShortOutage, b: &ShortOutage| {
        a.node == b.node && a.ended_at.apart_from(b.ended_at) <= Duration::from_secs(5)
    };
    let mut all = stored.to_vec();
    all.extend(seen.filter(|new| !stored.iter().any(|old| is_same(old, new))));
    let newest = all.iter().map(|outage| outage.ended_at).max().unwrap_or_default();
    all.retain(|outage| newest.since(outage.ended_at) <= ttl);
    // The longest outages matter most to whoever chooses a grace period.
    all.sort_by_key(|outage| Reverse((outage.lasted, outage.ended_at, outage.node.clone())));
    all.truncate(ShortOutage::MAX_KEPT);
    all
}

fn overlap(counts: &NodeCounts) -> ConditionDraft {
    if counts.overlaps_with.is_empty() {
        return (Condition::OVERLAPPING, "False", "NoOverlap", "No other policy selects these nodes.".into());
    }
    let NodeCounts { governed, selected, .. } = counts;
    let others = Vec::from_iter(counts.overlaps_with.iter().map(|name| &**name)).join(", ");
    let message = format!("Governs {governed} of its {selected} nodes; some are also selected by {others}.");
    (Condition::OVERLAPPING, "True", "SharedNodes", message)
}
