//! `fence`: asks the operator to stop nodes now, and to recover them on proof.

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::conflict::retry_on_conflict;
use super::fence_methods::{able_to_stop, effect_of, ensure_quorum_without, policies_in_force};
use super::output::{GOOD, PLAIN, WARN, say, say_command};
use super::overrides::{Targets, change_each};
use super::prompt::Prompt;
use crate::api::Time;
use crate::client::{Cluster, Connection};
use crate::model::{FenceRequest, Node, Policy, Purpose};

/// Switch broken nodes off or reset them now, and move their pods once that is proven
#[derive(clap::Args)]
#[command(after_help = "\
This is for a node that still runs, even under a live kubelet. For one that is off, use confirm.
The operator still keeps etcd's quorum and fencing.maxPoweredOff. A request ends with the node's boot,
or after ten minutes. If the command refuses one of the nodes, it asks for none.

Examples:
  node-recovery fence worker-3 --reason 'the container runtime hangs'")]
pub struct Fence {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    prompt: Prompt,
}

impl Fence {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let policies = policies_in_force(&cluster).await?;
        let nodes = self.targets.find(&cluster).await?;
        let mut effects = Vec::new();
        for node in &nodes {
            let effect = effect_on(&cluster, &policies, node).await;
            effects.push(
                effect.with_context(|| {
                    format!("nothing was changed, because {} cannot be fenced", node.name)
                })?,
            );
        }
        for (node, effect) in nodes.iter().zip(effects) {
            say(PLAIN, &format!("{}: {effect}.", node.name))?;
        }
        say(WARN, "Every pod on these machines stops at once, whatever its disruption budget says.")?;
        let limits =
            nodes.iter().filter_map(|node| Policy::governing(&policies, node)?.spec.fencing.as_ref());
        if let Some(limit) = limits.flat_map(|it| usize::try_from(it.max_powered_off)).min()
            && nodes.len() > limit
        {
            say(
                WARN,
                &format!(
                    "At most {limit} are off at once, by fencing.maxPoweredOff. A node whose turn has not come in ten minutes is not fenced."
                ),
            )?;
        }
        let (question, follow_up) = match &nodes[..] {
            [node] => (format!("Fence {}?", node.name), format!("explain {}", node.name)),
            _ => (format!("Fence all {} nodes?", nodes.len()), "status --watch".to_owned()),
        };
        self.prompt.ask(&question)?;

        let user = cluster.user().await.ok().flatten();
        let ask = async |shown: &Node| {
            let request = FenceRequest {
                boot_id: shown.boot_id.clone(),
                user: user.clone(),
                reason: self.targets.reason.clone(),
                ..FenceRequest::default()
            };
            store(&cluster, &shown.name, &request).await
        };
        change_each(&nodes, ask).await?;
        say(GOOD, "The operator has been asked. To follow the recovery:")?;
        Ok(say_command(&format!("node-recovery {follow_up}"))?)
    }
}

async fn effect_on(cluster: &Cluster, policies: &[Policy], node: &Node) -> anyhow::Result<String> {
    let is_proven = node.checkpoint().is_some_and(|it| it.boot_id == node.boot_id && it.proof().is_some());
    ensure!(!is_proven, "there is proof already that it is off or cut off");
    let methods = able_to_stop(cluster, policies, node).await?;
    ensure_quorum_without(cluster, node).await?;
    let stays_off =
        node.may_be_in_maintenance() || node.fenced_boot.as_ref().is_some_and(|it| *it != node.boot_id);
    let method = &methods[0];
    if stays_off && method.abilities().powers_on {
        return Ok(format!(
            "the {} method cuts its power. It stays off, as it is cordoned or was fenced within the hour",
            method.key()
        ));
    }
    Ok(effect_of(method))
}

/// Stores the request with the present time, unless its boot has ended. It takes over the cordon of a request
/// that it replaces.
pub async fn store(cluster: &Cluster, node: &str, request: &FenceRequest) -> anyhow::Result<()> {
    retry_on_conflict(cluster, node, async |node| {
        ensure!(node.boot_id == request.boot_id, "it has rebooted meanwhile");
        let is_fenced = node.request.as_ref().is_some_and(|it| it.purpose == Purpose::Fence);
        ensure!(
            !is_fenced || request.purpose == Purpose::Fence,
            "someone has asked for it to be fenced meanwhile"
        );
        let owns_cordon = node.request.as_ref().is_some_and(|it| it.uncordon);
        let uncordon = owns_cordon || request.uncordon && !node.cordoned;
        let request = FenceRequest { uncordon, time: Time::in_seconds(Timestamp::now()), ..request.clone() };
        Ok(cluster.request_fence(node, &request).await?)
    })
    .await
}
