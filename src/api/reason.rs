//! Why a recovery is in its phase. The names are part of the API, and the messages may change.

use serde::{Deserialize, Serialize};

use super::Detail;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Reason {
    // Waiting and Held
    #[default]
    LeaseSilent,
    ControllerStalled,
    AgentSilent,
    GateClosed,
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
    DataOnNode,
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
    /// Whether the recovery is likely to stay here until someone acts.
    pub(crate) fn needs_a_person(self) -> bool {
        use Reason::*;
        let lacks_proof =
            matches!(self, Storm | ProofRequired | NoProof | Cordoned | ControlPlaneAtRisk | PowerOffLimit);
        let is_forbidden = matches!(self, NoPolicy | PolicyStalled | Suspended | ObserveMode | DataOnNode);
        let is_in_doubt =
            matches!(self, KubeletAlive | LeaseMissing | ClaimUnreadable | UpgradeRequired | TaintNotOurs);
        let is_stuck = matches!(
            self,
            ControllerStalled | GateClosed | FinalizerBlocks | DetachFailing | ManualRelease | RebootRequired
        );
        lacks_proof || is_forbidden || is_in_doubt || is_stuck
    }

    /// The reason's meaning for one node and, on a line of its own, the command that a person may need.
    pub(crate) fn explain(self, detail: Option<&Detail>, node: &str, policy: &str) -> String {
        let meaning = self.meaning_with(detail);
        match self.advice(detail, node, policy) {
            Some(advice) if self.needs_a_person() => format!("{meaning}\n{advice}"),
            _ => meaning,
        }
    }

    pub(crate) fn meaning_with(self, detail: Option<&Detail>) -> String {
        match detail {
            Some(detail) => format!("{} {}", self.meaning(), detail.message),
            None => self.meaning().to_owned(),
        }
    }

    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::LeaseSilent => {
                "The node says Ready, but has stopped renewing its Lease. Only proof that it is off would \
                 start a recovery now."
            }
            Self::ControllerStalled => {
                "The node has long stopped renewing its Lease, and Kubernetes still says that it is Ready. The \
                 kube-controller-manager is probably stuck, so no pod is replaced and no volume moves."
            }
            Self::AgentSilent => {
                "The node's witnesses have stopped hearing its agent. Once its gate has closed, that is proof."
            }
            Self::GateClosed => {
                "The node's kubelet answers, but its agent is silent, so its gate has cut its workloads off. Start \
                 the agent again. Otherwise the node is recovered when the grace period ends, and must then reboot."
            }
            Self::GracePeriod => "The node must stay not Ready and silent for the whole grace period.",
            Self::KubeletAlive => {
                "The node is not Ready, but its kubelet is alive and renews its Lease, so its processes would outlive a force delete."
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
                "The node's noderecovery.dev/recovery annotation, or the label with its digest, was changed \
                 or removed, so the operator cannot tell whether the taint is its own."
            }
            Self::UpgradeRequired => {
                "A later version of node-recovery began this recovery, and stored something that this one \
                 does not understand. Run that version again to finish it."
            }
            Self::Suspended => "The policy is paused, or has suspend: true.",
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
            Self::ProofRequired => "Nothing proves that the node is off, and it may only be cut off.",
            Self::DataOnNode => "Under the taint, Kubernetes would restart a pod elsewhere without its data.",
            Self::NoProof => "No fence method shows that the node is off, or can switch it off.",
            Self::Cordoned => "The node is cordoned and may be in maintenance, so its power is not touched.",
            Self::NothingStranded => {
                "The node is not proven off, and has no pod or volume to recover, so it is not switched off."
            }
            Self::ControlPlaneAtRisk => {
                "Switching this node off could cost etcd its quorum: too few of the other control-plane and etcd nodes are Ready."
            }
            Self::PowerOffLimit => {
                "No more machines may be switched off: fencing.maxPoweredOff others are not back yet."
            }
            Self::ReadingPower => {
                "Asking whether the machine is off, or waiting for its watchdog or its gate."
            }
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
                "The storage driver fails to detach a volume. The record has the driver's error."
            }
            Self::Cleared => "The node is cleared, and stays tainted until it returns.",
            Self::ManualRelease => "The node is back, and the policy leaves its release to a person.",
            Self::RebootRequired => "The node is back, but must reboot before it is released. Reboot it.",
            Self::OldProcesses => {
                "The node is back but has not rebooted. Waiting out the termination grace period of its \
                 force-deleted pods."
            }
            Self::Stabilizing => "The node is back, and must stay alive and Ready for release.stableFor.",
            Self::VolumesInUse => {
                "The node is back, but still has volumes that have moved. Waiting for it to let go of them."
            }
            Self::Untainting => "Taking the out-of-service taint off.",
            Self::TaintRemoved => "The node is back in service.",
            Self::TaintNotOurs => {
                "The node has an out-of-service taint that someone else set or rewrote, so it stays."
            }
            Self::NodeReturned => "The node came back before it was tainted.",
            Self::NodeDeleted => "The Node was deleted.",
            Self::NoLongerGoverned => "No policy selects the node any more.",
        }
    }
}
