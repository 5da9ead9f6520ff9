//! The fields that the operator uses of a PersistentVolume and a VolumeAttachment.

use super::{Label, Name, Uid};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: Name,
    /// The claim that it is or was bound to, as `namespace/name`.
    pub claim: Name,
    /// Whether it is still bound. A Released volume names its old claim, which may have a new volume by now.
    pub bound: bool,
    /// `None` for a kind of volume that is never attached.
    pub in_use_name: Option<InUseName>,
    /// Labels that any node must have to use it, apart from its zone and region.
    pub required_labels: Vec<Label>,
    /// It is a `local` or `hostPath` volume, so its data is on the node where its pod runs.
    pub is_local: bool,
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
#[derive(Clone, Debug, PartialEq)]
pub struct InUseName(Name);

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
