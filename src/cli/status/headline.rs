//! The top of `status` during an outage: what has failed, which workloads are down, and what happens next.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::fold::Section;
use super::screen::{NodeLine, Screen};
use crate::api::{Phase, Reason, Time};
use crate::cli::output::{BAD, BOLD, Line, PLAIN, WARN, relative, wrap};
use crate::report::some_of;

/// The width of the labels, with the gap after them.
const INDENT: usize = 8;

pub fn of(screen: &Screen) -> Section {
    let nodes = Vec::from_iter(screen.nodes.iter().filter(|node| !node.maintenance));
    if nodes.is_empty() {
        return Section::default();
    }
    let label = |text: &str| format!("{text:INDENT$}");
    let mut heading = wrap(BOLD, &label("OUTAGE"), &what_has_failed(screen, &nodes));
    let at_risk = nodes.iter().flat_map(|node| &node.pods_at_risk);
    let pods = BTreeSet::from_iter(
        screen.workloads_down.iter().map(|it| &it.name).chain(at_risk).map(String::as_str),
    );
    if !pods.is_empty() {
        heading.extend(wrap(BAD, &label("Down"), &some_of(&Vec::from_iter(pods), str::to_owned)));
    }

    let mut by_next = BTreeMap::<_, Vec<&NodeLine>>::new();
    for node in &nodes {
        let of_a_running_machine =
            node.detail.as_ref().filter(|it| it.cannot_be_confirmed).map(|it| &it.message);
        by_next.entry((next_step(node), of_a_running_machine, can_be_fenced(node))).or_default().push(node);
    }
    let is_all = by_next.len() == 1;
    let items = by_next.into_iter().map(|((step, _, can_be_fenced), group)| {
        let subject = if is_all { String::new() } else { format!("{}: ", names(&group)) };
        let until = group.iter().filter_map(|node| node.until).min();
        let mut text = format!("{subject}{}", step.sentence(until));
        let Some(detail) =
            group[0].detail.as_ref().filter(|it| it.cannot_be_confirmed && step != Step::Person)
        else {
            return wrap(if step == Step::Person { WARN } else { PLAIN }, &label("Next"), &text);
        };
        text += &format!(" {}{}", detail.message, if can_be_fenced { " To move its pods now:" } else { "" });
        let command =
            can_be_fenced.then(|| Line::command(INDENT, &format!("node-recovery fence {}", group[0].name)));
        wrap(WARN, &label("Next"), &text).into_iter().chain(command).collect()
    });
    Section { heading, items: items.collect(), share: 2 }
}

/// A policy lists only its first nodes in trouble, and counts the rest.
fn what_has_failed(screen: &Screen, nodes: &[&NodeLine]) -> String {
    let counted: i64 = screen.policies.iter().filter_map(|it| it.status.troubled_nodes).sum();
    let count = nodes.len().max(counted.try_into().unwrap_or_default());
    let zones = BTreeSet::from_iter(nodes.iter().map(|node| node.zone.as_deref()));
    let zone = match Vec::from_iter(zones)[..] {
        [Some(zone)] if count == nodes.len() => format!(" in zone {zone}"),
        _ => String::new(),
    };
    match nodes {
        [node] if count == 1 => format!("Node {}{zone}", node.name),
        _ if count == nodes.len() => format!("{count} nodes{zone}: {}", names(nodes)),
        [first, ..] => format!("{count} nodes, among them {}", first.name),
        [] => String::new(),
    }
}

fn names(nodes: &[&NodeLine]) -> String {
    some_of(&Vec::from_iter(nodes.iter().map(|node| &*node.name)), str::to_owned)
}

fn can_be_fenced(node: &NodeLine) -> bool {
    node.detail.as_ref().is_some_and(|detail| detail.can_be_fenced)
}

/// What a node waits for, the most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Person,
    GracePeriod,
    Proof,
    PowerOff,
    Turn,
    Move,
    Return,
    Release,
    Nothing,
}

fn next_step(node: &NodeLine) -> Step {
    match (node.phase, node.reason) {
        (_, reason) if reason.needs_a_person() || node.left_off => Step::Person,
        (_, Reason::GracePeriod) => Step::GracePeriod,
        (_, Reason::LeaseSilent | Reason::AgentSilent | Reason::ReadingPower) => Step::Proof,
        (_, Reason::PoweringOff) => Step::PowerOff,
        (_, Reason::ConcurrencyLimit | Reason::ViewIncomplete) => Step::Turn,
        (Phase::Clearing, _) => Step::Move,
        (Phase::OutOfService, _) => Step::Return,
        (Phase::Releasing, _) => Step::Release,
        _ => Step::Nothing,
    }
}

impl Step {
    fn sentence(self, until: Option<Time>) -> String {
        // A wait that has just ended is still in the status for a moment.
        let when = until.map(|until| relative(until.max(Time(Timestamp::now()))));
        match (self, when) {
            (Self::Person, _) => "Waiting for a person. See below.".to_owned(),
            (Self::GracePeriod, Some(when)) => {
                format!("The recovery begins {when}, unless the node returns.")
            }
            (Self::Proof, Some(when)) => format!("The pods move on proof, which is expected {when}."),
            (Self::GracePeriod | Self::Proof, None) => {
                "The pods move as soon as there is proof that the node is off.".to_owned()
            }
            (Self::PowerOff, _) => {
                "The machine is being stopped. The pods move once that is proven.".to_owned()
            }
            (Self::Turn, _) => "The recovery begins as soon as the operator gets to it.".to_owned(),
            (Self::Move, _) => "The pods and their volumes are moving now.".to_owned(),
            (Self::Return, _) => "The pods have left. The taint stays until the node returns.".to_owned(),
            (Self::Release, Some(when)) => format!("The node is back, and is released {when}."),
            (Self::Release, None) => "The node is back, and is released once it is stable.".to_owned(),
            (Self::Nothing, _) => "The operator leaves the node alone. The table below says why.".to_owned(),
        }
    }
}
