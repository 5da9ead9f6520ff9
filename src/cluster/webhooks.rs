//! Finds the admission webhooks that refuse an agent's status write while they are down.

use std::time::Duration;

use futures::{Stream, stream};
use kube::api::ListParams;
use serde_json::Value;

use super::pages::{has_any, items, text};
use crate::api::GROUP;
use crate::client::{ApiError, Cluster};
use crate::model::Name;

const LIST_EVERY: Duration = Duration::from_secs(15);

impl Cluster {
    /// A failure is only logged, because no recovery depends on these names.
    pub(super) fn poll_webhooks(&self) -> impl Stream<Item = Vec<Name>> + use<> {
        stream::unfold((self.clone(), Duration::ZERO), async |(cluster, mut pause)| {
            let mut has_warned = false;
            loop {
                tokio::time::sleep(std::mem::replace(&mut pause, LIST_EVERY)).await;
                match cluster.admission_webhooks(is_in_the_way).await {
                    Ok(found) => {
                        return Some((
                            found.iter().map(|it| text(&it["name"]).into()).collect(),
                            (cluster, pause),
                        ));
                    }
                    Err(error) if !std::mem::replace(&mut has_warned, true) => {
                        tracing::warn!(%error, "cannot list the admission webhooks for FencingReady");
                    }
                    Err(_) => {}
                }
            }
        })
    }

    pub(super) async fn admission_webhooks(
        &self,
        is_wanted: fn(&Value) -> bool,
    ) -> Result<Vec<Value>, ApiError> {
        let wanted = |it: &Value| Vec::from_iter(items(&it["webhooks"]).filter(|it| is_wanted(it)).cloned());
        let mut webhooks = Vec::new();
        for kind in ["mutating", "validating"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            webhooks.extend(self.pick(&path, ListParams::default(), wanted).await?);
        }
        Ok(webhooks)
    }
}

fn is_in_the_way(webhook: &Value) -> bool {
    let matches = |rule: &Value| {
        has_any(&rule["apiGroups"], &["*", GROUP])
            && has_any(&rule["operations"], &["*", "UPDATE"])
            && has_any(&rule["resources"], &["*/*", "*/status", "nodewatchdogs/*", "nodewatchdogs/status"])
            && rule["scope"] != "Namespaced"
    };
    // A NodeWatchdog has no labels.
    let selector = &webhook["objectSelector"];
    let needs_a_label = selector["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty())
        || items(&selector["matchExpressions"])
            .any(|it| it["operator"] == "In" || it["operator"] == "Exists");
    // We cannot evaluate CEL. A condition that names our resource is taken to leave it out.
    let mut conditions = items(&webhook["matchConditions"]).filter_map(|it| it["expression"].as_str());
    let is_left_out = conditions.any(|it| it.contains(GROUP) || it.contains("nodewatchdogs"));
    webhook["failurePolicy"] != "Ignore"
        && items(&webhook["rules"]).any(matches)
        && !needs_a_label
        && !is_left_out
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_webhook_that_fails_closed_on_the_status_is_in_the_way() {
        let rule = json!({"apiGroups": ["*"], "operations": ["*"], "resources": ["*/*"], "scope": "*"});
        let webhook =
            json!({"failurePolicy": "Fail", "rules": [rule], "objectSelector": {}, "matchConditions": []});
        for (path, value, expected) in [
            ("/rules/0/resources", json!(["nodewatchdogs/status"]), true),
            ("/rules/0/resources", json!(["*"]), false),
            ("/rules/0/apiGroups", json!(["", "apps"]), false),
            ("/rules/0/operations", json!(["CREATE"]), false),
            ("/rules/0/scope", json!("Namespaced"), false),
            ("/failurePolicy", json!("Ignore"), false),
            ("/objectSelector", json!({"matchLabels": {"a": "b"}}), false),
            (
                "/objectSelector",
                json!({"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}),
                true,
            ),
            (
                "/matchConditions",
                json!([{"expression": "request.resource.group != 'noderecovery.dev'"}]),
                false,
            ),
            ("/matchConditions", json!([{"expression": "request.resource.resource != 'leases'"}]), true),
        ] {
            let mut changed = webhook.clone();
            *changed.pointer_mut(path).unwrap() = value;
            assert_eq!(is_in_the_way(&changed), expected, "{changed}");
        }
    }
}
