//! Holds the state diagram and the reference of phases and reasons against the code.
//!
//! The random histories must also take each of the diagram's arrows: see [`super::coverage`].

use std::collections::BTreeSet;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::api::{Phase, Reason};
use crate::plan::Status;

const PAGE: &str = include_str!("../../docs/operations.md");
const STATE_MACHINE: &str = include_str!("../plan/recovery/state.rs");

pub const START: &str = "[*]";

pub fn arrows() -> impl Iterator<Item = (&'static str, &'static str)> {
    lines_between(PAGE, "stateDiagram-v2", "```").filter_map(|line| {
        let (from, rest) = line.split_once(" --> ")?;
        Some((from, rest.split(':').next()?))
    })
}

/// The state that a status was derived from. Three states can show as the phase Held.
pub fn state_behind(status: Status) -> &'static str {
    use Reason::*;
    match (status.phase, status.reason) {
        (Phase::Waiting, _)
        | (_, LeaseSilent | AgentSilent | GateClosed | GracePeriod | KubeletAlive | LeaseMissing) => {
            "Waiting"
        }
        (_, NoProof | Cordoned | NothingStranded | ControlPlaneAtRisk | PowerOffLimit) => "Fencing",
        (_, ViewIncomplete) => "Held or Fencing",
        (Phase::Held, _) => "Held",
        (Phase::Fencing, _) => "Fencing",
        (Phase::Clearing, _) => "Clearing",
        (Phase::OutOfService, _) => "OutOfService",
        (Phase::Releasing, _) => "Releasing",
        (Phase::Released | Phase::Retired | Phase::Cancelled, _) => "Ended",
    }
}

fn lines_between(text: &'static str, first: &str, last: &str) -> impl Iterator<Item = &'static str> {
    let (_, rest) = text.split_once(first).unwrap_or_else(|| panic!("found no {first}"));
    rest.split(last).next().unwrap().lines().map(str::trim)
}

/// The names in the first column of the table with this head. A row with no meaning does not count.
fn explained_under(head: &str) -> BTreeSet<String> {
    let rows = lines_between(PAGE, head, "\n\n").map(|row| Vec::from_iter(row.split('|').map(str::trim)));
    let explained = rows.filter(|cells| cells.iter().rev().nth(1).is_some_and(|it| it.ends_with('.')));
    explained.flat_map(|cells| cells[1].split(", ")).map(|name| name.trim_matches('`').to_owned()).collect()
}

#[test]
fn the_diagram_has_exactly_the_states_of_the_enum() {
    let lines = lines_between(STATE_MACHINE, "pub enum State<'a> {", "\n}");
    let names = lines.filter_map(|line| line.split(|it: char| !it.is_alphanumeric()).next());
    let states = BTreeSet::from_iter(names.filter(|name| !name.is_empty()).map(str::to_owned));
    let drawn = arrows().flat_map(|(from, to)| [from, to]).filter(|state| *state != START);
    assert_eq!(BTreeSet::from_iter(drawn.map(str::to_owned)), states);
}

#[test]
fn every_phase_and_reason_has_its_meaning_in_the_manual() {
    for (head, schema) in [("| Phase |", schema::<Phase>()), ("| Reason |", schema::<Reason>())] {
        assert_eq!(explained_under(head), BTreeSet::from_iter(variants(&schema)));
    }
}

/// The schema lists the variants that have a doc comment separately, under `oneOf`.
pub(super) fn variants(schema: &Value) -> Vec<String> {
    let items = |key: &str| schema[key].as_array().cloned().unwrap_or_default();
    let plain = items("enum").into_iter().filter_map(|name| Some(name.as_str()?.to_owned()));
    plain.chain(items("oneOf").iter().flat_map(variants)).collect()
}

pub(super) fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|it| it.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
