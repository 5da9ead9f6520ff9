//! The fields that the operator uses of a PersistentVolume and a VolumeAttachment.

use super::drivers::Detach;
use super::{Label, Name, Uid};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Volume {
    pub name: Name,
    /// The claim that the volume is or was bound to, as `namespace/name`.
    pub claim: Name,
    /// Whether the volume is still bound. A Released volume names its old claim, which may have a new volume
    /// by now.
    pub bound: bool,
    /// `None` for a kind of volume that is never attached.
    pub in_use_name: Option<InUseName>,
    /// Labels that any node must have to use the volume, apart from its zone and region.
    pub required_labels: Vec<Label>,
    /// The volume's data is on the node where its pod runs: it is `local` or `hostPath`, or has a write-back
    /// cache.
    pub is_local: bool,
    /// The name of the volume's CSI driver, or the key of its in-tree type, such as `nfs`.
    pub driver: Name,
    pub access: Access,
    /// What the built-in list of drivers says of the volume.
    pub detach: Detach,
    /// The volume is mounted over RDMA, which goes round the node's IP stack.
    pub uses_rdma: bool,
    /// Kubernetes attaches the volume to one node at a time, but with no VolumeAttachment, as for `iscsi`.
    pub is_attached_in_tree: bool,
}

/// The widest of a PersistentVolume's access modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Access {
    /// ReadWriteOnce or ReadWriteOncePod.
    #[default]
    OneNode,
    /// This does not force a read-only mount, so several nodes may write to such a volume too.
    ReadOnlyMany,
    ReadWriteMany,
}

/// Storage outside the node that a pod names itself, with no claim, and may write to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InlineVolume {
    /// The volume's name in the pod's spec.
    pub name: Name,
    pub driver: Name,
    /// Kubernetes attaches the volume to one node at a time.
    pub is_attached: bool,
    pub uses_rdma: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub name: Name,
    pub uid: Uid,
    pub node: Name,
    /// The PersistentVolume; `None` for a volume that a pod declares inline.
    pub volume: Option<Name>,
    pub attached: bool,
    pub detaching: bool,
    pub attach_error: Option<Name>,
    pub detach_error: Option<Name>,
}

/// A volume's name in a Node's `volumesInUse`. Only its suffix can be derived from the volume's spec.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InUseName(Name);

impl Volume {
    pub fn is_ceph(&self) -> bool {
        self.is_of_ceph_csi() || matches!(&*self.driver, "rbd" | "cephfs")
    }

    /// Rook puts its namespace before the names of these drivers.
    pub fn is_of_ceph_csi(&self) -> bool {
        self.driver.ends_with("csi.ceph.com")
    }
}

impl InUseName {
    pub fn ending_in(ending: Name) -> Self {
        Self(ending)
    }

    pub fn matches(&self, listed: &str) -> bool {
        listed.ends_with(&*self.0)
    }
}

impl Attachment {
    /// A key that sorts each node's attachments together.
    pub fn key(&self) -> (Name, Name) {
        (self.node.clone(), self.name.clone())
    }

    pub fn volume_name(&self) -> &Name {
        self.volume.as_ref().unwrap_or(&self.name)
    }
}
