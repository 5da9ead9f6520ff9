//! The fields that the operator uses of a Node and its Lease.

use std::num::NonZeroU16;
use std::time::Duration;

use super::{Checkpoint, CheckpointState, Effect, FenceRequest, Labels, Name, Taint, Uid, Version};
use crate::api::{Override, Time, keys};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    pub labels: Labels,
    pub ready: Readiness,
    pub boot_id: Name,
    pub system_uuid: Name,
    pub provider_id: Name,
    pub kubelet_port: Option<NonZeroU16>,
    pub cordoned: bool,
    pub taints: Vec<Taint>,
    /// Kept only for nodes with a checkpoint, so that memory does not grow with the number of volumes.
    pub volumes_in_use: Vec<Name>,
    /// The length of `status.volumesAttached`.
    pub volumes_attached: usize,
    pub checkpoint: CheckpointState,
    pub excluded: bool,
    pub release_allowed: bool,
    /// The boot IDs in the annotations `confirmed-off` and `fenced`.
    pub confirmed_off: Option<Name>,
    pub fenced_boot: Option<Name>,
    pub request: Option<Box<FenceRequest>>,
    /// Who set the annotations `confirmed-off`, `release` and `fence`, for those that are there.
    pub overrides: Box<[Override]>,
    /// The annotations `distrusted`, `proven` and `seen-on`.
    pub distrusted: Option<Name>,
    pub proven: Option<Name>,
    pub seen_on: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    True,
    /// Also stands for a node that has no Ready condition yet.
    #[default]
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub node: Name,
    pub version: Version,
    pub duration: Duration,
    /// This comes from the kubelet's clock, so it is only ever compared for equality.
    pub renew_time: Option<Time>,
}

impl Lease {
    /// The kubelet's default, for a Lease that is missing or does not say.
    pub const USUAL_DURATION: Duration = Duration::from_secs(40);
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.ready == Readiness::True
    }

    /// Whether a person may be working on the machine. One who asks for a fence has said otherwise.
    pub fn may_be_in_maintenance(&self) -> bool {
        self.cordoned && self.request.is_none()
    }

    /// Whether the node runs an API server, a member of etcd, or both.
    pub fn is_control_plane(&self) -> bool {
        self.has_any_role(&keys::API_SERVER_ROLES)
            || self.has_any_role(&[keys::ETCD_ROLE, keys::ARBITER_ROLE])
    }

    pub(super) fn has_any_role(&self, roles: &[&str]) -> bool {
        roles.iter().any(|role| self.labels.get(role).is_some())
    }

    /// The value of one of the annotations that the operator writes separately from the checkpoint.
    pub fn annotation(&self, key: &str) -> Option<&Name> {
        match key {
            keys::CONFIRMED_OFF => self.confirmed_off.as_ref(),
            keys::FENCED => self.fenced_boot.as_ref(),
            keys::DISTRUSTED => self.distrusted.as_ref(),
            keys::PROVEN => self.proven.as_ref(),
            keys::SEEN_ON => self.seen_on.as_ref(),
            _ => None,
        }
    }

    pub fn shutdown_taint(&self) -> Option<&Taint> {
        self.taints.iter().find(|taint| &*taint.key == keys::CLOUD_SHUTDOWN)
    }

    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        match &self.checkpoint {
            CheckpointState::Ours(checkpoint) => Some(checkpoint),
            CheckpointState::None | CheckpointState::Broken | CheckpointState::FromLaterRelease => None,
        }
    }

    pub fn is_ours(&self, taint: &Taint) -> bool {
        self.checkpoint().is_some_and(|checkpoint| checkpoint.taints.contains(taint))
    }

    pub fn has_our_taint(&self, effect: Effect) -> bool {
        self.taints.iter().any(|taint| taint.effect == effect && self.is_ours(taint))
    }

    pub fn has_foreign_taint(&self) -> bool {
        self.taints.iter().any(|taint| taint.is_out_of_service() && !self.is_ours(taint))
    }

    /// Whether the node has a taint that may be ours, but whose checkpoint was changed or removed.
    pub fn has_orphaned_taint(&self) -> bool {
        match self.checkpoint {
            CheckpointState::Broken => self.has_foreign_taint(),
            CheckpointState::None => self.taints.iter().any(Taint::looks_like_ours),
            CheckpointState::Ours(_) | CheckpointState::FromLaterRelease => false,
        }
    }

    /// The `unreachable` or `not-ready` taint, from which taint eviction times the pods' tolerations.
    pub fn eviction_taint(&self) -> Option<&Taint> {
        self.taints.iter().find(|taint| {
            taint.effect == Effect::NoExecute && [keys::UNREACHABLE, keys::NOT_READY].contains(&&*taint.key)
        })
    }

    /// Whether this is the node's name or hostname.
    pub fn is_named_by(&self, value: &str) -> bool {
        *self.name == *value || self.labels.get(keys::HOSTNAME) == Some(value)
    }
}
