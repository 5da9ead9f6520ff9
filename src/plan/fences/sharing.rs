//! Finds the devices and system UUIDs that two nodes share. The device or UUID is wrong for at least one
//! of the two, and we cannot tell which, so it is believed for neither.

use std::collections::{BTreeMap, BTreeSet};

use super::fence::Shared;
use super::node::Fences;
use crate::model::{Moment, Name, SystemUuid};
use crate::plan::Cache;

pub fn mark_shared(table: &mut BTreeMap<Name, Box<Fences>>, cache: &Cache, now: Moment) {
    if table.is_empty() {
        return;
    }
    let uuid = |text: &str| SystemUuid::parse(text).map(SystemUuid::canonical);
    let (mut by_device, mut by_uuid) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let mut existing = BTreeSet::new();
    for cached in cache.nodes.existing() {
        let node = &cached.node.name;
        existing.insert(node.clone());
        for device in
            table.get(node).into_iter().flat_map(|it| &it.all).flat_map(|fence| fence.method.devices(node))
        {
            by_device.entry(device).or_default().push(node.clone());
        }
        if let Some(uuid) = uuid(&cached.node.system_uuid) {
            by_uuid.entry(uuid).or_default().push(node.clone());
        }
    }

    for (node, fences) in table {
        let other = |users: Option<&Vec<Name>>| users?.iter().find(|user| *user != node).cloned();
        let own_uuid = cache.nodes.get(node).and_then(|cached| uuid(&cached.node.system_uuid));
        for fence in &mut fences.all {
            let same_device =
                fence.method.devices(node).iter().find_map(|device| other(by_device.get(device)));
            let same_uuid = match own_uuid {
                _ if !fence.method.abilities().verifies_identity => None,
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
