//! What a drill does to a node's pods: it evicts them, or with `--live` checks that their budgets allow their loss.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::steps::Steps;
use crate::cli::fence;
use crate::client::Cluster;
use crate::model::{Deletion, FenceRequest, Node, Pod, Purpose};
use crate::report::some_of;

/// The operator ends a drain's request after a minute, in case the command has been killed.
const RENEW_EVERY: Duration = Duration::from_secs(15);
const EVICT_EVERY: Duration = Duration::from_secs(1);

/// Says what would happen to the pods, or why the drill must not begin.
pub async fn outlook(cluster: &Cluster, node: &Node, is_live: bool) -> anyhow::Result<String> {
    let pods = movable_pods(cluster, node).await?;
    let bare = Vec::from_iter(pods.iter().filter(|pod| pod.owner.is_none()));
    ensure!(bare.is_empty(), "nothing would replace {}, which has no controller", names(&bare));
    let listed = if pods.is_empty() { "none".to_owned() } else { names(&Vec::from_iter(&pods)) };
    if !is_live {
        return Ok(format!(
            "{} is cordoned, and these pods are evicted, which empties their emptyDir volumes: {listed}.",
            node.name
        ));
    }
    ensure_budgets_allow_a_cut(cluster, node).await?;
    Ok(format!("{} is not drained, so these pods stop without warning: {listed}.", node.name))
}

/// For the pods that are on the node now, which even after a drain may be some.
pub async fn ensure_budgets_allow_a_cut(cluster: &Cluster, node: &Node) -> anyhow::Result<()> {
    let pods = movable_pods(cluster, node).await?;
    for budget in cluster.disruption_budgets().await? {
        let covered = Vec::from_iter(pods.iter().filter(|pod| budget.covers(pod) && !pod.pending));
        let (name, allowed) = (&budget.name, budget.disruptions_allowed);
        ensure!(
            covered.len() <= allowed,
            "the disruption budget {name} allows {allowed} disruptions, and covers {}",
            names(&covered)
        );
    }
    Ok(())
}

pub async fn drain(
    cluster: &Cluster,
    node: &Node,
    request: &FenceRequest,
    steps: &mut Steps,
) -> anyhow::Result<()> {
    let request = FenceRequest { purpose: Purpose::Drain, ..request.clone() };
    let (mut renewed_at, mut at_first, mut refusals) = (None::<Instant>, None, BTreeMap::new());
    loop {
        if renewed_at.is_none_or(|at| at.elapsed() >= RENEW_EVERY) {
            fence::store(cluster, &node.name, &request).await?;
            renewed_at = Some(Instant::now());
        }
        let mut pods = movable_pods(cluster, node).await?;
        // A replacement that tolerates the cordon may land here again, and evicting that would never end.
        let first =
            at_first.get_or_insert_with(|| BTreeSet::from_iter(pods.iter().map(|pod| pod.uid.clone())));
        pods.retain(|pod| first.contains(&pod.uid));
        if pods.is_empty() {
            return Ok(steps.end("Drain", &format!("{} is cordoned and drained.", node.name))?);
        }
        refusals.retain(|_, at: &mut Instant| at.elapsed() < EVICT_EVERY);
        for pod in pods.iter().filter(|pod| pod.deletion == Deletion::None) {
            if refusals.contains_key(&pod.name) {
                continue;
            }
            match cluster.evict(pod).await {
                Err(error) if error.code() == Some(429) => {
                    _ = refusals.insert(pod.name.clone(), Instant::now())
                }
                evicted => evicted.with_context(|| format!("cannot evict {}", pod.name))?,
            }
        }
        match Vec::from_iter(pods.iter().filter(|pod| refusals.contains_key(&pod.name)))[..] {
            [] => steps.waits("Waiting for the evicted pods to end.")?,
            ref refused => steps.waits(&format!(
                "A disruption budget does not yet allow the eviction of {}.",
                names(refused)
            ))?,
        }
        steps.pause().await?;
    }
}

async fn movable_pods(cluster: &Cluster, node: &Node) -> anyhow::Result<Vec<Pod>> {
    let mut pods = cluster.pods_on(&node.name).await?;
    pods.retain(|pod| !pod.finished && !pod.mirror && !pod.is_owned_by("DaemonSet"));
    Ok(pods)
}

fn names(pods: &[&Pod]) -> String {
    some_of(&Vec::from_iter(pods.iter().map(|pod| &*pod.name)), str::to_owned)
}
