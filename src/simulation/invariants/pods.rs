//! Which pods and attachments may be deleted, and when.

use super::{Verdict, ensure};
use crate::api::{Availability, Others, PodFate, RecordStatus, keys};
use crate::model::{Deletion, Effect, Name, Pod, Policy, Tolerance, Uid};
use crate::plan::{Action, NodePatch, Step};
use crate::simulation::{World, names};

impl World {
    /// Checks a record that is about to replace the stored one.
    pub fn check_record(&self, name: &Name, status: &RecordStatus) {
        let stored = self.api.records.get(name).and_then(|record| record.content.as_ref());
        let mut deleted = stored.iter().flat_map(|(_, stored)| &stored.pods).filter(|pod| {
            matches!(pod.fate, PodFate::Deleted | PodFate::ForceDeleted | PodFate::KeptByFinalizer)
        });
        let is_skipped =
            |uid: &String| status.pods.iter().any(|pod| pod.uid == *uid && pod.fate == PodFate::Skipped);
        self.enforce(ensure(
            !deleted.any(|pod| is_skipped(&pod.uid)),
            "a deleted pod is recorded as skipped",
        ));
        for pod in status.pods.iter().filter(|pod| pod.availability == Some(Availability::Serving)) {
            let on = pod.replacement.as_ref().and_then(|it| it.node.as_deref()).map(names::index);
            let has_served =
                self.ledger.served_on.contains(&(pod.name.as_str().into(), on.unwrap_or(usize::MAX)));
            self.enforce(ensure(has_served, "a pod is recorded as serving on a node where it never has"));
        }
    }

    /// No taint of ours may hand a StatefulSet pod that we leave to Kubernetes' eviction.
    pub(super) fn check_kept_pods(&self, index: usize, patch: &NodePatch, policy: &Policy) -> Verdict {
        let Some(node) = self.api.nodes[index].as_ref().filter(|it| it.version == patch.version) else {
            return Ok(());
        };
        let adds = |effect| patch.taints.iter().any(|it| it.effect == effect && !node.taints.contains(it));
        let must_stay = |pod: &&Pod| {
            let is_known = self.ledger.born[&pod.uid] < self.informed_until();
            let runs = pod.deletion == Deletion::None && !pod.finished;
            is_known
                && runs
                && !pod.mirror
                && pod.is_owned_by("StatefulSet")
                && !self.is_deletable(pod, policy)
        };
        for pod in self.api.pods_on(index).filter(must_stay) {
            let can_be_evicted =
                pod.unreachable_toleration.is_some() && !self.ledger.could_not_be_kept.contains(&pod.uid);
            ensure(!adds(Effect::NoSchedule) || !can_be_evicted, "our taint lets a pod go that must stay")?;
            ensure(
                !adds(Effect::NoExecute) || pod.tolerates_no_execute,
                "our taint evicts a pod that must stay",
            )?;
        }
        Ok(())
    }

    pub(super) fn check_delete(&self, node: usize, action: &Action, policy: &Policy) -> Verdict {
        let target = action.step.object().expect("a delete has an object");
        let pod = self.api.pods.get(&target.name).map(|(_, pod)| pod).filter(|pod| pod.uid == target.uid);
        let needs_taint = match (&action.step, pod) {
            (Step::DeleteAttachment(_), _) => {
                let volume = self.api.attachments.get(&target.uid).map(|it| it.volume_name());
                let user = volume.and_then(|volume| self.wants(node, volume));
                let is_unknown = |pod: &Pod| self.ledger.born[&pod.uid] >= self.informed_until();
                ensure(user.is_none_or(is_unknown), "an attachment in use is deleted")?;
                true
            }
            (Step::KeepOnlyFinalizers { .. }, _) | (_, None) => false,
            (step, Some(pod)) => {
                let is_forced = matches!(step, Step::ForceDelete(..));
                self.check_pod(node, pod, is_forced, policy)?;
                !is_forced || pod.deletion == Deletion::None
            }
        };
        // A Node that is deleted cannot be tainted.
        let has_node = self.api.nodes[node].as_ref().is_some_and(|it| it.uid == action.node.uid);
        let is_tainted = self.replicas[0].received.has_seen_our_taint(&action.node.name);
        ensure(is_tainted || !needs_taint || !has_node, "a delete that needs the taint is sent without it")
    }

    fn check_pod(&self, node: usize, pod: &Pod, is_forced: bool, policy: &Policy) -> Verdict {
        let owner = pod.owner.as_ref().filter(|owner| owner.is("Pod"));
        if let Some(owner) = owner {
            let mut owners = self.api.pods_on(node).filter(|it| it.uid == owner.uid);
            return ensure(
                owners.all(|it| self.is_deletable(it, policy)),
                "a pod is deleted whose owner stays",
            );
        }
        let shares_a_claim =
            self.workloads.iter().any(|it| it.template.name != pod.name && it.template.claims == pod.claims);
        let is_in_the_way = shares_a_claim && !pod.claims.is_empty() && pod.is_owned_by("Job");
        ensure(self.is_deletable(pod, policy) || is_in_the_way, "a pod is deleted that may not be")?;
        let frees_a_volume = policy.spec.pods.others == Others::Delete && !pod.claims.is_empty();
        ensure(
            !is_forced || may_be_forced(pod, policy) || frees_a_volume,
            "a pod is force-deleted that may not be",
        )?;
        let truth = &self.ledger.nodes[node];
        let deleted_until =
            truth.deleted.since.map(|_| self.now).max(truth.deleted.past.map(|(_, until)| until));
        let was_there = Some(self.ledger.born[&pod.uid]) <= deleted_until.max(Some(truth.checkpointed_at));
        ensure(
            was_there || !pod.ignores_taints(),
            "a late pod is deleted whose replacement lands there again",
        )
    }

    pub(in crate::simulation) fn check_delete_by_name(&self, name: &Name, meant: &Uid, by_pod_gc: bool) {
        let hits_replacement = self.api.pods.get(name).is_some_and(|(_, pod)| pod.uid != *meant);
        let rule = if by_pod_gc { "PodGC kills a replacement" } else { "taint eviction kills a replacement" };
        self.enforce(ensure(!hits_replacement || !self.ledger.force_deleted.contains(meant), rule));
    }

    /// Every pod of the simulation is in a namespace with the label `team=sales`.
    pub(in crate::simulation) fn is_deletable(&self, pod: &Pod, policy: &Policy) -> bool {
        let rules = &policy.spec.pods;
        let is_local = |claim: &Name| self.api.volumes.iter().any(|it| it.claim == *claim && it.is_local);
        let is_untouchable = pod.mirror
            || pod.owner.as_ref().is_none_or(|owner| &*owner.kind == "DaemonSet")
            || pod.out_of_service == Tolerance::ByName
            || pod.excluded
            || pod.has_data_on_host
            || pod.required_labels.iter().any(|label| &*label.key == keys::HOSTNAME)
            || pod.ephemeral_claims.is_empty() && pod.claims.iter().any(is_local);
        !is_untouchable
            && pod.labels.satisfy(&rules.selector)
            && rules.namespace_selector.match_labels.values().all(|team| team == "sales")
            && (rules.others == Others::Delete || may_be_forced(pod, policy))
    }
}

fn may_be_forced(pod: &Pod, policy: &Policy) -> bool {
    let owners = &policy.spec.pods.force_delete_owners;
    pod.owner.as_ref().is_some_and(|owner| owners.iter().any(|named| owner.is(named)))
}
