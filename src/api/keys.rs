//! Label, annotation and taint keys.

/// Label or annotation of a node or a pod: leave it alone.
pub const EXCLUDE: &str = "noderecovery.dev/exclude";
/// Node label: medik8s' equivalent of [`EXCLUDE`], which we honour too.
pub const MEDIK8S_EXCLUDE: &str = "remediation.medik8s.io/exclude-from-remediation";
/// Node annotation: the checkpoint, which lists our taints and all that is needed to release the node.
pub const RECOVERY: &str = "noderecovery.dev/recovery";
/// Node label: a digest of the checkpoint. A kubelet can write any annotation on its own Node, but
/// the NodeRestriction admission plugin keeps it from labels under this domain.
pub const SEAL: &str = "noderecovery.node-restriction.kubernetes.io/seal";
/// Node annotation: a person confirms that the machine is off. The value is its last boot ID.
pub const CONFIRMED_OFF: &str = "noderecovery.dev/confirmed-off";
/// Node annotation: the boot ID of a machine that we powered off within the last hour, under
/// `powerOnAfter`. If it is fenced again in that time, it stays off.
pub const FENCED: &str = "noderecovery.dev/fenced";
/// Node annotation: the fence methods that said Off while this node's kubelet was alive, or failed a drill.
pub const DISTRUSTED: &str = "noderecovery.dev/distrusted";
/// Node annotation: a fence method has said On since the heartbeat with this `renewTime`.
pub const SEEN_ON: &str = "noderecovery.dev/seen-on";
/// Node annotation: a person's request to fence one boot of the node, as JSON.
pub const FENCE: &str = "noderecovery.dev/fence";
/// Node label: a digest of that request. Like [`SEAL`], it is out of a kubelet's reach.
pub const FENCE_SEAL: &str = "noderecovery.node-restriction.kubernetes.io/fence";
/// Node annotation: when each fence method last passed a drill on this node.
pub const PROVEN: &str = "noderecovery.dev/proven";
/// Node annotation: a person's permission to release the node.
pub const RELEASE: &str = "noderecovery.dev/release";
/// Node annotations: who set [`CONFIRMED_OFF`] or [`RELEASE`], when and why. Each goes when its partner does.
pub const CONFIRMED_BY: &str = "noderecovery.dev/confirmed-by";
pub const RELEASED_BY: &str = "noderecovery.dev/released-by";
/// Record label: the node's name, so that records can be selected by it.
pub const NODE: &str = "noderecovery.dev/node";
/// Record annotation: the warnings that a person has read, with commas between them.
pub const ACKNOWLEDGED: &str = "noderecovery.dev/acknowledged";

/// Policy annotation: has the effect of `suspend`, but is not in the spec, so GitOps does not revert it.
pub const PAUSED: &str = "noderecovery.dev/paused";

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const OUT_OF_SERVICE_VALUE: &str = "nodeshutdown";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
/// The label in which a StatefulSet puts each pod's name.
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const CLOUD_SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
/// The role labels of nodes that run an API server. The last is RKE's spelling.
pub const API_SERVER_ROLES: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
];
/// k3s and RKE can run etcd on nodes of its own.
pub const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
/// OpenShift's third member of etcd, beside two control-plane nodes.
pub const ARBITER_ROLE: &str = "node-role.kubernetes.io/arbiter";

/// The annotation that says who set this one.
pub fn signature_of(key: &str) -> Option<&'static str> {
    match key {
        CONFIRMED_OFF => Some(CONFIRMED_BY),
        RELEASE => Some(RELEASED_BY),
        _ => None,
    }
}

/// The label, and its value, by which the operator's own Deployment and pods are found.
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const OPERATOR_APP: &str = "node-recovery";
