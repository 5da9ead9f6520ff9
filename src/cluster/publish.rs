//! Writes policy status, NodeRecovery records and Events.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::json;

use super::act::delete;
use crate::api::{API_VERSION, POLICY_KIND, RECORD_KIND, keys};
use crate::client::{ApiError, BuiltRequest, Cluster, Decoded, FIELD_MANAGER, FromApiObject};
use crate::model::{Policy, Record};
use crate::report::{Subject, Write};

impl Cluster {
    /// Makes the write, and returns the stored record if it wrote one. `instance` names this replica
    /// in Events.
    pub async fn publish(&self, write: &Write, instance: &str) -> Result<Option<Record>, ApiError> {
        let apply = PatchParams::apply(FIELD_MANAGER).force();
        let request = match write {
            Write::Record(name, content) => {
                let mut record = Record::body(content);
                record["apiVersion"] = API_VERSION.into();
                record["kind"] = RECORD_KIND.into();
                record["metadata"] =
                    json!({"name": name, "labels": {keys::NODE: label_value(&content.0.node_name)}});
                let request = Record::request(None).patch(name, &apply, &Patch::Apply(record));
                return Ok(Some(self.call::<Decoded<Record>>(request).await?.model));
            }
            Write::Status(policy, status) => {
                let patch = Patch::Apply(json!({
                    "apiVersion": API_VERSION,
                    "kind": POLICY_KIND,
                    "metadata": {"name": policy.name, "uid": policy.uid},
                    "status": status,
                }));
                Box::<Policy>::request(None).patch_subresource("status", &policy.name, &apply, &patch)
            }
            Write::DeleteRecord(record) => delete::<Record>(record, None),
            Write::Event(subject, notice) => {
                let note = match subject {
                    Subject::Policy(_) => &format!("Node {}: {}", notice.node.name, notice.message),
                    Subject::Node(_) | Subject::Owner(..) => &notice.message,
                };
                create(subject, &event(subject, notice.warning, &notice.topic.to_string(), note, instance))
            }
            Write::Unprotected(policy, message) => {
                let subject = Subject::Policy(policy.clone());
                create(&subject, &event(&subject, true, "Unprotected", message, instance))
            }
        };
        match self.call::<IgnoredAny>(request).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(None),
        }
    }
}

/// A node's name can be longer than a label's value.
pub(super) fn label_value(node: &str) -> &str {
    node[..node.floor_char_boundary(63)].trim_end_matches(['.', '-'])
}

fn create(subject: &Subject, event: &Event) -> BuiltRequest {
    // Events about cluster-scoped objects live in the default namespace.
    let events = Request::new(Event::url_path(&(), subject.namespace().or(Some("default"))));
    events.create(&PostParams::default(), json!(event).to_string().into())
}

fn event(subject: &Subject, is_warning: bool, reason: &str, note: &str, instance: &str) -> Event {
    let (api_version, kind, name, uid) = match subject {
        Subject::Node(node) => ("v1", "Node", &node.name, &node.uid),
        Subject::Owner(_, it) => (&*it.api_version, &*it.kind, &it.name, &it.uid),
        Subject::Policy(policy) => (API_VERSION, POLICY_KIND, &policy.name, &policy.uid),
    };
    Event {
        metadata: ObjectMeta { generate_name: Some("node-recovery-".into()), ..ObjectMeta::default() },
        event_time: Some(MicroTime(jiff::Timestamp::now())),
        reporting_controller: Some("noderecovery.dev/operator".into()),
        reporting_instance: Some(instance[..instance.floor_char_boundary(128)].into()),
        regarding: Some(ObjectReference {
            api_version: Some(api_version.into()),
            kind: Some(kind.into()),
            namespace: subject.namespace().map(str::to_owned),
            name: Some(name.to_string()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        }),
        type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
        action: Some("Recover".into()),
        reason: Some(reason.into()),
        note: Some(note[..note.floor_char_boundary(1024)].into()),
        ..Event::default()
    }
}
