//! What the planner needs watched.

use std::collections::BTreeSet;

use super::{Change, Loss, Observation};
use crate::model::Name;

/// One watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Policies,
    Nodes,
    Leases,
    Attachments,
    Volumes,
    Namespaces,
    /// The pods of the named node.
    Pods(Name),
}

/// What must be watched besides [`Feed::ALWAYS`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watches {
    pub leases: bool,
    /// Attachments, volumes and namespaces. The API server can select none of them by node.
    pub surroundings: bool,
    pub pods_on: BTreeSet<Name>,
}

impl Feed {
    pub const ALWAYS: [Self; 2] = [Self::Policies, Self::Nodes];

    /// What to tell the planner when the watch fails or is stopped.
    pub fn lost(&self, loss: Loss) -> Observation {
        match self {
            Self::Policies => Observation::Policies(Change::Lost(loss)),
            Self::Nodes => Observation::Nodes(Change::Lost(loss)),
            Self::Leases => Observation::Leases(Change::Lost(loss)),
            Self::Attachments => Observation::Attachments(Change::Lost(loss)),
            Self::Volumes => Observation::Volumes(Change::Lost(loss)),
            Self::Namespaces => Observation::Namespaces(Change::Lost(loss)),
            Self::Pods(node) => Observation::Pods(node.clone(), Change::Lost(loss)),
        }
    }
}

impl Observation {
    pub fn feed(&self) -> Feed {
        match self {
            Self::Policies(_) => Feed::Policies,
            Self::Nodes(_) => Feed::Nodes,
            Self::Leases(_) => Feed::Leases,
            Self::Attachments(_) => Feed::Attachments,
            Self::Volumes(_) => Feed::Volumes,
            Self::Namespaces(_) => Feed::Namespaces,
            Self::Pods(node, _) => Feed::Pods(node.clone()),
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
            Self::Pods(_, change) => change.is_loss(),
        }
    }
}

impl Watches {
    pub fn feeds(&self) -> BTreeSet<Feed> {
        let mut feeds: BTreeSet<_> = self.pods_on.iter().cloned().map(Feed::Pods).collect();
        if self.surroundings {
            feeds.extend([Feed::Attachments, Feed::Volumes, Feed::Namespaces]);
        }
        feeds.extend(self.leases.then_some(Feed::Leases));
        feeds
    }
}
