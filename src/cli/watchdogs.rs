//! Which nodes are armed, and why the others are not, for `status` and `explain`.

use serde::Serialize;

use crate::api::{Arming, GateStatus, GoDuration};
use crate::client::{ApiError, Cluster};
use crate::model::{Name, Node, Watchdog};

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
    /// A line for each node that has a watchdog or a gate.
    pub async fn of_all(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let watchdogs = unless_absent(cluster.list::<Box<Watchdog>>().await)?;
        let mut nodes = if watchdogs.is_empty() { Vec::new() } else { cluster.list::<Node>().await? };
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let node_of = |name: &Name| nodes.get(nodes.binary_search_by(|node| node.name.cmp(name)).ok()?);
        Ok(watchdogs.iter().filter_map(|watchdog| Self::new(watchdog, node_of(&watchdog.node)?)).collect())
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
