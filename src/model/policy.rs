//! A policy that has been read, or the reason why it could not be.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Name, Node, Uid};
use crate::api::{
    FencingSpec, Method, Mode, Pause, PolicySpec, PolicyStatus, Problem, Requirement, Selector, WithoutProof,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub name: Name,
    pub uid: Uid,
    pub generation: i64,
    /// For a stalled policy: the defaults, with what could be read of its selector and precedence.
    pub spec: PolicySpec,
    pub stalled: Option<Problem>,
    pub paused: Option<Pause>,
    pub status: PolicyStatus,
}

/// Why a policy may not act on a node, whatever has happened to the node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restraint {
    Excluded,
    Stalled,
    /// The policy has `suspend`, or is paused.
    Suspended,
    Observe,
}

impl Policy {
    pub fn read(name: Name, uid: Uid, spec: &Value) -> Self {
        let (spec, stalled) = match PolicySpec::read(spec) {
            Ok(spec) => (spec, None),
            Err(problem) => (salvage(spec), Some(problem)),
        };
        Self { name, uid, spec, stalled, ..Self::default() }
    }

    /// All that forbids this policy to act on the node, the gravest first.
    pub fn restraints(&self, node: &Node) -> impl Iterator<Item = Restraint> + use<> {
        let all = [
            (Restraint::Excluded, node.excluded),
            (Restraint::Stalled, self.stalled.is_some()),
            (Restraint::Suspended, self.spec.suspend || self.paused.is_some()),
            (Restraint::Observe, self.spec.mode == Mode::Observe),
        ];
        all.into_iter().filter_map(|(restraint, applies)| applies.then_some(restraint))
    }

    /// The operator may not edit a policy, so the annotation of a pause that has ended stays on it.
    pub fn forget_ended_pause(&mut self, now: Timestamp) {
        self.paused.take_if(|pause| pause.until.is_some_and(|until| until.0 <= now));
    }

    pub fn selects(&self, node: &Node) -> bool {
        node.labels.satisfy(&self.spec.node_selector)
    }

    /// A node has a watchdog or a gate, whichever is first.
    pub fn methods_for(&self, node: &Node) -> impl Iterator<Item = Method> {
        let methods = self.spec.fencing.iter().flat_map(|fencing| &fencing.methods);
        let selected = methods.filter(|it| node.labels.satisfy(&it.node_selector));
        let covering = selected.filter_map(|it| it.method()).filter(|method| method.covers(&node.name));
        let mut first_self_fence = None;
        covering.filter(move |method| {
            let kind = method.evidence();
            !kind.is_self_fence() || *first_self_fence.get_or_insert(kind) == kind
        })
    }

    /// Whether pods move without proof only if that is safe for their volumes.
    pub fn checks_storage(&self) -> bool {
        self.spec.without_proof == WithoutProof::IfSafe
    }

    /// Whether `volumes.fencedOnDetach` lists the driver.
    pub fn declares(&self, driver: &str) -> bool {
        self.spec.volumes.fenced_on_detach.iter().any(|it| it == driver)
    }

    pub fn has_self_fence(&self) -> bool {
        let mut methods = self.spec.fencing.iter().flat_map(|fencing| &fencing.methods);
        methods.any(|it| it.is_self_fence())
    }

    pub fn governing<'a>(policies: &'a [Self], node: &Node) -> Option<&'a Self> {
        policies.iter().filter(|policy| policy.selects(node)).min_by_key(|policy| policy.precedence())
    }

    /// A sort key: of the policies that select a node, the one that sorts first governs it.
    pub fn precedence(&self) -> impl Ord + use<> {
        (Reverse(self.spec.priority), self.spec.fencing.is_none(), self.name.clone())
    }
}

/// Reads what it can of an invalid spec. A stalled policy must keep its nodes, so that a less strict
/// one cannot act on them. Dropping the unreadable terms only widens the selector, so no node is lost.
fn salvage(spec: &Value) -> PolicySpec {
    let selector = &spec["nodeSelector"];
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    let terms = selector["matchExpressions"].as_array().into_iter().flatten();
    let terms = terms.flat_map(Requirement::deserialize).filter(|term| term.check("").is_ok());
    PolicySpec {
        node_selector: Selector { match_labels: labels.collect(), match_expressions: terms.collect() },
        priority: i32::deserialize(&spec["priority"]).unwrap_or_default(),
        fencing: spec.get("fencing").map(|_| FencingSpec::default()),
        ..PolicySpec::default()
    }
}
