//! The counters and histograms, which cover the time since the process started.

use std::fmt::Debug;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::gauges::{OPEN_PHASES, WARNINGS};
use super::{By, label};
use crate::api::{Evidence, Method, Phase, WarningReason};
use crate::model::{FenceCall, Power};
use crate::plan::{Failure, Outcome, Step};
use crate::report::{Notice, Topic};

/// Clearing takes under a second, and a repair can take days.
const SECONDS: [f64; 14] =
    [0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 21_600.0, 86_400.0];

const DOWNTIME_SECONDS: [f64; 12] =
    [10.0, 15.0, 20.0, 30.0, 45.0, 60.0, 120.0, 180.0, 300.0, 600.0, 1800.0, 3600.0];

#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// A live read. The variant's name is a label value, so it cannot change.
    Look,
    Write,
    Report,
    Watch,
}

#[derive(Debug)]
enum PodAction {
    ForceDelete,
    Delete,
    RemoveFinalizers,
}

#[derive(Clone, Copy, Debug)]
enum FenceAction {
    Probe,
    PowerOff,
    PowerOn,
}

#[derive(Clone, Copy, Debug)]
enum FenceResult {
    On,
    Off,
    Untold,
    Error,
}

type FenceLabels = [(&'static str, String); 3];

pub struct Counters {
    phase_seconds: By<Histogram>,
    downtime_seconds: Histogram,
    recoveries: By<Counter>,
    warnings: By<Counter>,
    pod_actions: By<Counter>,
    attachments_deleted: Counter,
    fence_calls: Family<FenceLabels, Counter>,
    api_errors: By<Counter>,
}

/// Series start at zero, as Prometheus sees no increase in one that first appears at 1.
impl Default for Counters {
    fn default() -> Self {
        use {FenceAction::*, FenceResult::*, PodAction::*};
        let counters = Self {
            phase_seconds: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            recoveries: zeros("outcome", [Phase::Released, Phase::Retired, Phase::Cancelled]),
            warnings: zeros(
                "reason",
                WARNINGS.into_iter().chain([WarningReason::NotServing, WarningReason::MovedWithoutData]),
            ),
            downtime_seconds: Histogram::new(DOWNTIME_SECONDS),
            pod_actions: zeros("action", [ForceDelete, Delete, RemoveFinalizers]),
            attachments_deleted: Counter::default(),
            fence_calls: Family::default(),
            api_errors: zeros("call", [Call::Look, Call::Write, Call::Report, Call::Watch]),
        };
        for phase in OPEN_PHASES {
            drop(counters.phase_seconds.get_or_create(&[label("phase", phase)]));
        }
        for &method in Method::ASKED {
            for action in [Probe, PowerOff, PowerOn] {
                for result in [On, Off, Untold, Error] {
                    drop(counters.fence_calls.get_or_create(&fence_labels(method, action, result)));
                }
            }
        }
        counters
    }
}

impl Counters {
    pub fn register(&self, registry: &mut Registry) {
        for (name, help, family) in [
            ("recoveries", "Recoveries that have ended", &self.recoveries),
            ("warnings", "Warnings put on records", &self.warnings),
            ("pod_actions", "Pods deleted, or whose finalizers were removed", &self.pod_actions),
            ("api_errors", "Calls to the API server that failed, except for conflicts", &self.api_errors),
        ] {
            registry.register(name, help, family.clone());
        }
        let help = "VolumeAttachments that Kubernetes left and the operator deleted";
        registry.register("attachments_deleted", help, self.attachments_deleted.clone());
        registry.register("fence_calls", "Calls to fence methods", self.fence_calls.clone());
        let help = "From a node's last heartbeat until each of its stateful pods served again";
        registry.register("downtime_seconds", help, self.downtime_seconds.clone());
        let help = "How long nodes stayed in a phase";
        registry.register("phase_duration_seconds", help, self.phase_seconds.clone());
    }

    pub fn phase_ended(&self, phase: Phase, lasted: Duration) {
        self.phase_seconds.get_or_create(&[label("phase", phase)]).observe(lasted.as_secs_f64());
    }

    pub fn noticed(&self, notice: &Notice) {
        match notice.topic {
            Topic::Entered(end @ (Phase::Released | Phase::Retired | Phase::Cancelled)) => {
                count(&self.recoveries, "outcome", end)
            }
            Topic::Entered(_) | Topic::StillDown => {}
            Topic::Served(downtime) => self.downtime_seconds.observe(downtime.0.as_secs_f64()),
            Topic::Warned(reason) => count(&self.warnings, "reason", reason),
        }
    }

    pub fn acted(&self, step: &Step, outcome: &Outcome) {
        let pod = |action| count(&self.pod_actions, "action", action);
        match (step, outcome) {
            (Step::Probe(call), _) => self.fenced(call, FenceAction::Probe, outcome),
            (Step::PowerOff(call), _) => self.fenced(call, FenceAction::PowerOff, outcome),
            (Step::PowerOn(call), _) => self.fenced(call, FenceAction::PowerOn, outcome),
            (Step::LiveRead, Outcome::Failed(failure)) => self.call_failed(Call::Look, failure),
            (_, Outcome::Failed(failure)) => self.call_failed(Call::Write, failure),
            (Step::ForceDelete(..), Outcome::Done) => pod(PodAction::ForceDelete),
            (Step::Delete(..), Outcome::Done) => pod(PodAction::Delete),
            (Step::KeepOnlyFinalizers { .. }, Outcome::Done) => pod(PodAction::RemoveFinalizers),
            (Step::DeleteAttachment(_), Outcome::Done) => _ = self.attachments_deleted.inc(),
            _ => {}
        }
    }

    /// A conflict is not counted as an error, because it only shows that a precondition worked.
    pub fn call_failed(&self, call: Call, failure: &Failure) {
        if !matches!(failure, Failure::Conflict) {
            self.api_error(call);
        }
    }

    pub fn api_error(&self, call: Call) {
        count(&self.api_errors, "call", call);
    }

    fn fenced(&self, call: &FenceCall, action: FenceAction, outcome: &Outcome) {
        let result = match outcome {
            Outcome::Answered(Power::Off) => FenceResult::Off,
            Outcome::Answered(Power::On) | Outcome::StuckOn(_) => FenceResult::On,
            Outcome::Answered(Power::Untold) | Outcome::Heard(_) | Outcome::Done => FenceResult::Untold,
            Outcome::Failed(_) => FenceResult::Error,
            _ => return,
        };
        self.fence_calls.get_or_create(&fence_labels(call.method.evidence(), action, result)).inc();
    }
}

fn fence_labels(method: Evidence, action: FenceAction, result: FenceResult) -> FenceLabels {
    [label("method", method), label("action", action), label("result", result)]
}

fn zeros(key: &'static str, variants: impl IntoIterator<Item: Debug>) -> By<Counter> {
    let family = By::default();
    for variant in variants {
        drop(family.get_or_create(&[label(key, variant)]));
    }
    family
}

fn count(family: &By<Counter>, key: &'static str, variant: impl Debug) {
    family.get_or_create(&[label(key, variant)]).inc();
}
