//! Makes one node's fence Job out of a PodTemplate.

use k8s_openapi::api::batch::v1::{self, Job};
use k8s_openapi::api::core::v1::{EnvVar, NodeSelectorRequirement, PodSpec, PodTemplate};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::api::JobSpec;
use crate::model::{FenceCall, Uid, digest};

/// Job annotation: a digest of the silence that the Job was made for, and of its pod.
const ATTEMPT: &str = "noderecovery.dev/attempt";
/// Job annotation: the node's name, for people to read.
const NODE: &str = "noderecovery.dev/node";
/// A Job is cancelled because its node is alive, so the agent must get no time to finish.
const GRACE_SECONDS: i64 = 1;
/// Removes a finished Job if no operator is left to delete it.
const TTL_SECONDS: i32 = 300;

/// All of a node's Jobs have the same name, so that two can never exist at once.
pub fn name(node: &Uid) -> String {
    format!("fence-{node}")
}

/// Whether `found` may be adopted. The success of a Job for another silence or template proves nothing.
pub fn is_same_attempt(found: &Job, wanted: &Job) -> bool {
    let attempt = wanted.annotations().get(ATTEMPT);
    attempt.is_some()
        && found.annotations().get(ATTEMPT) == attempt
        && found.metadata.deletion_timestamp.is_none()
}

/// The error says what is wrong with the template.
pub fn build(template: PodTemplate, spec: &JobSpec, call: &FenceCall) -> Result<Job, &'static str> {
    let mut template = template.template.unwrap_or_default();
    let pod = template.spec.as_mut().filter(|pod| !pod.containers.is_empty()).ok_or("has no container")?;
    if pod.node_name.as_deref() == Some(&call.node) {
        return Err("has the node that it would fence as its nodeName");
    }
    pod.restart_policy = Some("Never".to_owned());
    pod.termination_grace_period_seconds = Some(GRACE_SECONDS);
    add_node_env(pod, call);
    keep_off(pod, &call.node);

    let attempt = call.silence.map(|silence| digest(json!([silence.0, template]).to_string(), 16));
    let annotations = [(NODE, Some(call.node.to_string())), (ATTEMPT, attempt)];
    let annotations = annotations.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Ok(Job {
        metadata: ObjectMeta {
            name: Some(name(&call.node_uid)),
            labels: Some([("app.kubernetes.io/managed-by".to_owned(), "node-recovery".to_owned())].into()),
            annotations: Some(annotations.collect()),
            ..ObjectMeta::default()
        },
        spec: Some(v1::JobSpec {
            template,
            backoff_limit: Some(0),
            active_deadline_seconds: Some(spec.timeout.0.as_secs_f64().ceil() as i64),
            ttl_seconds_after_finished: Some(TTL_SECONDS),
            ..v1::JobSpec::default()
        }),
        status: None,
    })
}

/// Adds our environment variables. Ours come first, so that the template's own can refer to them.
fn add_node_env(pod: &mut PodSpec, call: &FenceCall) {
    let ours = [("NODE_NAME", &call.node), ("NODE_PROVIDER_ID", &call.provider_id)].map(|(name, value)| {
        // A kubelet chooses its provider ID, and `$(PASSWORD)` in it would expand.
        EnvVar { name: name.to_owned(), value: Some(value.replace('$', "$$")), value_from: None }
    });
    for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
        let theirs = container.env.take().into_iter().flatten();
        let theirs = theirs.filter(|variable| ours.iter().all(|it| it.name != variable.name));
        container.env = Some(ours.iter().cloned().chain(theirs).collect());
    }
}

/// Keeps the pod off the node that it fences. Node selector terms are ORed, so each must exclude it.
fn keep_off(pod: &mut PodSpec, node: &str) {
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let required = affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default();
    if required.node_selector_terms.is_empty() {
        required.node_selector_terms.push(Default::default());
    }
    for term in &mut required.node_selector_terms {
        term.match_fields.get_or_insert_default().push(NodeSelectorRequirement {
            key: "metadata.name".to_owned(),
            operator: "NotIn".to_owned(),
            values: Some(vec![node.to_owned()]),
        });
    }
}
