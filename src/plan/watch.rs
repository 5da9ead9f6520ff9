//! The watches that the planner asks for, and the events that they deliver.

use std::collections::BTreeSet;

use crate::model::{Attachment, Change, Lease, Loss, Name, Namespace, Node, Pod, Policy, Volume, Watchdog};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Policies,
    Nodes,
    Leases,
    Attachments,
    Volumes,
    Namespaces,
    Watchdogs,
    /// The admission webhooks that fail closed on the agents' writes.
    Webhooks,
    /// The pods of the named node.
    Pods(Name),
}

/// What must be watched besides [`Watch::ALWAYS`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchSet {
    pub leases: bool,
    /// VolumeAttachments, PersistentVolumes and Namespaces. The API server cannot select these by node.
    pub storage: bool,
    /// NodeWatchdogs, and the webhooks in their way.
    pub watchdogs: bool,
    pub pods_on: BTreeSet<Name>,
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    Policies(Change<Box<Policy>>),
    Nodes(Change<Node>),
    Leases(Change<Lease>),
    /// The pods of the named node.
    Pods(Name, Change<Pod>),
    Attachments(Change<Attachment>),
    Volumes(Change<Volume>),
    Namespaces(Change<Namespace>),
    Watchdogs(Change<Box<Watchdog>>),
    Webhooks(Change<Name>),
}

impl Watch {
    pub const ALWAYS: [Self; 2] = [Self::Policies, Self::Nodes];

    /// What to tell the planner when the watch fails or is stopped.
    pub fn lost(&self, loss: Loss) -> WatchEvent {
        match self {
            Self::Policies => WatchEvent::Policies(Change::Lost(loss)),
            Self::Nodes => WatchEvent::Nodes(Change::Lost(loss)),
            Self::Leases => WatchEvent::Leases(Change::Lost(loss)),
            Self::Attachments => WatchEvent::Attachments(Change::Lost(loss)),
            Self::Volumes => WatchEvent::Volumes(Change::Lost(loss)),
            Self::Namespaces => WatchEvent::Namespaces(Change::Lost(loss)),
            Self::Watchdogs => WatchEvent::Watchdogs(Change::Lost(loss)),
            Self::Webhooks => WatchEvent::Webhooks(Change::Lost(loss)),
            Self::Pods(node) => WatchEvent::Pods(node.clone(), Change::Lost(loss)),
        }
    }
}

impl WatchEvent {
    pub fn watch(&self) -> Watch {
        match self {
            Self::Policies(_) => Watch::Policies,
            Self::Nodes(_) => Watch::Nodes,
            Self::Leases(_) => Watch::Leases,
            Self::Attachments(_) => Watch::Attachments,
            Self::Volumes(_) => Watch::Volumes,
            Self::Namespaces(_) => Watch::Namespaces,
            Self::Watchdogs(_) => Watch::Watchdogs,
            Self::Webhooks(_) => Watch::Webhooks,
            Self::Pods(node, _) => Watch::Pods(node.clone()),
        }
    }

    pub fn is_loss(&self) -> bool {
        match self {
            Self::Policies(change) => change.is_loss(),
            Self::Nodes(change) => change.is_loss(),
            Self::Leases(change) => change.is_loss(),
            Self::Attachments(change) => change.is_loss(),
            Self::Volumes(change) => change.is_loss(),
            Self::Namespaces(change) => change.is_loss(),
            Self::Watchdogs(change) => change.is_loss(),
            Self::Webhooks(change) => change.is_loss(),
            Self::Pods(_, change) => change.is_loss(),
        }
    }
}

impl WatchSet {
    pub fn to_set(&self) -> BTreeSet<Watch> {
        let mut watches: BTreeSet<_> = self.pods_on.iter().cloned().map(Watch::Pods).collect();
        if self.storage {
            watches.extend([Watch::Attachments, Watch::Volumes, Watch::Namespaces]);
        }
        watches.extend(self.leases.then_some(Watch::Leases));
        if self.watchdogs {
            watches.extend([Watch::Watchdogs, Watch::Webhooks]);
        }
        watches
    }
}
