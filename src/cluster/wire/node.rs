//! Nodes and their Leases.

use std::num::NonZeroU16;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Result;

use super::{Condition, is_exclusion};
use crate::api::OverrideAction::{self, Confirm, Release};
use crate::api::{Override, Time, keys};
use crate::client::{FromApiObject, Ignored, Metadata};
use crate::model::{CheckpointState, FenceRequest, Lease, Machine, Name, Node, Readiness, Taint, digest};

/// A longer signature is not copied into records.
const MAX_SIGNATURE: usize = 4096;

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "noderecovery.dev/recovery")]
    recovery: Option<String>,
    #[serde(rename = "noderecovery.dev/exclude")]
    exclude: Option<String>,
    #[serde(rename = "noderecovery.dev/release")]
    release: Option<String>,
    #[serde(rename = "noderecovery.dev/confirmed-off")]
    confirmed_off: Option<Name>,
    #[serde(rename = "noderecovery.dev/confirmed-by")]
    confirmed_by: Option<String>,
    #[serde(rename = "noderecovery.dev/released-by")]
    released_by: Option<String>,
    #[serde(rename = "noderecovery.dev/fenced")]
    fenced: Option<Name>,
    #[serde(rename = "noderecovery.dev/distrusted")]
    distrusted: Option<Name>,
    #[serde(rename = "noderecovery.dev/fence")]
    fence: Option<String>,
    #[serde(rename = "noderecovery.dev/proven")]
    proven: Option<Name>,
    #[serde(rename = "noderecovery.dev/seen-on")]
    seen_on: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    taints: Vec<Taint>,
    unschedulable: bool,
    #[serde(rename = "providerID")]
    provider_id: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    conditions: Vec<Condition>,
    node_info: Info,
    daemon_endpoints: DaemonEndpoints,
    volumes_in_use: Vec<Name>,
    volumes_attached: Vec<Ignored>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DaemonEndpoints {
    kubelet_endpoint: DaemonEndpoint,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DaemonEndpoint {
    port: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    #[serde(rename = "bootID")]
    boot_id: Name,
    #[serde(rename = "systemUUID")]
    system_uuid: Name,
    #[serde(rename = "kernelVersion")]
    kernel_version: String,
    #[serde(rename = "operatingSystem")]
    operating_system: String,
}

impl FromApiObject for Node {
    const GROUP: &str = "";
    const PLURAL: &str = "nodes";
    const PAGE_SIZE: u32 = 100;
    type Annotations = Annotations;
    type Spec = Spec;
    type Status = Status;

    fn read(metadata: Metadata<Annotations>, spec: Spec, status: Status) -> Result<Self> {
        let label = |key| metadata.labels.get(key).map(String::as_str);
        let annotations = &metadata.annotations;
        let checkpoint =
            CheckpointState::read(&metadata.uid, annotations.recovery.as_deref(), label(keys::SEAL));
        let exclusions = [label(keys::EXCLUDE), annotations.exclude.as_deref(), label(keys::MEDIK8S_EXCLUDE)];
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready");
        let release_allowed = annotations.release.as_deref() == Some("true");
        let confirm = annotations.confirmed_off.as_ref().map(|_| signed(Confirm, &annotations.confirmed_by));
        let release = release_allowed.then(|| signed(Release, &annotations.released_by));
        let request = FenceRequest::read(annotations.fence.as_deref(), label(keys::FENCE_SEAL));
        Ok(Self {
            version: metadata.version(),
            labels: metadata.labels(),
            ready: match ready.map(|ready| &*ready.status) {
                Some("True") => Readiness::True,
                Some("Unknown") => Readiness::Unknown,
                _ => Readiness::False,
            },
            boot_id: status.node_info.boot_id,
            system_uuid: status.node_info.system_uuid,
            provider_id: spec.provider_id,
            kubelet_port: u16::try_from(status.daemon_endpoints.kubelet_endpoint.port)
                .ok()
                .and_then(NonZeroU16::new),
            cordoned: spec.unschedulable,
            taints: spec.taints,
            volumes_in_use: if checkpoint == CheckpointState::None {
                Vec::new()
            } else {
                status.volumes_in_use
            },
            volumes_attached: status.volumes_attached.len(),
            checkpoint,
            excluded: exclusions.into_iter().flatten().any(is_exclusion),
            release_allowed,
            overrides: confirm
                .into_iter()
                .chain(release)
                .chain(request.as_ref().and_then(FenceRequest::signature))
                .collect(),
            request: request.map(Box::new),
            proven: annotations.proven.clone(),
            confirmed_off: annotations.confirmed_off.clone(),
            fenced_boot: annotations.fenced.clone(),
            distrusted: annotations.distrusted.clone(),
            seen_on: annotations.seen_on.clone(),
            name: metadata.name,
            uid: metadata.uid,
        })
    }
}

impl FromApiObject for Machine {
    const GROUP: &str = Node::GROUP;
    const PLURAL: &str = Node::PLURAL;
    type Annotations = Annotations;
    type Spec = Spec;
    type Status = Status;

    fn read(metadata: Metadata<Annotations>, spec: Spec, status: Status) -> Result<Self> {
        let mut numbers = status.node_info.kernel_version.split(|it: char| !it.is_ascii_digit());
        let mut next = || numbers.next()?.parse().ok();
        let (kernel, runs_linux) = (next().zip(next()), status.node_info.operating_system != "windows");
        Ok(Self { kernel, runs_linux, node: Node::read(metadata, spec, status)? })
    }
}

/// An override counts whether or not its signature can be read.
fn signed(action: OverrideAction, signature: &Option<String>) -> Override {
    let signed = signature
        .as_deref()
        .filter(|it| it.len() <= MAX_SIGNATURE)
        .and_then(|it| serde_json::from_str(it).ok());
    Override { action, ..signed.unwrap_or(Override { action, user: None, reason: None, time: None }) }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseSpec {
    lease_duration_seconds: Option<i64>,
    renew_time: Option<String>,
}

impl FromApiObject for Lease {
    const GROUP: &str = "coordination.k8s.io";
    const PLURAL: &str = "leases";
    /// 5,000 nodes renew 500 Leases a second, and waking up for each costs far more than parsing it.
    const COLLECT_EVENTS_FOR: Option<Duration> = Some(Duration::from_millis(25));
    type Annotations = Ignored;
    type Spec = LeaseSpec;
    type Status = Ignored;

    fn read(metadata: Metadata<Ignored>, spec: LeaseSpec, _: Ignored) -> Result<Self> {
        let seconds = spec.lease_duration_seconds.filter(|seconds| *seconds > 0);
        Ok(Self {
            version: metadata.version(),
            node: metadata.name,
            renew_time: spec.renew_time.as_deref().map(renew_time),
            duration: seconds.map_or(Self::USUAL_DURATION, |it| Duration::from_secs(it.unsigned_abs())),
        })
    }
}

/// A kubelet may write a time that is too late for a `Timestamp`, and that must not fail the whole
/// list. Renewal times are only compared for equality, so a time made from the text's hash will do.
fn renew_time(text: &str) -> Time {
    let from_digest = || Timestamp::from_microsecond(i64::from_str_radix(&digest(text, 6), 16).ok()?).ok();
    Time(text.parse().ok().or_else(from_digest).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::read;
    use super::*;

    #[test]
    fn each_way_to_exclude_a_node_counts() {
        for (field, key, value, excluded) in [
            ("labels", keys::EXCLUDE, "true", true),
            ("annotations", keys::EXCLUDE, "True", true),
            ("labels", keys::MEDIK8S_EXCLUDE, "true", true),
            ("labels", keys::EXCLUDE, "false", false),
        ] {
            let node: Node = read(json!({"metadata": {field: {key: value}}}));
            assert_eq!(node.excluded, excluded, "{field} {key}={value}");
        }
    }

    #[test]
    fn heartbeats_are_told_apart_whatever_the_kubelets_clock_says() {
        let times =
            ["2026-01-02T03:04:05.000001Z", "9999-12-31T23:00:00.000000Z", "9999-12-31T23:00:10.000000Z"];
        let [a, b, c] =
            times.map(|time| read::<Lease>(json!({"metadata": {}, "spec": {"renewTime": time}})).renew_time);
        assert!(a == Some(Time(times[0].parse().unwrap())) && b.is_some() && a != b && b != c);
    }

    #[test]
    fn other_peoples_taints_are_written_back_as_they_came() {
        let taints = json!([
            {"key": "a", "effect": "PreferNoSchedule"},
            {"key": "b", "value": "c", "effect": "NoExecute", "timeAdded": "2026-01-02T03:04:05Z"},
        ]);
        let node: Node = read(json!({"metadata": {}, "spec": {"taints": taints}}));
        assert_eq!(json!(node.taints), taints);
    }
}
