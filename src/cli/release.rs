//! `release`: gives a person's permission to remove nodes' taints without the usual checks.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use super::conflict::retry_on_conflict;
use super::operator::Operator;
use super::output::{BAD, GOOD, PLAIN, say};
use super::overrides::{Targets, change_each, names};
use super::prompt::Prompt;
use crate::api::{OverrideAction, Phase, WarningReason, keys};
use crate::client::{Cluster, Connection};
use crate::model::Node;

/// Put returned nodes back into service now, skipping the checks that they are waiting for
#[derive(clap::Args)]
#[command(after_help = "\
The operator removes its taint once the node renews its Lease.

Examples:
  node-recovery release worker-3
  node-recovery release -l example.com/rack=r12 --reason 'disks checked'")]
pub struct Release {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    prompt: Prompt,
}

impl Release {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        Operator::warn_if_down(&cluster, true).await?;
        let found = self.targets.find(&cluster).await?;
        let (nodes, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|node| node.checkpoint().is_some());
        if let Some(named) = others.iter().find(|node| self.targets.nodes.contains(&node.name.to_string())) {
            bail!("{} has no taint of ours to take off", named.name);
        }
        ensure!(!nodes.is_empty(), "none of these nodes has a taint of ours to take off");
        if !others.is_empty() {
            say(PLAIN, &format!("Left out, as they have no taint of ours: {}", names(&others)))?;
        }
        show_outlook(&cluster, &nodes).await?;
        self.prompt.ask(&match &nodes[..] {
            [node] => format!("Release {}?", node.name),
            _ => format!("Release all {} nodes?", nodes.len()),
        })?;

        let signature = self.targets.signature(OverrideAction::Release, &cluster).await;
        change_each(&nodes, async |shown| allow_release(&cluster, shown, &signature).await).await?;
        Ok(say(GOOD, &format!("{} may be released.", names(&nodes)))?)
    }
}

/// The permission holds only for the recovery that the user was shown.
async fn allow_release(cluster: &Cluster, shown: &Node, signature: &str) -> anyhow::Result<()> {
    let recovery = |node: &Node| node.checkpoint().map(|it| (it.node.clone(), it.lease));
    retry_on_conflict(cluster, &shown.name, async |node| {
        // A node that has been released meanwhile needs nothing more.
        if recovery(node).is_none() {
            return Ok(());
        }
        ensure!(recovery(node) == recovery(shown), "its recovery has moved on meanwhile");
        let annotations = [(keys::RELEASE, Some("true")), (keys::RELEASED_BY, Some(signature))];
        Ok(cluster.annotate::<Node>(&node.name, Some(node.version), &annotations).await?)
    })
    .await
}

async fn show_outlook(cluster: &Cluster, nodes: &[Node]) -> anyhow::Result<()> {
    let records = cluster.records().await?;
    let (mut by_wait, mut by_warning) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for node in nodes {
        let open =
            records.iter().find(|(spec, status)| *spec.node_uid == *node.uid && status.ended_at.is_none());
        let wait =
            open.filter(|(_, status)| status.phase == Phase::Releasing).map(|(_, status)| status.reason);
        by_wait.entry(wait).or_default().push(node.clone());
        let warnings = open.into_iter().flat_map(|(_, status)| &status.warnings);
        for warning in warnings.filter(|it| it.reason != WarningReason::NotServing) {
            by_warning.entry(&warning.message).or_default().push(node.clone());
        }
    }
    for (wait, nodes) in by_wait {
        let outlook = match wait {
            Some(reason) => &format!("Back and waiting ({reason:?}), so the taint will come off now"),
            None => "Not back, so the taint will come off at the first heartbeat, with no checks",
        };
        say(PLAIN, &format!("{outlook}: {}", names(&nodes)))?;
    }
    Ok(by_warning
        .iter()
        .try_for_each(|(warning, nodes)| say(BAD, &format!("{}: {warning}", names(nodes))))?)
}
