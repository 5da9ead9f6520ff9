//! `preflight`: prints the forecast of what would happen if some nodes died now.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{bail, ensure};
use serde::Serialize;

use super::{
    Connection, Exit,
    operator::Operator,
    output::{BAD, BOLD, GOOD, Output, PLAIN, Table, WARN, word, wrapped},
};
use crate::{
    api::{Evidence, Reason},
    forecast::{Fate, Fencing, Forecast, Forecaster, NodeForecast, is_by_choice},
    manifest,
    model::{Inventory, Name},
};

/// Show what would happen if nodes died now. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if a stateful pod would stay down, or if the operator is down and no file is tried.

Examples:
  node-recovery preflight                       # each node in turn
  node-recovery preflight worker-1 worker-2     # these two together
  node-recovery preflight -l topology.kubernetes.io/zone=a
  node-recovery preflight -f policies/          # with policies that are not applied yet")]
pub struct Preflight {
    /// Nodes that die together [default: each node in turn]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Nodes that die together, by label
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Policies to try, in place of any applied ones of the same name
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Exit with 3 on a warning too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Findings {
    failures: Vec<Forecast>,
    stateful_pods_down: usize,
    operator_down: bool,
}

impl Preflight {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<Exit> {
        let tried =
            if self.filename.is_empty() { Vec::new() } else { manifest::read_policies(&self.filename)? };
        let cluster = connection.open().await?;
        let operator_down = Operator::warn_if_down(&cluster, self.output.is_for_people()).await?;
        let mut inventory = cluster.inventory().await?;
        inventory.webhooks = cluster.webhooks().await.ok();
        inventory.pod_templates = cluster.pod_templates().await.unwrap_or_default();
        for mut policy in tried {
            // Applying the file would not end a pause or fix a BMC, so keep what is known of those.
            for applied in inventory.policies.extract_if(.., |applied| applied.name == policy.name) {
                policy.paused = policy.paused.or(applied.paused);
                if applied.spec.fencing == policy.spec.fencing {
                    policy.status = applied.status;
                }
            }
            inventory.policies.push(policy);
        }

        let mut together: BTreeSet<Name> = self.nodes.iter().map(|node| node.as_str().into()).collect();
        if let Some(selector) = &self.selector {
            let selected = cluster.nodes_labelled(selector).await?;
            ensure!(!selected.is_empty(), "no node matches {selector}");
            together.extend(selected.into_iter().map(|node| node.name));
        }
        let forecaster = Forecaster::new(&inventory);
        let failures: Vec<_> =
            failures(&inventory, together)?.iter().map(|dead| forecaster.forecast(dead)).collect();
        let stateful_pods_down = failures.iter().map(Forecast::stateful_pods_down).sum();
        let findings = Findings { failures, stateful_pods_down, operator_down };
        self.output.print(&findings, |out| findings.write(out))?;
        let has_warnings = findings.failures.iter().any(|failure| !failure.warnings.is_empty());
        let fails = stateful_pods_down > 0
            || operator_down && self.filename.is_empty()
            || self.strict && has_warnings;
        Ok(if fails { Exit::Findings } else { Exit::Success })
    }
}

fn failures(inventory: &Inventory, together: BTreeSet<Name>) -> anyhow::Result<Vec<BTreeSet<Name>>> {
    let all: BTreeSet<_> = inventory.nodes.iter().map(|it| it.node.name.clone()).collect();
    if let Some(unknown) = together.difference(&all).next() {
        bail!("there is no node {:?}", &**unknown);
    }
    Ok(if together.is_empty() { all.into_iter().map(|node| [node].into()).collect() } else { vec![together] })
}

impl Findings {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for failure in &self.failures {
            for node in &failure.nodes {
                let with_others = match failure.nodes.len() - 1 {
                    0 => String::new(),
                    others => format!(", with {others} more"),
                };
                writeln!(out, "{BOLD}If {} lost its power now{with_others}{BOLD:#}", node.name)?;
                write_node(out, node)?;
            }
            for warning in &failure.warnings {
                wrapped(out, WARN, "  ! ", &format!("{:?}: {}", warning.reason, warning.message))?;
            }
            writeln!(out)?;
        }
        match self.stateful_pods_down {
            0 if self.operator_down => {
                writeln!(out, "{BAD}None of this would happen until the operator runs again.{BAD:#}")
            }
            0 => writeln!(out, "{GOOD}Every stateful pod would come back.{GOOD:#}"),
            pods => writeln!(out, "{BAD}Stateful pods that would stay down: {pods}{BAD:#}"),
        }
    }
}

fn write_node(out: &mut dyn Write, node: &NodeForecast) -> io::Result<()> {
    let fencing = match &node.fencing {
        Fencing::None => "no fencing",
        Fencing::Ready => "fencing ready",
        Fencing::Unchecked => "fencing not checked yet, and assumed to work",
        Fencing::Failing(why) => &format!("fencing fails: {why}"),
    };
    if let Some(policy) = &node.policy {
        wrapped(out, PLAIN, "  Policy:    ", &format!("{policy} ({fencing})"))?;
    }
    if let Some(reason) = node.held {
        let why = match reason {
            Reason::NoPolicy => "No policy selects this node.",
            _ if is_by_choice(reason) => {
                &format!("{reason:?}. The rest is what would happen once the policy acts.")
            }
            _ => &format!("{reason:?}. {}", reason.meaning()),
        };
        wrapped(out, BAD, "  Held:      ", why)?;
    }
    if let Some((time, evidence)) = node.recovery_time.zip(node.evidence) {
        let basis = match evidence {
            Evidence::Assumed => "on a timer, which only assumes that the node is off",
            _ => &format!("on proof by {evidence:?}"),
        };
        wrapped(out, PLAIN, "  Recovery:  ", &format!("in about {time}, {basis}"))?;
    }
    write_pods(out, node)
}

/// Lists the pods that need attention, and counts all pods by fate.
fn write_pods(out: &mut dyn Write, node: &NodeForecast) -> io::Result<()> {
    let mut counts: BTreeMap<Fate, usize> = BTreeMap::new();
    let mut table = Table::default();
    for pod in &node.pods {
        *counts.entry(pod.fate).or_default() += 1;
        let matters = pod.stateful || pod.excluded || pod.fate < Fate::LeftToKubernetes;
        if matters && !matches!(pod.fate, Fate::Moved | Fate::Held) {
            let style = if pod.stateful && pod.stays_down { BAD } else { WARN };
            table.row(style, &[&"  ", &pod.name, &word(pod.fate), &pod.message]);
        }
    }
    let counts: Vec<_> = counts.iter().rev().map(|(fate, count)| format!("{count} {fate:?}")).collect();
    let counts = if counts.is_empty() { "none".to_owned() } else { counts.join(", ") };
    wrapped(out, PLAIN, "  Pods:      ", &counts)?;
    table.write(out)
}
