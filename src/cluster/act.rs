//! Carries out the planner's actions, one request each.

use std::time::Duration;

use kube::api::{DeleteParams, Patch, Preconditions};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::watch::NODE_LEASES;
use crate::api::{Time, keys};
use crate::client::{ApiError, BuiltRequest, Cluster, Decoded, FromApiObject, patch_params};
use crate::model::{Checkpoint, Lease, Node, Pod, RequestEnd, Toleration, Version};
use crate::plan::{Failure, LiveRead, NodePatch, Outcome, Target};

/// The planner would not use a live read that took longer.
const LIVE_READ_DEADLINE: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn read_live(&self, node: &str) -> Outcome {
        let (nodes, leases) = (Node::request(None), Lease::request(Some(NODE_LEASES)));
        let both = tokio::try_join!(
            self.get::<Decoded<Node>>(&nodes, node, LIVE_READ_DEADLINE),
            self.get::<Decoded<Lease>>(&leases, node, LIVE_READ_DEADLINE),
        );
        both.map_or_else(failed, |(node, lease)| {
            Outcome::Read(Box::new(LiveRead {
                server_time: node.as_ref().and_then(|reply| reply.server_time),
                node: node.map(|reply| reply.body.model),
                lease: lease.map(|reply| reply.body.model),
            }))
        })
    }

    pub async fn annotate_node(&self, node: &str, key: &str, value: Option<&str>, at: Version) -> Outcome {
        let annotations = annotations([(key, value)]);
        let metadata = json!({"resourceVersion": at.0.to_string(), "annotations": annotations});
        self.patch_node(node, json!({"metadata": metadata})).await
    }

    pub async fn end_request(&self, node: &str, end: RequestEnd, at: Version) -> Outcome {
        self.patch_node(
            node,
            without_request(end, json!({"metadata": {"resourceVersion": at.0.to_string()}})),
        )
        .await
    }

    pub async fn force_delete_pod(&self, pod: &Target, at: Version) -> Outcome {
        self.send(delete::<Pod>(pod, Some(at))).await
    }

    pub async fn mark_disrupted(&self, pod: &Target) -> Outcome {
        self.send(disruption(pod)).await
    }

    pub async fn keep_only_finalizers(&self, pod: &Target, at: Version, finalizers: &[String]) -> Outcome {
        self.send(patch_pod(pod, at, json!({"metadata": {"finalizers": finalizers}}))).await
    }

    pub async fn cancel_eviction(&self, pod: &Target, at: Version, tolerations: &[Toleration]) -> Outcome {
        let request = patch_pod(pod, at, json!({"spec": {"tolerations": tolerations}}));
        match self.call::<Decoded<Pod>>(request).await {
            Ok(patched) if patched.model.can_be_evicted() => Outcome::Failed(Failure::Error {
                message: "admission has put the time limit of its tolerations back".to_owned(),
                retry_after: None,
            }),
            Ok(_) => Outcome::Done,
            Err(error) => failed(error),
        }
    }

    pub async fn delete_by_uid<T: FromApiObject>(&self, object: &Target) -> Outcome {
        match self.send(delete::<T>(object, None)).await {
            // The UID was the only precondition, so the name now belongs to a replacement.
            Outcome::Failed(Failure::Conflict) => Outcome::Gone,
            outcome => outcome,
        }
    }

    async fn send(&self, request: BuiltRequest) -> Outcome {
        self.call::<IgnoredAny>(request).await.map_or_else(failed, |_| Outcome::Done)
    }

    pub async fn patch_node(&self, name: &str, patch: impl Into<Value>) -> Outcome {
        let request = Node::request(None).patch(name, &patch_params(), &Patch::Merge(patch.into()));
        let patched = self.call::<Decoded<Node>>(request).await;
        patched.map_or_else(failed, |node| Outcome::Patched(Box::new(node.model)))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() {
            Self::Conflict
        } else {
            Self::Error { message: error.to_string(), retry_after: error.retry_after() }
        }
    }
}

pub(super) fn failed(error: ApiError) -> Outcome {
    if error.code() == Some(404) { Outcome::Gone } else { Outcome::Failed(error.into()) }
}

/// A merge patch replaces the whole list of taints. The resourceVersion keeps it from dropping a
/// taint that someone else has just added.
impl From<&NodePatch> for Value {
    fn from(patch: &NodePatch) -> Self {
        let (annotation, seal) = patch.checkpoint.as_deref().map(Checkpoint::sealed).unzip();
        let others = patch.annotations.iter().map(|(key, value)| (*key, value.as_deref()));
        let annotations = annotations(others.chain([(keys::RECOVERY, annotation.as_deref())]));
        let version = patch.version.0.to_string();
        let body = json!({
            "metadata": {"resourceVersion": version, "annotations": annotations, "labels": {keys::SEAL: seal}},
            "spec": {"taints": patch.taints},
        });
        match patch.ends_request {
            Some(end) => without_request(end, body),
            None => body,
        }
    }
}

/// Makes a merge patch of a Node take its request off too.
pub(super) fn without_request(end: RequestEnd, mut patch: Value) -> Value {
    patch["metadata"]["annotations"][keys::FENCE] = Value::Null;
    patch["metadata"]["labels"][keys::FENCE_SEAL] = Value::Null;
    if end.uncordons {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    patch
}

/// The annotations of a merge patch. An override that is removed takes its signature with it.
fn annotations<'a>(changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Value {
    let mut annotations = json!({});
    for (key, value) in changes {
        annotations[key] = json!(value);
        if let (None, Some(signature)) = (value, keys::signature_of(key)) {
            annotations[signature] = Value::Null;
        }
    }
    annotations
}

/// Builds a delete by UID. Given a resourceVersion, it force-deletes the object at that version.
pub(super) fn delete<T: FromApiObject>(object: &Target, force_at: Option<Version>) -> BuiltRequest {
    let params = DeleteParams {
        grace_period_seconds: force_at.map(|_| 0),
        preconditions: Some(Preconditions {
            uid: Some(object.uid.to_string()),
            resource_version: force_at.map(|version| version.0.to_string()),
        }),
        ..DeleteParams::background()
    };
    let (namespace, name) = split(object);
    T::request(namespace).delete(name, &params)
}

fn disruption(pod: &Target) -> BuiltRequest {
    let patch = json!({
        "metadata": {"uid": pod.uid},
        "status": {"conditions": [{
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "DeletionByNodeRecovery",
            "message": "The pod's node is out of service",
            "lastTransitionTime": Time::in_seconds(jiff::Timestamp::now()),
        }]},
    });
    let (namespace, name) = split(pod);
    Pod::request(namespace).patch_subresource("status", name, &patch_params(), &Patch::Strategic(patch))
}

fn patch_pod(pod: &Target, at: Version, mut patch: Value) -> BuiltRequest {
    patch["metadata"]["uid"] = json!(pod.uid);
    patch["metadata"]["resourceVersion"] = at.0.to_string().into();
    let (namespace, name) = split(pod);
    Pod::request(namespace).patch(name, &patch_params(), &Patch::Merge(patch))
}

fn split(object: &Target) -> (Option<&str>, &str) {
    match object.name.split_once('/') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (None, &object.name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_server::{Reply, Server};

    #[tokio::test]
    async fn an_eviction_is_cancelled_only_if_the_stored_tolerations_have_no_time_limit() {
        for (limit, is_cancelled) in [(None, true), (Some(300), false)] {
            let tolerations = json!([{"operator": "Exists", "tolerationSeconds": limit}]);
            let stored = json!({"metadata": {}, "spec": {"tolerations": tolerations}});
            let api = Server::plain(move |_| Reply::Json(200, stored.clone()));
            let pod = Target { name: "shop/db-0".into(), uid: "u1".into() };
            let outcome = api.as_cluster().cancel_eviction(&pod, Version(7), &[]).await;
            assert_eq!(matches!(outcome, Outcome::Done), is_cancelled, "{outcome:?}");
        }
    }

    #[test]
    fn every_delete_names_the_uid_and_waits_for_no_garbage_collector() {
        let pod = Target { name: "shop/db-0".into(), uid: "u1".into() };
        let body = |force_at| {
            serde_json::from_slice::<Value>(delete::<Pod>(&pod, force_at).unwrap().body()).unwrap()
        };
        assert_eq!(body(None), json!({"propagationPolicy": "Background", "preconditions": {"uid": "u1"}}));
        assert_eq!(
            body(Some(Version(7))),
            json!({
                "gracePeriodSeconds": 0,
                "propagationPolicy": "Background",
                "preconditions": {"uid": "u1", "resourceVersion": "7"},
            })
        );
    }
}
