//! Which single failure would reset a healthy node, or leave a dead one without proof.

use std::sync::Arc;

use derive_more::Display;

use super::rules::{needed_for_permit, needed_for_proof};
use super::topology::{Presence, Topology};

/// The gravest weakness comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weakness {
    /// While this admission webhook is down, the node can get no permit from the API server.
    Webhook(Arc<str>),
    /// This witness does not answer the node on this UDP port, and has been dropped.
    Unreachable(Arc<str>, u16),
    /// This witness does not answer the operator.
    Unheard(Arc<str>),
    /// The node has too few witnesses for a permit as it is.
    ResetByApiServer,
    ResetBy(LostPart),
    NoProofAfter(LostPart),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum LostPart {
    #[display("the nodes with {key}={value}")]
    Domain {
        key: Arc<str>,
        value: Arc<str>,
    },
    Node(Arc<str>),
}

/// The weaknesses of the witnesses that the member's status names.
pub fn of(topology: &Topology, own: usize) -> Vec<Weakness> {
    let object = topology.members[own].object;
    let listed = &object.status.witnesses;
    let answering = listed.iter().filter(|it| !object.status.silent_witnesses.contains(&it.node));
    let mut working = Vec::from_iter(answering.filter_map(|it| topology.index_of(it)));
    working.retain(|member| topology.members[*member].presence == Presence::Here);
    let (for_permit, for_proof) = (needed_for_permit(listed.len()), needed_for_proof(listed.len()));
    let loss_of = |member: usize| LostPart::Node((*topology.members[member].object.node).into());

    let unreachable = object.spec.unreachable_witnesses.iter();
    let mut found =
        Vec::from_iter(unreachable.map(|it| Weakness::Unreachable(it.node.clone(), it.address.port())));
    if working.len() < for_permit {
        found.push(Weakness::ResetByApiServer);
    } else if working.len() == for_permit {
        found.extend(working.iter().map(|member| Weakness::ResetBy(loss_of(*member))));
    }
    if working.len() < for_proof {
        found.push(Weakness::NoProofAfter(loss_of(own)));
    }
    for division in topology.divisions_for(own) {
        for domain in working.iter().filter_map(|member| division.domains[*member]) {
            let left = working.len() - division.count_in(domain, &working);
            let loss = || LostPart::Domain { key: division.key.into(), value: domain.into() };
            let is_own = division.domains[own] == Some(domain);
            if is_own && left < for_proof {
                found.push(Weakness::NoProofAfter(loss()));
            } else if !is_own && left < for_permit {
                found.push(Weakness::ResetBy(loss()));
            }
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

impl Weakness {
    pub fn is_about_a_domain(&self) -> bool {
        matches!(self, Self::ResetBy(LostPart::Domain { .. }) | Self::NoProofAfter(LostPart::Domain { .. }))
    }

    /// `nodes` says which nodes have this weakness, and `stop` what their mechanism does to them.
    pub fn sentence(&self, nodes: &str, stop: &str) -> String {
        match self {
            Self::Webhook(name) => format!(
                "The admission webhook {name} fails closed on nodewatchdogs/status, so a failure that takes \
                 it and some witnesses would {stop} {nodes}. Leave that resource out of its rules."
            ),
            Self::Unreachable(witness, port) => format!(
                "The witness {witness} does not answer {nodes}, and was dropped. Check its agent, and allow \
                 UDP port {port} between the nodes."
            ),
            Self::Unheard(witness) => format!(
                "The witness {witness} does not answer the operator, so it could not help to prove {nodes} \
                 off. Check its agent, and allow its UDP port from the operator's pods."
            ),
            Self::ResetByApiServer => format!("Losing the API server would {stop} {nodes}."),
            Self::ResetBy(loss) => format!("Losing {loss} and the API server would {stop} {nodes}."),
            Self::NoProofAfter(loss) => format!("Losing {loss} would leave {nodes} without proof."),
        }
    }
}
