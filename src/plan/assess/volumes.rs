//! Which of a node's attached volumes do its pods still use?

use std::collections::BTreeSet;

use super::NodeInfo;
use crate::model::{Access, Attachment, InUseName, Name, Pod, Volume};

/// The volumes that some of a node's pods use.
#[derive(Default)]
pub struct Usage<'a> {
    /// The names of the PersistentVolumes.
    names: BTreeSet<&'a Name>,
    in_use_names: Vec<&'a InUseName>,
    has_inline: bool,
    has_unbound_claim: bool,
}

impl<'a> Usage<'a> {
    /// A finished pod holds no volume, for us as for Kubernetes.
    pub fn of(info: &NodeInfo<'a>, pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut usage = Self::default();
        for pod in pods.filter(|pod| !pod.finished) {
            usage.has_inline |= !pod.inline_volumes.is_empty();
            usage.in_use_names.extend(&pod.inline_volumes);
            for volume in pod.claims.iter().map(|claim| info.cache.volumes.get(claim)) {
                usage.has_unbound_claim |= volume.is_none();
                usage.names.extend(volume.map(|volume| &volume.name));
                usage.in_use_names.extend(volume.and_then(|volume| volume.in_use_name.as_ref()));
            }
        }
        usage
    }

    /// Adds the volumes that an unbound claim could mean: those of the node that are bound to no claim.
    pub fn with_possible_volumes(mut self, info: &NodeInfo<'a>) -> Self {
        if self.has_unbound_claim {
            let attached = info.cache.attachments_on(&info.node.name).filter_map(|it| it.volume.as_ref());
            let mut unbound = BTreeSet::from_iter(attached);
            info.cache.volumes.values().for_each(|bound| _ = unbound.remove(&bound.name));
            self.names.extend(unbound);
        }
        self
    }

    /// An inline volume cannot be traced to its pod, so it always may be in use.
    pub fn may_use(&self, attachment: &Attachment) -> bool {
        attachment.volume.as_ref().is_none_or(|volume| self.names.contains(volume))
    }

    /// Whether these pods are a reason for the attachment to stay, so that nobody need wait for it to go.
    pub fn explains(&self, attachment: &Attachment) -> bool {
        attachment.volume.as_ref().map_or(self.has_inline, |volume| self.names.contains(volume))
    }
}

/// Whether the node still has a volume, attached or in `volumesInUse`, that none of its pods wants.
pub fn has_moved_volumes(info: &NodeInfo) -> bool {
    let usage = Usage::of(info, info.each_pod());
    let is_wanted = |listed: &Name| usage.in_use_names.iter().any(|name| name.matches(listed));
    !info.cache.attachments_on(&info.node.name).all(|it| usage.may_use(it))
        || !info.node.volumes_in_use.iter().all(is_wanted)
}

/// The single-writer volumes that are still attached although their pods have gone or are marked as finished.
/// There are none once our own clearing has begun, as those would be the volumes of the pods that we deleted.
pub fn attached_without_a_pod<'a>(info: &NodeInfo<'a>) -> Vec<&'a Volume> {
    if info.clearing_checkpoint().is_some() {
        return Vec::new();
    }
    let attachments = info.cache.attachments_on(&info.node.name).filter(|it| !it.detaching);
    let mut unclaimed = BTreeSet::from_iter(attachments.filter_map(|it| it.volume.as_ref()));
    for pod in info.each_pod() {
        let claims = if pod.finished { &pod.ephemeral_claims } else { &pod.claims };
        for volume in claims.iter().filter_map(|claim| info.cache.volumes.get(claim)) {
            unclaimed.remove(&volume.name);
        }
    }
    // This spares the usual node a pass over all volumes of the cluster.
    if unclaimed.is_empty() {
        return Vec::new();
    }
    info.cache
        .volumes
        .values()
        .filter(|it| unclaimed.contains(&it.name) && it.access == Access::OneNode)
        .collect()
}
