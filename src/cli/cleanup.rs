//! `cleanup`: removes what the operator left on Nodes, after it has been uninstalled.

use anyhow::ensure;

use super::Exit;
use super::conflict::retry_on_conflict;
use super::output::{BAD, GOOD, PLAIN, WARN, say};
use super::prompt::Prompt;
use crate::client::{Cluster, Connection};
use crate::forecast;
use crate::model::{Change, CheckpointState, Node, Now};
use crate::plan::{Obstacle, Planner, WatchEvent};

/// Remove the operator's taints, annotations and labels from nodes, after an uninstall
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if a node is left tainted. Nobody else's taint is ever removed.

Examples:
  node-recovery cleanup
  node-recovery cleanup --force    # also the nodes that are not safe to release")]
pub struct Cleanup {
    /// Also release the nodes that are not safe to release
    #[arg(long)]
    force: bool,
    /// Exit with 0 even if a node is left tainted, so as not to block an uninstall
    #[arg(long)]
    exit_zero: bool,
    #[command(flatten)]
    prompt: Prompt,
}

impl Cleanup {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<Exit> {
        let cluster = connection.open().await?;
        let (marked, planner) = find_marked_nodes(&cluster).await?;
        let mut chosen = Vec::new();
        let mut force_would_help = false;
        for node in &marked {
            let (name, obstacle) = (&node.name, obstacle(node, &planner));
            match obstacle {
                None => say(PLAIN, &format!("{name}: safe to release."))?,
                Some(why) => say(BAD, &format!("{name}: not safe to release: {why}."))?,
            }
            if node.checkpoint().and_then(|it| it.power_off).is_some_and(|it| !it.only_resets)
                && !node.is_ready()
            {
                let advice = "the operator powered it off, and it has not come back. Switch it on yourself.";
                say(WARN, &format!("{name}: {advice}"))?;
            }
            let needs_force = obstacle.is_some() && node.checkpoint().is_some();
            force_would_help |= needs_force && !self.force;
            chosen.extend((obstacle.is_none() || needs_force && self.force).then_some(node));
        }

        if !chosen.is_empty() {
            let nodes = format!("{} of these nodes", chosen.len());
            self.prompt.ask(&format!("Remove the operator's taints and annotations from {nodes}?"))?;
        }
        let mut released = 0;
        for node in chosen {
            match release(&cluster, node).await {
                Ok(()) => released += 1,
                Err(error) => say(BAD, &format!("{}: cannot release it: {error}", node.name))?,
            }
        }
        let left = marked.len() - released;
        let hint = if force_would_help { "; --force releases them too" } else { "" };
        match (released, left) {
            (0, 0) => say(GOOD, "No node has the operator's taints or annotations.")?,
            (_, 0) => say(GOOD, &format!("Nodes released: {released}."))?,
            _ => say(WARN, &format!("Nodes released: {released}. Left tainted: {left}{hint}."))?,
        }
        Ok(if left == 0 || self.exit_zero { Exit::Success } else { Exit::Findings })
    }
}

/// Returns the nodes that have a taint, annotation or label of ours, and a planner that has been given
/// the heartbeats of those that are back.
async fn find_marked_nodes(cluster: &Cluster) -> anyhow::Result<(Vec<Node>, Planner)> {
    let inventory = cluster.inventory(cluster.policies().await?).await?;
    let nodes: Vec<_> = inventory.nodes.iter().map(|it| it.node.clone()).collect();
    let is_marked = |it: &&Node| {
        it.checkpoint != CheckpointState::None
            || it.has_orphaned_taint()
            || it.release_allowed
            || it.request.is_some()
            || [&it.confirmed_off, &it.fenced_boot, &it.distrusted, &it.proven, &it.seen_on]
                .iter()
                .any(|it| it.is_some())
    };
    let marked: Vec<_> = nodes.iter().filter(is_marked).cloned().collect();
    let back = marked.iter().filter(|it| it.checkpoint().is_some() && it.is_ready());
    let back = back.map(|it| it.name.clone()).collect();

    let mut planner =
        forecast::planner_with(&forecast::Census::of(&inventory), inventory.policies.clone(), nodes, &back);
    for lease in cluster.await_renewals(&back).await? {
        planner.observe(WatchEvent::Leases(Change::Applied(lease)), Now::default().moment);
    }
    planner.plan(Now::default());
    Ok((marked, planner))
}

fn obstacle(node: &Node, planner: &Planner) -> Option<&'static str> {
    if node.has_orphaned_taint() {
        return Some(
            "its noderecovery.dev/recovery annotation was changed, so the taint may be someone else's; \
             remove the taint with kubectl taint",
        );
    }
    if node.checkpoint == CheckpointState::FromLaterRelease {
        return Some(
            "a later version wrote its noderecovery.dev/recovery annotation; run that version's cleanup",
        );
    }
    Some(match planner.obstacle_to_release(&node.name, Now::default())? {
        Obstacle::NotRebooted => "it has not rebooted, so the processes of deleted pods may still run",
        Obstacle::VolumesInUse => "it still has volumes that have moved",
        Obstacle::NotBack => "it is not back",
    })
}

/// Releases the node, as long as its checkpoint is still the one that the user was shown.
async fn release(cluster: &Cluster, shown: &Node) -> anyhow::Result<()> {
    let progress =
        |node: &Node| node.checkpoint().map(|checkpoint| (checkpoint.lease, checkpoint.was_tainted));
    retry_on_conflict(cluster, &shown.name, async |node| {
        let is_as_shown = progress(node).is_none() || progress(node) == progress(shown);
        ensure!(is_as_shown, "a running operator has acted on it meanwhile");
        Ok(cluster.wipe(node).await?)
    })
    .await
}
