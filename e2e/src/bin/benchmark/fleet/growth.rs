//! What a start, the scan for `Protected`, a relist and a failure cost, at the fleet's present size.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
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
    scan_cpu: Sample,
    clearing: Sample,
}

struct Round {
    peak_mib: f64,
    /// Without the scan, which alone may grow with the number of pods.
    cpu: Duration,
    scan_cpu: Duration,
    seconds_to_clear: f64,
}

impl Costs {
    pub async fn measure(fleet: &Fleet, rounds: usize) -> Result<Self> {
        let mut results = Vec::new();
        for _ in 0..rounds {
            let round @ Round { peak_mib, cpu, scan_cpu, seconds_to_clear } = round(fleet).await?;
            eprintln!(
                "{peak_mib:.1} MiB, {cpu:.0?} of CPU and {scan_cpu:.0?} for the scan, \
                 cleared {seconds_to_clear:.3} s after due"
            );
            results.push(round);
        }
        Ok(Self {
            memory: Sample::of(&results, |round| round.peak_mib),
            cpu: Sample::of(&results, |round| round.cpu.as_secs_f64() * 1e3),
            scan_cpu: Sample::of(&results, |round| round.scan_cpu.as_secs_f64() * 1e3),
            clearing: Sample::of(&results, |round| round.seconds_to_clear * 1e3),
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
                "CPU time of the scan",
                Unit::Milliseconds,
                self.scan_cpu.clone(),
                baseline(&other.scan_cpu, None),
            )
            .with(
                "Due to last delete",
                Unit::Milliseconds,
                self.clearing.clone(),
                baseline(&other.clearing, time),
            )
    }
}

async fn round(fleet: &Fleet) -> Result<Round> {
    let victim = Victim::join(fleet).await?;
    let link = Link::to(fleet.plane.address()).await?;
    let policy = json!({"gracePeriod": format!("{GRACE_PERIOD:?}")});
    let mut operator = fleet.start_operator(policy, Some(link.url())).await?;
    let before_scan = operator.usage()?;
    poll("the policy is Protected", async || Ok(fleet.policy().await?.is("Protected").then_some(()))).await?;
    let scan_cpu = operator.usage()?.cpu - before_scan.cpu;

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

    let seconds_to_clear = victim.fall_silent().await?;
    let usage = operator.usage()?;
    operator.terminate().await?;
    let requests = fleet.plane.audit().requests()?;
    let relisted = requests.iter().any(|it| it.received > cut && it.verb == "list" && it.resource == "nodes");
    ensure!(relisted, "the operator did not list the nodes again");
    Ok(Round { peak_mib: usage.peak_mib, cpu: usage.cpu - scan_cpu, scan_cpu, seconds_to_clear })
}
