//! Which nodes are armed, and why the others are not, for `status` and `explain`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::api::{Arming, Evidence, FencingProblem, GateStatus, GoDuration, keys};
use crate::client::{ApiError, Cluster};
use crate::model::{Name, Node, Policy, Watchdog};

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchdogLine {
    pub node: Name,
    pub armed: bool,
    pub reason: Arming,
    pub message: String,
    pub longest_isolation: Option<GoDuration>,
    pub would_have_reset: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateStatus>,
}

impl WatchdogLine {
    pub async fn list(cluster: &Cluster) -> Result<Vec<Watchdog>, ApiError> {
        Ok(unless_absent(cluster.list::<Box<Watchdog>>().await)?.into_iter().map(|it| *it).collect())
    }

    /// The Nodes that may have rebooted or failed since their agents last wrote. Listing all of them would take
    /// longer than the rest of `status` together, so this relies on what the operator has reported.
    pub async fn nodes_in_doubt(
        cluster: &Cluster,
        watchdogs: &[Watchdog],
        policies: &[Policy],
    ) -> Result<Vec<Node>, ApiError> {
        if watchdogs.is_empty() {
            return Ok(Vec::new());
        }
        let problems = policies.iter().flat_map(|policy| &policy.status.fencing_problems);
        let is_about_an_agent = |it: &&FencingProblem| it.method.is_some_and(Evidence::is_self_fence);
        if problems.filter(is_about_an_agent).any(|it| it.message.contains(Arming::NoAgent.meaning())) {
            return cluster.list().await;
        }
        cluster.nodes_labelled(keys::SEAL).await
    }

    /// A line for each node that has a watchdog or a gate. An agent whose Node is not among these is believed.
    pub fn of_all(watchdogs: &[Watchdog], nodes: &[Node]) -> Vec<Self> {
        let nodes = BTreeMap::from_iter(nodes.iter().map(|node| (&node.name, node)));
        let line = |watchdog: &Watchdog| match nodes.get(&watchdog.node) {
            Some(node) => Self::new(watchdog, node),
            None => {
                let boot_id = watchdog.status.boot_id.as_deref().unwrap_or_default().into();
                Self::new(watchdog, &Node { name: watchdog.node.clone(), boot_id, ..Node::default() })
            }
        };
        watchdogs.iter().filter_map(line).collect()
    }

    pub async fn of(cluster: &Cluster, node: &Node) -> Result<Option<Self>, ApiError> {
        Ok(unless_absent(cluster.watchdog(&node.name).await)?.and_then(|watchdog| Self::new(&watchdog, node)))
    }

    fn new(watchdog: &Watchdog, node: &Node) -> Option<Self> {
        let ((reason, message), armed) =
            (watchdog.arming(&node.boot_id), watchdog.is_armed_for(&node.boot_id));
        let is_proven_off =
            node.checkpoint().is_some_and(|it| it.boot_id == node.boot_id && it.proof().is_some());
        let message = if watchdog.is_closed_for_good(&node.boot_id) {
            "Its gate is closed until it reboots. It is cut off, and may still be on."
        } else if armed && is_proven_off {
            "That is its last report, from before the node failed."
        } else {
            message
        };
        (armed || watchdog.spec.isolation_timeout.is_some()).then(|| Self {
            node: node.name.clone(),
            armed,
            reason,
            message: message.to_owned(),
            longest_isolation: watchdog.status.longest_isolation,
            would_have_reset: watchdog.status.would_have_reset,
            gate: watchdog
                .spec
                .gate
                .as_ref()
                .map(|_| watchdog.status.gate.as_deref().cloned().unwrap_or_default()),
        })
    }

    /// What the node's gate has done or would have done, if it has ever closed.
    pub fn closures(&self) -> Option<String> {
        let gate = self.gate.as_ref()?;
        let mut text = format!("Closures: {}, the longest for {}.", gate.closures, gate.longest_closure?);
        if !gate.stopped.is_empty() {
            text += &format!(" Traffic that did not pass: {}.", gate.stopped.join(", "));
        }
        Some(text)
    }

    pub fn sentence(&self) -> String {
        match self.armed {
            true => format!("Armed. {}", self.message),
            false => format!("Not armed ({:?}). {}", self.reason, self.message),
        }
    }
}

/// The CRD is there only with the agents, and a role that was written before them does not cover it.
fn unless_absent<T: Default>(answer: Result<T, ApiError>) -> Result<T, ApiError> {
    match answer {
        Err(ApiError::Refused { code: 403 | 404, .. } | ApiError::NotAboutObject { code: 404, .. }) => {
            Ok(T::default())
        }
        answer => answer,
    }
}
