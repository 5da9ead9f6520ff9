//! The checkpoint: all that a restarted operator needs to finish a recovery, kept on the Node itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Name, Taint, Uid, Version, digest};
use crate::api::{Evidence, ReleaseSpec, Time, TimerRule};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// A change that an operator must understand before it may touch the node raises this.
    pub format: u32,
    pub node: Uid,
    pub policy: Name,
    pub policy_uid: Uid,
    /// The Lease's resourceVersion and `renewTime` when the node was judged dead. While `renewTime` is
    /// unchanged, there has been no heartbeat. The first release stores only the resourceVersion.
    pub lease: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renew_time: Option<Time>,
    pub boot_id: Name,
    /// `None` while the node is still being fenced, and clearing has not begun.
    pub evidence: Option<Evidence>,
    /// The rule that let the clearing begin without proof.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<TimerRule>,
    /// The checkpoint was based on proof that no longer holds, so `evidence` is `None` again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proof_voided: bool,
    /// A fence method has answered On, which rules out `fallbackAfter`.
    pub said_on: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_off: Option<PowerOff>,
    /// The power-off was ordered before the node was due: on request, or under `fencing.hungAfter`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_early: bool,
    /// The power-off was ordered before the node fell silent, so this checkpoint says nothing of its Lease.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kubelet_was_alive: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drill: Option<Drill>,
    pub taints: Vec<Taint>,
    /// Stays true if someone else removes the taint.
    pub was_tainted: bool,
    /// Our NoExecute taint was taken off again because it did harm, and must stay off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_execute_withdrawn: bool,
    /// A volume has moved whose old mount could come back to life, so this boot must not be released.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_reboot: bool,
    /// The pods that were there when clearing began. This tells them from their replacements.
    pub pods: Vec<RecordedPod>,
    pub volumes: Vec<RecordedVolume>,
    /// How long a force-deleted pod's processes may keep running after its kubelet learns of the delete.
    pub termination_grace_seconds: u64,
    pub release: ReleaseSpec,
}

/// Records that we are about to power the machine off, or have done so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PowerOff {
    /// The power-off keeps running by itself, and must be cancelled if the node returns.
    #[serde(rename = "needsCallingOff")]
    pub needs_cancelling: bool,
    /// We still have to power the machine on again.
    pub then_on: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub powered_on: bool,
    /// No method has been used that would leave the machine off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_resets: bool,
}

/// The method that a drill is testing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drill {
    /// Its [`MethodId`](super::MethodId).
    pub method: Name,
    /// The method has shown the machine to be off.
    pub said_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedPod {
    pub uid: Uid,
    pub name: Name,
    /// Lets a new leader follow a pod that was deleted before the record was first written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stateful: bool,
    /// The pod cannot move, and is deleted only because it holds the volume of a pod that can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocks_volume: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedVolume {
    pub attachment: Uid,
    pub name: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CheckpointState {
    #[default]
    None,
    Ours(Arc<Checkpoint>),
    /// The annotation and the label that seals it do not agree, or one of them is missing.
    Broken,
    /// The seal is valid, but this release does not know the format or one of the values.
    FromLaterRelease,
}

impl Checkpoint {
    pub const FORMAT: u32 = 1;

    /// The values of the annotation and of the label that seals it.
    pub fn sealed(&self) -> (String, String) {
        let annotation = json!(self).to_string();
        let seal = seal_of(&annotation);
        (annotation, seal)
    }

    /// The evidence, unless it is only `Assumed`.
    pub fn proof(&self) -> Option<Evidence> {
        self.evidence.filter(|evidence| *evidence != Evidence::Assumed)
    }

    pub fn void_proof(&mut self) {
        if self.proof().is_some() {
            (self.evidence, self.proof_voided) = (None, true);
        }
    }

    /// Whether the node's grace period had ended. A checkpoint that was based on proof did not wait for it.
    pub fn shows_node_was_due(&self) -> bool {
        if self.is_early {
            return self.evidence == Some(Evidence::Assumed);
        }
        self.power_off.is_some() || self.proof().is_none() && !self.proof_voided
    }

    /// Whether we have ordered this boot off while its kubelet ran, and have done nothing to the node since.
    pub fn stops_live_boot(&self, boot_id: &Name) -> bool {
        self.kubelet_was_alive && self.boot_id == *boot_id
    }

    pub fn forget_removed_taints(&mut self, on_node: &[Taint]) {
        self.taints.retain(|taint| on_node.contains(taint));
    }

    pub fn has_pod(&self, uid: &Uid) -> bool {
        self.pods.iter().any(|pod| pod.uid == *uid)
    }
}

impl CheckpointState {
    /// An annotation with no seal is not ours, whatever it says.
    pub fn read(node: &Uid, annotation: Option<&str>, seal: Option<&str>) -> Self {
        if annotation.is_none() && seal.is_none() {
            return Self::None;
        }
        let sealed = annotation.filter(|annotation| Some(&*seal_of(annotation)) == seal);
        let stored = sealed.and_then(|annotation| serde_json::from_str::<Value>(annotation).ok());
        let Some(stored) = stored.filter(|stored| stored["node"] == **node) else {
            return Self::Broken;
        };
        match Checkpoint::deserialize(&stored) {
            Ok(checkpoint) if checkpoint.format == Checkpoint::FORMAT => Self::Ours(Arc::new(checkpoint)),
            _ => Self::FromLaterRelease,
        }
    }
}

pub fn seal_of(annotation: &str) -> String {
    digest(annotation, 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later version must still read this.
    const FORMAT_1: &str = r#"{"format":1,"node":"n1","policy":"default","policyUid":"p1","lease":7,
        "bootId":"b1","evidence":"Assumed","taints":[{"key":"node.kubernetes.io/out-of-service",
        "value":"nodeshutdown","effect":"NoSchedule","timeAdded":"2026-01-02T03:04:05Z"}],
        "saidOn":true,"powerOff":{"needsCallingOff":false,"thenOn":true},
        "wasTainted":true,"pods":[{"uid":"u1","name":"shop/db-0"}],"volumes":[{"attachment":"a1","name":"pv-1"}],
        "terminationGraceSeconds":30,"release":{"mode":"Manual","stableFor":"30s",
        "requireReboot":true,"cleanupTimeout":"10m"}}"#;

    fn read(annotation: &str, seal: Option<&str>) -> CheckpointState {
        CheckpointState::read(&"n1".into(), Some(annotation), seal)
    }

    #[test]
    fn a_stored_checkpoint_is_read_in_full_and_survives_another_write() {
        let stored = read(FORMAT_1, Some(&seal_of(FORMAT_1)));
        let CheckpointState::Ours(checkpoint) = &stored else { panic!("unreadable") };
        assert!(checkpoint.release.require_reboot && checkpoint.has_pod(&"u1".into()));
        let (annotation, seal) = checkpoint.sealed();
        assert_eq!(read(&annotation, Some(&seal)), stored);
    }

    #[test]
    fn what_a_kubelet_can_write_is_never_taken_for_ours() {
        let seal = seal_of(FORMAT_1);
        assert_eq!(read(FORMAT_1, None), CheckpointState::Broken);
        for forged in [&FORMAT_1.replace("Manual", "Automatic"), "", "{", "null"] {
            assert_eq!(read(forged, Some(&seal)), CheckpointState::Broken);
        }
        assert_eq!(CheckpointState::read(&"n1".into(), None, Some(&seal)), CheckpointState::Broken);
    }

    #[test]
    fn a_checkpoint_for_another_node_or_from_a_later_format_is_not_guessed_at() {
        for (from, to, state) in [
            ("n1", "n2", CheckpointState::Broken),
            (":1,", ":2,", CheckpointState::FromLaterRelease),
            ("Manual", "Staged", CheckpointState::FromLaterRelease),
        ] {
            let other = FORMAT_1.replace(from, to);
            assert_eq!(read(&other, Some(&seal_of(&other))), state, "{to}");
        }
    }
}
