//! What the watches and our own calls have told us of the cluster, and when we saw each change.

pub mod events;
mod gaps;
mod heartbeats;
mod node;
mod nodes;
pub mod outcomes;
mod past;
mod signs;
mod table;
mod taint_removals;
pub mod watchdogs;

use std::collections::BTreeMap;

pub use gaps::ShortGap;
pub use heartbeats::{Heartbeats, Streak, has_renewed_since};
pub use node::{Assignment, CachedNode, EvictionTimer};
pub use table::in_order;

use self::gaps::Gaps;
use self::nodes::Nodes;
use self::past::Past;
use self::table::Table;
use super::Target;
use crate::model::{Attachment, Labels, Name, Pod, Policy, Uid, Volume};
use crate::self_fencing::proof::Sighting;

#[derive(Default)]
pub struct Cache {
    pub policies: Table<Name, Policy>,
    pub nodes: Nodes,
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
    /// The fences take this in after each event and each call.
    pub watchdog_news: Vec<watchdogs::News>,
    /// The admission webhooks that refuse the agents' writes while they are down.
    pub webhooks: Vec<Name>,
    pub gaps: Gaps,
    pub past: Past,
    /// Whether a node has come, gone or changed its system UUID since we last looked for shared ones.
    pub machines_changed: bool,
    /// Whether a policy or a Node has changed since the nodes were last given their policies.
    pub needs_assignment: bool,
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
        if complete { self.pods.get(node) } else { None }
    }

    fn mark_deleted(&mut self, node: &Target) {
        let Some(cached) = self.nodes.get(&node.name) else { return };
        if cached.node.uid == node.uid {
            self.nodes.mark_deleted(&node.name);
        }
        self.machines_changed = true;
    }

    fn postpone_waits(&mut self, gap: ShortGap) {
        self.heartbeats.values_mut().for_each(|it| gap.postpone(&mut it.silent_since));
        for cached in self.nodes.runs_mut().into_iter().flatten() {
            gap.postpone(&mut cached.readiness_since);
            if let Some(from) = &mut cached.grace_from {
                gap.postpone(from);
            }
        }
    }
}
