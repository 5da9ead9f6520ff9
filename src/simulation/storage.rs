//! The attach/detach controller and a CSI attacher. Here a claim, its volume and its entry in
//! `volumesInUse` all have the same name.

use std::collections::BTreeMap;
use std::time::Duration;

use super::kubernetes::is_out_of_service;
use super::{Chore, World, names};
use crate::model::drivers::Detach;
use crate::model::{Access, Attachment, Moment, Name, Node, Uid, Volume};

/// What an attach or a detach takes: two requests, at the default limit of five a second.
pub const STOCK_ATTACHER: Duration = Duration::from_millis(400);

/// When the attacher will be done with each attachment, by its UID and whether it is to be detached.
pub type AttacherQueue = BTreeMap<(Uid, bool), Moment>;

/// The kinds of storage, by what they really do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// It is on the built-in list, and its detach is final.
    CloudDisk,
    /// It is on the built-in list, but an old mount can come back to life.
    Array,
    /// It fences, but only a policy's `fencedOnDetach` can say so.
    Blocklisting,
    /// It is attached to one node at a time, and a detach stops no writer.
    Replicated,
    /// A disk of a built-in driver that several nodes can attach.
    MultiAttach,
    /// It is never attached.
    Nfs,
}

impl Storage {
    pub const ALL: [Self; 6] =
        [Self::CloudDisk, Self::Array, Self::Blocklisting, Self::Replicated, Self::MultiAttach, Self::Nfs];

    pub fn driver(self) -> &'static str {
        match self {
            Self::CloudDisk | Self::MultiAttach => "ebs.csi.aws.com",
            Self::Array => "csi-powerstore.dellemc.com",
            Self::Blocklisting => "rbd.csi.ceph.com",
            Self::Replicated => "driver.longhorn.io",
            Self::Nfs => "nfs",
        }
    }

    /// What the operator reads from its PersistentVolume.
    pub(super) fn describe(self, volume: &mut Volume) {
        volume.driver = self.driver().into();
        volume.access = if self.is_exclusive() { Access::OneNode } else { Access::ReadWriteMany };
        volume.detach = match self {
            Self::CloudDisk | Self::MultiAttach => Detach::Final,
            Self::Array => Detach::Revocable,
            Self::Blocklisting | Self::Replicated | Self::Nfs => Detach::Unfenced,
        };
    }

    pub(super) fn is_exclusive(self) -> bool {
        !matches!(self, Self::MultiAttach | Self::Nfs)
    }

    /// A detach cuts the old node off, and a second attach is refused while the first stands.
    pub(super) fn fences(self) -> bool {
        matches!(self, Self::CloudDisk | Self::Array | Self::Blocklisting)
    }
}

impl World {
    /// `None` for a claim that is not bound.
    pub(super) fn storage_of(&self, claim: &Name) -> Option<Storage> {
        self.api.storage.get(claim).copied()
    }

    /// Whether the volume is attached to the node, or needs no attachment.
    pub(super) fn is_attached(&self, node: usize, volume: &Name) -> bool {
        let is_there = |it: &Attachment| it.volume_name() == volume && it.node == self.machines[node].name;
        self.api.attachments.values().any(|it| is_there(it) && it.attached && !it.detaching)
            || self.storage_of(volume) == Some(Storage::Nfs)
    }

    pub(super) fn move_volumes(&mut self) {
        let unused = self.unused_attachments();
        self.list_attached_volumes(&unused);
        self.run_attacher();
        for attachment in unused {
            let node = names::index(&attachment.node);
            if self.has_taint_of_others(node) {
                self.note_detach_by_others(node, attachment.volume_name());
            }
            self.put_attachment(Attachment { detaching: true, ..attachment });
        }
        for (node, volume) in self.wanted_attachments() {
            let attached = self.trouble.attacher_takes.is_zero() && !self.refuses_to_attach(&volume);
            let (name, uid) = (volume.clone(), self.next_uid());
            let volume = Some(volume);
            self.put_attachment(Attachment { name, uid, node, volume, attached, ..Attachment::default() });
        }
    }

    /// A volume leaves the Node's status before it is detached, and enters it after it is attached.
    fn list_attached_volumes(&mut self, unused: &[Attachment]) {
        for index in 0..self.machines.len() {
            let node = &self.machines[index].name;
            let attachments = self.api.attachments.values().filter(|it| !unused.contains(it));
            let count = attachments.filter(|it| it.node == *node && it.attached && !it.detaching).count();
            if self.api.nodes[index].as_ref().is_some_and(|node| node.volumes_attached != count) {
                self.edit_node(index, |node| node.volumes_attached = count);
            }
        }
    }

    fn unused_attachments(&self) -> Vec<Attachment> {
        let is_unused = |attachment: &&Attachment| {
            let (index, volume) = (names::index(&attachment.node), attachment.volume_name());
            let unmounted = |node: &Node| is_out_of_service(node) || !node.volumes_in_use.contains(volume);
            self.wants(index, volume).is_none() && self.api.nodes[index].as_ref().is_some_and(unmounted)
        };
        let known = self.api.attachments.values().filter(|_| !self.trouble.attachments_forgotten);
        known.filter(|it| !it.detaching).filter(is_unused).cloned().collect()
    }

    /// Each is a node and a volume.
    fn wanted_attachments(&self) -> Vec<(Name, Name)> {
        let wanted = self.api.pods.values().filter(|(_, pod)| !pod.finished);
        let wanted =
            wanted.flat_map(|(on, pod)| pod.claims.iter().map(|volume| (&self.machines[*on].name, volume)));
        let free = wanted.filter(|(node, volume)| {
            let Some(storage) = self.storage_of(volume).filter(|it| *it != Storage::Nfs) else {
                return false;
            };
            // After a failed detach, Kubernetes no longer counts the old attachment.
            let mut holders = self.api.attachments.values().filter(|it| it.volume_name() == *volume);
            holders.all(|it| it.node != **node && (it.detach_error.is_some() || !storage.is_exclusive()))
        });
        let mut free = Vec::from_iter(free.map(|(node, volume)| (node.clone(), volume.clone())));
        // Two pods can share a claim.
        free.sort_by(|a, b| a.1.cmp(&b.1));
        free.dedup_by(|a, b| a.1 == b.1);
        free
    }

    fn refuses_to_attach(&self, volume: &Name) -> bool {
        self.storage_of(volume).is_some_and(Storage::fences)
            && self.api.attachments.values().any(|it| it.volume_name() == volume && it.attached)
    }

    fn run_attacher(&mut self) {
        let waiting = self.api.attachments.values().filter(|it| it.detaching || !it.attached);
        for attachment in Vec::from_iter(waiting.cloned()) {
            if self.attacher_done_at(&attachment) > self.now {
                continue;
            }
            match (attachment.detaching, self.trouble.detach_fails) {
                (false, _) if self.refuses_to_attach(attachment.volume_name()) => {}
                (false, _) => self.put_attachment(Attachment { attached: true, ..attachment }),
                (true, false) => self.remove_attachment(&attachment),
                (true, true) if attachment.detach_error.is_some() => {}
                (true, true) => self
                    .put_attachment(Attachment { detach_error: Some("array offline".into()), ..attachment }),
            }
        }
    }

    /// An attachment that the attacher has not seen yet joins the end of its queue.
    fn attacher_done_at(&mut self, attachment: &Attachment) -> Moment {
        let task = (attachment.uid.clone(), attachment.detaching);
        if let Some(done_at) = self.attacher_queue.get(&task) {
            return *done_at;
        }
        let done_at =
            self.attacher_queue.values().copied().fold(self.now, Moment::max) + self.trouble.attacher_takes;
        if done_at > self.now {
            self.attacher_queue.insert(task, done_at);
            self.plan_chore(done_at, Chore::Reconcile);
        }
        done_at
    }
}
