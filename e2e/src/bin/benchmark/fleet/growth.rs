//! What a start, a relist and a failure cost, at the fleet's present size.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use lab::Usage;
use lab::wait::poll;
use serde_json::json;

use super::cluster::Fleet;
use super::link::Link;
use super::victim::{GRACE_PERIOD, Victim};
use crate::row::{Against, Rows, Unit};
use crate::sample::Sample;

const MEMORY: &str = "Peak memory";

pub struct Costs {
    memory: Sample,
    cpu: Sample,
    clearing: Sample,
}

impl Costs {
    pub async fn measure(fleet: &Fleet, rounds: usize) -> Result<Self> {
        let mut results = Vec::new();
        for _ in 0..rounds {
            let (usage, seconds) = round(fleet).await?;
            eprintln!(
                "{:.1} MiB, {:.0?} of CPU, cleared {seconds:.3} s after due",
                usage.peak_mib, usage.cpu
            );
            results.push((usage, seconds));
        }
        Ok(Self {
            memory: Sample::of(&results, |(usage, _)| usage.peak_mib),
            cpu: Sample::of(&results, |(usage, _)| usage.cpu.as_secs_f64() * 1e3),
            clearing: Sample::of(&results, |(_, seconds)| seconds * 1e3),
        })
    }

    pub fn with_memory(&self, rows: Rows, against: Against) -> Rows {
        rows.with(MEMORY, Unit::Mebibytes, self.memory.clone(), against)
    }

    /// The targets are ratios: for memory, and for time.
    pub fn against(&self, other: &Self, name: &'static str, targets: Option<[f64; 2]>, rows: Rows) -> Rows {
        let [memory, time] = targets.map_or([None; 2], |targets| targets.map(Some));
        let baseline = |sample: &Sample, at_most| Against::Baseline { name, sample: sample.clone(), at_most };
        self.with_memory(rows, baseline(&other.memory, memory))
            .with("CPU time", Unit::Milliseconds, self.cpu.clone(), baseline(&other.cpu, time))
            .with(
                "Due to last delete",
                Unit::Milliseconds,
                self.clearing.clone(),
                baseline(&other.clearing, time),
            )
    }
}

async fn round(fleet: &Fleet) -> Result<(Usage, f64)> {
    let victim = Victim::join(fleet).await?;
    let link = Link::to(fleet.plane.address()).await?;
    let policy = json!({"gracePeriod": format!("{GRACE_PERIOD:?}")});
    let mut operator = fleet.start_operator(policy, Some(link.url())).await?;

    let cut = Timestamp::now();
    link.set_up(false);
    poll("the operator is no longer ready", async || {
        Ok((operator.probe("/readyz").await? != 200).then_some(()))
    })
    .await?;
    // One failed watch makes the operator not ready. The others could resume if the link were back at once.
    tokio::time::sleep(Duration::from_secs(1)).await;
    link.set_up(true);
    operator.until_ready().await?;

    let seconds = victim.fall_silent().await?;
    let usage = operator.usage()?;
    operator.terminate().await?;
    let requests = fleet.plane.audit().requests()?;
    let relisted = requests.iter().any(|it| it.received > cut && it.verb == "list" && it.resource == "nodes");
    ensure!(relisted, "the operator did not list the nodes again");
    Ok((usage, seconds))
}
