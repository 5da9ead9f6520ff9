//! The spec of a NodeRecoveryPolicy. The comments on fields are what `kubectl explain` shows.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;

use super::text::{DRIVER, LABEL_KEY, TextRule};
use super::{FencingSpec, GoDuration, MAX_SINKS, PolicyStatus, Problem, Selector, SinkSpec};

const MAX_LIST: usize = 32;
const OWNER: TextRule = TextRule {
    pattern: "^[A-Z][A-Za-z0-9]*([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    fix: "must be Kind or Kind.group, such as StatefulSet or Cluster.postgresql.cnpg.io",
    ..LABEL_KEY
};
const FINALIZER: TextRule =
    TextRule { fix: "must be a finalizer's whole name, such as example.com/protect", ..LABEL_KEY };
const BAD_MAX_UNHEALTHY: &str = "must be a count of at least 1, or a percentage from 1% to 100%";

/// When a node counts as dead, and what is done about it.
#[derive(CustomResource, Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "noderecovery.dev",
    version = "v1alpha1",
    kind = "NodeRecoveryPolicy",
    plural = "noderecoverypolicies",
    shortname = "nrp",
    category = "node-recovery",
    attr = "non_exhaustive",
    status = "PolicyStatus",
    doc = "Says when a NotReady node counts as dead, and how its pods and volumes are freed.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Decides-By","type":"string","jsonPath":".status.decidesBy"}"#,
    printcolumn = r#"{"name":"Protected","type":"string","jsonPath":".status.conditions[?(@.type==\"Protected\")].status"}"#,
    printcolumn = r#"{"name":"Grace","type":"string","jsonPath":".spec.gracePeriod"}"#,
    printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.governedNodes"}"#,
    printcolumn = r#"{"name":"Unhealthy","type":"integer","jsonPath":".status.unhealthyNodes"}"#,
    printcolumn = r#"{"name":"Recovering","type":"integer","jsonPath":".status.recoveringNodes"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
// A field that this version does not know may be a safety setting, so it stalls the policy.
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicySpec {
    /// The nodes that this policy covers. Empty selects every node.
    pub node_selector: Selector,
    /// If several policies select a node, the one with the highest priority governs it. A tie goes to a policy with fencing, and then to the first by name.
    pub priority: i32,
    /// Enforce recovers nodes. Observe only reads power states and writes records of what it would do; its one change to a Node is to note that a fence method has lied about it.
    pub mode: Mode,
    /// Stops every taint, delete and power-off. Nodes that return are still released.
    pub suspend: bool,
    /// How long a node must be not Ready, and not renew its Lease, before it counts as dead.
    #[default(GoDuration::seconds(120))]
    pub grace_period: GoDuration,
    /// When a node may be recovered with no proof that it is off. IfSafe allows that only if no volume could get two writers, and otherwise holds the node. Always allows it for any storage, so a node that is only cut off can destroy data.
    #[default(WithoutProof::IfSafe)]
    pub without_proof: WithoutProof,
    /// Limits that apply when many nodes fail at once.
    pub limits: LimitsSpec,
    /// How the out-of-service taint is applied.
    pub taint: TaintSpec,
    /// Which pods of a dead node are deleted, and how.
    pub pods: PodsSpec,
    /// How the volumes of a dead node are freed.
    pub volumes: VolumesSpec,
    /// When the taint comes off a node that has returned.
    pub release: ReleaseSpec,
    /// How long NodeRecovery records are kept.
    pub history: HistorySpec,
    /// If set, a node is recovered only once it is proven off. If not, it is recovered when its grace period ends, as far as withoutProof allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fencing: Option<FencingSpec>,
    /// Webhooks that are told of recoveries. Nodes that fail together share one message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_SINKS))]
    pub notify: Vec<SinkSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WithoutProof {
    IfSafe,
    Always,
}

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LimitsSpec {
    /// With more nodes than this not Ready, a broken network is likelier than dead machines, and nodes without proof are held. A count, or a percentage that must hold both among the selected nodes and in the whole cluster. Excluded nodes are not counted.
    #[default(MaxUnhealthy::Percent(50))]
    pub max_unhealthy: MaxUnhealthy,
    /// How many nodes are recovered at once. A node gives up its slot after 60s without progress. A tainted node with only volumes left to free also gives it up to a node with more important pods, and waits for its turn.
    #[schemars(range(min = 1))]
    #[default(10)]
    pub max_concurrent: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
#[schemars(extend("x-kubernetes-int-or-string" = true, "x-kubernetes-validations" = [{
    "rule": "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",
    "message": BAD_MAX_UNHEALTHY,
}]))]
#[non_exhaustive]
pub enum MaxUnhealthy {
    Count(usize),
    Percent(usize),
}

impl TryFrom<Value> for MaxUnhealthy {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let count = value.as_u64().and_then(|count| count.try_into().ok());
        let percent = |text: &str| (1..=100).find(|percent| text == format!("{percent}%"));
        match (count, value.as_str().and_then(percent)) {
            (Some(count @ 1..), _) => Ok(Self::Count(count)),
            (_, Some(percent)) => Ok(Self::Percent(percent)),
            _ => Err(BAD_MAX_UNHEALTHY),
        }
    }
}

impl From<MaxUnhealthy> for Value {
    fn from(limit: MaxUnhealthy) -> Self {
        match limit {
            MaxUnhealthy::Count(count) => count.into(),
            MaxUnhealthy::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaintSpec {
    /// Also add the NoExecute effect, once the operator's own deletes are done. Kubernetes then evicts the pods that the operator skipped. It is left off, or taken off again, if it would evict a stateful pod that stays, or start a loop.
    pub add_no_execute: bool,
}

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodsSpec {
    /// Only pods in these namespaces are deleted. A stateful pod that is left out stays on the node.
    pub namespace_selector: Selector,
    /// Only pods with these labels are deleted. A stateful pod that is left out stays on the node.
    pub selector: Selector,
    /// Pods whose controller is of one of these kinds are force-deleted, highest pod priority first. Each is Kind or Kind.group.
    #[schemars(length(max = MAX_LIST), transform = OWNER.on_field())]
    #[default(vec!["StatefulSet".to_owned()])]
    pub force_delete_owners: Vec<String>,
    /// Other pods that have a controller: Delete gives them an ordinary delete, or a force delete if they hold an attached volume. Leave leaves them to Kubernetes.
    #[default(Others::Delete)]
    pub others: Others,
    /// Finalizers that may be removed from a force-deleted pod.
    #[schemars(length(max = MAX_LIST), transform = FINALIZER.on_field())]
    pub remove_finalizers: Vec<String>,
    /// A node that runs a pod with these labels is held until it is proven off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_proof: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Others {
    Delete,
    Leave,
}

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct VolumesSpec {
    /// A VolumeAttachment that no pod on the dead node uses is deleted if Kubernetes has not cleared it after this long.
    #[default(GoDuration::seconds(30))]
    pub delete_attachments_after: GoDuration,
    /// CSI drivers that you know to cut the old node off when they detach a volume, beside the built-in list. Their attached ReadWriteOnce volumes may move without proof.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_LIST), transform = DRIVER.on_field())]
    pub fenced_on_detach: Vec<String>,
}

#[derive(Clone, Copy, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReleaseSpec {
    /// Automatic releases a node once it is stable and has let go of the pods and volumes that moved. Manual waits for a person.
    #[default(ReleaseMode::Automatic)]
    pub mode: ReleaseMode,
    /// How long a returned node must be alive and Ready without a break.
    #[default(GoDuration::seconds(30))]
    pub stable_for: GoDuration,
    /// Release only after the node's boot ID has changed. Under withoutProof: IfSafe, that is required anyway if a volume has moved whose old mount could come back to life.
    pub require_reboot: bool,
    /// Once a returned node has been alive for this long without a break, it is released with a warning, even if it is not Ready, still has volumes that have moved, or may still run processes of its deleted pods.
    #[default(GoDuration::seconds(600))]
    pub cleanup_timeout: GoDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ReleaseMode {
    Automatic,
    Manual,
}

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HistorySpec {
    /// An ended record is deleted after this long. The cluster keeps the newest 500 at most.
    #[default(GoDuration::seconds(168 * 3600))]
    pub ttl: GoDuration,
}

impl PolicySpec {
    /// Reads a spec by the same rules that the schema gives the API server.
    pub(crate) fn read(spec: &Value) -> Result<Self, Problem> {
        let spec: Self = serde_path_to_error::deserialize(spec).map_err(|error| Problem {
            field: format!("spec.{}", error.path()).trim_end_matches('.').to_owned(),
            message: error.inner().to_string(),
        })?;
        spec.check().map_err(|problem| problem.under("spec"))?;
        Ok(spec)
    }

    /// Finds the first field that the API server would refuse. Its path is relative to the spec.
    pub fn check(&self) -> Result<(), Problem> {
        let pods = &self.pods;
        for (field, selector) in [
            ("nodeSelector", &self.node_selector),
            ("pods.namespaceSelector", &pods.namespace_selector),
            ("pods.selector", &pods.selector),
            ("pods.requireProof", pods.require_proof.as_ref().unwrap_or(&Selector::default())),
        ] {
            selector.check().map_err(|problem| problem.under(field))?;
        }
        self.fencing.iter().try_for_each(FencingSpec::check).map_err(|problem| problem.under("fencing"))?;
        Problem::if_longer(self.notify.len(), MAX_SINKS, "notify")?;
        for (index, sink) in self.notify.iter().enumerate() {
            sink.check().map_err(|problem| problem.under(&format!("notify[{index}]")))?;
        }
        let has_room = self.limits.max_concurrent >= 1;
        Problem::unless(has_room, "limits.maxConcurrent", "must be at least 1")?;
        DRIVER.check_list(&self.volumes.fenced_on_detach, MAX_LIST, "volumes.fencedOnDetach")?;
        OWNER.check_list(&pods.force_delete_owners, MAX_LIST, "pods.forceDeleteOwners")?;
        FINALIZER.check_list(&pods.remove_finalizers, MAX_LIST, "pods.removeFinalizers")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_of_a_method_or_a_sink_is_that_of_the_crd() {
        use crate::api::{HttpSpec, JobSpec, ProxmoxSpec, RedfishSpec, WatchdogSpec};
        assert!(HttpSpec::default().power_off && RedfishSpec::default().verify_identity);
        assert_eq!(JobSpec::default().timeout, GoDuration::seconds(120));
        assert_eq!(ProxmoxSpec::default().vm_name, "{node}");
        assert_eq!(SinkSpec::default().events.len(), 4);
        assert_eq!(WatchdogSpec::default().isolation_timeout, GoDuration::seconds(30));
    }

    /// An end-to-end test checks the API server against the same table.
    #[test]
    fn reading_a_spec_agrees_with_the_schema() {
        let table: Vec<Value> = serde_saphyr::from_str(include_str!("../../e2e/policies.yaml")).unwrap();
        for case in table {
            let spec = if case["spec"].is_null() { json!({}) } else { case["spec"].clone() };
            match (PolicySpec::read(&spec), case["refused"]["field"].as_str()) {
                (Ok(_), None) => {}
                (Err(problem), Some(field)) if problem.field.starts_with(field) => {}
                (read, refused) => {
                    panic!("{}: {:?}, but the table refuses {refused:?}", case["name"], read.err())
                }
            }
        }
    }
}
