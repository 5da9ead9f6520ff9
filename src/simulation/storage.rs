//! The attach/detach controller and a CSI attacher. Here a claim, its volume and its entry in
//! `volumesInUse` all have the same name.

use std::{collections::BTreeMap, time::Duration};

use super::{Chore, World, kubernetes::is_out_of_service, machine};
use crate::model::{Attachment, Moment, Name, Node, Uid};

/// What an attach or a detach takes: two requests, at the default limit of five a second.
pub const STOCK_ATTACHER: Duration = Duration::from_millis(400);

/// When the attacher will be done with each attachment, by its UID and whether it is to be detached.
pub type AttacherQueue = BTreeMap<(Uid, bool), Moment>;

impl World {
    pub(super) fn move_volumes(&mut self) {
        let unused = self.unused_attachments();
        self.list_attached_volumes(&unused);
        self.run_attacher();
        unused.into_iter().for_each(|it| self.put_attachment(Attachment { detaching: true, ..it }));
        for (node, volume) in self.wanted_attachments() {
            let (name, uid, attached) =
                (volume.clone(), self.next_uid(), self.trouble.attacher_takes.is_zero());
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
            let (index, volume) = (machine::index(&attachment.node), attachment.volume_name());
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
        let is_bound = |claim: &Name| self.api.volumes.iter().any(|volume| volume.claim == *claim);
        let free = wanted.filter(|(_, claim)| is_bound(claim)).filter(|(node, volume)| {
            // After a failed detach, Kubernetes no longer counts the old attachment.
            let mut holders = self.api.attachments.values().filter(|it| it.volume_name() == *volume);
            holders.all(|it| it.detach_error.is_some() && it.node != **node)
        });
        free.map(|(node, volume)| (node.clone(), volume.clone())).collect()
    }

    fn run_attacher(&mut self) {
        let waiting = self.api.attachments.values().filter(|it| it.detaching || !it.attached);
        for attachment in Vec::from_iter(waiting.cloned()) {
            if self.attacher_done_at(&attachment) > self.now {
                continue;
            }
            match (attachment.detaching, self.trouble.detach_fails) {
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
