//! Why a recovery is in its phase. The names are part of the API, and the messages may change.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Reason {
    // Waiting and Held
    LeaseSilent,
    GracePeriod,
    KubeletAlive,
    LeaseMissing,
    NoPolicy,
    PolicyStalled,
    Excluded,
    ForeignTaint,
    ClaimUnreadable,
    UpgradeRequired,
    Suspended,
    Storm,
    ViewIncomplete,
    ObserveMode,
    ConcurrencyLimit,
    ProofRequired,
    NoProof,
    Cordoned,
    NothingStranded,
    ControlPlaneAtRisk,
    PowerOffLimit,
    // Fencing
    ReadingPower,
    PoweringOff,
    // Clearing
    Tainting,
    AwaitingEviction,
    DeletingPods,
    AwaitingCollector,
    FinalizerBlocks,
    DetachingVolumes,
    DetachFailing,
    // OutOfService
    Cleared,
    // Releasing
    ManualRelease,
    RebootRequired,
    OldProcesses,
    Stabilizing,
    VolumesInUse,
    Untainting,
    // Released and Cancelled
    TaintRemoved,
    TaintNotOurs,
    NodeReturned,
    NodeDeleted,
    NoLongerGoverned,
}

impl Reason {
    /// Whether a recovery that is under way is likely to stay here until someone acts.
    pub fn needs_a_person(self) -> bool {
        use Reason::*;
        matches!(self, FinalizerBlocks | DetachFailing | ManualRelease | RebootRequired | TaintNotOurs)
    }

    /// What it means, and what a person can do about it.
    pub fn explain(self, node: &str) -> String {
        let release = "To release it now: node-recovery release NODE";
        let confirm = "If you know that it is off: node-recovery confirm NODE";
        let text = match self {
            Self::LeaseSilent => {
                "The node says Ready, but its Lease is silent. Only proof that it is off would start a recovery now."
            }
            Self::GracePeriod => "The node must stay not Ready and silent for the whole grace period.",
            Self::KubeletAlive => {
                "The node is not Ready, but its kubelet is alive and renews its Lease, so its processes would outlive a force delete. Repair or drain the node, or switch it off."
            }
            Self::LeaseMissing => {
                "The node has no Lease. It counts as silent only once its Ready condition is Unknown."
            }
            Self::NoPolicy => {
                "No policy selects the node any more, so nothing more is deleted. It is still released when it returns."
            }
            Self::PolicyStalled => {
                "The node's policy cannot be read. Its Stalled condition says what to fix."
            }
            Self::Excluded => {
                "The node is excluded by a label or annotation. Remove that to let it be recovered."
            }
            Self::ForeignTaint => {
                "Someone else put the out-of-service taint on the node, so it is left to them and to Kubernetes."
            }
            Self::ClaimUnreadable => {
                "The node's noderecovery.dev/recovery annotation, or the label that seals it, was changed or removed, so its taint cannot be shown to be ours. Once the node is safe: kubectl taint node NODE node.kubernetes.io/out-of-service-"
            }
            Self::UpgradeRequired => {
                "A later release of node-recovery began this recovery, and stored something that this one does not understand. Run that release again to finish it."
            }
            Self::Suspended => "The policy is suspended or paused. Resume it to go on.",
            Self::Storm => {
                "More nodes are not Ready than limits.maxUnhealthy allows, which looks like a broken network. Bring nodes back, or raise the limit."
            }
            Self::ViewIncomplete => {
                "The operator has not listed the node's pods and volumes yet. If this lasts, the operator's log says why."
            }
            Self::ObserveMode => {
                "The node would be fenced or recovered now, but the policy only observes. Set mode: Enforce to act."
            }
            Self::ConcurrencyLimit => {
                "The node is waiting for a slot: limits.maxConcurrent other nodes are being recovered."
            }
            Self::ProofRequired => &format!(
                "The node runs a pod that pods.requireProof selects, and the policy has no fencing. {confirm}"
            ),
            Self::NoProof => {
                &format!("No fence method shows that the node is off, or can switch it off. {confirm}")
            }
            Self::Cordoned => &format!(
                "The node is cordoned and may be in maintenance, so its power is not touched. {confirm}"
            ),
            Self::NothingStranded => {
                "The node is not proven off, and has no pod or volume to recover, so it is not switched off."
            }
            Self::ControlPlaneAtRisk => &format!(
                "Switching this node off could cost etcd its quorum: too few of the other control-plane and etcd nodes are Ready. {confirm}"
            ),
            Self::PowerOffLimit => &format!(
                "No more machines may be switched off: fencing.maxPoweredOff others are not back yet. {confirm}"
            ),
            Self::ReadingPower => "Asking whether the machine is off.",
            Self::PoweringOff => "Switching the machine off, and waiting until it is known to be off.",
            Self::Tainting => "Putting the out-of-service taint on.",
            Self::AwaitingEviction => {
                "Taint eviction is about to delete pods by name, which could hit their replacements. Waiting until the pods are Terminating."
            }
            Self::DeletingPods => "Deleting the stranded pods.",
            Self::AwaitingCollector => {
                "Waiting for Kubernetes' pod garbage collector (PodGC) to remove Terminating pods."
            }
            Self::FinalizerBlocks => {
                "A finalizer keeps a force-deleted pod. Its controller must remove it, or pods.removeFinalizers must list it."
            }
            Self::DetachingVolumes => "Waiting for the volumes to be detached.",
            Self::DetachFailing => {
                "The storage driver fails to detach a volume. See the driver's error under volumes."
            }
            Self::Cleared => "The node is cleared, and stays tainted until it returns.",
            Self::ManualRelease => {
                &format!("The node is back, and the policy leaves its release to a person. {release}")
            }
            Self::RebootRequired => &format!(
                "The node is back but has not rebooted, which the policy requires. Reboot it. {release}"
            ),
            Self::OldProcesses => {
                "The node is back but has not rebooted. Waiting until the processes of its force-deleted pods must have ended."
            }
            Self::Stabilizing => "The node is back, and must stay alive and Ready for release.stableFor.",
            Self::VolumesInUse => {
                "The node is back, but still has volumes that have moved. Waiting for it to let go of them."
            }
            Self::Untainting => "Taking the out-of-service taint off.",
            Self::TaintRemoved => "The node is back in service.",
            Self::TaintNotOurs => {
                "The node has an out-of-service taint that someone else set or rewrote, so it stays. Once the node is safe: kubectl taint node NODE node.kubernetes.io/out-of-service-"
            }
            Self::NodeReturned => "The node came back before it was tainted.",
            Self::NodeDeleted => "The Node was deleted.",
            Self::NoLongerGoverned => "No policy selects the node any more.",
        };
        text.replace("NODE", node)
    }
}
