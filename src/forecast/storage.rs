//! Whether a node that is only cut off could go on writing to a volume that has moved.

use std::collections::{BTreeMap, BTreeSet};

use super::{Failure, Kind, Remark, census::Census};
use crate::model::{Attacher, Name, VolumeInfo};

const ON_A_TIMER: &str = "Only a timer would say that the node is off, and it may just be cut off. Add \
    fencing with no fallbackAfter, or select these pods with pods.requireProof.";
const KEEPS_ITS_MOUNT: &str = "takes nothing from the old node, so two nodes can write at once";

/// What a driver does about a node that still runs when its volume is detached.
enum Detach {
    CutsItOff,
    /// With the end of a sentence that begins with the driver's name.
    LetsItWrite(&'static str),
    Unknown,
}

/// `docs/preflight.md` has this table.
fn detach(census: &Census, info: &VolumeInfo) -> Detach {
    let driver = &*info.driver;
    let blocklists = || {
        let own = attachers(census, |it| it.words.contains(driver));
        !own.is_empty() && own.iter().all(|(_, attacher)| attacher.blocklists)
    };
    match driver {
        "ebs.csi.aws.com" | "csi.hetzner.cloud" | "csi.vsphere.vmware.com" | "csi.proxmox.sinextra.dev" => {
            Detach::CutsItOff
        }
        _ if info.is_of_ceph_csi() && blocklists() => Detach::CutsItOff,
        _ if info.is_of_ceph_csi() => Detach::LetsItWrite(
            "runs without --enable-fencing, so a node that loses Ceph and then regains it can write again",
        ),
        "driver.longhorn.io" => Detach::LetsItWrite(
            "lets the old pod write to the replica on its node, and those writes are lost",
        ),
        "csi.san.synology.com" | "nfs.csi.k8s.io" | "iscsi.csi.k8s.io" | "nfs" | "iscsi" | "fc" => {
            Detach::LetsItWrite(KEEPS_ITS_MOUNT)
        }
        _ if driver.contains("democratic-csi") => Detach::LetsItWrite(KEEPS_ITS_MOUNT),
        _ => Detach::Unknown,
    }
}

pub fn hazards(failure: &Failure) -> Vec<Remark> {
    let census = failure.census;
    let mut claims = BTreeMap::<(Kind, String), BTreeSet<String>>::new();
    for pod in failure.stranded.iter().filter(|pod| failure.with_devices.treatment(pod).deletes()) {
        let lacks_reboot = census.policy_of(&pod.node).is_some_and(|it| !it.spec.release.require_reboot);
        for info in census.volumes_of(pod) {
            let mut found = Vec::new();
            if failure.may_go_by_timer(&pod.node) {
                found.extend(danger_on_timer(census, info, &pod.node));
            }
            if info.is_ceph() && lacks_reboot {
                let text = "Ceph volumes, whose old client stops only when its node reboots. Set \
                    release.requireReboot.";
                found.push((Kind::CephWithoutReboot, text.to_owned()));
            }
            for hazard in found {
                claims.entry(hazard).or_default().insert(info.volume.claim.to_string());
            }
        }
    }
    claims.into_iter().filter_map(|((reason, text), claims)| Remark::about(claims, reason, &text)).collect()
}

fn danger_on_timer(census: &Census, info: &VolumeInfo, node: &Name) -> Vec<(Kind, String)> {
    let (driver, is_attached) = (&info.driver, census.is_attached(info, node));
    let mut dangers = Vec::new();
    let mut add = |kind, danger: &str| dangers.push((kind, format!("{danger}. {ON_A_TIMER}")));
    match detach(census, info) {
        _ if info.shared_write => {
            add(Kind::SharedWriteOnTimer, "these are ReadWriteMany volumes, so two nodes can write at once")
        }
        Detach::LetsItWrite(how) => add(Kind::TwoWritersOnTimer, &format!("the driver {driver} {how}")),
        Detach::Unknown if is_attached => {
            add(Kind::UnknownDriver, &format!("it is not known whether {driver} stops the old node's writes"))
        }
        Detach::Unknown | Detach::CutsItOff => {}
    }
    if !is_attached {
        add(Kind::NoAttachment, "these have no VolumeAttachment, so nothing takes them from the old pod");
    }
    dangers
}

/// The attachers whose pods name the driver. If none does, those that name no other could be its own.
pub fn attachers_of<'a>(census: &Census<'a>, driver: &str) -> Vec<(&'a Name, &'a Attacher)> {
    let named = attachers(census, |it| it.words.contains(driver));
    let names_none =
        |it: &Attacher| !census.drivers.iter().any(|other| other.contains('.') && it.words.contains(*other));
    if named.is_empty() { attachers(census, names_none) } else { named }
}

fn attachers<'a>(census: &Census<'a>, test: impl Fn(&Attacher) -> bool) -> Vec<(&'a Name, &'a Attacher)> {
    let all = census.attachers.iter().filter_map(|it| Some((&it.pod.name, it.attacher.as_deref()?)));
    all.filter(|(_, attacher)| test(attacher)).collect()
}
