//! A small, seeded model of a cluster that drives the real control loop in simulated time.
//!
//! The planner's tests script it, and [`histories`] throws random faults at it. Either way, every
//! action is checked by [`invariants`], which know the true state that the operator can only infer.
//! [`site`] is a second, smaller model, in which the protocol of gates and watchdogs alone meets far worse faults.

mod agents;
mod api_server;
mod convergence;
mod coverage;
mod devices;
mod diagram;
mod digest;
mod draw;
mod errands;
mod faults;
mod gates;
mod histories;
mod host;
mod invariants;
mod kubernetes;
mod ledger;
mod machine;
mod names;
mod replica;
mod requests;
mod script;
mod seeds;
mod site;
mod storage;
mod writers;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;

use self::api_server::ApiServer;
use self::coverage::Reached;
pub use self::devices::Bmc;
use self::digest::Digest;
pub use self::faults::Fault;
use self::kubernetes::{Chore, Workload};
use self::ledger::Ledger;
use self::machine::Machine;
pub use self::machine::{ARBITER, CONTROL_PLANE, DOUBTFUL_CLOUD, ETCD, LEASE_DURATION, POOL};
use self::replica::{Delivery, Replica};
pub use self::storage::{STOCK_ATTACHER, Storage};
use crate::model::{Moment, Name, Now};
use crate::operator::control_loop::Budget;
use crate::plan::{Action, Step, Watch};

/// The most that a watch event or a reply is late, while its connection lives.
const MAX_LAG: Duration = seconds(1);

pub const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The request budget that `--kube-api-qps` and `--kube-api-burst` would set.
pub fn budget(per_second: u32, burst: u32) -> Budget {
    Budget::new(per_second.try_into().unwrap(), burst.try_into().unwrap())
}

pub struct World {
    pub now: Moment,
    pub api: ApiServer,
    pub machines: Vec<Machine>,
    /// The first one leads.
    replicas: Vec<Replica>,
    workloads: Vec<Workload>,
    writers: Vec<writers::Writer>,
    pub trouble: Trouble,
    ledger: Ledger,
    reached: Reached,
    digest: Digest,
    /// What each new operator process starts with.
    pub budget: Budget,
    /// Reports change no decision, so most random histories leave them out and run faster.
    writes_reports: bool,
    /// What the operator has started.
    pub actions: Vec<(Moment, Action)>,
    has_agents: bool,
    faults: Vec<(Moment, Fault)>,
    seed: u64,
    random: fastrand::Rng,
    agenda: BTreeMap<(Moment, u64), Event>,
    serial: u64,
    reconcile_due: bool,
    attacher_queue: storage::AttacherQueue,
}

/// Conditions that last until they are changed.
#[derive(Default)]
pub struct Trouble {
    /// Watch events and calls are late, and calls fail or lose their replies.
    pub flaky_network: bool,
    /// An admission webhook refuses to delete this node's pods.
    pub deletes_refused_on: Option<usize>,
    /// The webhook refuses only when the call is about to time out.
    pub refusals_are_slow: bool,
    /// If set, the webhook refuses only the pods that this selects.
    pub only_refused_for: Option<fn(&Name) -> bool>,
    pub status_patches_refused: bool,
    pub watchdog_specs_refused: bool,
    pub toleration_edits_refused: bool,
    /// A mutating webhook removes new taints from our patches.
    pub new_taints_are_stripped: bool,
    pub detach_fails: bool,
    /// From when the scheduler has chosen a node until the pod is bound to it.
    pub binding_takes: Duration,
    /// For each attach and each detach, one after the other.
    pub attacher_takes: Duration,
    /// Kubernetes has lost track of the attachments, and clears none.
    pub attachments_forgotten: bool,
    /// The controller manager marks no silent node.
    pub nodes_unmonitored: bool,
    pub reports_fail: bool,
    pub lists_fail: bool,
    /// The name of the Secret whose webhook never answers.
    pub dead_webhook: Option<&'static str>,
    /// Writes of reports get no answer until the call times out.
    pub reports_hang: bool,
}

enum Event {
    Renew { machine: usize, boot: u64 },
    Agents,
    Kubernetes(Chore),
    Replica(u64, Delivery),
}

impl World {
    pub fn run_for(&mut self, duration: Duration) {
        self.run_while(duration, |_| true);
    }

    /// Returns false if the condition ended the run.
    fn run_while(&mut self, at_most: Duration, mut condition: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + at_most;
        self.let_replicas_work();
        while condition(self) {
            let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) else {
                self.now = end;
                return true;
            };
            self.now = next.key().0;
            match next.remove() {
                Event::Renew { machine, boot } => self.renew(machine, boot),
                Event::Agents => self.run_agents(),
                Event::Kubernetes(chore) => self.do_chore(chore),
                Event::Replica(id, delivery) => self.deliver(id, delivery),
            }
            self.let_replicas_work();
        }
        false
    }

    fn schedule(&mut self, at: Moment, event: Event) {
        let serial = self.next_serial();
        self.agenda.insert((at, serial), event);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// A moment within this many milliseconds from now.
    fn soon(&mut self, millis: u64) -> Moment {
        self.now + Duration::from_millis(self.random.u64(1..=millis))
    }

    /// The control plane's wall clock.
    fn wall(&self) -> Timestamp {
        let start = Now { moment: Moment(0), wall: Timestamp::constant(1_800_000_000, 0) };
        start.wall_at(self.now)
    }

    #[track_caller]
    fn fail(&self, what: &str) -> ! {
        let faults = self.faults.iter().map(|(at, fault)| (*at, format!("{fault:?}")));
        let actions = self.actions.iter().filter(|(_, action)| !matches!(action.step, Step::Probe(_))).map(
            |(at, action)| {
                let object = action.step.object().map_or("", |object| &object.name);
                (*at, format!("  operator: {} {} {object}", action.step.name(), action.node.name))
            },
        );
        let mut steps: Vec<_> = faults.chain(actions).collect();
        steps.sort_by_key(|(at, _)| *at);
        let mut history = String::new();
        for (at, step) in &steps[steps.len().saturating_sub(60)..] {
            writeln!(history, "{:8.3}s {step}", at.0 as f64 / 1000.0).unwrap();
        }
        let statuses: Vec<_> = (0..self.machines.len()).map(|node| self.status(node)).collect();
        panic!(
            "{what}\nseed {} at {:.3}s\n{history}statuses: {statuses:?}",
            self.seed,
            self.now.0 as f64 / 1000.0
        );
    }
}
