//! What a dead node's claim should say.

use std::cmp::Reverse;

use crate::{
    api::Evidence,
    model::{Claim, ClaimedPod, ClaimedVolume, Effect, Pod, Policy, Taint},
    plan::{case::Case, triage::Treatment},
};

/// Keeps the claim well inside the 256 KiB that all of a Node's annotations share.
const MAX_CLAIMED: usize = 512;

impl Case<'_> {
    /// The claim for clearing, with those of our taints that the node has now.
    pub(super) fn claim_for(&self, policy: &Policy, evidence: Evidence) -> Claim {
        let mut claim = self.clearing_claim().cloned().unwrap_or_else(|| self.claim_on_all_present(policy));
        claim.evidence = Some(evidence);
        claim.forget_removed_taints(self.node);
        claim.release = policy.spec.release;
        let is_forced = |pod: &&Pod| claim.has_pod(&pod.uid) && self.treatment(pod) == Treatment::ForceDelete;
        let graces = self.each_pod().filter(is_forced).map(|pod| pod.termination_grace.as_secs());
        claim.termination_grace_seconds = graces.fold(claim.termination_grace_seconds, u64::max);
        claim
    }

    fn claim_on_all_present(&self, policy: &Policy) -> Claim {
        let mut pods: Vec<_> = self.each_pod().filter(|pod| self.treatment(pod).is_claimable()).collect();
        pods.sort_by_cached_key(|pod| Reverse((self.treatment(pod) == Treatment::ForceDelete, pod.rank)));
        let pods = pods.into_iter().map(|pod| ClaimedPod { uid: pod.uid.clone(), name: pod.name.clone() });
        let volumes = self.view.attachments_on(&self.node.name).map(|attachment| ClaimedVolume {
            attachment: attachment.uid.clone(),
            name: attachment.volume_name().clone(),
        });
        Claim {
            pods: pods.take(MAX_CLAIMED).collect(),
            volumes: volumes.take(MAX_CLAIMED).collect(),
            ..self.bare_claim(policy)
        }
    }

    /// A new verdict, with what must outlast an earlier one.
    pub fn bare_claim(&self, policy: &Policy) -> Claim {
        let earlier = self.node.claim();
        Claim {
            format: Claim::FORMAT,
            requires: Vec::new(),
            node: self.node.uid.clone(),
            policy: policy.name.clone(),
            policy_uid: policy.uid.clone(),
            lease: self.pulse.map(|pulse| pulse.version),
            renew_time: self.pulse.and_then(|pulse| pulse.silence.0),
            boot_id: self.node.boot_id.clone(),
            evidence: None,
            proof_voided: false,
            said_on: self.standing_claim().is_some_and(|it| it.said_on),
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

    pub fn add_taint(&self, claim: &mut Claim, effect: Effect) {
        claim.was_tainted = true;
        if !claim.taints.iter().any(|taint| taint.effect == effect) {
            claim.taints.push(Taint::out_of_service(effect, self.timer.stamp()));
        }
    }
}
