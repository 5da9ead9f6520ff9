//! How soon a watchdog proves a power cut, and what its agent costs at rest.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::agents::LOOPBACK;
use lab::{Agents, RateLimits, Timings};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::lap::PowerCutLap;
use super::track::{Layout, Track};
use super::{SLOW_ROUNDS, against_not_ready, for_the_timeline};
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

/// With six nodes, each agent has five witnesses and is a witness of five.
pub(super) const SIX_NODES: Layout = Layout { bystanders: 4, ..Layout::one_node(10) };
/// Long enough to include three renewals of the agent's watch, and a read of its key.
const REST: Duration = Duration::from_secs(60);

struct AtRest {
    peak_mib: f64,
    percent_of_a_core: f64,
    writes: f64,
}

pub async fn measure(rounds: usize) -> Result<Vec<Row>> {
    let timings = Timings { rate_limits: RateLimits::AttacherRaised, ..Timings::STOCK };
    let mut track = Track::start(SIX_NODES, timings).await?;
    let agents = Agents::start(&track.lab, LOOPBACK).await?;
    let mut rows = Vec::from_iter(at_rest(&track, &agents).await?);
    for (case, isolation_timeout, share) in [
        ("10 pods with a watchdog at 30 s, the attacher's limit raised", "30s", 1.0),
        ("10 pods with a watchdog at 10 s, the attacher's limit raised", "10s", 0.55),
    ] {
        rows.extend(against_not_ready(
            case,
            &laps(&mut track, isolation_timeout, rounds).await?,
            Some(share),
        ));
    }
    drop(agents);
    track.finish()?;

    let mut track = Track::start(SIX_NODES, Timings::STOCK).await?;
    let agents = Agents::start(&track.lab, LOOPBACK).await?;
    rows.extend(for_the_timeline("10 pods with a watchdog", &laps(&mut track, "30s", rounds).await?, None));
    drop(agents);
    track.finish()?;
    Ok(rows)
}

async fn laps(track: &mut Track, isolation_timeout: &str, rounds: usize) -> Result<Vec<PowerCutLap>> {
    let mut laps = Vec::new();
    for _ in 0..rounds.min(SLOW_ROUNDS) {
        laps.push(track.lap_with_self_fence(&watchdog(isolation_timeout), false).await?);
    }
    Ok(laps)
}

fn watchdog(isolation_timeout: &str) -> Value {
    json!({"watchdog": {"isolationTimeout": isolation_timeout}})
}

/// Each agent is one round.
async fn at_rest(track: &Track, agents: &Agents) -> Result<Rows> {
    let mut operator = track.arm(watchdog("30s")).await?;
    let read_all = async || {
        let mut all = Vec::new();
        for node in track.lab.machines().iter().map(|machine| machine.name()) {
            let writes = track.lab.cluster.watchdog(node).await?.status["writes"].as_f64();
            all.push((Instant::now(), agents.on(node)?.usage()?, writes.unwrap_or(f64::NAN)));
        }
        anyhow::Ok(all)
    };
    let before = read_all().await?;
    sleep(REST).await;
    let each =
        before.into_iter().zip(read_all().await?).map(|((start, before, written), (end, after, writes))| {
            AtRest {
                peak_mib: after.peak_mib,
                percent_of_a_core: after.cpu.saturating_sub(before.cpu).div_duration_f64(end - start) * 100.0,
                writes: writes - written,
            }
        });
    let each = Vec::from_iter(each);
    operator.terminate().await?;
    Ok(Rows::of("An agent at rest, a witness of five")
        .with("Peak memory", Unit::Mebibytes, Sample::of(&each, |it| it.peak_mib), Against::Limit(8.0))
        .with(
            "Share of a core",
            Unit::PercentOfACore,
            Sample::of(&each, |it| it.percent_of_a_core),
            Against::Limit(0.5),
        )
        .with("Writes", Unit::Count, Sample::of(&each, |it| it.writes), Against::Never))
}
