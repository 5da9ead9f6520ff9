//! What the watches and our own calls have told us of the cluster, and when we saw each change.

pub mod events;
mod gaps;
mod heartbeats;
mod node;
pub mod outcomes;
mod past;
mod table;
mod taint_removals;
mod watchdogs;

use std::collections::BTreeMap;

pub use gaps::ShortGap;
pub use heartbeats::{Heartbeats, Streak, has_renewed_since};
pub use node::{Assignment, CachedNode, EvictionTimer};

use self::{gaps::Gaps, past::Past, table::Table};
use super::{Target, Timer};
use crate::{
    model::{Attachment, Checkpoint, CheckpointState, Labels, Name, Pod, Policy, Uid, Volume},
    self_fencing::{proof::Sighting, weakness::Weakness},
};

#[derive(Default)]
pub struct Cache {
    pub policies: Table<Name, Policy>,
    /// They are boxed, because a tree that is filled in order leaves half of its slots empty.
    pub nodes: Table<Name, Box<CachedNode>>,
    /// By node name.
    pub heartbeats: Table<Name, Heartbeats>,
    /// By node name, and only for the nodes whose pods are being watched.
    pub pods: BTreeMap<Name, BTreeMap<Uid, Pod>>,
    /// By node name, then by their own.
    pub attachments: Table<(Name, Name), Attachment>,
    /// By the PersistentVolumeClaim that each is bound to.
    pub volumes: Table<Name, Volume>,
    pub namespaces: Table<Name, Labels>,
    /// By node name.
    pub watchdogs: Table<Name, Box<Sighting>>,
    /// Grows with each change that could call for other witnesses.
    pub witness_changes: u64,
    /// By node name, as of the latest choice of witnesses.
    pub weaknesses: BTreeMap<Name, Vec<Weakness>>,
    /// The admission webhooks that refuse the agents' writes while they are down.
    pub webhooks: Vec<Name>,
    pub gaps: Gaps,
    pub past: Past,
    /// Whether a node has come, gone or changed its system UUID since we last looked for shared ones.
    pub machines_changed: bool,
    /// Whether a policy or a Node has changed since the nodes were last given their policies.
    pub needs_assignment: bool,
}

/// A deleted Node lives on in the cache alone, so only the planner can change it.
pub enum DeletedNodeChange {
    KeepCheckpoint(Box<Checkpoint>),
    /// Forget it, but remember that it was cleared.
    Retire,
    Forget,
}

impl Cache {
    pub fn policy_of(&self, node: &CachedNode) -> Option<&Policy> {
        self.policies.get(node.assignment.policy_name()?)
    }

    pub fn attachments_on(&self, node: &Name) -> impl Iterator<Item = &Attachment> {
        let from_here = self.attachments.range((node.clone(), Name::default())..);
        from_here.map(|(_, attachment)| attachment).take_while(move |it| it.node == *node)
    }

    /// The node's pods, provided that their volumes and namespaces are in the cache too.
    pub fn pods_on(&self, node: &Name) -> Option<&BTreeMap<Uid, Pod>> {
        let complete = self.attachments.is_current && self.volumes.is_current && self.namespaces.is_current;
        self.pods.get(node).filter(|_| complete)
    }

    pub fn change_deleted_node(&mut self, name: &Name, change: DeletedNodeChange, timer: &Timer) {
        if let DeletedNodeChange::KeepCheckpoint(checkpoint) = change {
            let checkpoint = CheckpointState::Ours(checkpoint.into());
            self.nodes.entry(name.clone()).and_modify(|it| it.node.checkpoint = checkpoint);
            // No watch event will announce this change.
            timer.wake_at(timer.now());
        } else {
            let removed = self.nodes.remove(name).filter(|_| matches!(change, DeletedNodeChange::Retire));
            removed.into_iter().for_each(|cached| self.past.note_retired(cached.node.uid));
            self.heartbeats.remove(name);
        }
    }

    fn mark_deleted(&mut self, node: &Target) {
        if let Some(cached) = self.nodes.get_mut(&node.name) {
            cached.deleted |= cached.node.uid == node.uid;
            self.machines_changed = true;
        }
    }

    fn postpone_waits(&mut self, gap: ShortGap) {
        self.heartbeats.values_mut().for_each(|it| gap.postpone(&mut it.silent_since));
        for cached in self.nodes.values_mut() {
            gap.postpone(&mut cached.readiness_since);
            cached.grace_from.iter_mut().for_each(|it| gap.postpone(it));
        }
    }
}
