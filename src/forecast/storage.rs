//! What could harm a volume that moves, or keep it from moving.

use std::collections::{BTreeMap, BTreeSet};

use super::census::Census;
use super::{PowerCut, Remark, RemarkKind};
use crate::model::{Attacher, Name, Policy, Volume, drivers};
use crate::plan::{Cause, Risk};

const ON_A_TIMER: &str = "The policy lets a timer say that the node is off, and it may just be cut off. Remove \
    withoutProof: Always and fallbackAfter, or select these pods with pods.requireProof.";
const NO_BLOCKLIST: &str = "the policy lists their driver in volumes.fencedOnDetach, but it runs without \
    --enable-fencing. So a node that loses Ceph and then regains it can write again.";
const CEPH_WITHOUT_REBOOT: &str =
    "Ceph volumes, whose old client stops only when its node reboots. Set release.requireReboot.";
const DETACH_NEEDS_HOST: &str = "the Proxmox CSI plugin cannot detach these while their VM's host is down. If the \
    host fails, they move only when it is back, or when Proxmox HA has moved the VM.";

pub fn hazards(failure: &PowerCut) -> Vec<Remark> {
    let census = failure.census;
    let mut claims = BTreeMap::<(RemarkKind, String), BTreeSet<String>>::new();
    for pod in &failure.stranded {
        let Some(policy) = census.policy_of(&pod.pod.node) else { continue };
        let by_timer = failure.may_go_by_timer(&pod.pod.node);
        let mut add = |hazard, subject: &Name| claims.entry(hazard).or_default().insert(subject.to_string());

        let risks = if by_timer { failure.with_devices.risks(pod) } else { Vec::new() };
        for risk in &risks {
            let volume = census.volumes_of(pod).map(|info| &info.volume).find(|it| it.name == risk.volume);
            let is_blocklisted =
                volume.is_some_and(|it| risk.cause == Cause::Driver && blocklists(census, it));
            if !is_blocklisted {
                let text = format!("{} {ON_A_TIMER}", risk.explanation());
                add((kind_of(risk), text), volume.map_or(&pod.pod.name, |it| &it.claim));
            }
        }
        if failure.with_devices.treatment(pod).deletes() {
            for volume in census.volumes_of(pod).map(|info| &info.volume) {
                for (kind, text) in of_volume(census, policy, volume, by_timer) {
                    add((kind, text.to_owned()), &volume.claim);
                }
            }
        }
    }
    claims.into_iter().filter_map(|((reason, text), claims)| Remark::about(claims, reason, &text)).collect()
}

fn kind_of(risk: &Risk) -> RemarkKind {
    match risk.cause {
        Cause::Shared => RemarkKind::SharedWriteOnTimer,
        Cause::Inline | Cause::NoAttachment | Cause::Unbound => RemarkKind::NoAttachment,
        Cause::Driver if drivers::is_known(&risk.driver) => RemarkKind::TwoWritersOnTimer,
        Cause::Driver | Cause::BeyondTheGate => RemarkKind::UnknownDriver,
    }
}

fn of_volume(
    census: &Census,
    policy: &Policy,
    volume: &Volume,
    by_timer: bool,
) -> impl Iterator<Item = (RemarkKind, &'static str)> {
    let is_wrongly_declared = by_timer
        && policy.declares(&volume.driver)
        && volume.is_of_ceph_csi()
        && !own_attachers(census, volume).is_empty()
        && !blocklists(census, volume);
    let is_released_unbooted = by_timer && !policy.checks_storage() && !policy.spec.release.require_reboot;
    let hazards = [
        (is_wrongly_declared, RemarkKind::TwoWritersOnTimer, NO_BLOCKLIST),
        (is_released_unbooted && volume.is_ceph(), RemarkKind::CephWithoutReboot, CEPH_WITHOUT_REBOOT),
        (&*volume.driver == drivers::PROXMOX, RemarkKind::DetachNeedsHost, DETACH_NEEDS_HOST),
    ];
    hazards.into_iter().filter_map(|(applies, kind, text)| applies.then_some((kind, text)))
}

/// Whether this is a Ceph volume whose driver is seen to run with `--enable-fencing`.
pub fn blocklists(census: &Census, volume: &Volume) -> bool {
    let own = own_attachers(census, volume);
    volume.is_of_ceph_csi() && !own.is_empty() && own.iter().all(|(_, attacher)| attacher.blocklists)
}

fn own_attachers<'a>(census: &Census<'a>, volume: &Volume) -> Vec<(&'a Name, &'a Attacher)> {
    attachers(census, |it| it.words.contains(&volume.driver))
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
