//! `cargo benchmark`: speed and memory, as ratios within one run. `docs/performance.md` has the method.

mod fleet;
mod race;
mod rollout;
mod row;
mod sample;
mod table;
mod timeline;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use serde_json::json;

use row::Row;

/// Measures the operator on a real control plane, against Kubernetes' own speed.
///
/// Exits with 1 if a target is missed.
#[derive(Parser)]
#[command(name = "cargo benchmark")]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// How many times to take each measure; the slow cases stop at three
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// The folder for benchmark.json and timeline.svg
    #[arg(long, value_name = "FOLDER", default_value = "target/benchmark")]
    out: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Ten pods on one node
    Ten,
    /// A hundred pods on one node
    Hundred,
    /// The same, with Kubernetes' rate limits raised
    Raised,
    /// 500 pods on 20 of 60 nodes
    Rack,
    /// A power cut under the default policy, at Kubernetes' stock timings
    Timer,
    /// The same with a BMC
    Bmc,
    /// The same with a watchdog, and what its agent costs
    Watchdog,
    /// The same with a gate, also when the dead node ran the leader
    Gate,
    /// Up to 5,000 nodes: growth, rest and a storm
    Fleet,
    /// That storm alone
    Storm,
    /// Up to 5,000 nodes with a watchdog each
    Witnesses,
    /// The same with a gate each
    Gates,
    /// An upgrade of the chart with 500 real agents
    Rollout,
    /// A preflight of each of 2,000 nodes
    Preflight,
    /// status, explain, report and init against kubectl, at 10 and 5,000 nodes
    Commands,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    let all = Part::value_variants().iter().copied().filter(|part| !matches!(part, Part::Storm));
    let parts = if args.parts.is_empty() { all.collect() } else { args.parts };
    let mut rows = Vec::new();
    for part in parts {
        eprintln!("== {part:?}");
        // A failure must not lose the results of the earlier parts.
        let measured = part.run(args.rounds.get()).await.inspect_err(|_| print!("{}", table::render(&rows)));
        rows.extend(measured?);
        save(&rows, &args.out)?;
    }
    print!("{}", table::render(&rows));
    eprintln!("The JSON and the timeline are in {}", args.out.display());
    Ok(if rows.iter().any(Row::is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Part {
    async fn run(self, rounds: usize) -> Result<Vec<Row>> {
        match self {
            Self::Ten => race::ten_pods(rounds).await,
            Self::Hundred => race::hundred_pods(rounds).await,
            Self::Raised => race::hundred_pods_with_limits_raised(rounds).await,
            Self::Rack => race::rack(rounds).await,
            Self::Timer => race::with_the_timer(rounds).await,
            Self::Bmc => race::with_a_bmc(rounds).await,
            Self::Watchdog => race::watchdog::measure(rounds).await,
            Self::Gate => race::gate::measure(rounds).await,
            Self::Fleet => fleet::measure(rounds).await,
            Self::Storm => fleet::measure_a_storm(rounds).await,
            Self::Witnesses => fleet::witnesses::measure(false).await,
            Self::Gates => fleet::witnesses::measure(true).await,
            Self::Rollout => rollout::measure().await,
            Self::Preflight => fleet::preflight::measure(rounds).await,
            Self::Commands => fleet::commands::measure(rounds).await,
        }
    }
}

fn save(rows: &[Row], folder: &Path) -> Result<()> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let results = json!({
        "processor": model.map(|(_, name)| name),
        "cores": std::thread::available_parallelism()?,
        "rows": rows.iter().map(Row::to_json).collect::<Vec<_>>(),
    });
    for (name, text) in
        [("benchmark.json", format!("{results:#}\n")), ("timeline.svg", timeline::render(rows))]
    {
        let path = folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
