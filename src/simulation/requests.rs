//! People who run `fence` and `drill`, and the rules for a node that is fenced before it is due.

use std::time::Duration;

use super::api_server::end_request;
use super::{LEASE_DURATION, World, seconds};
use crate::api::{Time, keys};
use crate::model::{FenceCall, FenceRequest, Moment, Name, Policy, Purpose};

/// How long the operator may act on a request, and a second for the watch.
const REQUEST_LASTS: Duration = seconds(601);

/// A request that a person has really made.
pub struct Asked {
    pub request: FenceRequest,
    /// When it was last seen on the Node.
    pub stood_until: Moment,
}

impl World {
    /// Does what the commands do, with none of their checks. A drill that has drained the node has cordoned it.
    pub(super) fn ask_for_fence(&mut self, index: usize, purpose: Purpose, drains: bool) {
        let Some(node) = &self.api.nodes[index] else { return };
        let methods = self.ledger.nodes[index].governor().into_iter().flat_map(|it| it.methods_for(node));
        let keys = Vec::from_iter(methods.filter(|it| it.abilities().powers_off).map(|it| it.key()));
        let owns_cordon = node.request.as_ref().is_some_and(|it| it.uncordon);
        let request = FenceRequest {
            boot_id: node.boot_id.clone(),
            purpose,
            method: if purpose == Purpose::Drill { self.random.choice(keys).map(Name::from) } else { None },
            uncordon: owns_cordon || drains && !node.cordoned,
            time: Time(self.wall()),
            ..FenceRequest::default()
        };
        let (annotation, seal) = request.sealed();
        self.edit_node(index, |node| {
            node.request = FenceRequest::read(Some(&annotation), Some(&seal)).map(Box::new);
            node.overrides = request.signature().into_iter().collect();
            node.cordoned |= drains;
        });
        self.ledger.nodes[index].asked.push(Asked { request, stood_until: self.now });
    }

    pub(super) fn interrupt_drill(&mut self, index: usize) {
        self.edit_node(index, |node| {
            if let Some(end) = node.request.as_ref().map(|request| request.end()) {
                end_request(node, end);
            }
        });
    }

    /// A kubelet can write the annotation, but no label under the seal's prefix. So it cannot replace a seal either.
    pub(super) fn forge_request(&mut self, index: usize) {
        let now = Time(self.wall());
        self.edit_node(index, |node| {
            if node.request.is_none() {
                let forged =
                    FenceRequest { boot_id: node.boot_id.clone(), time: now, ..FenceRequest::default() };
                let seal = node.labels.get(keys::FENCE_SEAL);
                node.request = FenceRequest::read(Some(&forged.sealed().0), seal).map(Box::new);
            }
        });
    }

    /// To be called before each change of the Node.
    pub(super) fn note_standing_request(&mut self, index: usize) {
        let Some(node) = &self.api.nodes[index] else { return };
        for asked in &mut self.ledger.nodes[index].asked {
            if node.request.as_deref() == Some(&asked.request) && node.boot_id == asked.request.boot_id {
                asked.stood_until = self.now;
            }
        }
    }

    /// The purpose of a person's request that the operator may believe to stand for the node's present boot.
    pub(super) fn requested(&self, index: usize, since: Moment) -> impl Iterator<Item = &FenceRequest> {
        let stands = move |asked: &&Asked| {
            let mut node = self.api.nodes[index].iter();
            asked.stood_until >= since
                || node.any(|it| {
                    it.request.as_deref() == Some(&asked.request) && it.boot_id == asked.request.boot_id
                })
        };
        self.ledger.nodes[index].asked.iter().filter(stands).map(|asked| &asked.request)
    }

    pub(super) fn is_requested(&self, index: usize, call: Option<&FenceCall>, since: Moment) -> bool {
        let leader_started = self.replicas[0].started;
        self.requested(index, since).any(|request| {
            let age = Time(self.wall()).since(request.time).min(self.now.since(leader_started));
            let is_meant = |call: &FenceCall| {
                call.boot_id == request.boot_id
                    && request.method.as_ref().is_none_or(|key| **key == *call.method.key())
            };
            request.purpose != Purpose::Drain && age <= REQUEST_LASTS && call.is_none_or(is_meant)
        })
    }

    /// Whether the node has been not Ready for `hungAfter` in one boot, on a machine that has lately been running.
    pub(super) fn is_hung(&self, index: usize, policy: &Policy, read_at: Moment) -> bool {
        let Some(after) = policy.spec.fencing.as_ref().and_then(|it| it.hung_after) else { return false };
        let (truth, machine) = (&self.ledger.nodes[index], &self.machines[index]);
        let has_kubelet = machine.last_renewal + LEASE_DURATION >= read_at;
        let has_agent = self.api.watchdogs.contains_key(&index);
        truth.not_ready.had_lasted(after.0, read_at, self.now)
            && (has_kubelet || has_agent && !truth.off.held_throughout(read_at - seconds(30)))
    }
}
