//! The gauges of stateful pods that are down.

use std::time::{Duration, Instant};

use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::gauges::add_gauge;
use crate::api::{PodEntry, RecordStatus, Time};
use crate::model::Now;

const MAX_NAMED: usize = 20;

type Labels = [(&'static str, String); 3];

#[derive(Default)]
pub struct Workloads {
    down: usize,
    /// The pods that are overdue, and how long each had been down at that instant.
    overdue: Vec<(Labels, Duration, Instant)>,
}

impl Workloads {
    pub fn of<'a>(records: impl Iterator<Item = &'a RecordStatus>, now: Now) -> Self {
        let mut workloads = Self::default();
        for record in records {
            workloads.down += record.pods_missing().count();
            let named = record.pods_overdue().take(MAX_NAMED - workloads.overdue.len());
            let down_for = |pod| Time(now.wall).since(record.down_since(pod));
            workloads.overdue.extend(named.map(|pod| (labels(record, pod), down_for(pod), Instant::now())));
        }
        workloads
    }

    pub fn register(&self, registry: &mut Registry, now: Instant) {
        let down = ConstGauge::new(i64::try_from(self.down).unwrap_or(i64::MAX));
        registry.register(
            "workloads_down",
            "Stateful pods of failed nodes that have not been seen to serve",
            down,
        );
        let series = self
            .overdue
            .iter()
            .map(|(labels, down_for, at)| (labels.clone(), (*down_for + (now - *at)).as_secs()));
        add_gauge(
            registry,
            "workload_down_seconds",
            "How long a pod has been down, once its node is cleared",
            series,
        );
    }
}

/// The labels `namespace` and `pod` would clash with those that a scrape adds.
fn labels(record: &RecordStatus, pod: &PodEntry) -> Labels {
    let reason = pod.wait().map_or_else(|| format!("{:?}", pod.fate), |wait| wait.reason.clone());
    // The encoder does not escape a label's value.
    let plain = |text: &str| text.replace(['"', '\\'], "'").replace(char::is_control, " ");
    [("workload", plain(&pod.name)), ("reason", plain(&reason)), ("message", plain(&record.cause(pod)))]
}
