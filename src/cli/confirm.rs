//! `confirm`: records a person's confirmation that nodes are off, which counts as proof.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

use super::operator::Operator;
use super::output::{BAD, GOOD, PLAIN, WARN, say, say_command};
use super::overrides::{Targets, change_each, names};
use super::prompt::Prompt;
use crate::api::{OverrideAction, keys};
use crate::client::{Cluster, Connection};
use crate::forecast::{Census, Devices, Rehearsal};
use crate::model::{Inventory, Node, Policy, Readiness};
use crate::plan::is_stateful;
use crate::report::some_of;

/// More pods than this would push the question off the screen.
const MAX_NAMED: usize = 40;

/// Confirm that nodes are switched off, so that they are recovered at once
#[derive(clap::Args)]
#[command(after_help = "\
A confirmation counts as proof for the current boot, until the node renews its Lease again.
The node is then recovered even if more nodes are down than limits.maxUnhealthy allows.
If any of the nodes is alive, or a fence method says that its machine is on, none is confirmed.

Examples:
  node-recovery confirm worker-3
  node-recovery confirm -l example.com/rack=r12 --reason 'both PDUs are dark'")]
pub struct Confirm {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    prompt: Prompt,
}

impl Confirm {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let is_operator_down = Operator::warn_if_down(&cluster, true).await?;
        let nodes = self.targets.find(&cluster).await?;
        ensure_silent(&cluster, &nodes).await?;
        // The operator makes these checks too, so a list that fails must not keep a person from confirming.
        if let Ok(policies) = cluster.policies().await {
            ensure_governed(&policies, &nodes)?;
            if !is_operator_down {
                ensure_not_known_to_run(&cluster, &policies, &nodes).await?;
            }
        }
        match async { cluster.inventory(cluster.policies().await?).await }.await {
            Ok(inventory) => show_outlook(inventory, &nodes)?,
            Err(error) => say(WARN, &format!("Cannot show which pods would be deleted: {error}"))?,
        }
        say(BAD, "If a machine is still running, two pods may write the same data.")?;
        let (question, follow_up) = match &nodes[..] {
            [node] => (format!("Is {} switched off?", node.name), format!("explain {}", node.name)),
            _ => (format!("Are all {} machines switched off?", nodes.len()), "status --watch".to_owned()),
        };
        self.prompt.ask(&question)?;

        let signature = self.targets.signature(OverrideAction::Confirm, &cluster).await;
        // The value is the boot ID, so the annotation is ignored if the node has rebooted meanwhile.
        let confirm = async |node: &Node| {
            let annotations =
                [(keys::CONFIRMED_OFF, Some(&*node.boot_id)), (keys::CONFIRMED_BY, Some(&*signature))];
            Ok(cluster.annotate::<Node>(&node.name, None, &annotations).await?)
        };
        change_each(&nodes, confirm).await?;
        say(GOOD, "Confirmed. To follow the recovery:")?;
        Ok(say_command(&format!("node-recovery {follow_up}"))?)
    }
}

async fn ensure_silent(cluster: &Cluster, nodes: &[Node]) -> anyhow::Result<()> {
    // Kubernetes marks a node Ready only some time after its kubelet is back.
    let renewing = cluster.nodes_with_fresh_leases().await.unwrap_or_default();
    let may_be_alive = |node: &&Node| node.ready != Readiness::Unknown || renewing.contains(&node.name);
    let doubtful = Vec::from_iter(nodes.iter().filter(may_be_alive).cloned());
    if doubtful.is_empty() {
        return Ok(());
    }
    say(PLAIN, &format!("{} may still be alive. Watching for a heartbeat...", names(&doubtful)))?;
    let renewals = cluster.await_renewals(&doubtful.into_iter().map(|node| node.name).collect()).await?;
    let alive = Vec::from_iter(renewals.iter().map(|lease| &*lease.node)).join(", ");
    ensure!(
        alive.is_empty(),
        "nothing was changed, because {alive} is not off: its kubelet renews its Lease"
    );
    Ok(())
}

fn ensure_governed(policies: &[Policy], nodes: &[Node]) -> anyhow::Result<()> {
    match nodes.iter().find(|node| Policy::governing(policies, node).is_none()) {
        Some(node) => bail!("no policy selects {}, so confirming would do nothing", node.name),
        None => Ok(()),
    }
}

/// A policy's status lists only so many nodes, and a node has a record only once it is due. So both are read.
async fn ensure_not_known_to_run(
    cluster: &Cluster,
    policies: &[Policy],
    nodes: &[Node],
) -> anyhow::Result<()> {
    let records = cluster.records().await.unwrap_or_default();
    for node in nodes {
        let listed =
            policies.iter().flat_map(|policy| &policy.status.nodes).filter(|it| *it.name == *node.name);
        let recorded =
            records.iter().filter(|(spec, status)| *spec.node_uid == *node.uid && status.ended_at.is_none());
        let mut details = listed.flat_map(|it| &it.detail).chain(recorded.flat_map(|(_, it)| &it.detail));
        if let Some(detail) = details.find(|detail| detail.cannot_be_confirmed) {
            let advice = if detail.can_be_fenced {
                format!(" To stop it: node-recovery fence {}", node.name)
            } else {
                String::new()
            };
            bail!("nothing was changed, because {} is not off. {}{advice}", node.name, detail.message);
        }
    }
    Ok(())
}

fn show_outlook(mut inventory: Inventory, nodes: &[Node]) -> anyhow::Result<()> {
    for listed in inventory.nodes.iter_mut().filter(|it| nodes.iter().any(|node| node.uid == it.node.uid)) {
        listed.node.confirmed_off = Some(listed.node.boot_id.clone());
    }
    let (census, dead) =
        (Census::of(&inventory), BTreeSet::from_iter(nodes.iter().map(|it| it.name.clone())));
    let rehearsal = Rehearsal::of(&census, &dead, Devices::Answer);
    for name in &dead {
        if let Some(reason) = rehearsal.hold(name) {
            say(WARN, &format!("{name} will still be held ({reason:?}), until that ends."))?;
        }
    }
    let pods = dead.iter().flat_map(|node| census.pods_on(node)).map(|it| (&it.pod, rehearsal.treatment(it)));
    let deleted = pods.filter(|(_, treatment)| treatment.deletes());
    let (stateful, others): (Vec<_>, Vec<_>) =
        deleted.partition(|(pod, treatment)| is_stateful(pod, *treatment));
    say(PLAIN, &format!("To be tainted out-of-service, with their volumes detached: {}", names(nodes)))?;
    for (kind, pods) in [("Stateful", stateful), ("Other", others)] {
        let names = Vec::from_iter(pods.iter().map(|(pod, _)| &*pod.name));
        let listed = match names.len() {
            0 => "none".to_owned(),
            1..=MAX_NAMED => names.join(", "),
            _ => some_of(&names, str::to_owned),
        };
        say(PLAIN, &format!("{kind} pods to be deleted: {listed}"))?;
    }
    Ok(())
}
