//! What `/metrics` serves. Label values are the names of enum variants and of policies, and those of a
//! few pods that stay down, so the number of series does not grow with the cluster.

mod counters;
mod gauges;
mod workloads;

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use self::counters::Counters;
use self::gauges::Gauges;
use self::workloads::Workloads;
use super::health::Health;
use crate::api::RecordStatus;
use crate::model::Now;
use crate::plan::{Action, Failure, Outcome, Planner, Report};
use crate::report::Notice;

/// A metric with one label.
type By<M> = Family<Label, M>;
type Label = [(&'static str, String); 1];

#[derive(Clone, Default)]
pub struct Metrics {
    /// What `/readyz` and the `ready` gauge show.
    pub health: Health,
    /// The loop and the HTTP server share one thread, so neither ever waits for the lock.
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    leading: bool,
    gauges: Gauges,
    workloads: Workloads,
    counters: Counters,
}

impl Metrics {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub fn render(&self) -> Result<String, fmt::Error> {
        let state = self.state();
        let ready = self.health.problem().is_none();
        let mut registry = Registry::with_prefix("node_recovery");
        let flag = |on: bool| ConstGauge::new(i64::from(on));
        registry.register("leader", "Whether this replica leads", flag(state.leading));
        registry.register("ready", "Whether this replica passes /readyz", flag(ready));
        state.counters.register(&mut registry);
        // A standby sees the same nodes, and a sum over the replicas would count them twice.
        if state.leading {
            state.gauges.register(&mut registry, Instant::now());
            state.workloads.register(&mut registry, Instant::now());
        }
        let mut text = String::new();
        encode(&mut text, &registry)?;
        Ok(text)
    }

    pub(super) fn set_leading(&self, leading: bool) {
        self.state().leading = leading;
    }

    /// A standby tracks the nodes too, so that a takeover does not reset how long they have waited.
    pub(super) fn planned(&self, report: &Report, planner: &Planner) {
        let mut state = self.state();
        for (phase, lasted) in state.gauges.update(report, planner.policies(), Instant::now()) {
            if state.leading {
                state.counters.phase_ended(phase, lasted);
            }
        }
    }

    pub(super) fn followed<'a>(&self, records: impl Iterator<Item = &'a RecordStatus>, now: Now) {
        self.state().workloads = Workloads::of(records, now);
    }

    /// Notices are checked against the records, so a new leader does not repeat them.
    pub(super) fn noticed(&self, notice: &Notice) {
        self.state().counters.noticed(notice);
    }

    /// A standby's calls are not counted: they are only power probes, which the leader makes too.
    pub(super) fn acted(&self, action: &Action, outcome: &Outcome) {
        let state = self.state();
        if state.leading {
            state.counters.acted(&action.step, outcome);
        }
    }

    pub(super) fn report_failed(&self, failure: &Failure) {
        self.state().counters.call_failed(counters::Call::Report, failure);
    }

    pub(super) fn watch_failed(&self) {
        self.state().counters.api_error(counters::Call::Watch);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A variant's name is also how records and events spell it.
fn label(key: &'static str, variant: impl Debug) -> (&'static str, String) {
    (key, format!("{variant:?}"))
}
