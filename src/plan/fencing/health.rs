//! Which fences would fail if they were needed, and why.

use std::collections::BTreeMap;

use super::proof;
use crate::api::{FencingProblem, FencingSpec, Method};
use crate::model::{Name, Node};
use crate::plan::NodeInfo;
use crate::plan::fences::{Fences, PowerOffState};
use crate::self_fencing::weakness::Weakness;

pub const MAX_FENCING_PROBLEMS: usize = 25;
const OVERRULED: &str =
    "it has run out, but an earlier method says On. To take a reset as proof, list the watchdog first";

/// The health of the fences of one policy's nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FencingHealth {
    /// How many nodes have a problem.
    pub failing: usize,
    /// How many other nodes have a fence that has yet to be probed.
    pub unchecked: usize,
    /// How many nodes have no method at all that works.
    pub without_method: usize,
    /// How many have only their gate, which is no proof for some storage.
    pub with_gate_alone: usize,
    pub problems: Vec<FencingProblem>,
    /// How many nodes have a method that can power off, and has never passed a drill there.
    pub unproven: usize,
    /// For each such method's key, the first of those nodes and how many there are.
    pub unproven_methods: BTreeMap<&'static str, (Name, usize)>,
    /// For each weakness, the first node that has it and how many do.
    pub weaknesses: BTreeMap<Weakness, (Name, usize)>,
}

impl FencingHealth {
    pub fn add(&mut self, info: &NodeInfo, spec: &FencingSpec) {
        let NodeInfo { node, fences, .. } = *info;
        self.without_method += usize::from(!has_working_method(fences, node));
        self.with_gate_alone += usize::from(has_gate_alone(fences, node));
        let unproven = || fences.all.iter().filter(|it| !it.is_proven && it.method.abilities().powers_off);
        self.unproven += usize::from(unproven().next().is_some());
        for fence in unproven() {
            self.unproven_methods.entry(fence.method.key()).or_insert_with(|| (node.name.clone(), 0)).1 += 1;
        }
        let is_uncovered = fences.all.is_empty() && !spec.methods.is_empty();
        let uncovered = is_uncovered.then(|| (None, "no method covers this node".to_owned()));
        // A cordon disarms a node on purpose, so that it can be switched off.
        let is_off_for_maintenance = node.may_be_in_maintenance() && info.silence().is_some();
        let wanted =
            fences.all.iter().filter(|it| !(is_off_for_maintenance && it.method.self_fence().is_some()));
        let failing = wanted.filter_map(|it| Some((Some(it.method.evidence()), it.problem(node)?)));
        let mut problems = failing.chain(uncovered).peekable();
        if problems.peek().is_some() {
            self.failing += 1;
        } else if fences.usable().any(|fence| fence.last_probe.is_none()) {
            self.unchecked += 1;
        }
        for (method, message) in problems.take(MAX_FENCING_PROBLEMS - self.problems.len()) {
            self.problems.push(FencingProblem { node: node.name.to_string(), method, message });
        }
    }

    /// For a node with a watchdog method.
    pub fn add_weaknesses(&mut self, info: &NodeInfo, of_placement: &[Weakness]) {
        let node = &info.node.name;
        let webhooks = info.cache.webhooks.iter().map(|name| Weakness::Webhook((**name).into()));
        let unheard = info.fences.usable().filter_map(|fence| fence.last_probe.as_ref()?.unheard.clone());
        // A witness that has stopped is being replaced, and no firewall is to blame for its silence.
        let has_stopped =
            |witness: &str| info.cache.watchdogs.get(witness).is_some_and(|it| it.object.spec.proven_off);
        let unheard = unheard.filter(|witness| !has_stopped(witness));
        for weakness in webhooks.chain(unheard.map(Weakness::Unheard)).chain(of_placement.iter().cloned()) {
            self.weaknesses.entry(weakness).or_insert_with(|| (node.clone(), 0)).1 += 1;
        }
    }
}

/// Whether some method could give proof. `nodeDeleted` does not count, as it frees no volume that the timer would not.
pub fn has_working_method(fences: &Fences, node: &Node) -> bool {
    working_methods(fences, node).next().is_some()
}

pub fn has_gate_alone(fences: &Fences, node: &Node) -> bool {
    fences.gate().is_some()
        && has_working_method(fences, node)
        && working_methods(fences, node).all(|method| method.gate().is_some())
}

fn working_methods<'a>(fences: &'a Fences, node: &'a Node) -> impl Iterator<Item = &'a Method> {
    let working = fences.all.iter().filter(|fence| fence.problem(node).is_none());
    working.map(|fence| &fence.method).filter(|method| **method != Method::NodeDeleted)
}

/// What is wrong with the node's fences in this outage, for its record.
pub fn errors(info: &NodeInfo) -> Option<String> {
    let (fences, silence) = (info.fences, info.silence());
    let errors = fences.all.iter().filter_map(|fence| {
        let error = match fence.power_off_state(silence, info.timer) {
            _ if silence.is_some_and(|it| proof::is_overruled_reset(fences, fence, it)) => {
                OVERRULED.to_owned()
            }
            PowerOffState::Failed(error) => error.to_owned(),
            _ => fence.problem(info.node)?,
        };
        Some(format!("{:?}: {error}", fence.method.evidence()))
    });
    Some(errors.collect::<Vec<_>>().join("; ")).filter(|errors| !errors.is_empty())
}
