//! How soon a gate proves a power cut. The gates are stand-ins, since a machine with no power sends nothing anyway.

use anyhow::Result;
use lab::agents::LOOPBACK;
use lab::{Agents, RateLimits, Timings};
use serde_json::json;

use super::lap::PowerCutLap;
use super::track::{Layout, Track};
use super::watchdog::SIX_NODES;
use super::{DOWNTIME, SLOW_ROUNDS, against_not_ready, for_the_timeline};
use crate::row::{Against, Row, Unit};
use crate::sample::Sample;

pub async fn measure(rounds: usize) -> Result<Vec<Row>> {
    let [default] = laps(SIX_NODES, "10s", RateLimits::Stock, [false], rounds).await?;
    let [one] = laps(Layout { pods: 1, ..SIX_NODES }, "3s", RateLimits::Stock, [false], rounds).await?;
    let [ten, with_leader] = laps(SIX_NODES, "3s", RateLimits::AttacherRaised, [false, true], rounds).await?;
    let serving = |laps: &[PowerCutLap]| Sample::of(laps, |lap| lap.all_serving);
    let spared = Against::within(1.5, "the leader is spared", serving(&ten));
    let cases = [
        for_the_timeline("10 pods with a gate", &default, None),
        against_not_ready("1 pod with a gate at 3 s", &one, Some(0.11)),
        for_the_timeline("10 pods with a gate at 3 s, the attacher's limit raised", &ten, Some(0.13)),
        against_not_ready("The same, when the dead node ran the leader", &with_leader, None).with(
            DOWNTIME,
            Unit::Seconds,
            serving(&with_leader),
            spared,
        ),
    ];
    Ok(cases.into_iter().flatten().collect())
}

/// The laps of each case. A case says whether the leader dies too.
async fn laps<const N: usize>(
    layout: Layout,
    isolation_timeout: &str,
    rate_limits: RateLimits,
    cases: [bool; N],
    rounds: usize,
) -> Result<[Vec<PowerCutLap>; N]> {
    let mut track = Track::start(layout, Timings { rate_limits, ..Timings::STOCK }).await?;
    let agents = Agents::start(&track.lab, LOOPBACK).await?;
    let (gate, mut laps) =
        (json!({"gate": {"isolationTimeout": isolation_timeout}}), cases.map(|_| Vec::new()));
    for _ in 0..rounds.min(SLOW_ROUNDS) {
        for (takes_the_leader, laps) in cases.into_iter().zip(&mut laps) {
            laps.push(track.lap_with_self_fence(&gate, takes_the_leader).await?);
        }
    }
    drop(agents);
    track.finish()?;
    Ok(laps)
}
