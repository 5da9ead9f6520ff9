//! Asks at start-up for the permissions that would otherwise be missed only during an outage.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Resource, api::PostParams, core::Request};
use serde_json::json;

use super::{ApiError, Cluster, watch::NODE_LEASES};

/// What fencing needs is left to its own periodic check.
///
/// Group, resource, namespace and verbs.
const NEEDED: &[(&str, &str, &str, &[&str])] = &[
    ("", "nodes", "", &["get", "patch"]),
    ("", "pods", "", &["list", "watch", "delete", "patch"]),
    ("", "pods/status", "", &["patch"]),
    ("", "namespaces", "", &["list", "watch"]),
    ("", "persistentvolumes", "", &["list", "watch"]),
    ("storage.k8s.io", "volumeattachments", "", &["list", "watch", "delete"]),
    ("coordination.k8s.io", "leases", NODE_LEASES, &["get", "list", "watch"]),
];

impl Cluster {
    /// Each as a verb and a resource, such as `delete pods`.
    pub async fn missing_permissions(&self) -> Result<Vec<String>, ApiError> {
        let reviews = Request::new(SelfSubjectAccessReview::url_path(&(), None));
        let mut missing = Vec::new();
        for &(group, path, namespace, verbs) in NEEDED {
            let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
            for &verb in verbs {
                let mut review = SelfSubjectAccessReview::default();
                review.spec.resource_attributes = Some(ResourceAttributes {
                    group: Some(group.into()),
                    resource: Some(resource.into()),
                    subresource: Some(subresource.into()),
                    namespace: Some(namespace.into()),
                    verb: Some(verb.into()),
                    ..ResourceAttributes::default()
                });
                let answer: SelfSubjectAccessReview = self
                    .call(reviews.create(&PostParams::default(), json!(review).to_string().into()))
                    .await?;
                if !answer.status.is_some_and(|status| status.allowed) {
                    missing.push(format!("{verb} {path}"));
                }
            }
        }
        Ok(missing)
    }
}
