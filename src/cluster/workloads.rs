//! Finds the pods of a StatefulSet or a Deployment, for `explain`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{Request, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::client::{ApiError, Cluster};
use crate::model::PossibleReplacement;

const DEADLINE: Duration = Duration::from_secs(15);

impl Cluster {
    /// `plural` names a kind of the group `apps`. Returns `None` if there is no such object.
    pub async fn pods_of(
        &self,
        plural: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Vec<PossibleReplacement>>, ApiError> {
        let workloads = Request::new(format!("/apis/apps/v1/namespaces/{namespace}/{plural}"));
        let Some(workload) = self.get::<Value>(&workloads, name, DEADLINE).await? else { return Ok(None) };
        let selector = LabelSelector::deserialize(&workload.body["spec"]["selector"]).ok();
        let selector = selector.and_then(|it| Selector::try_from(it).ok());
        let selector =
            selector.ok_or_else(|| ApiError::Unreadable(format!("{name} has no valid selector")))?;
        self.list_where(Some(namespace), ListParams::default().labels_from(&selector)).await.map(Some)
    }
}
