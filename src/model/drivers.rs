//! What each storage driver does about a node that still runs when its volume is detached.
//!
//! This is the one table of drivers. The planner and `preflight` read it, and the tables in
//! `docs/storage.md` are generated from it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::Detach::*;
use self::Exception::*;
use self::Fencing::*;

/// What detaching a volume does to the node that had it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Detach {
    /// The node is cut off from the volume, and its old mount can never work again.
    Final,
    /// The node is cut off, but its old mount may come back to life if the volume is attached to it again.
    Revocable,
    /// The node is not known to be cut off.
    #[default]
    Unfenced,
}

/// What a PersistentVolume's `spec.csi` says. An in-tree volume has neither a handle nor attributes.
pub struct Settings<'a> {
    pub handle: &'a str,
    pub attributes: &'a BTreeMap<String, String>,
}

pub struct Driver {
    /// The names of its CSI drivers, or the keys of its in-tree volume types. A `*` at either end
    /// stands for any text.
    names: &'static [&'static str],
    fencing: Fencing,
}

enum Fencing {
    /// The built-in list: a detach cuts the old node off, and a second attach is refused while the
    /// first stands. That holds for every volume to which none of the exceptions applies.
    BuiltIn(Detach, &'static [Exception]),
    /// Whether the driver fences rests on something that a PersistentVolume does not show, so only the user
    /// can vouch for it. The text, here and below, continues a sentence that begins with the driver's name.
    Depends(&'static str),
    Never(&'static str),
}

/// A volume that its driver does not fence. Case is ignored.
enum Exception {
    HandleStartsWith(&'static str),
    HandleContains(&'static str),
    HandleDoesNotEndWith(&'static str),
    AttributeIs(&'static str, &'static str),
    /// The attribute is set to anything but one of these values.
    AttributeIsNot(&'static str, &'static [&'static str]),
    /// The attribute of this name turns on a cache on the node's own disk, unless it says `writethrough`.
    Cache(&'static str),
}

const KEEPS_ITS_MOUNT: &str = "takes nothing from the old node, which keeps its mount";

const DRIVERS: &[Driver] = &[
    driver(
        &["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"],
        BuiltIn(Final, &[HandleStartsWith("local-ebs://")]),
    ),
    driver(&["pd.csi.storage.gke.io"], BuiltIn(Final, &[Cache("data-cache-mode")])),
    driver(&["disk.csi.azure.com"], BuiltIn(Final, &[AttributeIsNot("maxShares", &["1"])])),
    driver(
        &["csi.vsphere.vmware.com"],
        BuiltIn(
            Final,
            &[
                HandleStartsWith("file:"),
                HandleStartsWith("fv:"),
                AttributeIs("type", "vSphere CNS File Volume"),
            ],
        ),
    ),
    driver(
        &["diskplugin.csi.alibabacloud.com"],
        BuiltIn(
            Final,
            &[
                AttributeIsNot("multiAttach", &["false", "disabled"]),
                AttributeIs("type", "cloud_regional_disk_auto"),
                Cache("dataCacheMode"),
            ],
        ),
    ),
    driver(
        &[
            "block.csi.vultr.com",
            "cinder.csi.openstack.org",
            "csi.exoscale.com",
            "csi.hetzner.cloud",
            "csi.scaleway.com",
            "dobs.csi.digitalocean.com",
            "linodebs.csi.linode.com",
            "vpc.block.csi.ibm.io",
        ],
        BuiltIn(Final, &[]),
    ),
    driver(&["blockvolume.csi.oraclecloud.com"], BuiltIn(Revocable, &[])),
    driver(&["csi-powerstore.dellemc.com"], BuiltIn(Revocable, &[HandleDoesNotEndWith("/scsi")])),
    driver(&["csi-vxflexos.dellemc.com"], BuiltIn(Revocable, &[HandleContains("/")])),
    driver(
        &["*rbd.csi.ceph.com", "*cephfs.csi.ceph.com"],
        Depends(
            "cuts the old node off only with --enable-fencing, and only from volumes that were mounted since",
        ),
    ),
    driver(
        &["io.openebs.csi-mayastor"],
        Depends(
            "cuts the old node off only if NVMe reservations are turned on, and its replicas support them",
        ),
    ),
    driver(
        &["linstor.csi.linbit.com"],
        Depends("stops the old node only with DRBD quorum, and without two primaries"),
    ),
    driver(
        &["pxd.portworx.com"],
        Depends("stops the old node only by its own quorum, and only on unshared volumes"),
    ),
    driver(
        &["csi.kubevirt.io", "driver.harvesterhci.io"],
        Depends("is only as safe as the host cluster's storage when the VM's host is cut off"),
    ),
    driver(
        &[PROXMOX],
        Depends("can report a detach that has not happened, and then gives the disk to a second VM"),
    ),
    driver(
        &["csi.trident.netapp.io", "csi.hpe.com"],
        Depends("lets a second node attach after a detach that has failed"),
    ),
    driver(
        &[LONGHORN],
        Never("lets the old pod write on to the replica on its node, and those writes are lost"),
    ),
    driver(
        &[
            "*democratic-csi*",
            "csi.san.synology.com",
            "iscsi.csi.k8s.io",
            "nfs.csi.k8s.io",
            "smb.csi.k8s.io",
            "efs.csi.aws.com",
            "file.csi.azure.com",
            "filestore.csi.storage.gke.io",
        ],
        Never(KEEPS_ITS_MOUNT),
    ),
    driver(&["nfs", "iscsi", "fc", "rbd", "cephfs", "glusterfs", "flexVolume"], Never(KEEPS_ITS_MOUNT)),
];

/// The drivers whose storage a node reaches only through its IP stack, so that a gate cuts it off. A driver
/// that can also use Fibre Channel or a hypervisor's disks is not among them.
const ON_THE_NETWORK: &[&str] = &[
    "*rbd.csi.ceph.com",
    "*cephfs.csi.ceph.com",
    "*nfs.csi.ceph.com",
    LONGHORN,
    "linstor.csi.linbit.com",
    "io.openebs.csi-mayastor",
    "*democratic-csi*",
    "csi.san.synology.com",
    "iscsi.csi.k8s.io",
    "nfs.csi.k8s.io",
    "smb.csi.k8s.io",
    "efs.csi.aws.com",
    "file.csi.azure.com",
    "filestore.csi.storage.gke.io",
    "nfs",
    "iscsi",
    "rbd",
    "cephfs",
    "glusterfs",
];

/// The Proxmox CSI plugin, which also cannot detach a disk while its VM's host is down.
pub const PROXMOX: &str = "csi.proxmox.sinextra.dev";
pub const LONGHORN: &str = "driver.longhorn.io";

const fn driver(names: &'static [&'static str], fencing: Fencing) -> Driver {
    Driver { names, fencing }
}

fn is_among(driver: &str, names: &[&str]) -> bool {
    names.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.ends_with('*')) {
        (None, _) => driver == *pattern,
        (Some(ending), false) => driver.ends_with(ending),
        (Some(_), true) => driver.contains(pattern.trim_matches('*')),
    })
}

fn fencing_of(driver: &str) -> Option<&'static Fencing> {
    DRIVERS.iter().find(|known| is_among(driver, known.names)).map(|known| &known.fencing)
}

pub fn is_on_the_network(driver: &str) -> bool {
    is_among(driver, ON_THE_NETWORK)
}

/// What the built-in list says of one volume. Its access modes and its attachment are not considered.
pub fn detach(driver: &str, volume: &Settings) -> Detach {
    match fencing_of(driver) {
        Some(BuiltIn(detach, exceptions)) if !exceptions.iter().any(|it| it.applies_to(volume)) => *detach,
        _ => Unfenced,
    }
}

/// Whether acknowledged writes may be on the node's own disk alone, so that any move would lose them.
pub fn has_write_back_cache(driver: &str, volume: &Settings) -> bool {
    let Some(BuiltIn(_, exceptions)) = fencing_of(driver) else { return false };
    let is_write_back = |mode: &str| mode.eq_ignore_ascii_case("writeback");
    exceptions.iter().any(|it| matches!(it, Cache(key) if volume.values_of(key).any(is_write_back)))
}

/// Why a volume of this driver is not taken to be fenced. It continues a sentence that begins with the
/// driver's name.
pub fn doubt_about(driver: &str) -> &'static str {
    match fencing_of(driver) {
        Some(BuiltIn(..)) => "does not fence a volume with these settings",
        Some(Depends(why) | Never(why)) => why,
        None => "is not known to cut the old node off when it detaches a volume",
    }
}

/// Whether no setup of this driver fences, so that nobody should list it in `volumes.fencedOnDetach`.
pub fn never_fences(driver: &str) -> bool {
    matches!(fencing_of(driver), Some(Never(_)))
}

/// The table decides about each volume of such a driver, so declaring it changes nothing.
pub fn is_built_in(driver: &str) -> bool {
    matches!(fencing_of(driver), Some(BuiltIn(..)))
}

pub fn is_known(driver: &str) -> bool {
    fencing_of(driver).is_some()
}

impl Exception {
    fn applies_to(&self, volume: &Settings) -> bool {
        let handle = || volume.handle.to_ascii_lowercase();
        let is_set_to_another = |key, allowed: &[&str]| {
            volume.values_of(key).any(|value| !allowed.iter().any(|it| it.eq_ignore_ascii_case(value)))
        };
        match *self {
            HandleStartsWith(start) => handle().starts_with(start),
            HandleContains(part) => handle().contains(part),
            HandleDoesNotEndWith(ending) => !handle().ends_with(ending),
            AttributeIs(key, value) => volume.values_of(key).any(|it| it.eq_ignore_ascii_case(value)),
            AttributeIsNot(key, allowed) => is_set_to_another(key, allowed),
            Cache(key) => is_set_to_another(key, &["writethrough"]),
        }
    }
}

impl Settings<'_> {
    /// There can be several, because drivers ignore the case of a key.
    fn values_of(&self, key: &str) -> impl Iterator<Item = &str> {
        let found = self.attributes.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value.as_str())
    }
}
