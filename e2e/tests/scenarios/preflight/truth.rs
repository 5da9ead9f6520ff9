//! Holds `preflight` to the truth: seeded random clusters on the real scheduler lose nodes, and each pod
//! that was promised must come back. `CLUSTERS` sets how many, and `FIRST_SEED` where they start.

mod draw;
mod round;

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use lab::power::Devices;
use lab::{Lab, RateLimits, Setup, Timings};

/// Seeds that follow one another share a control plane, and so have the same number of nodes.
const SEEDS_PER_LAB: u64 = 30;
/// A round mostly waits, so many more fit than there are cores.
const LABS_AT_ONCE: usize = 10;

/// How many pods had each fate, were promised or not, and came back or not.
type Tally = BTreeMap<(String, bool, bool), usize>;

#[tokio::test(flavor = "multi_thread")]
async fn no_pod_that_was_promised_stays_down() -> Result<()> {
    let setting =
        |name, default| env::var(name).map_or(Ok(default), |text| text.parse::<u64>().context(name));
    let (first, clusters) = (setting("FIRST_SEED", 0)?, setting("CLUSTERS", 2)?);
    let labs = (first / SEEDS_PER_LAB..(first + clusters).div_ceil(SEEDS_PER_LAB))
        .map(|lab| (lab * SEEDS_PER_LAB).max(first)..((lab + 1) * SEEDS_PER_LAB).min(first + clusters));
    let starting = tokio::sync::Mutex::new(());
    let results: Vec<_> =
        stream::iter(labs).map(|seeds| run(seeds, &starting)).buffer_unordered(LABS_AT_ONCE).collect().await;

    let (mut tally, mut failures) = (Tally::new(), Vec::new());
    for result in results {
        match result {
            Ok(pods) => pods.into_iter().for_each(|pod| *tally.entry(pod).or_default() += 1),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    print_shares(clusters, &tally);
    ensure!(failures.is_empty(), "{}\nReplay one with FIRST_SEED=N CLUSTERS=1", failures.join("\n"));
    ensure!(tally.keys().any(|(_, promised, _)| *promised), "no pod was promised, so nothing was tested");
    Ok(())
}

async fn run(seeds: Range<u64>, starting: &tokio::sync::Mutex<()>) -> Result<Vec<(String, bool, bool)>> {
    let nodes = [5, 4, 6, 3, 8][usize::try_from(seeds.start / SEEDS_PER_LAB % 5)?];
    let timings = Timings {
        rate_limits: RateLimits::BothRaised,
        lease_renewal: Duration::from_secs(2),
        ..Timings::FAST
    };
    // One at a time, or their starts would starve each other.
    let turn = starting.lock().await;
    let lab = Lab::start(Setup { workers: nodes, spares: 0, timings }).await?;
    let (devices, _operator) = (Devices::start(&lab).await?, lab.start_operator().await?);
    drop(turn);

    let mut pods = Vec::new();
    for seed in seeds {
        let cluster = draw::cluster(seed, nodes);
        let outcomes = round::play(&lab, &devices, &cluster).await.with_context(|| format!("seed {seed}"));
        // The other labs may run on for a long time.
        pods.extend(
            outcomes
                .inspect(|_| println!("seed {seed} has passed"))
                .inspect_err(|error| println!("{error:#}"))?,
        );
    }
    // The scheduler preempts pods here, which the lab's last checks would take for harm.
    lab.close();
    Ok(pods)
}

fn print_shares(clusters: u64, tally: &Tally) {
    let count = |test: fn(bool, bool) -> bool| -> usize {
        tally.iter().filter(|((_, promised, back), _)| test(*promised, *back)).map(|(_, pods)| pods).sum()
    };
    for ((fate, promised, back), pods) in tally {
        let (forecast, truth) =
            (if *promised { "promised" } else { "alarm" }, if *back { "back" } else { "down" });
        println!("{fate:20}{forecast:10}{truth:6}{pods:>6}");
    }
    let (promised, alarms, wrong) = (count(|it, _| it), count(|it, _| !it), count(|it, back| !it && back));
    println!("{clusters} clusters: {promised} pods were promised, and {wrong} of {alarms} alarms were false");
}
