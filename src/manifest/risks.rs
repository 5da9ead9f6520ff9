//! Warns about settings that are valid, but dangerous or unlikely to do what their author meant.

use super::finding::Notes;
use super::spelling;
use crate::api::{
    Caution, FencingSpec, GoDuration, MaxUnhealthy, Others, PodsSpec, PolicySpec, Selector, WithoutProof,
};
use crate::model::drivers;

const SHORTEST_SAFE_GRACE: GoDuration = GoDuration::seconds(60);
const LEASE_RENEWAL: GoDuration = GoDuration::seconds(10);
const STATEFUL_SET: &str = "StatefulSet";

pub fn check(spec: &PolicySpec, notes: &mut Notes) {
    let pods = &spec.pods;
    let spares_pods = pods.others == Others::Leave
        || [&pods.selector, &pods.namespace_selector].iter().any(|it| **it != Selector::default());
    let risks = [
        (spec.suspend, "suspend", "no node is recovered while this is true"),
        (
            spec.without_proof == WithoutProof::Always,
            "withoutProof",
            "moves volumes on the timer whatever their storage, so a node that is only cut off can destroy their data",
        ),
        (
            spec.grace_period < SHORTEST_SAFE_GRACE,
            "gracePeriod",
            "under 1m, a kubelet restart or a short network fault can pass for a dead node",
        ),
        (
            matches!(spec.limits.max_unhealthy, MaxUnhealthy::Percent(51..)),
            "limits.maxUnhealthy",
            "above 50%, most nodes can be treated as dead when the network breaks",
        ),
        (
            spec.taint.add_no_execute && spares_pods,
            "taint.addNoExecute",
            "makes Kubernetes evict the pods that spec.pods leaves out, and is withheld from a node on which one is stateful",
        ),
        (
            !pods.remove_finalizers.is_empty(),
            "pods.removeFinalizers",
            "skips the clean-up that these finalizers wait for",
        ),
        (
            spec.release.cleanup_timeout <= spec.release.stable_for,
            "release.cleanupTimeout",
            "is not longer than stableFor, so a node can be released before it is stable and clean",
        ),
    ];
    warn("spec", risks, notes);
    for (index, driver) in spec.volumes.fenced_on_detach.iter().enumerate() {
        if drivers::never_fences(driver) {
            let message = format!("is not true of this driver, which {}", drivers::doubt_about(driver));
            notes.warn(&format!("spec.volumes.fencedOnDetach[{index}]"), &message);
        }
    }
    check_owners(pods, notes);
    if let Some(fencing) = &spec.fencing {
        check_fencing(fencing, notes);
    }
}

fn check_owners(pods: &PodsSpec, notes: &mut Notes) {
    let owners = pods.force_delete_owners.iter();
    let parts: Vec<_> = owners.map(|it| it.split_once('.').unwrap_or((it, ""))).collect();
    if !parts.iter().any(|(kind, _)| *kind == STATEFUL_SET) {
        let message = "replaces the default and lacks StatefulSet, so StatefulSet pods are not force-deleted";
        notes.warn("spec.pods.forceDeleteOwners", message);
    }
    for (index, owner) in parts.into_iter().enumerate() {
        let message = match owner {
            ("DaemonSet", _) => "has no effect: DaemonSet pods are never deleted",
            ("Deployment", "" | "apps") => "has no effect: a Deployment's pods belong to a ReplicaSet",
            ("CronJob", "" | "batch") => "has no effect: a CronJob's pods belong to a Job",
            ("VirtualMachine", "" | "kubevirt.io") => {
                "has no effect: a virtual machine's pod belongs to a VirtualMachineInstance"
            }
            (kind, _) if kind != STATEFUL_SET && spelling::is_almost(kind, STATEFUL_SET) => {
                "did you mean StatefulSet?"
            }
            _ => continue,
        };
        notes.warn(&format!("spec.pods.forceDeleteOwners[{index}]"), message);
    }
}

fn check_fencing(fencing: &FencingSpec, notes: &mut Notes) {
    let risks = [
        (
            fencing.methods.is_empty() && fencing.fallback_after.is_none(),
            "methods",
            "with no method, every dead node waits until a person confirms that it is off",
        ),
        (
            fencing.fallback_after.is_some(),
            "fallbackAfter",
            "goes on without proof, so a node that is cut off along with its BMC may still be writing",
        ),
        (
            fencing.probe_after <= LEASE_RENEWAL,
            "probeAfter",
            "kubelets usually renew their Lease every 10s, so healthy nodes would be probed all the time",
        ),
    ];
    warn("spec.fencing", risks, notes);
    for (index, method) in fencing.methods.iter().enumerate() {
        if let Some(method) = method.method() {
            warn(&format!("spec.fencing.methods[{index}].{}", method.key()), method.risks(), notes);
        }
    }
}

fn warn(parent: &str, risks: impl IntoIterator<Item = Caution>, notes: &mut Notes) {
    for (_, field, message) in risks.into_iter().filter(|(applies, ..)| *applies) {
        notes.warn(&format!("{parent}.{field}"), message);
    }
}
