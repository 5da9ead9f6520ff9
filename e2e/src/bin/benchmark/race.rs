//! How long databases are down: the operator against Kubernetes' own speed.

mod baselines;
mod lap;
mod track;

use std::time::Duration;

use anyhow::Result;
use lab::Timings;

use self::baselines::Baseline;
use self::lap::{Lap, OperatorLap};
use self::track::{Layout, Track};
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

pub const ALL_SERVING: &str = "Until all pods serve";
const HARM: &str = "Replacements killed, disks held twice";

/// The Lease is silent for long enough by the time that its node turns NotReady, so that a node is
/// due exactly one grace period later.
const TIMINGS: Timings = Timings {
    node_monitor_grace: Some(Duration::from_secs(6)),
    lease_duration: Duration::from_secs(6),
    ..Timings::FAST
};

struct Results {
    operator: Vec<OperatorLap>,
    floor: Vec<Lap>,
    upstream: Vec<Lap>,
}

pub async fn ten_pods(rounds: usize) -> Result<Vec<Row>> {
    let results = race(Layout::one_node(10), rounds, &[Baseline::Floor, Baseline::Upstream]).await?;
    let of = |measure: fn(&OperatorLap) -> f64| Sample::of(&results.operator, measure);
    let rows = results
        .against_baselines("10 pods on 1 of 4 nodes, from due", 1.15, 5.0)
        .with(
            "Until the taint shows",
            Unit::Milliseconds,
            of(|it| it.lap.tainted * 1e3),
            Against::Limit(100.0),
        )
        .with(
            "Requests until the taint",
            Unit::Count,
            of(|it| it.requests_to_taint as f64),
            Against::Limit(3.0),
        )
        .with("Peak memory", Unit::Mebibytes, of(|it| it.peak_mib), Against::Limit(15.0));
    Ok(Vec::from_iter(rows))
}

pub async fn hundred_pods(rounds: usize) -> Result<Vec<Row>> {
    let results = race(Layout::one_node(100), rounds, &[Baseline::Floor, Baseline::Upstream]).await?;
    Ok(Vec::from_iter(results.against_baselines("100 pods on 1 of 4 nodes, from due", 1.1, 2.5)))
}

pub async fn rack(rounds: usize) -> Result<Vec<Row>> {
    let layout = Layout { side: 20, bystanders: 20, pods: 500, important: 50 };
    let results = race(layout, rounds, &[Baseline::Floor]).await?;
    let floor = Sample::of(&results.floor, |lap| lap.all_serving);
    let important = Sample::of(&results.operator, |it| it.lap.important_serving);
    let unordered = Sample::of(&results.floor, |lap| lap.important_serving);
    let measure = "Until the top tenth serves";
    let rows = Rows::of("500 pods on 20 of 60 nodes, maxConcurrent 20, from due")
        .with(ALL_SERVING, Unit::Seconds, results.all_serving(), Against::within(1.1, "floor", floor))
        .with(
            measure,
            Unit::Seconds,
            important.clone(),
            Against::within(0.25, "all pods", results.all_serving()),
        )
        .with(measure, Unit::Seconds, important, Against::beside("floor", unordered))
        .with(HARM, Unit::Count, results.harm(), Against::Never);
    Ok(Vec::from_iter(rows))
}

pub async fn with_proof(rounds: usize) -> Result<Vec<Row>> {
    let mut track = Track::start(Layout::one_node(10), Timings::STOCK).await?;
    let mut laps = Vec::new();
    for _ in 0..rounds {
        laps.push(track.lap_with_proof().await?);
    }
    track.finish()?;
    let not_ready = Against::within(0.5, "Kubernetes says NotReady", Sample::of(&laps, |lap| lap.not_ready));
    let rows = Rows::of("10 pods with proof and stock timings, from the power cut")
        .with(ALL_SERVING, Unit::Seconds, Sample::of(&laps, |lap| lap.all_serving), not_ready)
        .with(HARM, Unit::Count, Sample::of(&laps, |lap| lap.harm as f64), Against::Never);
    Ok(Vec::from_iter(rows))
}

/// The operator and the baselines take turns on one cluster, so that any drift affects them all.
async fn race(layout: Layout, rounds: usize, baselines: &[Baseline]) -> Result<Results> {
    let mut track = Track::start(layout, TIMINGS).await?;
    let mut results = Results { operator: Vec::new(), floor: Vec::new(), upstream: Vec::new() };
    let phases = baselines::Phases::new(rounds);
    for round in 0..rounds {
        results.operator.push(track.lap_with_operator().await?);
        for baseline in baselines {
            let laps = match baseline {
                Baseline::Floor => &mut results.floor,
                Baseline::Upstream => {
                    phases.wait_for(round).await;
                    &mut results.upstream
                }
            };
            laps.push(track.lap_with(*baseline).await?);
        }
    }
    track.finish()?;
    Ok(results)
}

impl Results {
    fn against_baselines(&self, case: &'static str, times_floor: f64, times_faster: f64) -> Rows {
        let [floor, upstream] =
            [&self.floor, &self.upstream].map(|laps| Sample::of(laps, |it| it.all_serving));
        Rows::of(case)
            .with(
                ALL_SERVING,
                Unit::Seconds,
                self.all_serving(),
                Against::within(times_floor, "floor", floor),
            )
            .with(
                ALL_SERVING,
                Unit::Seconds,
                self.all_serving(),
                Against::within(1.0 / times_faster, "upstream", upstream),
            )
            .with(HARM, Unit::Count, self.harm(), Against::Never)
    }

    fn all_serving(&self) -> Sample {
        Sample::of(&self.operator, |it| it.lap.all_serving)
    }

    fn harm(&self) -> Sample {
        Sample::of(&self.operator, |it| it.harm as f64)
    }
}
