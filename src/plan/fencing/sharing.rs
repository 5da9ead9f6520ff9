//! Finds the devices and system UUIDs that two nodes share. Such a one is wrong for at least one of
//! the two, and we cannot tell which, so it is believed for neither.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{Moment, Name, SystemUuid},
    plan::Cache,
};

/// What a fence's node shares, and with which other node.
#[derive(Debug, thiserror::Error)]
pub enum Shared {
    #[error("node {0} has the same address, or switches the same outlet")]
    Device(Name),
    #[error("node {0} has the same systemUUID, so a device cannot be shown to be this node's")]
    SystemUuid(Name),
    /// Its UUID is missing, or is one that firmware gives to many machines.
    #[error("its systemUUID is missing or a placeholder, so a device cannot be shown to be this node's")]
    PlaceholderUuid,
    /// The other Node was deleted at this moment, and its machine may well remain. That must not
    /// change the course of an outage, so the doubt lasts until this node's next heartbeat.
    #[error("node {0} had the same address or systemUUID until it was deleted")]
    WithDeleted(Name, Moment),
}

pub fn mark_shared(cache: &mut Cache, now: Moment) {
    if cache.nodes.existing().chain(cache.nodes.deleted()).all(|cached| cached.fences.all.is_empty()) {
        return;
    }
    let uuid = |text: &str| SystemUuid::parse(text).map(SystemUuid::canonical);
    let (mut by_device, mut by_uuid) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let mut existing = BTreeSet::new();
    for cached in cache.nodes.existing() {
        let node = &cached.node.name;
        existing.insert(node.clone());
        for device in cached.fences.all.iter().flat_map(|fence| fence.method.devices(node)) {
            by_device.entry(device).or_default().push(node.clone());
        }
        if let Some(uuid) = uuid(&cached.node.system_uuid) {
            by_uuid.entry(uuid).or_default().push(node.clone());
        }
    }

    for cached in cache.nodes.runs_mut().into_iter().flatten() {
        let node = &cached.node.name;
        let other = |users: Option<&Vec<Name>>| users?.iter().find(|user| *user != node).cloned();
        let own_uuid = uuid(&cached.node.system_uuid);
        for fence in &mut cached.fences.all {
            let same_device =
                fence.method.devices(node).iter().find_map(|device| other(by_device.get(device)));
            let same_uuid = match own_uuid {
                _ if !fence.method.verifies_identity() => None,
                Some(uuid) => other(by_uuid.get(&uuid)).map(Shared::SystemUuid),
                None => Some(Shared::PlaceholderUuid),
            };
            let lingering = fence.shared.take().and_then(|shared| match shared {
                Shared::Device(other) | Shared::SystemUuid(other) => {
                    (!existing.contains(&other)).then_some(Shared::WithDeleted(other, now))
                }
                Shared::WithDeleted(..) => Some(shared),
                Shared::PlaceholderUuid => None,
            });
            fence.shared = same_device.map(Shared::Device).or(same_uuid).or(lingering);
        }
    }
}
