//! For each reason: the rule behind it, and the command that would move the recovery on.

use derive_more::Display;

use super::{Detail, Reason, keys};

#[derive(Display)]
#[display("{lead}: {command}")]
pub struct Advice {
    /// When the command is the right thing to do, or what it does.
    pub lead: &'static str,
    pub command: String,
}

impl Reason {
    /// `nodes` is one name, or several with spaces between them.
    pub(crate) fn advice(self, detail: Option<&Detail>, nodes: &str, policy: &str) -> Option<Advice> {
        use Reason::*;
        let (lead, command) = match self {
            LeaseSilent | GracePeriod | Storm | KubeletAlive | NoProof | Cordoned
                if detail.is_some_and(|it| it.can_be_fenced) =>
            {
                ("To stop the machine and move its pods", format!("node-recovery fence {nodes}"))
            }
            ControllerStalled => (
                "To see whether it still renews its own Lease",
                "kubectl get lease -n kube-system kube-controller-manager -o yaml".to_owned(),
            ),
            LeaseSilent | GracePeriod | Storm | ProofRequired | NoProof | Cordoned | ControlPlaneAtRisk
            | PowerOffLimit => {
                if detail.is_some_and(|it| it.cannot_be_confirmed) {
                    return None;
                }
                ("Only if you know that it is off", format!("node-recovery confirm {nodes}"))
            }
            ManualRelease | RebootRequired | OldProcesses | Stabilizing | VolumesInUse => {
                ("To release it now", format!("node-recovery release {nodes}"))
            }
            Suspended => ("To end a pause", format!("node-recovery resume {policy}")),
            ObserveMode | PolicyStalled | FinalizerBlocks | ConcurrencyLimit => {
                ("Change the policy in Git, or here", format!("kubectl edit nrp {policy}"))
            }
            ClaimUnreadable | TaintNotOurs => {
                ("Once the node is safe", format!("kubectl taint node {nodes} {}-", keys::OUT_OF_SERVICE))
            }
            Excluded | ForeignTaint | KubeletAlive => {
                ("To see why", format!("kubectl describe node {nodes}"))
            }
            GateClosed => (
                "If the agent cannot be started, run this on the node",
                "node-recovery remove-gate".to_owned(),
            ),
            DetachFailing => ("To see the attachments", "kubectl get volumeattachments".to_owned()),
            _ => return None,
        };
        Some(Advice { lead, command })
    }

    /// The field of the policy that causes this wait or hold.
    pub(crate) fn rule(self) -> Option<&'static str> {
        Some(match self {
            Self::GracePeriod | Self::GateClosed => "spec.gracePeriod",
            Self::Storm => "spec.limits.maxUnhealthy",
            Self::ConcurrencyLimit => "spec.limits.maxConcurrent",
            Self::ObserveMode => "spec.mode",
            Self::ProofRequired => "spec.pods.requireProof",
            Self::NoProof => "spec.fencing",
            Self::PowerOffLimit => "spec.fencing.maxPoweredOff",
            Self::FinalizerBlocks => "spec.pods.removeFinalizers",
            Self::ManualRelease => "spec.release.mode",
            Self::RebootRequired => "spec.release.requireReboot",
            Self::Stabilizing => "spec.release.stableFor",
            _ => return None,
        })
    }
}
