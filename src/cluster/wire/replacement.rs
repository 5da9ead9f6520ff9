//! Pods that may be replacements, and the workloads that want them.

use serde::Deserialize;
use serde_json::Result;

use super::Condition;
use super::mounts::ClaimSource;
use crate::api::{Time, Wait};
use crate::client::{FromApiObject, Ignored, Metadata, qualified};
use crate::model::{Demand, Name, Owner, Pod, PossibleReplacement};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_name: Option<Name>,
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
}

impl FromApiObject for PossibleReplacement {
    const GROUP: &str = Pod::GROUP;
    const PLURAL: &str = Pod::PLURAL;
    type Annotations = Ignored;
    type Spec = Spec;
    type Status = Status;

    fn read(metadata: Metadata<Ignored>, spec: Spec, status: Status) -> Result<Self> {
        let time = |text: Option<&str>| text?.parse().ok().map(Time);
        let ready = status.condition("Ready", "True");
        let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        Ok(Self {
            name: qualified(&metadata.namespace, &metadata.name),
            owner: metadata.controller(),
            claims: claims.map(|source| qualified(&metadata.namespace, &source.claim_name)).collect(),
            node: spec.node_name,
            created: time(metadata.creation_timestamp.as_deref()),
            is_ending: metadata.deletion_timestamp.is_some()
                || matches!(&*status.phase, "Failed" | "Succeeded"),
            is_ready: ready.is_some(),
            ready_since: ready.and_then(|it| time(it.last_transition_time.as_deref())),
            wait: status.wait(),
            uid: metadata.uid,
        })
    }
}

impl Status {
    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == kind && it.status == status)
    }

    /// A container's own message is left out, because it can quote the pod's configuration.
    fn wait(&self) -> Option<Wait> {
        if let Some(unscheduled) = self.condition("PodScheduled", "False") {
            return Some(Wait::new(&unscheduled.reason, &unscheduled.message));
        }
        self.init_container_statuses.iter().chain(&self.container_statuses).find_map(|container| {
            let reason = &container.state.waiting.as_ref()?.reason;
            Some(Wait::new(reason, &format!("Its container {} is waiting: {reason}.", container.name)))
        })
    }
}

/// A StatefulSet, a ReplicaSet or a Job.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    spec: WorkloadSpec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    pod_management_policy: String,
    #[serde(alias = "parallelism")]
    replicas: u32,
    ordinals: Ordinals,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadStatus {
    conditions: Vec<Condition>,
}

impl Workload {
    pub fn demand(&self, owner: &Owner) -> Demand {
        let WorkloadSpec { replicas, ordinals: Ordinals { start }, suspend, .. } = self.spec;
        let is_end = |it: &Condition| matches!(&*it.r#type, "Complete" | "Failed") && it.status == "True";
        if owner.is("StatefulSet") {
            let in_order = self.spec.pod_management_policy != "Parallel";
            Demand::Ordinals { wanted: start..start.saturating_add(replicas.into()), in_order }
        } else if suspend || self.status.conditions.iter().any(is_end) {
            Demand::NONE
        } else {
            Demand::Replicas(replicas as usize)
        }
    }
}
