//! What `confirm`, `fence` and `release` share: which nodes they are about, and the record of who ran them.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::node_names;
use crate::api::{Override, OverrideAction, Time};
use crate::client::Cluster;
use crate::model::Node;

#[derive(clap::Args)]
pub struct Targets {
    #[arg(value_name = "NODE", required_unless_present = "selector", value_parser = node_names::parse, add = node_names::completer())]
    pub nodes: Vec<String>,
    /// Nodes by label, such as a rack
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Why, for the record and the post-mortem
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

impl Targets {
    /// Returns each node once, in the order of their names.
    pub async fn find(&self, cluster: &Cluster) -> anyhow::Result<Vec<Node>> {
        let fits = self.reason.as_ref().is_none_or(|reason| reason.chars().count() <= Override::MAX_REASON);
        ensure!(fits, "the reason is longer than {} characters", Override::MAX_REASON);
        let mut nodes = Vec::new();
        if let Some(selector) = &self.selector {
            ensure!(!selector.trim().is_empty(), "the selector is empty, and would match every node");
            nodes = cluster.nodes_labelled(selector).await?;
            ensure!(!nodes.is_empty(), "no node matches {selector}");
        }
        for name in &self.nodes {
            nodes.push(cluster.node(name).await?);
        }
        Ok(BTreeMap::from_iter(nodes.into_iter().map(|node| (node.name.clone(), node)))
            .into_values()
            .collect())
    }

    /// The value of the annotation that says who did this. A name that cannot be found out is left out,
    /// because that must not stop a recovery.
    pub async fn signature(&self, action: OverrideAction, cluster: &Cluster) -> String {
        let (user, time) = (cluster.user().await.ok().flatten(), Some(Time::in_seconds(Timestamp::now())));
        json!(Override { action, user, reason: self.reason.clone(), time }).to_string()
    }
}

/// Changes each node in turn. If one fails, the error says which have been changed.
pub async fn change_each(
    nodes: &[Node],
    mut change: impl AsyncFnMut(&Node) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for (done, node) in nodes.iter().enumerate() {
        change(node).await.with_context(|| match done {
            0 => format!("cannot change {}, so nothing was changed", node.name),
            _ => {
                format!("cannot change {}, and only these were changed: {}", node.name, names(&nodes[..done]))
            }
        })?;
    }
    Ok(())
}

pub fn names(nodes: &[Node]) -> String {
    Vec::from_iter(nodes.iter().map(|node| &*node.name)).join(", ")
}
