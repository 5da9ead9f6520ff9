//! What a dead node's checkpoint should say.

use std::cmp::Reverse;

use crate::{
    api::Evidence,
    model::{Checkpoint, Effect, Pod, Policy, RecordedPod, RecordedVolume, Taint},
    plan::{case::Case, triage::Treatment},
};

/// Keeps the checkpoint well inside the 256 KiB that all of a Node's annotations share.
const MAX_RECORDED: usize = 512;

impl Case<'_> {
    /// The checkpoint for clearing, with those of our taints that the node has now.
    pub(super) fn checkpoint_for(&self, policy: &Policy, evidence: Evidence) -> Checkpoint {
        let mut checkpoint =
            self.clearing_checkpoint().cloned().unwrap_or_else(|| self.checkpoint_on_all_present(policy));
        checkpoint.evidence = Some(evidence);
        checkpoint.forget_removed_taints(self.node);
        checkpoint.release = policy.spec.release;
        let is_forced =
            |pod: &&Pod| checkpoint.has_pod(&pod.uid) && self.treatment(pod) == Treatment::ForceDelete;
        let graces = self.each_pod().filter(is_forced).map(|pod| pod.termination_grace.as_secs());
        checkpoint.termination_grace_seconds = graces.fold(checkpoint.termination_grace_seconds, u64::max);
        checkpoint
    }

    fn checkpoint_on_all_present(&self, policy: &Policy) -> Checkpoint {
        let mut pods: Vec<_> = self.each_pod().filter(|pod| self.treatment(pod).may_be_deleted()).collect();
        pods.sort_by_cached_key(|pod| Reverse((self.treatment(pod) == Treatment::ForceDelete, pod.rank)));
        let pods = pods.into_iter().map(|pod| RecordedPod { uid: pod.uid.clone(), name: pod.name.clone() });
        let volumes = self.view.attachments_on(&self.node.name).map(|attachment| RecordedVolume {
            attachment: attachment.uid.clone(),
            name: attachment.volume_name().clone(),
        });
        Checkpoint {
            pods: pods.take(MAX_RECORDED).collect(),
            volumes: volumes.take(MAX_RECORDED).collect(),
            ..self.bare_checkpoint(policy)
        }
    }

    /// A new verdict, with what must outlast an earlier one.
    pub fn bare_checkpoint(&self, policy: &Policy) -> Checkpoint {
        let earlier = self.node.checkpoint();
        Checkpoint {
            format: Checkpoint::FORMAT,
            requires: Vec::new(),
            node: self.node.uid.clone(),
            policy: policy.name.clone(),
            policy_uid: policy.uid.clone(),
            lease: self.pulse.map(|pulse| pulse.version),
            renew_time: self.pulse.and_then(|pulse| pulse.silence.0),
            boot_id: self.node.boot_id.clone(),
            evidence: None,
            proof_voided: false,
            said_on: self.standing_checkpoint().is_some_and(|it| it.said_on),
            power_off: earlier.filter(|it| it.boot_id == self.node.boot_id).and_then(|it| it.power_off),
            taints: earlier.map(|it| it.taints.clone()).unwrap_or_default(),
            was_tainted: earlier.is_some_and(|it| it.was_tainted),
            pods: Vec::new(),
            volumes: Vec::new(),
            termination_grace_seconds: earlier.map_or(0, |it| it.termination_grace_seconds),
            release: policy.spec.release,
            // Evidence of a kind that we do not know was for the earlier verdict alone.
            unknown: earlier.map(|it| it.unknown.without("evidence")).unwrap_or_default(),
        }
    }

    pub fn add_taint(&self, checkpoint: &mut Checkpoint, effect: Effect) {
        checkpoint.was_tainted = true;
        if !checkpoint.taints.iter().any(|taint| taint.effect == effect) {
            checkpoint.taints.push(Taint::out_of_service(effect, self.timer.stamp()));
        }
    }
}
