//! Which nodes have something in common.

use super::{Host, Index};
use crate::api::Device;
use crate::model::{Name, Policy, SystemUuid};

/// As indices into the census.
pub struct Peers(pub Index<Trait, usize>);

#[derive(PartialEq, Eq, Hash)]
pub enum Trait {
    Device(Device),
    SystemUuid(String),
    /// The node counts towards a storm: of the policy with this name, or else of the cluster.
    CountedBy(Option<Name>),
}

impl Peers {
    pub fn among(hosts: &[Host], policies: &[Policy]) -> Self {
        let mut peers = Index::default();
        for (index, host) in hosts.iter().enumerate() {
            let selecting =
                policies.iter().filter(|it| it.selects(host.node)).map(|it| Some(it.name.clone()));
            let mut traits = identities(host);
            if !host.node.excluded {
                traits.extend(selecting.chain([None]).map(Trait::CountedBy));
            }
            for common in traits {
                if peers.get(&common).last() != Some(&index) {
                    peers.add(common, index);
                }
            }
        }
        Self(peers)
    }
}

/// The node's devices and its UUID. If two nodes share one, the planner believes it of neither.
pub fn identities(Host { node, policy, .. }: &Host) -> Vec<Trait> {
    let methods = policy.iter().flat_map(|policy| policy.methods_for(node));
    let devices = methods.flat_map(|method| method.devices(&node.name)).map(Trait::Device);
    let uuid =
        SystemUuid::parse(&node.system_uuid).map(|uuid| Trait::SystemUuid(uuid.canonical().to_string()));
    devices.chain(uuid).collect()
}
