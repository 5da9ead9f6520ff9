//! Forecasts what would happen if some nodes died now.
//!
//! | Question                                 | File, under `forecast/`                        |
//! | ---------------------------------------- | ---------------------------------------------- |
//! | Would the operator act, and on what?     | `rehearsal.rs`, which runs the real planner    |
//! | Which fence methods would work?          | `methods.rs`                                   |
//! | What becomes of each pod?                | `pods.rs`, with `pods/waits.rs`                |
//! | Does its replacement find a node?        | `scheduler.rs`                                 |
//! | How long does it take?                   | `pace.rs`                                      |
//! | What else could stall it, or harm data?  | `hazards.rs`, with `storage.rs` and `dns.rs`   |
//!
//! `preflight` makes a forecast for each node, so none may pass over the whole cluster as a matter of
//! course. [`census`] indexes it once, and [`sample`] picks the few nodes that the planner must see.

mod census;
mod dns;
mod hazards;
mod methods;
mod pace;
mod pods;
mod rehearsal;
mod remark;
mod sample;
mod scheduler;
mod storage;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::census::Census;
pub use self::methods::{Devices, Fencing};
use self::pace::Pace;
pub use self::pace::SlowAttacher;
pub use self::pods::{Fate, PodForecast};
pub use self::rehearsal::{Rehearsal, is_by_choice, planner_with};
pub use self::remark::{Remark, RemarkKind, list};
use crate::api::{Evidence, GoDuration, Reason};
use crate::model::{Name, Node, ScheduledPod};

/// One failure: these nodes lose their power together.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub nodes: Vec<NodeForecast>,
    pub warnings: Vec<Remark>,
    /// What could not be judged. Unlike a warning, a note never changes the exit code.
    pub notes: Vec<Remark>,
    pub slow_attacher: Option<SlowAttacher>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeForecast {
    pub name: Name,
    pub policy: Option<Name>,
    pub fencing: Fencing,
    /// The outlook if the node's fence devices answer.
    #[serde(flatten)]
    pub outlook: Outlook,
    /// The outlook if the power cut takes the fence devices too. `None` if the node has none.
    pub without_device: Option<Outlook>,
    /// If the policy only observes or is suspended, these are the fates that the pods have once it acts.
    pub pods: Vec<PodForecast>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outlook {
    /// The rule that would hold the node.
    pub held: Option<Reason>,
    pub evidence: Option<Evidence>,
    /// From the power cut until the pods that move are serving. `None` if nothing would move.
    pub recovery_time: Option<GoDuration>,
}

/// The nodes of one failure, and what the operator would do about them.
struct PowerCut<'a> {
    census: &'a Census<'a>,
    dead: &'a BTreeSet<Name>,
    stranded: Vec<&'a ScheduledPod>,
    with_devices: Rehearsal<'a>,
    /// `None` if no dead node has a fence device.
    without_devices: Option<Rehearsal<'a>>,
    /// The dead nodes that would get no taint of ours, even if their policies acted.
    held_nodes: Vec<&'a Node>,
    loses_control_plane: bool,
}

impl Forecast {
    pub fn of(census: &Census, dead: &BTreeSet<Name>) -> Self {
        let has_devices = dead.iter().any(|node| methods::has_device(census, node));
        let with_devices = Rehearsal::of(census, dead, Devices::Answer);
        let held = dead.iter().filter(|node| with_devices.verdict(node).is_err());
        let failure = PowerCut {
            census,
            dead,
            stranded: dead.iter().flat_map(|node| census.pods_on(node)).copied().collect(),
            held_nodes: held.filter_map(|name| census.host(name)).map(|host| host.node).collect(),
            with_devices,
            without_devices: has_devices.then(|| Rehearsal::of(census, dead, Devices::Dead)),
            loses_control_plane: hazards::loses_control_plane(census, dead),
        };
        let pods = Vec::from_iter(failure.stranded.iter().copied().zip(pods::forecast(&failure)));
        let moved = Vec::from_iter(pods.iter().filter(|(_, it)| it.fate == Fate::Moved).map(|(pod, _)| *pod));
        let pace = Pace::of(census, &moved);
        let mut nodes = BTreeMap::from_iter(dead.iter().map(|name| (name, failure.node(name, &pace))));
        let remarks = hazards::of(&failure, nodes.values(), &pods);
        let (warnings, notes) = remarks.into_iter().partition(Remark::is_warning);

        for (scheduled, pod) in pods {
            nodes.entry(&scheduled.pod.node).and_modify(|node| node.pods.push(pod));
        }
        nodes
            .values_mut()
            .for_each(|node| node.pods.sort_by(|a, b| (a.fate, &a.name).cmp(&(b.fate, &b.name))));
        Self { nodes: nodes.into_values().collect(), warnings, notes, slow_attacher: pace.slow_attacher }
    }

    pub fn stateful_pods_down(&self) -> usize {
        self.nodes.iter().flat_map(|node| &node.pods).filter(|pod| pod.stateful && pod.stays_down).count()
    }
}

impl PowerCut<'_> {
    fn node(&self, name: &Name, pace: &Pace) -> NodeForecast {
        let policy = self.census.policy_of(name);
        let watchdog = self.census.inventory.survey.watchdogs.as_ref().and_then(|all| all.get(name));
        let outlook = |rehearsal: &Rehearsal| {
            let verdict = rehearsal.verdict(name);
            let time = policy
                .zip(verdict.ok())
                .map(|(policy, evidence)| pace.time_to_serve(policy, evidence, watchdog));
            Outlook {
                held: rehearsal.hold(name),
                evidence: verdict.ok(),
                recovery_time: if self.loses_control_plane { None } else { time },
            }
        };
        let without_devices =
            if methods::has_device(self.census, name) { self.without_devices.as_ref() } else { None };
        NodeForecast {
            name: name.clone(),
            policy: policy.map(|policy| policy.name.clone()),
            fencing: methods::state(self.census, self.dead, name),
            outlook: outlook(&self.with_devices),
            without_device: without_devices.map(outlook),
            pods: Vec::new(),
        }
    }

    /// Whether the node would be recovered with no proof, with its fence devices or without them.
    fn may_go_by_timer(&self, node: &Name) -> bool {
        let mut cases = [&self.with_devices].into_iter().chain(&self.without_devices);
        cases.any(|rehearsal| rehearsal.verdict(node) == Ok(Evidence::Assumed))
    }
}

fn survives(node: &Node, dead: &BTreeSet<Name>) -> bool {
    node.is_ready() && !dead.contains(&node.name)
}
