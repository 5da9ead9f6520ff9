//! An address or a UUID that two nodes share is wrong for at least one of them, and we cannot tell which.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::view::View;
use crate::model::{Moment, Name, SystemUuid};

/// What a method's node shares, and with which other node.
pub enum Shared {
    Address(Name),
    SystemUuid(Name),
    /// Its UUID is missing, or is one that firmware gives to many machines.
    PlaceholderUuid,
    /// The other Node was deleted at this moment, and its machine may well remain. That must not
    /// change the course of an outage, so the doubt lasts until this node's next heartbeat.
    WithDeleted(Name, Moment),
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(other) => write!(f, "node {other} has the same address"),
            Self::SystemUuid(other) => {
                write!(f, "node {other} has the same systemUUID, so a BMC cannot be shown to be this node's")
            }
            Self::PlaceholderUuid => f.write_str(
                "its systemUUID is missing or a placeholder, so a BMC cannot be shown to be this node's",
            ),
            Self::WithDeleted(other, _) => {
                write!(f, "node {other} had the same address or systemUUID until it was deleted")
            }
        }
    }
}

pub fn find_shared(view: &mut View, now: Moment) {
    if view.nodes.values().all(|tracked| tracked.readings.each.is_empty()) {
        return;
    }
    let uuid = |text: &str| SystemUuid::parse(text).map(SystemUuid::canonical);
    let (mut by_address, mut by_uuid) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (node, tracked) in view.nodes.iter().filter(|(_, tracked)| !tracked.deleted) {
        for address in tracked.readings.each.iter().filter_map(|reading| reading.address.clone()) {
            by_address.entry(address).or_default().push(node.clone());
        }
        if let Some(uuid) = uuid(&tracked.node.system_uuid) {
            by_uuid.entry(uuid).or_default().push(node.clone());
        }
    }
    let existing =
        BTreeSet::from_iter(view.nodes.iter().filter(|(_, it)| !it.deleted).map(|(node, _)| node.clone()));
    for (node, tracked) in view.nodes.iter_mut() {
        let other = |users: Option<&Vec<Name>>| users?.iter().find(|user| *user != node).cloned();
        let own_uuid = uuid(&tracked.node.system_uuid);
        for reading in &mut tracked.readings.each {
            let same_address = other(reading.address.as_ref().and_then(|address| by_address.get(address)));
            let same_uuid = match own_uuid {
                _ if !reading.method.verifies_identity() => None,
                Some(uuid) => other(by_uuid.get(&uuid)).map(Shared::SystemUuid),
                None => Some(Shared::PlaceholderUuid),
            };
            let lingering = reading.shared.take().and_then(|shared| match shared {
                Shared::Address(other) | Shared::SystemUuid(other) => {
                    (!existing.contains(&other)).then_some(Shared::WithDeleted(other, now))
                }
                Shared::WithDeleted(..) => Some(shared),
                Shared::PlaceholderUuid => None,
            });
            reading.shared = same_address.map(Shared::Address).or(same_uuid).or(lingering);
        }
    }
}
