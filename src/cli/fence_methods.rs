//! Whether the operator could fence a node now, for `fence` and `drill`. It makes these checks too, but would
//! only hold the request.

use anyhow::{Context, bail, ensure};

use super::operator::Operator;
use crate::api::{Arming, Method};
use crate::client::Cluster;
use crate::model::{MethodId, Node, Policy, Restraint, control_plane_survives};

/// The policies, unless no operator is there to act on a request.
pub async fn policies_in_force(cluster: &Cluster) -> anyhow::Result<Vec<Policy>> {
    let policies = cluster.policies().await?;
    ensure!(
        !Operator::warn_if_down(cluster, true).await?,
        "nothing was changed, because only the operator can fence"
    );
    Ok(policies)
}

/// The methods that could stop the node, in the policy's order. There is at least one.
pub async fn able_to_stop(
    cluster: &Cluster,
    policies: &[Policy],
    node: &Node,
) -> anyhow::Result<Vec<Method>> {
    let policy = Policy::governing(policies, node).context("no policy selects it")?;
    let name = &policy.name;
    match policy.restraints(node).next() {
        Some(Restraint::Excluded) => bail!("it is excluded by a label or an annotation"),
        Some(Restraint::Stalled) => bail!("its policy {name} is invalid"),
        Some(Restraint::Suspended) => bail!("its policy {name} is paused or suspended"),
        Some(Restraint::Observe) => bail!("its policy {name} only observes. Set mode: Enforce"),
        None => {
            ensure!(!node.has_foreign_taint(), "it has an out-of-service taint that is not the operator's")
        }
    }
    ensure!(
        policy.spec.fencing.as_ref().is_none_or(|it| it.max_powered_off > 0),
        "its policy {name} has maxPoweredOff: 0"
    );
    let (mut able, mut problems) = (Vec::new(), Vec::new());
    for method in policy.methods_for(node).filter(|method| method.abilities().powers_off) {
        match problem(cluster, policy, node, &method).await? {
            Some(problem) => problems.push(format!(" {}: {problem}.", method.key())),
            None => able.push(method),
        }
    }
    ensure!(
        !able.is_empty(),
        "no fence method of its policy {name} can switch it off or reset it.{}",
        problems.concat()
    );
    Ok(able)
}

async fn problem(
    cluster: &Cluster,
    policy: &Policy,
    node: &Node,
    method: &Method,
) -> anyhow::Result<Option<String>> {
    let mut reported = policy.status.fencing_problems.iter();
    if let Some(problem) = reported.find(|it| *it.node == *node.name && it.method == Some(method.evidence()))
    {
        return Ok(Some(problem.message.trim_end_matches('.').to_owned()));
    }
    if MethodId::of(method, node).entry_in(node.distrusted.as_ref()).is_some() {
        return Ok(Some("it is distrusted".to_owned()));
    }
    if method.self_fence().is_none() {
        return Ok(None);
    }
    let arming = cluster.watchdog(&node.name).await?.map_or(Arming::NoAgent, |it| it.arming(&node.boot_id).0);
    // The request arms a cordoned node again.
    Ok((!matches!(arming, Arming::Armed | Arming::Cordoned)).then(|| format!("it is not armed ({arming:?})")))
}

/// The operator fences members of the control plane one after another, so each is judged by itself.
pub async fn ensure_quorum_without(cluster: &Cluster, node: &Node) -> anyhow::Result<()> {
    if node.is_control_plane() {
        let nodes = cluster.list::<Node>().await?;
        let is_up = |other: &Node| other.uid != node.uid && other.is_ready() && other.checkpoint().is_none();
        ensure!(
            control_plane_survives(nodes.iter().map(|other| (other, is_up(other)))),
            "the control plane would lose its quorum"
        );
    }
    Ok(())
}

/// What the method does to the machine, as a clause.
pub fn effect_of(method: &Method) -> String {
    let (key, abilities) = (method.key(), method.abilities());
    match (abilities.only_resets, abilities.powers_on) {
        (true, _) => format!("its {key} reboots it, with no shutdown"),
        (false, true) => {
            format!("the {key} method cuts its power, and switches it on again once its pods have moved")
        }
        (false, false) => format!("the {key} method cuts its power, and YOU must switch it on again"),
    }
}
