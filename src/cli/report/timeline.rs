//! One timeline for all the nodes of an incident.

use std::collections::{BTreeMap, BTreeSet};

use super::{Incident, Record};
use crate::api::{Override, Time};

/// One thing that happened to some of the nodes, from its first time to its last.
pub struct Row<'a> {
    pub first: Time,
    pub last: Time,
    pub what: String,
    pub nodes: BTreeSet<&'a str>,
}

pub fn of(incident: &Incident) -> Vec<Row<'_>> {
    let mut rows = BTreeMap::new();
    for record in &incident.records {
        let mut seen = BTreeMap::<_, usize>::new();
        for (time, what) in happenings(record) {
            // What happens to a node for a second time gets a row of its own.
            let repeat = *seen.entry(what.clone()).and_modify(|count| *count += 1).or_default();
            let new = Row { first: time, last: time, what: what.clone(), nodes: BTreeSet::new() };
            // Things that were noted at the same moment stay in the order of cause and effect.
            let order = rows.len();
            let (_, row) = rows.entry((what, repeat)).or_insert((order, new));
            (row.first, row.last) = (row.first.min(time), row.last.max(time));
            row.nodes.insert(&*record.spec.node_name);
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|(order, row)| (row.first, *order));
    rows.into_iter().map(|(_, row)| row).collect()
}

fn happenings(Record { status, .. }: &Record) -> impl Iterator<Item = (Time, String)> {
    let last_ready = status.pods.iter().filter_map(|pod| pod.replacement.as_ref()?.ready_at).max();
    let milestones = [
        (status.silent_since, "Last heartbeat"),
        (status.tainted_at, "Tainted out-of-service"),
        (status.downtime.and(last_ready), "All its stateful pods serve again"),
    ];
    let milestones = milestones.into_iter().filter_map(|(time, what)| Some((time?, what.to_owned())));
    let steps =
        status.timeline.iter().map(|step| (step.time, format!("{:?} ({:?})", step.phase, step.reason)));
    let overrides = status
        .overrides
        .iter()
        .filter_map(|Override { action, time, .. }| Some(((*time)?, format!("{action:?}, by a person"))));
    overrides.chain(milestones).chain(steps)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn what_was_noted_in_one_second_stays_in_the_order_of_cause_and_effect() {
        let time = Time::default();
        let spec = from_value(json!({"nodeName": "worker-1", "nodeUID": "1", "policyName": "default"}));
        let status = crate::api::RecordStatus {
            overrides: from_value(json!([{"action": "Confirm", "time": time}])).unwrap(),
            tainted_at: Some(time),
            timeline: from_value(
                json!([{"time": time, "phase": "OutOfService", "reason": "Cleared", "message": ""}]),
            )
            .unwrap(),
            ..Default::default()
        };
        let incident = Incident {
            silent_since: time,
            ended_at: None,
            stranded: 0,
            serving: 0,
            downtime: None,
            records: vec![Record { spec: spec.unwrap(), status }],
        };
        let told = Vec::from_iter(of(&incident).into_iter().map(|row| row.what));
        assert_eq!(told, ["Confirm, by a person", "Tainted out-of-service", "OutOfService (Cleared)"]);
    }
}
