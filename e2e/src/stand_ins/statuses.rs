//! The statuses that a kubelet posts, as strategic merge patches.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::machine::{Health, Machine, State};
use crate::objects::NodeExt;

pub fn registration(machine: &Machine) -> Value {
    let name = machine.name();
    let resources = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
    let info = json!({"systemUUID": machine.system_uuid(), "kernelVersion": "6.12.0"});
    json!({
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "status": {"capacity": resources, "allocatable": resources, "nodeInfo": info},
    })
}

/// What must change in the Node's status, if anything.
pub fn node_update(node: &Node, state: &State, volumes_in_use: &[String]) -> Option<Value> {
    let (ready, reason, message) = match state.health {
        Health::Healthy => ("True", "KubeletReady", "kubelet is posting ready status"),
        Health::Starting => ("False", "KubeletNotReady", "container runtime network not ready"),
        Health::RuntimeDown => ("False", "KubeletNotReady", "container runtime is down"),
        Health::ShuttingDown => ("False", "KubeletNotReady", "node is shutting down"),
    };
    let boot_id = node.status.as_ref().and_then(|status| Some(&status.node_info.as_ref()?.boot_id));
    let is_current = boot_id == Some(&state.boot_id)
        && node.volumes_in_use() == volumes_in_use
        && node.condition("Ready").is_some_and(|posted| posted.message.as_deref() == Some(message));
    if is_current {
        return None;
    }

    let condition = |kind: &str, status: &str, reason: &str, message: &str| {
        let unchanged = node.condition(kind).filter(|posted| posted.status == status);
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "lastHeartbeatTime": now(),
            "lastTransitionTime": unchanged.and_then(|posted| posted.last_transition_time.clone()).unwrap_or_else(now),
        })
    };
    Some(json!({"status": {
        "nodeInfo": {"bootID": state.boot_id, "operatingSystem": "linux"},
        "volumesInUse": volumes_in_use,
        "conditions": [
            condition("MemoryPressure", "False", "KubeletHasSufficientMemory", ""),
            condition("DiskPressure", "False", "KubeletHasNoDiskPressure", ""),
            condition("PIDPressure", "False", "KubeletHasSufficientPID", ""),
            condition("Ready", ready, reason, message),
        ],
    }}))
}

/// The container statuses matter: without them, a Terminating pod gives up its volumes at once.
pub fn running(pod: &Pod) -> Value {
    pod_status(pod, "Running", json!({"running": {"startedAt": now()}}))
}

pub fn stopped(pod: &Pod) -> Value {
    pod_status(
        pod,
        "Failed",
        json!({"terminated": {"exitCode": 143, "reason": "Error", "finishedAt": now()}}),
    )
}

pub fn stopped_by_shutdown(pod: &Pod) -> Value {
    let mut patch = stopped(pod);
    patch["status"]["reason"] = json!("Terminated");
    let conditions = patch["status"]["conditions"].as_array_mut().expect("conditions are a list");
    conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}));
    patch
}

fn pod_status(pod: &Pod, phase: &str, state: Value) -> Value {
    let is_running = phase == "Running";
    let containers: Vec<_> = (pod.spec.iter().flat_map(|spec| &spec.containers))
        .map(|container| {
            json!({
                "name": container.name,
                "image": container.image,
                "imageID": "",
                "ready": is_running,
                "started": is_running,
                "restartCount": 0,
                "state": state,
            })
        })
        .collect();
    let status = if is_running { "True" } else { "False" };
    let conditions = ["ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": status, "lastTransitionTime": now()}));
    json!({
        // The UID keeps the patch from applying to a later pod of the same name.
        "metadata": {"uid": pod.metadata.uid},
        "status": {"phase": phase, "conditions": conditions, "containerStatuses": containers},
    })
}

fn now() -> Time {
    Time(Timestamp::now())
}
