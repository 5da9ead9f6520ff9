//! `preflight`: prints the forecast of what would happen if some nodes died now.

mod page;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use serde::Serialize;

use super::operator::Operator;
use super::output::Output;
use super::{Exit, node_names};
use crate::client::{ApiError, Cluster, Connection};
use crate::forecast::{Census, Forecast, Remark, RemarkKind};
use crate::manifest;
use crate::model::{Inventory, Name, Policy, Unread};

const WITH_THE_DEFAULTS: &str = "The operator is not installed, so nothing is recovered now. This forecast is for a policy \
    with every default. For one that fits this cluster, run: node-recovery init | node-recovery preflight -f -";
const WITH_ITS_AGENTS: &str =
    "The operator is not installed. This forecast assumes that it is, with any agents that the policy needs.";

/// Show what would happen if nodes died now. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if a stateful pod would or might stay down, or if the operator does not run and no file is tried.

Examples:
  node-recovery preflight                       # each node in turn
  node-recovery preflight worker-1 worker-2     # these two together
  node-recovery preflight -l topology.kubernetes.io/zone=a
  node-recovery preflight -f policies/          # with policies that are not applied yet")]
pub struct Preflight {
    /// Nodes that die together [default: each node in turn]
    #[arg(value_name = "NODE", value_parser = node_names::parse, add = node_names::completer())]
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
    /// The notes that are about no one failure.
    notes: Vec<Remark>,
    stateful_pods_down: usize,
    operator_down: bool,
}

impl Preflight {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<Exit> {
        let tried =
            if self.filename.is_empty() { Vec::new() } else { manifest::read_policies(&self.filename)? };
        let config = connection.config().await?;
        let cluster = Cluster::new(config.clone())?;
        let operator_down = Operator::warn_if_down(&cluster, self.output.is_for_people()).await?;
        let (policies, is_installed) = match cluster.policies().await {
            Err(ApiError::NoCrd) if tried.is_empty() => {
                (vec![Policy { name: "default".into(), ..Policy::default() }], false)
            }
            Err(ApiError::NoCrd) => (Vec::new(), false),
            policies => (policies?, true),
        };
        let mut inventory = cluster.inventory(policies).await?;
        inventory.survey = cluster.survey().await;
        if !is_installed {
            inventory.survey.watchdogs = None;
        }
        tried.iter().for_each(|policy| try_policy(&mut inventory, policy.clone()));
        let failures = self.failures(&cluster, &inventory).await?;
        let unchecked = if is_installed {
            try_taints(&cluster, config, &mut inventory, &failures).await.err().map(|why| {
                let text = format!("It is not known whether admission lets the operator taint nodes: {why}.");
                Remark::new(RemarkKind::TaintUnchecked, &text)
            })
        } else {
            Some(Remark::new(
                RemarkKind::NotInstalled,
                if tried.is_empty() { WITH_THE_DEFAULTS } else { WITH_ITS_AGENTS },
            ))
        };

        let census = Census::of(&inventory);
        let unread = inventory.survey.unread.iter().map(|Unread { kind, assumption, error }| {
            let text =
                format!("{kind} could not be listed, so this forecast assumes that {assumption}: {error}.");
            Remark::new(RemarkKind::ListUnread, &text)
        });
        let unused = tried.iter().filter_map(|policy| unused(policy, &census));
        let notes = unused.chain(unchecked).chain(unread).collect();
        let failures = Vec::from_iter(failures.iter().map(|dead| Forecast::of(&census, dead)));
        let stateful_pods_down = failures.iter().map(Forecast::stateful_pods_down).sum();
        let findings = Findings { failures, notes, stateful_pods_down, operator_down };
        self.output.print(&findings, |out| page::write(out, &findings))?;
        let has_warnings = findings.failures.iter().any(|failure| !failure.warnings.is_empty());
        let fails = stateful_pods_down > 0
            || (operator_down || !is_installed) && self.filename.is_empty()
            || self.strict && has_warnings;
        Ok(if fails { Exit::Findings } else { Exit::Success })
    }

    /// The sets of nodes that die together.
    async fn failures(
        &self,
        cluster: &Cluster,
        inventory: &Inventory,
    ) -> anyhow::Result<Vec<BTreeSet<Name>>> {
        let mut together: BTreeSet<Name> = self.nodes.iter().map(|node| node.as_str().into()).collect();
        if let Some(selector) = &self.selector {
            let selected = cluster.nodes_labelled(selector).await?;
            ensure!(!selected.is_empty(), "no node matches {selector}");
            together.extend(selected.into_iter().map(|node| node.name));
        }
        let all: BTreeSet<_> = inventory.nodes.iter().map(|it| it.node.name.clone()).collect();
        if let Some(unknown) = together.difference(&all).next() {
            bail!("there is no node {:?}", &**unknown);
        }
        Ok(if together.is_empty() {
            all.into_iter().map(|node| [node].into()).collect()
        } else {
            vec![together]
        })
    }
}

/// Applying the file would not end a pause or fix a BMC, so what is known of those is kept.
fn try_policy(inventory: &mut Inventory, mut policy: Policy) {
    for applied in inventory.policies.extract_if(.., |applied| applied.name == policy.name) {
        policy.paused = policy.paused.or(applied.paused);
        if applied.spec.fencing == policy.spec.fencing {
            policy.status = applied.status;
        }
    }
    inventory.policies.push(policy);
}

/// Says so if a policy from a file would govern none of the nodes that it selects, or only some.
fn unused(tried: &Policy, census: &Census) -> Option<Remark> {
    let selected = || census.hosts.iter().filter(|host| tried.selects(host.node));
    let rivals = Vec::from_iter(selected().filter_map(|it| it.policy).filter(|it| it.name != tried.name));
    let text = match (rivals.first(), selected().count()) {
        (_, 0) => format!("Policy {} selects no node, so this forecast does not use it.", tried.name),
        (None, _) => return None,
        (Some(rival), selected) => format!(
            "Policy {} is not used for {} of the {selected} nodes that it selects, because another, such as {}, \
             takes precedence. Raise its priority, or give it that policy's name to try it in its place.",
            tried.name,
            rivals.len(),
            rival.name
        ),
    };
    Some(Remark::new(RemarkKind::PolicyUnused, &text))
}

/// Makes the dry runs as the operator's service account, since admission often depends on who asks.
async fn try_taints(
    cluster: &Cluster,
    mut config: kube::Config,
    inventory: &mut Inventory,
    failures: &[BTreeSet<Name>],
) -> anyhow::Result<()> {
    let Some(account) = cluster.operator_account().await? else { bail!("its Deployment was not found") };
    (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(account), None);
    let as_operator = Cluster::new(config)?;
    // Otherwise a refusal to impersonate would look like a refusal of the taint.
    as_operator.user().await?;

    let dead: BTreeSet<_> = failures.iter().flatten().cloned().collect();
    let nodes = inventory.nodes.iter().map(|it| &it.node).filter(|node| dead.contains(&node.name));
    let governed = nodes.filter(|node| Policy::governing(&inventory.policies, node).is_some());
    inventory.survey.taint_refusals = as_operator.taint_refusals(governed.collect()).await?;
    Ok(())
}
