//! What the operator costs while every node is healthy.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use lab::power::Devices;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cluster::Fleet;
use super::heartbeat::Heartbeat;
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::{Sample, seconds_between};

/// A round lasts as long as a watch does, so that it includes the cost of renewing the watches.
const ROUND: Duration = Duration::from_secs(20);

struct Round {
    percent_of_a_core: f64,
    writes: usize,
    renewals_a_second: f64,
    peak_mib: f64,
}

pub async fn measure(fleet: &Fleet, rounds: usize) -> Result<Vec<Row>> {
    let plain = observe(fleet, json!({}), rounds).await?;
    let devices = Devices::start_for(&fleet.machines, &fleet.cluster).await?;
    let fenced = observe(fleet, json!({"fencing": {"methods": [devices.redfish()]}}), rounds).await?;
    // If the machine cannot keep up the renewals, the other figures are for a lighter load.
    let cycle = Sample::of(&fenced, |it| fleet.machines.len() as f64 / it.renewals_a_second);
    let pace = Against::within(1.05, "a kubelet's pace", Sample::count(10));
    let with_fencing = rows("5,000 nodes at rest, with fencing", &fenced, 5.0)
        .with("Until every Lease is renewed", Unit::Seconds, cycle, pace)
        .with("Peak memory", Unit::Mebibytes, Sample::of(&fenced, |it| it.peak_mib), Against::Limit(40.0));
    Ok(rows("5,000 nodes at rest", &plain, 1.0).into_iter().chain(with_fencing).collect())
}

fn rows(case: &'static str, rounds: &[Round], percent: f64) -> Rows {
    Rows::of(case)
        .with(
            "Share of a core",
            Unit::PercentOfACore,
            Sample::of(rounds, |it| it.percent_of_a_core),
            Against::Limit(percent),
        )
        .with(
            "Writes, but for the leader Lease",
            Unit::Count,
            Sample::of(rounds, |it| it.writes as f64),
            Against::Never,
        )
}

async fn observe(fleet: &Fleet, policy: Value, rounds: usize) -> Result<Vec<Round>> {
    let heartbeat = Heartbeat::of(fleet, &fleet.machines);
    let observed = heartbeat.during(async {
        let mut operator = fleet.start_operator(policy, None).await?;
        let mut marks = Vec::new();
        // The first round is left out: the operator is still starting.
        for _ in 0..=rounds {
            sleep(ROUND).await;
            marks.push((Timestamp::now(), operator.usage()?, heartbeat.renewals()));
        }
        operator.terminate().await?;
        Ok(marks)
    });
    let marks = observed.await?;
    let writes = fleet.plane.audit().writes()?;
    let between = marks.array_windows().map(|[(start, before, renewed_before), (end, after, renewed)]| {
        let seconds = seconds_between(*start, *end);
        let round = Round {
            percent_of_a_core: after.cpu.saturating_sub(before.cpu).as_secs_f64() / seconds * 100.0,
            writes: writes.iter().filter(|write| (*start..*end).contains(&write.received)).count(),
            renewals_a_second: (renewed - renewed_before) as f64 / seconds,
            peak_mib: after.peak_mib,
        };
        eprintln!(
            "{:.2}% of a core at {:.0} renewals a second",
            round.percent_of_a_core, round.renewals_a_second
        );
        round
    });
    Ok(between.collect())
}
