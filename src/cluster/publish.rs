//! Writes policy status, records and events.

use kube::{
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    ApiError, Cluster,
    act::{FIELD_MANAGER, delete},
    wire::{View, Viewed},
};
use crate::{
    api::{API_VERSION, POLICY_KIND, RECORD_KIND},
    model::{Policy, Record},
    report::{Notice, Subject, Write},
};

impl Cluster {
    /// `instance` names this replica in events.
    pub async fn publish(&self, write: &Write, instance: &str) -> Result<Option<Record>, ApiError> {
        let apply = PatchParams::apply(FIELD_MANAGER).force();
        let request = match write {
            Write::Record(name, content, unknown) => {
                let mut record = unknown.around(&Record::body(content));
                record["apiVersion"] = API_VERSION.into();
                record["kind"] = RECORD_KIND.into();
                record["metadata"] = json!({"name": name});
                let request = Record::request(None).patch(name, &apply, &Patch::Apply(record));
                return Ok(Some(self.call::<Viewed<Record>>(request).await?.view));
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
            // Events about cluster-scoped objects live in the default namespace.
            Write::Event(subject, notice) => Request::new("/apis/events.k8s.io/v1/namespaces/default/events")
                .create(&PostParams::default(), event(subject, notice, instance).to_string().into()),
        };
        match self.call::<IgnoredAny>(request).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(None),
        }
    }
}

fn event(subject: &Subject, notice: &Notice, instance: &str) -> Value {
    let (api_version, kind, object, note) = match subject {
        Subject::Node(node) => ("v1", "Node", node, notice.message.clone()),
        Subject::Policy(policy) => {
            let note = format!("Node {}: {}", notice.node.name, notice.message);
            (API_VERSION, POLICY_KIND, policy, note)
        }
    };
    json!({
        "metadata": {"generateName": "node-recovery-"},
        "eventTime": format!("{:.6}", jiff::Timestamp::now()),
        "reportingController": "noderecovery.dev/operator",
        "reportingInstance": instance[..instance.floor_char_boundary(128)],
        "regarding": {"apiVersion": api_version, "kind": kind, "name": object.name, "uid": object.uid},
        "type": if notice.warning { "Warning" } else { "Normal" },
        "action": "Recover",
        "reason": notice.topic.to_string(),
        "note": note[..note.floor_char_boundary(1024)],
    })
}
