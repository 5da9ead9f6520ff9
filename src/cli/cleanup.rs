use std::collections::BTreeSet;

use super::{
    Connection, Exit,
    output::{BAD, GOOD, PLAIN, WARN, say},
    prompt::Prompt,
};
use crate::{
    cluster::Cluster,
    forecast,
    model::{CheckpointState, Name, Node, Now},
    plan::{Change, Failure, NodePatch, Obstacle, Outcome, Planner, WatchEvent},
};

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
        let (marked, planner) = survey(&cluster).await?;
        let mut chosen = Vec::new();
        let mut force_would_help = false;
        for node in &marked {
            let (name, obstacle) = (&node.name, obstacle(node, &planner));
            match obstacle {
                None => say(PLAIN, &format!("{name}: safe to release."))?,
                Some(why) => say(BAD, &format!("{name}: not safe to release: {why}."))?,
            }
            if node.checkpoint().is_some_and(|checkpoint| checkpoint.power_off.is_some()) && !node.is_ready()
            {
                say(
                    WARN,
                    &format!(
                        "{name}: the operator powered it off, and it has not come back. Switch it on yourself."
                    ),
                )?;
            }
            let needs_force = obstacle.is_some() && node.checkpoint().is_some();
            force_would_help |= needs_force && !self.force;
            chosen.extend((obstacle.is_none() || needs_force && self.force).then_some(node));
        }

        if !chosen.is_empty() {
            self.prompt.ask(&format!("Remove what is ours from {} of these nodes?", chosen.len()))?;
        }
        let mut released = 0;
        for node in chosen {
            match release(&cluster, node).await {
                Ok(()) => released += 1,
                Err(error) => say(BAD, &format!("{}: cannot release it: {error}", node.name))?,
            }
        }
        let left = marked.len() - released;
        match (released, left) {
            (0, 0) => say(GOOD, "No node carries anything of ours.")?,
            (released, 0) => say(GOOD, &format!("Nodes released: {released}."))?,
            (released, _) if !force_would_help => {
                say(WARN, &format!("Nodes released: {released}. Left tainted: {left}."))?
            }
            (released, _) => say(
                WARN,
                &format!("Nodes released: {released}. Left tainted: {left}; --force releases them too."),
            )?,
        }
        Ok(if left == 0 || self.exit_zero { Exit::Success } else { Exit::Findings })
    }
}

/// The nodes that carry something of ours, and a planner that has listened to them for life.
async fn survey(cluster: &Cluster) -> anyhow::Result<(Vec<Node>, Planner)> {
    let inventory = cluster.inventory().await?;
    let nodes: Vec<_> = inventory.hosts.iter().map(|host| host.node.clone()).collect();
    let is_marked = |it: &&Node| {
        it.checkpoint != CheckpointState::None
            || it.has_orphaned_taint()
            || it.release_allowed
            || [&it.confirmed_off, &it.fenced_boot, &it.distrusted, &it.seen_on].iter().any(|it| it.is_some())
    };
    let marked: Vec<_> = nodes.iter().filter(is_marked).cloned().collect();
    let back: BTreeSet<Name> = marked
        .iter()
        .filter(|it| it.checkpoint().is_some() && it.is_ready())
        .map(|it| it.name.clone())
        .collect();

    let mut planner = forecast::planner_shown(&inventory, inventory.policies.clone(), nodes, &back);
    for lease in cluster.await_renewals(&back).await? {
        planner.observe(WatchEvent::Leases(Change::Applied(lease)), Now::default().moment);
    }
    planner.plan(Now::default());
    Ok((marked, planner))
}

fn obstacle(node: &Node, planner: &Planner) -> Option<&'static str> {
    if node.has_orphaned_taint() {
        return Some(
            "its checkpoint was changed, so its taint cannot be shown to be ours; remove it with kubectl taint",
        );
    }
    if node.checkpoint == CheckpointState::FromLaterRelease {
        return Some("a later release wrote its checkpoint; run that release's cleanup");
    }
    Some(match planner.obstacle_to_release(&node.name, Now::default())? {
        Obstacle::NotRebooted => "it has not rebooted, so the processes of deleted pods may still run",
        Obstacle::VolumesInUse => "it still has volumes that have moved",
        Obstacle::NotBack => "it is not back",
    })
}

/// Tries again if the Node changes meanwhile, as long as its checkpoint is the one that was judged.
async fn release(cluster: &Cluster, judged: &Node) -> anyhow::Result<()> {
    let verdict =
        |node: &Node| node.checkpoint().map(|checkpoint| (checkpoint.lease, checkpoint.was_tainted));
    for _ in 0..5 {
        let node = cluster.node(&judged.name).await?;
        if node.checkpoint().is_some() && verdict(&node) != verdict(judged) {
            anyhow::bail!("a running operator has acted on it meanwhile");
        }
        match cluster.write_checkpoint(&node.name, &NodePatch::wiping(&node)).await {
            Outcome::Failed(Failure::Conflict) => {}
            Outcome::Failed(Failure::Error { message, .. }) => anyhow::bail!(message),
            _ => return Ok(()),
        }
    }
    anyhow::bail!("it keeps changing")
}
