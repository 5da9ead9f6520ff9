//! Pods and Namespaces.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::NodeSelector;
use serde::Deserialize;
use serde_json::Result;

use super::{Condition, FromApiObject, Ignored, Metadata, qualified, required_values, source::Source};
use crate::{
    api::keys,
    model::{Deletion, Effect, Name, Namespace, Owner, Pod, Rank, Tolerance, Toleration},
};

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    priority: i32,
    termination_grace_period_seconds: i64,
    pub(super) tolerations: Vec<Toleration>,
    volumes: Vec<Volume>,
    containers: Option<Vec<Container>>,
    node_selector: BTreeMap<String, Name>,
    affinity: Affinity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<Ignored>,
    #[serde(flatten)]
    source: Source,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

impl FromApiObject for Pod {
    const GROUP: &str = "";
    const PLURAL: &str = "pods";
    type Annotations = Annotations;
    type Spec = Spec;
    type Status = Status;

    fn read(metadata: Metadata<Annotations>, spec: Spec, status: Status) -> Result<Self> {
        let controller = metadata.owner_references.iter().find(|owner| owner.controller);
        let disruption =
            status.conditions.iter().find(|it| it.r#type == "DisruptionTarget" && it.status == "True");
        let claims = spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.as_ref().map(|_| format!("{}-{}", metadata.name, volume.name)),
        });
        let mut label_values = required_values(spec.affinity.node_affinity.required.as_ref());
        label_values.extend(spec.node_selector.values().cloned());
        Ok(Self {
            name: qualified(&metadata.namespace, &metadata.name),
            version: metadata.version(),
            labels: metadata.labels(),
            owner: controller.map(|owner| Owner {
                kind: owner.kind.clone(),
                group: owner.api_version.split_once('/').unwrap_or_default().0.into(),
            }),
            mirror: metadata.annotations.mirror.is_some(),
            rank: Rank {
                attaches_volumes: spec.containers.iter().flatten().any(Container::is_csi_attacher),
                priority: spec.priority,
            },
            finished: matches!(&*status.phase, "Failed" | "Succeeded"),
            deletion: match (&metadata.deletion_timestamp, metadata.deletion_grace_period_seconds) {
                (None, _) => Deletion::None,
                (Some(_), Some(0)) => Deletion::Forced,
                (Some(_), _) => Deletion::Terminating,
            },
            disrupted: disruption.is_some(),
            being_evicted: disruption.is_some_and(|it| it.reason == "DeletionByTaintManager"),
            unreachable_toleration: spec.unreachable_toleration(),
            out_of_service: spec.out_of_service_tolerance(),
            termination_grace: seconds(spec.termination_grace_period_seconds),
            claims: claims.map(|claim| qualified(&metadata.namespace, &claim)).collect(),
            inline_volumes: spec.volumes.iter().filter_map(|volume| volume.source.in_use_name()).collect(),
            required_label_values: label_values,
            uid: metadata.uid,
            finalizers: metadata.finalizers,
        })
    }
}

impl Spec {
    /// Returns how long the pod tolerates the unreachable taint, or `None` for no limit. As in the
    /// taint manager, the first toleration that matches decides.
    fn unreachable_toleration(&self) -> Option<Duration> {
        match self.tolerations.iter().find(|it| it.covers(keys::UNREACHABLE, "", &Effect::NoExecute)) {
            Some(toleration) => toleration.toleration_seconds.map(seconds),
            None => Some(Duration::ZERO),
        }
    }

    fn out_of_service_tolerance(&self) -> Tolerance {
        if self.tolerations.iter().any(|it| it.key == keys::OUT_OF_SERVICE) {
            Tolerance::ByName
        } else if self
            .tolerations
            .iter()
            .any(|it| it.covers(keys::OUT_OF_SERVICE, keys::OUT_OF_SERVICE_VALUE, &Effect::NoSchedule))
        {
            Tolerance::Blanket
        } else {
            Tolerance::None
        }
    }
}

impl Container {
    fn is_csi_attacher(&self) -> bool {
        self.name.ends_with("attacher")
            || self.image.contains("csi-attacher")
            || self.image.contains("external-attacher")
    }
}

fn seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

impl FromApiObject for Namespace {
    const GROUP: &str = "";
    const PLURAL: &str = "namespaces";
    type Annotations = Ignored;
    type Spec = Ignored;
    type Status = Ignored;

    fn read(metadata: Metadata<Ignored>, _: Ignored, _: Ignored) -> Result<Self> {
        Ok(Self { labels: metadata.labels(), name: metadata.name })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::read, *};

    fn with_spec(spec: Value) -> Pod {
        read(json!({"metadata": {"namespace": "shop", "name": "db-0"}, "spec": spec}))
    }

    #[test]
    fn the_first_matching_toleration_sets_the_toleration_time() {
        let timed = json!({"key": keys::UNREACHABLE, "operator": "Exists", "tolerationSeconds": 9});
        let blanket = json!({"operator": "Exists"});
        for (tolerations, unreachable_toleration, tolerance) in [
            (json!([]), Some(0), Tolerance::None),
            (json!([timed, blanket]), Some(9), Tolerance::Blanket),
            (json!([blanket, timed]), None, Tolerance::Blanket),
            (json!([{"operator": "Exists", "effect": "NoExecute"}]), None, Tolerance::None),
            (json!([{"key": keys::OUT_OF_SERVICE}]), Some(0), Tolerance::ByName),
        ] {
            let pod = with_spec(json!({"tolerations": tolerations}));
            assert_eq!(
                pod.unreachable_toleration,
                unreachable_toleration.map(Duration::from_secs),
                "{tolerations}"
            );
            assert_eq!(pod.out_of_service, tolerance, "{tolerations}");
        }
    }

    #[test]
    fn an_affinity_requires_only_what_all_its_terms_do() {
        let term =
            |values: Value| json!({"matchExpressions": [{"key": "k", "operator": "In", "values": values}]});
        let by_field = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
        for (terms, required_values) in [
            (json!([term(json!(["a"])), by_field]), vec![Name::from("a")]),
            (json!([term(json!(["a"])), term(json!(["b"]))]), vec![]),
            (json!([term(json!(["a", "b"]))]), vec![]),
        ] {
            let required =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            assert_eq!(
                with_spec(json!({"affinity": {"nodeAffinity": required}})).required_label_values,
                required_values
            );
        }
    }

    #[test]
    fn ephemeral_volumes_have_claims_too() {
        let pod = with_spec(json!({"volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
            {"name": "config", "configMap": {}},
        ]}));
        assert_eq!(pod.claims, ["shop/data-db-0", "shop/db-0-scratch"].map(Name::from));
    }
}
