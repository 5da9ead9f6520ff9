//! The stored objects, with the API server's rules on versions, UIDs and deletion.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Chore, Storage, Watch, World};
use crate::api::{Time, keys};
use crate::model::{
    Attachment, Change, CheckpointState, Deletion, Lease, Moment, Name, Namespace, Node, Pod, Policy, Record,
    RequestEnd, Taint, Uid, Version, Volume, Watchdog,
};
use crate::plan::{Action, Failure, LiveRead, NodePatch, Outcome, Step, Target, WatchEvent};
use crate::report::{Message, Notice, Write};

#[derive(Default)]
pub struct ApiServer {
    pub policies: BTreeMap<Name, Policy>,
    /// By machine.
    pub nodes: Vec<Option<Node>>,
    pub leases: Vec<Option<Lease>>,
    /// Those that fail closed on the agents' writes.
    pub webhooks: Vec<Name>,
    pub watchdogs: BTreeMap<usize, Watchdog>,
    /// By name, with the machine that each is bound to.
    pub pods: BTreeMap<Name, (usize, Pod)>,
    pub attachments: BTreeMap<Uid, Attachment>,
    pub volumes: Vec<Volume>,
    /// What is really behind each volume, by its claim.
    pub(super) storage: BTreeMap<Name, Storage>,
    pub namespaces: Vec<Namespace>,
    pub records: BTreeMap<Name, Record>,
    pub events: Vec<Notice>,
    /// The messages of the Events that say that a policy is not protected.
    pub unprotected_events: Vec<String>,
    /// When each page of a list for the condition `Protected` was asked for.
    pub pages: Vec<Moment>,
    pub reports_written: usize,
    /// When each lookup of a replacement came.
    pub lookups: Vec<Moment>,
    /// What the webhooks have received, each with the name of its Secret.
    pub messages: Vec<(String, Arc<Message>)>,
}

impl ApiServer {
    pub fn list(&self, watch: &Watch) -> WatchEvent {
        fn all<'a, T: Clone + 'a>(items: impl IntoIterator<Item = &'a T>) -> Change<T> {
            Change::Listed(items.into_iter().cloned().collect())
        }
        match watch {
            Watch::Policies => {
                WatchEvent::Policies(Change::Listed(self.policies.values().cloned().map(Box::new).collect()))
            }
            Watch::Nodes => WatchEvent::Nodes(all(self.nodes.iter().flatten())),
            Watch::Leases => WatchEvent::Leases(all(self.leases.iter().flatten())),
            Watch::Attachments => WatchEvent::Attachments(all(self.attachments.values())),
            Watch::Volumes => WatchEvent::Volumes(all(&self.volumes)),
            Watch::Namespaces => WatchEvent::Namespaces(all(&self.namespaces)),
            Watch::Watchdogs => WatchEvent::Watchdogs(Change::Listed(
                self.watchdogs.values().cloned().map(Box::new).collect(),
            )),
            Watch::Webhooks => WatchEvent::Webhooks(all(&self.webhooks)),
            Watch::Pods(node) => WatchEvent::Pods(node.clone(), all(self.pods_on(super::names::index(node)))),
        }
    }

    pub fn pods_on(&self, node: usize) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(move |(on, _)| *on == node).map(|(_, pod)| pod)
    }

    fn pod(&self, target: &Target) -> Option<&Pod> {
        self.pods.get(&target.name).map(|(_, pod)| pod).filter(|pod| pod.uid == target.uid)
    }
}

impl World {
    pub(super) fn next_version(&mut self) -> Version {
        Version(self.next_serial())
    }

    pub(super) fn next_uid(&mut self) -> Uid {
        self.next_serial().to_string().into()
    }

    pub(super) fn put_policy(&mut self, policy: Policy) {
        self.api.policies.insert(policy.name.clone(), policy.clone());
        self.announce(Watch::Policies, || WatchEvent::Policies(Change::Applied(Box::new(policy.clone()))));
    }

    pub fn edit_node(&mut self, index: usize, edit: impl FnOnce(&mut Node)) {
        let Some(mut node) = self.api.nodes[index].clone() else {
            return;
        };
        edit(&mut node);
        if self.api.nodes[index].as_ref() != Some(&node) {
            self.put_node(index, node);
        }
    }

    pub(super) fn put_node(&mut self, index: usize, mut node: Node) {
        if self.machines[index].loses_taints && node.taints.iter().any(Taint::is_out_of_service) {
            let at = self.soon(100);
            self.plan_chore(at, Chore::RemoveTaints(index));
        }
        self.note_standing_request(index);
        node.version = self.next_version();
        self.api.nodes[index] = Some(node.clone());
        self.announce(Watch::Nodes, || WatchEvent::Nodes(Change::Applied(node.clone())));
    }

    pub(super) fn delete_node(&mut self, index: usize) {
        self.note_standing_request(index);
        if let Some(node) = self.api.nodes[index].take() {
            self.announce(Watch::Nodes, || WatchEvent::Nodes(Change::Deleted(node.clone())));
        }
        self.delete_watchdog(index);
        self.plan_chore(self.now + Duration::from_millis(20), Chore::CollectLease(index));
    }

    pub fn delete_lease(&mut self, index: usize) {
        if let Some(lease) = self.api.leases[index].take() {
            self.announce(Watch::Leases, || WatchEvent::Leases(Change::Deleted(lease.clone())));
        }
    }

    pub(super) fn put_lease(&mut self, index: usize, mut lease: Lease) {
        lease.version = self.next_version();
        self.api.leases[index] = Some(lease.clone());
        self.announce(Watch::Leases, || WatchEvent::Leases(Change::Applied(lease.clone())));
    }

    /// Stores the pod, or removes it if it is force-deleted and nothing keeps it.
    pub(super) fn put_pod(&mut self, node: usize, mut pod: Pod) {
        pod.version = self.next_version();
        let change = if pod.deletion == Deletion::Forced && pod.finalizers.is_empty() {
            self.api.pods.remove(&pod.name);
            Change::Deleted(pod)
        } else {
            self.api.pods.insert(pod.name.clone(), (node, pod.clone()));
            Change::Applied(pod)
        };
        let name = self.machines[node].name.clone();
        self.announce(Watch::Pods(name.clone()), || WatchEvent::Pods(name.clone(), change.clone()));
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        if let Some((node, mut pod)) = self.api.pods.get(name).cloned() {
            edit(&mut pod);
            if pod != self.api.pods[name].1 {
                self.put_pod(node, pod);
            }
        }
    }

    pub fn delete_pod(&mut self, name: &str, force: bool) {
        self.edit_pod(name, |pod| {
            let at_once = force || pod.finished || pod.deletion == Deletion::Forced;
            pod.deletion = if at_once { Deletion::Forced } else { Deletion::Terminating };
        });
    }

    pub(super) fn put_attachment(&mut self, attachment: Attachment) {
        self.api.attachments.insert(attachment.uid.clone(), attachment.clone());
        self.announce(Watch::Attachments, || WatchEvent::Attachments(Change::Applied(attachment.clone())));
    }

    pub(super) fn remove_attachment(&mut self, attachment: &Attachment) {
        self.api.attachments.remove(&attachment.uid);
        self.note_detached(super::names::index(&attachment.node), attachment.volume_name());
        self.announce(Watch::Attachments, || WatchEvent::Attachments(Change::Deleted(attachment.clone())));
    }

    pub(super) fn serve(&mut self, action: &Action) -> Outcome {
        let index = super::names::index(&action.node.name);
        let pod = action.step.object().and_then(|target| self.api.pod(target)).cloned();
        match (&action.step, pod) {
            (Step::LiveRead, _) => {
                return Outcome::Read(Box::new(LiveRead {
                    node: self.api.nodes[index].clone(),
                    lease: self.api.leases[index].clone(),
                    server_time: Some(Time::in_seconds(self.wall()).0),
                }));
            }
            (
                Step::PrepareToPowerOff(patch) | Step::PrepareToClear(patch) | Step::UpdateCheckpoint(patch),
                _,
            ) => {
                return self.patch_node(index, patch.version, |world| world.write_checkpoint(index, patch));
            }
            (Step::Annotate(key, value, version), _) => {
                return self.patch_node(index, *version, |world| world.annotate(index, key, value.clone()));
            }
            (Step::EndRequest(end, version), _) => {
                return self.patch_node(index, *version, |world| {
                    world.edit_node(index, |node| end_request(node, *end))
                });
            }
            (Step::WriteWatchdog(write), _) => return self.write_watchdog(&action.node, write),
            (Step::DeleteAttachment(target), _) => match self.api.attachments.get(&target.uid) {
                Some(attachment) => self.put_attachment(Attachment { detaching: true, ..attachment.clone() }),
                None => return Outcome::Gone,
            },
            (_, None) => return Outcome::Gone,
            _ if self.webhook_refuses(action) => return failure("the webhook is down"),
            (Step::MarkDisrupted(..), _) if self.trouble.status_patches_refused => {
                return failure("pods/status is forbidden");
            }
            (Step::CancelEviction { .. }, _) if self.trouble.toleration_edits_refused => {
                return failure("a webhook forbids changes to tolerations");
            }
            (
                Step::ForceDelete(_, _, version)
                | Step::KeepOnlyFinalizers { version, .. }
                | Step::CancelEviction { version, .. },
                Some(pod),
            ) if pod.version != *version => {
                return Outcome::Failed(Failure::Conflict);
            }
            (Step::ForceDelete(..), Some(pod)) => {
                self.note_removal(&pod, pod.finalizers.is_empty());
                self.delete_pod(&pod.name, true);
            }
            (Step::CancelEviction { .. }, Some(pod)) => {
                self.edit_pod(&pod.name, |pod| pod.unreachable_toleration = None)
            }
            (Step::MarkDisrupted(..), Some(pod)) => self.edit_pod(&pod.name, |pod| pod.disrupted = true),
            (Step::KeepOnlyFinalizers { finalizers, .. }, Some(pod)) => {
                // Once PodGC has begun on a pod that a finalizer keeps, nobody can remove it without a race.
                self.note_removal(&pod, !pod.finished);
                self.edit_pod(&pod.name, |pod| pod.finalizers.clone_from(finalizers));
            }
            (_, Some(pod)) => self.delete_pod(&pod.name, false),
        }
        Outcome::Done
    }

    pub(super) fn webhook_refuses(&self, action: &Action) -> bool {
        let (Step::ForceDelete(pod, ..) | Step::Delete(pod, _)) = &action.step else {
            return false;
        };
        self.trouble.deletes_refused_on == Some(super::names::index(&action.node.name))
            && self.trouble.only_refused_for.is_none_or(|is_refused| is_refused(&pod.name))
    }

    fn patch_node(&mut self, index: usize, version: Version, apply: impl FnOnce(&mut Self)) -> Outcome {
        match &self.api.nodes[index] {
            None => return Outcome::Gone,
            Some(node) if node.version != version => return Outcome::Failed(Failure::Conflict),
            Some(_) => apply(self),
        }
        Outcome::Patched(Box::new(self.node(index).clone()))
    }

    fn write_checkpoint(&mut self, index: usize, patch: &NodePatch) {
        let mut patch = patch.clone();
        if self.trouble.new_taints_are_stripped {
            patch.taints.retain(|taint| self.node(index).taints.contains(taint));
        }
        self.check_patch(index, &patch);
        self.edit_node(index, |node| {
            node.taints.clone_from(&patch.taints);
            node.checkpoint = patch
                .checkpoint
                .clone()
                .map_or(CheckpointState::None, |checkpoint| CheckpointState::Ours(Arc::from(checkpoint)));
            patch.annotations.iter().for_each(|(key, value)| set_annotation(node, key, value.clone()));
            if let Some(end) = patch.ends_request {
                end_request(node, end);
            }
        });
    }

    pub(super) fn annotate(&mut self, index: usize, key: &str, value: Option<Name>) {
        if key == keys::DISTRUSTED {
            self.ledger.nodes[index].note_stored_distrust(value.as_deref());
        }
        let renewed = self.api.leases[index].as_ref().and_then(|lease| lease.renew_time);
        if key == keys::SEEN_ON && value.is_some() && value == renewed.map(|time| time.0.to_string().into()) {
            self.ledger.nodes[index].stored_on_after = Some(self.machines[index].last_renewal);
        }
        self.edit_node(index, |node| set_annotation(node, key, value));
    }

    pub(super) fn store_report(&mut self, write: &Write) -> Result<Option<Record>, Failure> {
        if self.trouble.reports_fail {
            return Err(Failure::Error { message: "etcd is full".into(), retry_after: None });
        }
        self.api.reports_written += 1;
        match write.clone() {
            Write::Record(name, content) => {
                self.check_record(&name, &content.1);
                let (uid, version) = (Uid::from(&*name), self.next_version());
                let record = Record { name: name.clone(), uid, version, content: Some(*content) };
                self.api.records.insert(name, record.clone());
                self.announce_record(Change::Applied(record.clone()));
                return Ok(Some(record));
            }
            Write::Status(policy, status) => {
                if let Some(policy) = self.api.policies.get(&policy.name).filter(|it| it.uid == policy.uid) {
                    self.put_policy(Policy { status, ..policy.clone() });
                }
            }
            Write::DeleteRecord(record) => {
                if let Some(record) = self.api.records.remove(&record.name) {
                    self.announce_record(Change::Deleted(record));
                }
            }
            Write::Event(_, notice) => self.api.events.push(notice),
            Write::Unprotected(_, message) => self.api.unprotected_events.push(message),
        }
        Ok(None)
    }
}

pub fn failure(message: &str) -> Outcome {
    Outcome::Failed(Failure::Error { message: message.into(), retry_after: None })
}

pub(super) fn end_request(node: &mut Node, end: RequestEnd) {
    (node.request, node.overrides) = Default::default();
    node.cordoned &= !end.uncordons;
}

fn set_annotation(node: &mut Node, key: &str, value: Option<Name>) {
    match key {
        keys::RELEASE => node.release_allowed = value.is_some(),
        keys::CONFIRMED_OFF => node.confirmed_off = value,
        keys::FENCED => node.fenced_boot = value,
        keys::DISTRUSTED => node.distrusted = value,
        keys::PROVEN => node.proven = value,
        keys::SEEN_ON => node.seen_on = value,
        _ => panic!("the simulation does not know the annotation {key}"),
    }
}
