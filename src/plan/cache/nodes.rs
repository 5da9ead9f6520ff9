//! The Nodes, by name. Those that have been deleted are kept apart until their recoveries have ended.

use std::collections::BTreeMap;

use super::node::CachedNode;
use crate::model::{Moment, Name, Node};

/// The nodes are boxed, because a tree that is filled in order leaves half of its slots empty.
type ByName = BTreeMap<Name, Box<CachedNode>>;

#[derive(Default)]
pub struct Nodes {
    existing: ByName,
    deleted: ByName,
    /// Whether a watch has listed the Nodes, and still follows them.
    pub is_current: bool,
}

impl Nodes {
    pub fn existing(&self) -> impl Iterator<Item = &CachedNode> {
        self.existing.values().map(Box::as_ref)
    }

    pub fn deleted(&self) -> impl Iterator<Item = &CachedNode> {
        self.deleted.values().map(Box::as_ref)
    }

    /// The existing Nodes, and then the deleted ones. Each run is in the order of their names.
    pub fn runs_mut(&mut self) -> [impl Iterator<Item = &mut CachedNode>; 2] {
        [&mut self.existing, &mut self.deleted].map(|nodes| nodes.values_mut().map(Box::as_mut))
    }

    /// Finds a deleted Node too.
    pub fn get(&self, name: &str) -> Option<&CachedNode> {
        self.existing.get(name).or_else(|| self.deleted.get(name)).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut CachedNode> {
        self.existing.get_mut(name).or_else(|| self.deleted.get_mut(name)).map(Box::as_mut)
    }

    /// Leaves a deleted Node deleted, because the watch may lag behind the live read that found it gone.
    pub fn store(&mut self, node: Node, now: Moment, is_recent: bool) {
        match self.get_mut(&node.name) {
            Some(cached) if cached.node.uid == node.uid => cached.update(node, now),
            _ => {
                self.deleted.remove(&node.name);
                self.existing.insert(node.name.clone(), Box::new(CachedNode::new(node, now, is_recent)));
            }
        }
    }

    /// Takes in a full list: only the Nodes that `is_listed` accepts exist.
    pub fn sort_out(&mut self, is_listed: impl Fn(&Name) -> bool) {
        for (name, mut cached) in self.deleted.extract_if(.., |name, _| is_listed(name)) {
            cached.deleted = None;
            self.existing.insert(name, cached);
        }
        for name in Vec::from_iter(self.existing.keys().filter(|name| !is_listed(name)).cloned()) {
            self.mark_deleted(&name);
        }
    }

    pub fn mark_deleted(&mut self, name: &Name) {
        if let Some(mut cached) = self.existing.remove(name) {
            cached.deleted = Some(Default::default());
            self.deleted.insert(name.clone(), cached);
        }
    }

    pub fn forget_deleted(&mut self, name: &Name) {
        self.deleted.remove(name);
    }
}
