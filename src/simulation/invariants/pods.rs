//! Which pods and attachments may be deleted, and when.

use super::{Verdict, ensure};
use crate::{
    api::{Others, PodFate, RecordStatus},
    model::{Deletion, Name, Pod, Policy, Tolerance, Uid},
    plan::{Action, Step},
    simulation::{Fault, World},
};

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
        ensure(is_deletable(pod, policy), "a pod is deleted that may not be")?;
        ensure(!is_forced || may_be_forced(pod, policy), "a pod is force-deleted that may not be")?;
        let truth = &self.ledger.nodes[node];
        let deleted_until =
            truth.deleted.since.map(|_| self.now).max(truth.deleted.past.map(|(_, until)| until));
        let was_there = Some(self.ledger.born[&pod.uid]) <= deleted_until.max(Some(truth.checkpointed_at));
        ensure(was_there, "a pod is deleted that came after clearing began")
    }

    /// Whether the pod was scheduled after the node got its checkpoint. That can happen while the node
    /// still says Ready and someone has removed our taint.
    pub(in crate::simulation) fn came_after_the_checkpoint(&self, pod: &Name) -> bool {
        self.api.pods.get(pod).is_some_and(|(node, pod)| {
            let taint_was_dropped = self.faults.iter().any(|(_, it)| {
                matches!(
                    it,
                    Fault::DropOurTaint(_)
                        | Fault::StripNewTaints(_)
                        | Fault::KeepRemovingTaints(..)
                        | Fault::AdminTaints(..)
                )
            });
            taint_was_dropped
                && self.api.nodes[*node].as_ref().is_some_and(|node| node.checkpoint().is_some())
                && self.ledger.born[&pod.uid] > self.ledger.nodes[*node].checkpointed_at
        })
    }

    pub(in crate::simulation) fn check_delete_by_name(&self, name: &Name, meant: &Uid, by_pod_gc: bool) {
        let hits_replacement = self.api.pods.get(name).is_some_and(|(_, pod)| pod.uid != *meant);
        let rule = if by_pod_gc { "PodGC kills a replacement" } else { "taint eviction kills a replacement" };
        self.enforce(ensure(!hits_replacement || !self.ledger.force_deleted.contains(meant), rule));
    }
}

/// Every pod of the simulation is in a namespace with the label `team=sales`.
pub fn is_deletable(pod: &Pod, policy: &Policy) -> bool {
    let rules = &policy.spec.pods;
    let is_untouchable = pod.mirror
        || pod.owner.as_ref().is_none_or(|owner| &*owner.kind == "DaemonSet")
        || pod.out_of_service == Tolerance::ByName
        || !pod.required_label_values.is_empty();
    !is_untouchable
        && pod.labels.satisfy(&rules.selector)
        && rules.namespace_selector.match_labels.values().all(|team| team == "sales")
        && (rules.others == Others::Delete || may_be_forced(pod, policy))
}

fn may_be_forced(pod: &Pod, policy: &Policy) -> bool {
    let owners = &policy.spec.pods.force_delete_owners;
    pod.owner.as_ref().is_some_and(|owner| owners.iter().any(|named| owner.is(named)))
}
