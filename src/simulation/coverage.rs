//! How many random histories reached each phase, reason, policy field and arrow of the state
//! diagram. The lists come from the
//! types, so that whatever is added there must be reached too.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use super::World;
use super::diagram::{self, schema, variants};
use crate::api::{Evidence, Phase, PolicySpec, Reason};
use crate::model::Name;
use crate::plan::{Report, Status, Step};

const SLOT_GIVEN_UP: &str = "a node gives up its slot";
const PROVEN_BY_WATCHDOG: &str = "a watchdog gives proof";
const PROVEN_BY_GATE: &str = "a gate gives proof";
const FENCED_ALIVE: &str = "a machine is switched off under a live kubelet";
const DRILL_PASSED: &str = "a drill is passed";
const DRILL_FAILED: &str = "a drill is failed";
const RESET_ORDERED: &str = "a reset is ordered";

/// What one history has reached.
#[derive(Default)]
pub struct Reached {
    /// By policy, as they were written.
    pub specs: BTreeMap<Name, Value>,
    statuses: BTreeSet<(Phase, Reason)>,
    /// From one state of a recovery to the next.
    transitions: BTreeSet<(&'static str, &'static str)>,
    /// The policies under which a node became due.
    in_use: BTreeSet<Name>,
    has_watchdog_proof: bool,
    has_gate_proof: bool,
}

/// By kind and name, such as `reason` and `Storm`.
pub struct Coverage(BTreeMap<(&'static str, String), u64>);

impl Reached {
    pub fn note_transitions(&mut self, before: &[(usize, Status)], after: &[(usize, Status)]) {
        for (node, _) in before.iter().chain(after) {
            let state = |all: &[(usize, Status)], otherwise| {
                all.iter().find(|it| it.0 == *node).map_or(otherwise, |it| diagram::state_behind(it.1))
            };
            self.transitions.insert((state(before, diagram::START), state(after, "Ended")));
        }
    }

    pub fn note(&mut self, report: &Report) {
        for node in &report.nodes {
            self.has_watchdog_proof |= node.evidence == Some(Evidence::Watchdog);
            self.has_gate_proof |= node.evidence == Some(Evidence::Gate);
            self.statuses.insert((node.status.phase, node.status.reason));
            self.in_use.extend((node.status.phase > Phase::Waiting).then(|| node.policy.clone()));
        }
    }
}

impl Coverage {
    pub fn new() -> Self {
        let mut names = Vec::new();
        names.extend(variants(&schema::<Phase>()).into_iter().map(|name| ("phase", name)));
        names.extend(variants(&schema::<Reason>()).into_iter().map(|name| ("reason", name)));
        names.extend(fields(&schema::<PolicySpec>(), "spec").into_iter().map(|name| ("field", name)));
        names.extend(diagram::arrows().map(|(from, to)| ("arrow", format!("{from} --> {to}"))));
        names.extend(
            [
                SLOT_GIVEN_UP,
                PROVEN_BY_WATCHDOG,
                PROVEN_BY_GATE,
                RESET_ORDERED,
                FENCED_ALIVE,
                DRILL_PASSED,
                DRILL_FAILED,
            ]
            .map(|name| ("event", name.to_owned())),
        );
        Self(names.into_iter().map(|name| (name, 0)).collect())
    }

    pub fn count(&mut self, world: &World) {
        let reached = &world.reached;
        // Only a record tells how a recovery ended.
        let records = world.api.records.values().filter_map(|record| record.content.as_ref());
        let statuses = BTreeSet::from_iter(
            records.map(|(_, it)| (it.phase, it.reason)).chain(reached.statuses.iter().copied()),
        );
        let mut names = BTreeSet::new();
        for (phase, reason) in statuses {
            names.extend([("phase", format!("{phase:?}")), ("reason", format!("{reason:?}"))]);
        }
        names.extend(reached.transitions.iter().map(|(from, to)| ("arrow", format!("{from} --> {to}"))));
        let gave_up_slot = reached.statuses.contains(&(Phase::Clearing, Reason::ConcurrencyLimit));
        let is_order = |step: &Step| matches!(step, Step::PowerOff(call) if call.method.evidence() == Evidence::Watchdog);
        let steps = || world.actions.iter().map(|(_, action)| &action.step);
        let events = [
            (
                FENCED_ALIVE,
                steps().any(|step| matches!(step, Step::PowerOff(call) if call.silence.is_none())),
            ),
            (DRILL_PASSED, world.api.nodes.iter().flatten().any(|node| node.proven.is_some())),
            (
                DRILL_FAILED,
                steps()
                    .any(|step| matches!(step, Step::Annotate(_, Some(value), _) if value.contains("drill"))),
            ),
            (SLOT_GIVEN_UP, gave_up_slot),
            (PROVEN_BY_WATCHDOG, reached.has_watchdog_proof),
            (PROVEN_BY_GATE, reached.has_gate_proof),
            (RESET_ORDERED, world.actions.iter().any(|(_, action)| is_order(&action.step))),
        ];
        names.extend(events.into_iter().filter(|it| it.1).map(|(name, _)| ("event", name.to_owned())));
        for spec in reached.in_use.iter().filter_map(|policy| reached.specs.get(policy)) {
            names.extend(paths(spec, "spec").into_iter().map(|path| ("field", path)));
        }
        names.iter().for_each(|name| self.0.get_mut(name).into_iter().for_each(|count| *count += 1));
    }

    pub fn add(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(name, count)| *self.0.entry(name).or_default() += count);
        self
    }

    pub fn never_reached(&self) -> Vec<&str> {
        self.0.iter().filter(|(_, count)| **count == 0).map(|((_, name), _)| name.as_str()).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((kind, name), count)| writeln!(f, "{count:8} {kind} {name}"))
    }
}

/// A selector counts as one field.
fn fields(schema: &Value, path: &str) -> Vec<String> {
    let properties = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
    match properties.filter(|it| !it.is_empty() && !it.contains_key("matchLabels")) {
        Some(properties) => {
            properties.iter().flat_map(|(name, it)| fields(it, &format!("{path}.{name}"))).collect()
        }
        None => vec![path.to_owned()],
    }
}

fn paths(value: &Value, path: &str) -> Vec<String> {
    let below: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, it)| paths(it, &format!("{path}.{name}"))).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| paths(item, path)).collect(),
        _ => Vec::new(),
    };
    [vec![path.to_owned()], below].concat()
}
