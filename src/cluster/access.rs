//! Checks at start-up for RBAC permissions whose absence would otherwise show only in an outage.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::Resource;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::json;

use super::watch::NODE_LEASES;
use crate::client::{ApiError, Cluster};

/// Fencing checks its own permissions periodically, so they are not listed here.
///
/// Each entry is an API group, a resource, a namespace and the verbs.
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
    /// Returns each missing permission as a verb and a resource, such as `delete pods`.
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
