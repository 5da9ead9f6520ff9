//! Which of a dead node's fence methods would work, by the operator's last check and the agents' statuses.

use std::collections::BTreeSet;

use serde::Serialize;

use super::census::Census;
use super::survives;
use crate::api::{Arming, Condition, Method, Witness};
use crate::model::{Name, Node, Watchdog};
use crate::plan::MAX_FENCING_PROBLEMS;
use crate::self_fencing::rules::needed_for_proof;

/// The two cases of a power cut. A BMC, a plug or a hypervisor often loses its power with the node.
#[derive(Clone, Copy, PartialEq)]
pub enum Devices {
    Answer,
    Dead,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", content = "message")]
pub enum Fencing {
    None,
    Ready,
    /// The policy is not applied, or the node has not been checked yet. Fencing is assumed to work.
    Unchecked,
    Failing(String),
}

pub fn is_device(method: &Method) -> bool {
    !method.abilities().is_passive && method.self_fence().is_none()
}

pub fn has_device(census: &Census, node: &str) -> bool {
    methods_of(census, node).iter().any(is_device)
}

pub fn state(census: &Census, dead: &BTreeSet<Name>, node: &str) -> Fencing {
    let Some(policy) = census.policy_of(node).filter(|it| it.spec.fencing.is_some()) else {
        return Fencing::None;
    };
    let (problems, methods) = (&policy.status.fencing_problems, methods_of(census, node));
    let reported = problems.iter().find(|it| it.node == node).map(|it| it.message.clone());
    let is_checked =
        policy.status.condition(Condition::FENCING_READY).is_some_and(|it| it.status != "Unknown");
    match reported.or_else(|| methods.iter().find_map(|method| problem(census, dead, node, method))) {
        Some(message) => Fencing::Failing(message),
        // The list of problems is sorted by node name, and may have been cut off before this node.
        None if !is_checked || problems.len() >= MAX_FENCING_PROBLEMS => Fencing::Unchecked,
        None => Fencing::Ready,
    }
}

/// Why the method would give no proof, even if its device had power.
pub fn problem(census: &Census, dead: &BTreeSet<Name>, node: &str, method: &Method) -> Option<String> {
    let host = census.host(node)?;
    let mut reported = host.policy?.status.fencing_problems.iter();
    match reported.find(|it| it.node == node && it.method == Some(method.evidence())) {
        Some(problem) => Some(problem.message.clone()),
        None if method.self_fence().is_some() => self_fence_problem(census, dead, host.node, method.key()),
        None => None,
    }
}

fn self_fence_problem(census: &Census, dead: &BTreeSet<Name>, node: &Node, method: &str) -> Option<String> {
    if node.cordoned {
        return Some(format!("the {method} is not armed, because the node is cordoned"));
    }
    let Some(watchdog) = census.inventory.survey.watchdogs.as_ref()?.get(&node.name) else {
        return Some(format!("the {method} needs the agent. Install the chart with agent.enabled=true"));
    };
    let witnesses = match watchdog.arming(&node.boot_id) {
        _ if watchdog.is_armed_for(&node.boot_id) => &watchdog.status.witnesses,
        // The watchdog will be armed once the policy is applied and acts.
        (Arming::NoMethod | Arming::Observe | Arming::Suspended, _) => &watchdog.spec.witnesses,
        (reason, message) => return Some(format!("the {method} is not armed ({reason:?}). {message}")),
    };
    let (left, all) = (surviving(census, dead, watchdog, witnesses), witnesses.len());
    (all > 0 && left < needed_for_proof(all)).then(|| {
        format!("only {left} of the {method}'s {all} witnesses would be left, and proof needs a majority")
    })
}

/// Counts the witnesses that would be left. A witness that does not answer the watchdog's node is not
/// counted.
pub fn surviving(
    census: &Census,
    dead: &BTreeSet<Name>,
    watchdog: &Watchdog,
    witnesses: &[Witness],
) -> usize {
    let is_up = |name: &str| census.host(name).is_some_and(|it| survives(it.node, dead));
    witnesses
        .iter()
        .filter(|it| is_up(&it.node) && !watchdog.status.silent_witnesses.contains(&it.node))
        .count()
}

pub fn methods_of(census: &Census, node: &str) -> Vec<Method> {
    census.governed(node).into_iter().flat_map(|(node, policy)| policy.methods_for(node)).collect()
}
