//! What the operator asked of the API server, from the API server's own log.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chart::{NAMESPACE, RELEASE};

/// Logs the operator's requests with their bodies, and nobody else's.
pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Request", "users": [format!("system:serviceaccount:{NAMESPACE}:{RELEASE}")]}],
    })
}

pub struct Audit {
    log: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub received: Timestamp,
    pub verb: String,
    /// As RBAC spells it: `pods`, `pods/status`.
    pub resource: String,
    pub name: String,
    pub code: u16,
    pub body: Value,
}

impl Request {
    /// An access review uses the verb `create`, but changes nothing.
    fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
            && !matches!(self.resource.as_str(), "leases" | "selfsubjectaccessreviews")
    }

    pub fn is_intervention(&self) -> bool {
        self.is_write() && !self.is_report()
    }

    /// Whether the request is about an Event, a record or a policy's status.
    pub fn is_report(&self) -> bool {
        self.resource == "events" || self.resource.starts_with("noderecover")
    }
}

impl Audit {
    pub(crate) fn at(log: PathBuf) -> Self {
        Self { log }
    }

    /// Every request that has been answered, in the order of arrival.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let log = fs::read_to_string(&self.log).context("cannot read the audit log")?;
        let mut requests = Vec::new();
        // The last line may be half written.
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let entry: Entry = serde_json::from_str(line)?;
            if !entry.ends_a_watch() {
                requests.push(Request::from(entry));
            }
        }
        requests.sort_by_key(|request| request.received);
        Ok(requests)
    }

    /// Every attempt to change something, other than the leader's Lease.
    pub fn writes(&self) -> Result<Vec<Request>> {
        let mut requests = self.requests()?;
        requests.retain(Request::is_write);
        Ok(requests)
    }

    /// Every attempt to change a node, a pod or an attachment.
    pub fn interventions(&self) -> Result<Vec<Request>> {
        let mut writes = self.writes()?;
        writes.retain(Request::is_intervention);
        Ok(writes)
    }

    /// Every attempt to delete a pod whose name starts with `prefix`. One that lost a race with
    /// an update of the pod is left out, as it is made again at once.
    pub fn pod_deletes(&self, prefix: &str) -> Result<Vec<Request>> {
        let mut writes = self.writes()?;
        writes.retain(|write| {
            write.verb == "delete"
                && write.resource == "pods"
                && write.name.starts_with(prefix)
                && write.code != 409
        });
        Ok(writes)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    stage: String,
    verb: String,
    request_received_timestamp: Timestamp,
    #[serde(default)]
    object_ref: Target,
    response_status: Response,
    #[serde(default)]
    request_object: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    resource: String,
    subresource: Option<String>,
    name: String,
}

#[derive(Deserialize)]
struct Response {
    code: u16,
}

impl Entry {
    /// A watch is logged twice: when it starts, and when it ends.
    fn ends_a_watch(&self) -> bool {
        self.verb == "watch" && self.stage == "ResponseComplete"
    }
}

impl From<Entry> for Request {
    fn from(entry: Entry) -> Self {
        let Target { resource, subresource, name } = entry.object_ref;
        Self {
            received: entry.request_received_timestamp,
            verb: entry.verb,
            resource: subresource.map_or(resource.clone(), |part| format!("{resource}/{part}")),
            name,
            code: entry.response_status.code,
            body: entry.request_object,
        }
    }
}
