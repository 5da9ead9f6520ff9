//! The processes that really write to each volume, and the rule that they never run on two nodes at once.
//!
//! A process outlives its pod for as long as its kubelet hears nothing of the deletion.

use super::World;
use super::storage::Storage;
use crate::model::{Deletion, Moment, Name, Pod, Uid};

pub struct Writer {
    node: usize,
    pod: Uid,
    volume: Name,
    /// Its storage has fenced it.
    is_cut_off: bool,
    /// Kubernetes would have given its volume to another node without the operator too.
    is_abandoned_by_others: bool,
    /// When a person deleted its pod.
    deleted_at: Option<Moment>,
}

impl World {
    /// The kubelet ends the processes of the pods that have gone, and starts those whose volumes are ready.
    pub(super) fn sync_writers(&mut self, node: usize) {
        let runs = |pod: &&Pod| !pod.finished && pod.deletion == Deletion::None;
        let api = &self.api;
        self.writers
            .retain(|it| it.node != node || api.pods_on(node).filter(runs).any(|pod| pod.uid == it.pod));

        let mut starting = Vec::new();
        for pod in self.api.pods_on(node).filter(runs) {
            for volume in pod.lasting_claims() {
                let has_started = self.writers.iter().any(|it| it.pod == pod.uid && it.volume == *volume);
                if !has_started && self.needs_one_writer(pod, volume) && self.can_mount(node, volume) {
                    starting.push((pod.uid.clone(), volume.clone()));
                }
            }
        }
        for (pod, volume) in starting {
            let mut others = self.writers.iter().filter(|it| it.volume == volume && it.node != node);
            let writes = |it: &Writer| !it.is_cut_off && !self.is_gated_from(it.node, &volume);
            if !self.is_gated_from(node, &volume)
                && others
                    .any(|it| writes(it) && !it.is_abandoned_by_others && self.has_safe_settings(it.node))
            {
                self.fail(&format!("under default settings, {volume} has two writers"));
            }
            self.writers.push(Writer {
                node,
                pod,
                volume,
                is_cut_off: false,
                is_abandoned_by_others: false,
                deleted_at: None,
            });
        }
    }

    /// Whoever runs a Deployment on a shared volume has asked for several writers. A local volume that is
    /// not attached to one node at a time is another folder on each.
    fn needs_one_writer(&self, pod: &Pod, volume: &Name) -> bool {
        let is_local = self.api.volumes.iter().any(|it| it.claim == *volume && it.is_local);
        let is_only_one =
            |storage: Storage| storage.is_exclusive() || pod.is_owned_by("StatefulSet") && !is_local;
        !pod.read_only_claims.contains(volume) && self.storage_of(volume).is_some_and(is_only_one)
    }

    /// A kubelet first reports its boot, and that the volume is in use.
    fn can_mount(&self, node: usize, volume: &Name) -> bool {
        let is_reported = self.api.nodes[node].as_ref().is_some_and(|it| {
            it.boot_id.parse() == Ok(self.machines[node].boot) && it.volumes_in_use.contains(volume)
        });
        is_reported && self.is_attached(node, volume)
    }

    /// Whether nobody has chosen to take a risk with this node, and no method or person has lied about it.
    pub(super) fn has_safe_settings(&self, node: usize) -> bool {
        let truth = &self.ledger.nodes[node];
        let mut policies = truth.policies_since(Default::default()).flatten();
        let takes_no_risk = policies.all(|policy| {
            policy.checks_storage()
                && policy.spec.fencing.as_ref().is_none_or(|it| it.fallback_after.is_none())
        });
        takes_no_risk && !truth.was_lied_about
    }

    pub(super) fn end_writers_on(&mut self, node: usize) {
        self.writers.retain(|writer| writer.node != node);
        self.ledger.nodes[node].has_stale_mount = false;
    }

    pub(super) fn note_detached(&mut self, node: usize, volume: &Name) {
        let storage = self.storage_of(volume);
        for writer in self.writers.iter_mut().filter(|it| it.node == node && it.volume == *volume) {
            writer.is_cut_off = storage.is_some_and(Storage::fences);
            self.ledger.nodes[node].has_stale_mount |=
                storage != Some(Storage::CloudDisk) && !writer.is_abandoned_by_others;
        }
    }

    /// Deleting a pod on a tainted node is how a person lets it go.
    pub(super) fn note_deleted_by_a_person(&mut self, node: usize, pod: &Uid) {
        let is_tainted = self.is_tainted(node);
        for writer in self.writers.iter_mut().filter(|writer| writer.pod == *pod) {
            writer.is_abandoned_by_others |= is_tainted;
            writer.deleted_at = writer.deleted_at.or(Some(self.now));
        }
    }

    /// So is deleting it while our taint is on its way, before the watch can have told the operator.
    pub(super) fn note_tainted_by_us(&mut self, node: usize) {
        let informed_until = self.replicas[0].informed_until(self.now);
        for writer in self.writers.iter_mut().filter(|writer| writer.node == node) {
            writer.is_abandoned_by_others |= writer.deleted_at >= Some(informed_until);
        }
    }

    /// Kubernetes detaches the volume because of a taint that is not ours.
    pub(super) fn note_detach_by_others(&mut self, node: usize, volume: &Name) {
        let writers = self.writers.iter_mut().filter(|it| it.node == node && it.volume == *volume);
        writers.for_each(|writer| writer.is_abandoned_by_others = true);
    }

    /// PodGC removes the pod because its Node is deleted, or has a taint that is not ours. That frees only
    /// the volumes that need no detach.
    pub(super) fn note_removal_by_others(&mut self, pod: &Uid) {
        for index in 0..self.writers.len() {
            let is_shared = self.storage_of(&self.writers[index].volume).is_some_and(|it| !it.is_exclusive());
            let writer = &mut self.writers[index];
            writer.is_abandoned_by_others |= writer.pod == *pod && is_shared;
        }
    }
}
