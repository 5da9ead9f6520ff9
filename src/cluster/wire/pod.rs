//! Pods and Namespaces.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Result;

use super::mounts::{Container, Volume};
use super::{Condition, Rules, is_exclusion};
use crate::api::keys;
use crate::client::{FromApiObject, Ignored, Metadata, qualified};
use crate::model::{
    Deletion, Effect, Label, Name, Namespace, NodeAffinity, Pod, Rank, Tolerance, Toleration,
};

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
    #[serde(rename = "noderecovery.dev/exclude")]
    exclude: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_name: Name,
    priority: i32,
    termination_grace_period_seconds: i64,
    tolerations: Vec<Toleration>,
    volumes: Vec<Volume>,
    containers: Option<Vec<Container>>,
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Rules<NodeAffinity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub(super) phase: String,
    pub(super) conditions: Vec<Condition>,
}

impl FromApiObject for Pod {
    const GROUP: &str = "";
    const PLURAL: &str = "pods";
    type Annotations = Annotations;
    type Spec = Spec;
    type Status = Status;

    fn read(metadata: Metadata<Annotations>, spec: Spec, status: Status) -> Result<Self> {
        let disruption =
            status.conditions.iter().find(|it| it.r#type == "DisruptionTarget" && it.status == "True");
        let claim_of = |volume: &Volume| {
            Some(qualified(&metadata.namespace, &volume.persistent_volume_claim.as_ref()?.claim_name))
        };
        let written = spec.written_volumes();
        let written_claims = Vec::from_iter(written.iter().copied().filter_map(claim_of));
        let lasting = Vec::from_iter(spec.volumes.iter().filter_map(claim_of));
        let ephemeral = spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let ephemeral_claims = Vec::from_iter(
            ephemeral
                .map(|volume| qualified(&metadata.namespace, &format!("{}-{}", metadata.name, volume.name))),
        );
        let mut required = spec.affinity.node_affinity.required.required_labels();
        let selected = spec.node_selector.iter().map(|(key, value)| Label::new(key, value));
        required.extend(selected.filter(|label| !label.is_zone_or_region()));
        let exclusions = [metadata.labels.get(keys::EXCLUDE), metadata.annotations.exclude.as_ref()];
        // A binding sets this condition, but so does a kubelet.
        let was_scheduled = status.conditions.iter().any(|it| it.r#type == "PodScheduled");
        Ok(Self {
            name: qualified(&metadata.namespace, &metadata.name),
            version: metadata.version(),
            labels: metadata.labels(),
            owner: metadata.controller(),
            excluded: exclusions.into_iter().flatten().any(|value| is_exclusion(value)),
            bypassed_scheduler: !was_scheduled || metadata.has_writer_of_node_name(),
            mirror: metadata.annotations.mirror.is_some(),
            has_generated_name: metadata.generate_name.is_some(),
            rank: Rank {
                attaches_volumes: spec
                    .containers
                    .iter()
                    .flatten()
                    .any(|it| is_csi_attacher(&it.name, &it.image)),
                priority: spec.priority,
            },
            pending: status.phase == "Pending",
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
            tolerates_no_execute: spec
                .first_to_cover(keys::OUT_OF_SERVICE, keys::OUT_OF_SERVICE_VALUE)
                .is_some_and(|it| it.toleration_seconds.is_none()),
            termination_grace: seconds(spec.termination_grace_period_seconds),
            read_only_claims: lasting.iter().filter(|it| !written_claims.contains(it)).cloned().collect(),
            claims: lasting.into_iter().chain(ephemeral_claims.clone()).collect(),
            ephemeral_claims,
            inline_volumes: spec.volumes.iter().filter_map(Volume::in_use_name).collect(),
            written_inline_volumes: written.iter().filter_map(|volume| volume.inline()).collect(),
            has_data_on_host: written.iter().any(|volume| volume.may_be_data_on_host()),
            node: spec.node_name,
            tolerations: spec.tolerations,
            required_labels: required,
            uid: metadata.uid,
            finalizers: metadata.finalizers,
        })
    }
}

impl Spec {
    fn written_volumes(&self) -> Vec<&Volume> {
        let others = self.init_containers.iter().chain(&self.ephemeral_containers);
        let containers = Vec::from_iter(self.containers.iter().flatten().chain(others));
        self.volumes.iter().filter(|volume| !volume.is_read_only(&containers)).collect()
    }

    /// As in the taint manager, the first toleration that matches a NoExecute taint decides.
    fn first_to_cover(&self, key: &str, value: &str) -> Option<&Toleration> {
        self.tolerations.iter().find(|it| it.covers(key, value, &Effect::NoExecute))
    }

    /// Returns how long the pod tolerates the unreachable taint, or `None` for no limit.
    fn unreachable_toleration(&self) -> Option<Duration> {
        match self.first_to_cover(keys::UNREACHABLE, "") {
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

impl Status {
    pub(super) fn is_ready(&self) -> bool {
        self.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
    }
}

pub(super) fn is_csi_attacher(container: &str, image: &str) -> bool {
    container.ends_with("attacher") || image.contains("csi-attacher") || image.contains("external-attacher")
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

    use super::super::read;
    use super::*;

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
    fn without_their_limits_a_pods_tolerations_keep_it_on_a_node_that_is_down() {
        let timed =
            |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9});
        let other = timed("example.com/other");
        for tolerations in [
            json!([other, timed(keys::NOT_READY), timed(keys::UNREACHABLE)]),
            json!([other, timed(keys::NOT_READY), {"operator": "Exists"}]),
            json!([other]),
        ] {
            let pod = with_spec(json!({"tolerations": tolerations}));
            let edited = with_spec(json!({"tolerations": pod.tolerations_without_limit()}));
            assert!(pod.can_be_evicted() && !edited.can_be_evicted(), "{tolerations}");
            assert_eq!((edited.tolerations.len(), &edited.tolerations[0]), (3, &pod.tolerations[0]));
        }
    }

    #[test]
    fn tolerating_our_no_schedule_taint_is_not_tolerating_no_execute() {
        for (toleration, stays) in [
            (json!({"operator": "Exists"}), true),
            (json!({"operator": "Exists", "effect": "NoSchedule"}), false),
            (json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}), false),
        ] {
            assert_eq!(
                with_spec(json!({"tolerations": [toleration]})).tolerates_no_execute,
                stays,
                "{toleration}"
            );
        }
    }

    #[test]
    fn an_affinity_requires_only_what_all_its_terms_do_and_never_a_zone() {
        let term = |key, values: Value| json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]});
        let by_field = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
        for (terms, labels) in [
            (json!([term("k", json!(["a"])), term("k", json!(["a"]))]), vec![Label::new("k", "a")]),
            (json!([by_field]), vec![Label::new(Label::NODE_NAME, "a")]),
            (json!([term("k", json!(["a"])), term("k", json!(["b"]))]), vec![]),
            (json!([term("k", json!(["a", "b"]))]), vec![]),
            (json!([term("topology.kubernetes.io/zone", json!(["a"]))]), vec![]),
        ] {
            let required =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            assert_eq!(with_spec(json!({"affinity": {"nodeAffinity": required}})).required_labels, labels);
        }
    }

    #[test]
    fn a_pod_that_was_created_with_its_node_is_told_from_one_that_was_bound() {
        let scheduled = json!([{"type": "PodScheduled", "status": "True"}]);
        for (field, conditions, bypassed) in [
            ("f:hostname", &scheduled, false),
            ("f:nodeName", &scheduled, true),
            ("f:hostname", &json!([]), true),
        ] {
            let metadata = json!({"managedFields": [{"fieldsV1": {"f:spec": {field: {}}}}]});
            let pod: Pod = read(json!({"metadata": metadata, "status": {"conditions": conditions}}));
            assert_eq!(pod.bypassed_scheduler, bypassed, "{field} {conditions}");
        }
    }

    #[test]
    fn ephemeral_volumes_have_claims_too() {
        let pod = with_spec(json!({"volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
            {"name": "config", "configMap": {}},
        ]}));
        assert_eq!(pod.claims, ["shop/data-db-0", "shop/db-0-scratch"].map(Into::into));
        assert!(pod.lasting_claims().eq(&pod.claims[..1]));
    }
}
