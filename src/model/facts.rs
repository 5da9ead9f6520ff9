//! What `init` reads of a cluster.

use std::collections::BTreeSet;

use super::{Attacher, Attachment, Name, Node, Pod, Volume};

#[derive(Default)]
pub struct Facts {
    pub machines: Vec<Machine>,
    /// Only the pods that may have data or an identity.
    pub pods: Vec<Pod>,
    pub volumes: Vec<Volume>,
    pub attachments: Vec<Attachment>,
    /// The provisioners of the StorageClasses.
    pub provisioners: BTreeSet<Name>,
    pub api_groups: BTreeSet<Name>,
    /// One of each workload that runs a CSI attacher, with its pod's name.
    pub attachers: Vec<(Name, Attacher)>,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub node: Node,
    /// The major and the minor version.
    pub kernel: Option<(u32, u32)>,
    pub runs_linux: bool,
}
