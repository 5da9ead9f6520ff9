//! How long databases are down: the operator against Kubernetes' own speed.

mod baselines;
pub mod gate;
mod lap;
mod track;
pub mod watchdog;

use std::time::Duration;

use anyhow::Result;
use lab::{RateLimits, Timings};

use self::Contender::{Floor, Operator, Upstream};
use self::baselines::Baseline;
use self::lap::{Lap, OperatorLap, PowerCutLap};
use self::track::{Layout, Track};
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

const ALL_SERVING: &str = "Until all pods serve";
pub const DOWNTIME: &str = "Power cut to all pods serving";
pub const TAINTED: &str = "Power cut to the taint";
const HARM: &str = "Replacements killed, disks held twice";
const TOP_TENTH_SERVING: &str = "Until the top tenth serves";
/// A slow round takes as long as a rate limit or a timer says, and so varies little.
const SLOW_ROUNDS: usize = 3;

enum Contender {
    Operator,
    Floor,
    Upstream,
}

#[derive(Default)]
struct Results {
    operator: Vec<OperatorLap>,
    floor: Vec<Lap>,
    upstream: Vec<Lap>,
}

pub async fn ten_pods(rounds: usize) -> Result<Vec<Row>> {
    let layout = Layout::one_node(10);
    let stock = race(layout, RateLimits::Stock, rounds, &[Operator, Floor, Upstream]).await?;
    let raised = race(layout, RateLimits::BothRaised, rounds, &[Operator, Floor]).await?;
    let of = |measure: fn(&OperatorLap) -> f64| Sample::of(&stock.operator, measure);
    let upstream = Against::beside("upstream", Sample::of(&stock.upstream, |lap| lap.all_serving));
    let rows = stock
        .against_floor("10 pods, stock limits")
        .with(ALL_SERVING, Unit::Seconds, stock.all_serving(), upstream)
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
    Ok(rows.into_iter().chain(raised.against_floor("10 pods, both limits raised")).collect())
}

pub async fn hundred_pods(rounds: usize) -> Result<Vec<Row>> {
    let rounds = rounds.min(SLOW_ROUNDS);
    let alone = race(Layout::one_node(10), RateLimits::Stock, rounds, &[Floor]).await?;
    let stock = race(Layout::HUNDRED, RateLimits::Stock, rounds, &[Operator, Floor]).await?;
    let alone = Against::within(1.5, "those ten alone", Sample::of(&alone.floor, |lap| lap.all_serving));
    let rows = stock.against_floor("100 pods, stock limits");
    Ok(Vec::from_iter(rows.with(TOP_TENTH_SERVING, Unit::Seconds, stock.top_tenth_serving(), alone)))
}

pub async fn hundred_pods_with_limits_raised(rounds: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (case, limits, rounds) in [
        ("100 pods, the attacher's limit raised", RateLimits::AttacherRaised, rounds.min(SLOW_ROUNDS)),
        ("100 pods, both limits raised", RateLimits::BothRaised, rounds),
    ] {
        let results = race(Layout::HUNDRED, limits, rounds, &[Operator, Floor]).await?;
        let unordered = Against::beside("floor", Sample::of(&results.floor, |lap| lap.important_serving));
        let top_tenth = results.top_tenth_serving();
        rows.extend(results.against_floor(case).with(TOP_TENTH_SERVING, Unit::Seconds, top_tenth, unordered));
    }
    // With nothing to put first, what remains of the gap is not the ordering's.
    let level = race(Layout::one_node(100), RateLimits::BothRaised, rounds, &[Operator, Floor]).await?;
    rows.extend(level.against_floor("100 pods of one priority, both limits raised"));
    Ok(rows)
}

pub async fn rack(rounds: usize) -> Result<Vec<Row>> {
    let rounds = rounds.min(SLOW_ROUNDS);
    let results = race(Layout::RACK, RateLimits::AttacherRaised, rounds, &[Operator, Floor]).await?;
    let all_pods = Against::within(0.25, "all pods", results.all_serving());
    let rows = results.against_floor("500 pods on 20 nodes, the attacher's limit raised");
    Ok(Vec::from_iter(rows.with(TOP_TENTH_SERVING, Unit::Seconds, results.top_tenth_serving(), all_pods)))
}

pub async fn with_the_timer(rounds: usize) -> Result<Vec<Row>> {
    let laps = laps_at_stock_settings(rounds, Track::lap_with_timer).await?;
    Ok(Vec::from_iter(for_the_timeline("10 pods with the timer", &laps, None)))
}

pub async fn with_a_bmc(rounds: usize) -> Result<Vec<Row>> {
    let laps = laps_at_stock_settings(rounds, Track::lap_with_bmc).await?;
    Ok(Vec::from_iter(for_the_timeline("10 pods with a BMC", &laps, Some(0.5))))
}

async fn laps_at_stock_settings(
    rounds: usize,
    lap: impl AsyncFn(&mut Track) -> Result<PowerCutLap>,
) -> Result<Vec<PowerCutLap>> {
    let mut track = Track::start(Layout::one_node(10), Timings::STOCK).await?;
    let mut laps = Vec::new();
    for _ in 0..rounds.min(SLOW_ROUNDS) {
        laps.push(lap(&mut track).await?);
    }
    track.finish()?;
    Ok(laps)
}

fn against_not_ready(case: &'static str, laps: &[PowerCutLap], at_most: Option<f64>) -> Rows {
    let sample = Sample::of(laps, |lap| lap.not_ready);
    let not_ready = Against::Baseline { name: "Kubernetes says NotReady", sample, at_most };
    let (downtime, harm) = (Sample::of(laps, |lap| lap.all_serving), Sample::of(laps, |lap| lap.harm as f64));
    Rows::of(case).with(DOWNTIME, Unit::Seconds, downtime, not_ready).with(
        HARM,
        Unit::Count,
        harm,
        Against::Never,
    )
}

/// The timeline draws each case that has the time of its taint.
fn for_the_timeline(case: &'static str, laps: &[PowerCutLap], at_most: Option<f64>) -> Rows {
    let downtime = Against::beside("all pods serve", Sample::of(laps, |lap| lap.all_serving));
    let tainted = Sample::of(laps, |lap| lap.tainted);
    against_not_ready(case, laps, at_most).with(TAINTED, Unit::Seconds, tainted, downtime)
}

/// The contenders take turns on one cluster, so that any drift affects them all.
async fn race(
    layout: Layout,
    rate_limits: RateLimits,
    rounds: usize,
    contenders: &[Contender],
) -> Result<Results> {
    // The Lease is silent for long enough by the time that its node turns NotReady, so that a node
    // is due exactly one grace period later.
    let silence = Duration::from_secs(6);
    let timings =
        Timings { node_monitor_grace: Some(silence), lease_duration: silence, rate_limits, ..Timings::FAST };
    let mut track = Track::start(layout, timings).await?;
    let mut results = Results::default();
    let phases = baselines::Phases::new(rounds);
    for round in 0..rounds {
        for contender in contenders {
            match contender {
                Operator => results.operator.push(track.lap_with_operator().await?),
                Floor => results.floor.push(track.lap_with(Baseline::Floor).await?),
                Upstream => {
                    phases.wait_for(round).await;
                    results.upstream.push(track.lap_with(Baseline::Upstream).await?);
                }
            }
        }
    }
    track.finish()?;
    Ok(results)
}

impl Results {
    fn against_floor(&self, case: &'static str) -> Rows {
        let floor = Against::within(1.1, "floor", Sample::of(&self.floor, |lap| lap.all_serving));
        let harm = Sample::of(&self.operator, |it| it.harm as f64);
        Rows::of(case).with(HARM, Unit::Count, harm, Against::Never).with(
            ALL_SERVING,
            Unit::Seconds,
            self.all_serving(),
            floor,
        )
    }

    fn all_serving(&self) -> Sample {
        Sample::of(&self.operator, |it| it.lap.all_serving)
    }

    fn top_tenth_serving(&self) -> Sample {
        Sample::of(&self.operator, |it| it.lap.important_serving)
    }
}
