//! Which stateful pods does a dead node strand, and what do their volumes wait for? This is only reported.

use std::sync::Arc;

use super::NodeInfo;
use super::pods::{could_leave_its_data, is_stateful, treatment};
use super::volumes;
use crate::api::{Following, LABEL_VALUE, PodEntry, PodFate, Wait, is_domain};
use crate::model::{Name, Pod, Query, Volume};
use crate::plan::Cache;

/// Each pod's first entry in the record. Returns `None` while the pods are not listed.
pub fn pods(info: &NodeInfo) -> Option<Arc<[PodEntry]>> {
    let present = info.pods?;
    let recorded = info.clearing_checkpoint().into_iter().flat_map(|checkpoint| &checkpoint.pods);
    // Of a pod that an earlier leader has deleted, only the name is left.
    let gone = recorded.filter(|pod| pod.stateful && !present.contains_key(&pod.uid)).map(|pod| PodEntry {
        name: pod.name.to_string(),
        uid: pod.uid.to_string(),
        following: Some(Following::default()),
        ..PodEntry::default()
    });
    let stateful = present.values().filter(|pod| {
        // The checkpoint lists only the pods that may be deleted, so any other would seem to be late.
        let treatment = treatment(info, pod);
        is_stateful(pod, treatment) && !(treatment.may_be_deleted() && info.is_late(pod))
    });
    Some(stateful.map(|pod| entry(info, pod)).chain(gone).chain(left_attached(info)).collect())
}

/// A kubelet that shuts down ends its pods, but may not get to release their volumes. The pods' replacements
/// then wait for those, and only the claims lead to them.
fn left_attached(info: &NodeInfo) -> Vec<PodEntry> {
    let is_followed = |volume: &Volume| {
        let mut users = info.each_pod().filter(|pod| pod.claims.contains(&volume.claim));
        users.any(|pod| !pod.finished || is_stateful(pod, treatment(info, pod)))
    };
    let volumes = volumes::attached_without_a_pod(info).into_iter().filter(|volume| !is_followed(volume));
    let entry = |volume: &Volume| PodEntry {
        name: volume.claim.to_string(),
        uid: format!("volume/{}", volume.name),
        fate: PodFate::Gone,
        message: format!("Its pod had ended, and left the volume {} attached to the node.", volume.name),
        following: Some(Following {
            selector: Some(likely_users(&volume.claim)),
            claims: vec![volume.claim.to_string()],
            by_claim: true,
            ..Following::default()
        }),
        ..PodEntry::default()
    };
    volumes.map(entry).collect()
}

/// A StatefulSet names a claim after its template and then its pod, with a dash between them.
fn likely_users(claim: &str) -> String {
    let name = claim.rsplit('/').next().unwrap_or_default();
    let endings = name.match_indices('-').map(|(at, _)| &name[at + 1..]);
    let pods = Vec::from_iter(endings.filter(|it| it.len() <= LABEL_VALUE.max_length && is_domain(it)));
    if pods.is_empty() { String::new() } else { Query::selector_of(&pods) }
}

fn entry(info: &NodeInfo, pod: &Pod) -> PodEntry {
    let owner = pod.owner.clone().unwrap_or_default();
    // A StatefulSet's pod has a generateName too, although its name is fixed.
    let keeps_its_name = !pod.has_generated_name || owner.is("StatefulSet");
    let following = Following {
        owner_api_version: owner.api_version.to_string(),
        owner_uid: owner.uid.to_string(),
        selector: (!keeps_its_name).then(|| selector(info, pod)),
        claims: pod.lasting_claims().map(Name::to_string).collect(),
        has_local_data: could_leave_its_data(info, pod),
        wait: pod.pending.then(|| {
            Wait::new(Wait::NEVER_STARTED, "It was bound to the dead node, and never started there.")
        }),
        ..Following::default()
    };
    PodEntry {
        name: pod.name.to_string(),
        uid: pod.uid.to_string(),
        owner: pod.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name)),
        following: Some(following),
        ..PodEntry::default()
    }
}

/// The pod's labels, without those that a replacement is unlikely to share.
fn selector(info: &NodeInfo, pod: &Pod) -> String {
    let is_its_own = |value: &str| {
        info.node.is_named_by(value)
            || pod.name.split('/').nth(1) == Some(value)
            || pod.owner.as_ref().is_some_and(|owner| *owner.uid == *value)
    };
    let shared = pod.labels.iter().filter(|(key, value)| *key != "pod-template-hash" && !is_its_own(value));
    Vec::from_iter(shared.map(|(key, value)| format!("{key}={value}"))).join(",")
}

/// What keeps the volume of one of these claims from moving between the two nodes.
pub fn volume_wait(cache: &Cache, claims: &[Name], from: &Name, to: &Name) -> Option<Wait> {
    claims.iter().filter_map(|claim| cache.volumes.get(claim)).find_map(|volume| {
        let name = &volume.name;
        let on = |node| cache.attachments_on(node).find(|it| it.volume.as_ref() == Some(name));
        let (reason, message) = match (on(from), on(to)) {
            (_, Some(new)) if new.attached => return None,
            (_, Some(new)) => match &new.attach_error {
                Some(error) => ("AttachFailing", format!("Volume {name} fails to attach to {to}: {error}")),
                None => ("Attaching", format!("Volume {name} is being attached to {to}.")),
            },
            (old, None) => match &old?.detach_error {
                Some(error) => {
                    ("DetachFailing", format!("Volume {name} fails to detach from {from}: {error}"))
                }
                None => ("Detaching", format!("Volume {name} is still attached to {from}.")),
            },
        };
        Some(Wait::new(reason, &message))
    })
}
