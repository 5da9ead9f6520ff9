//! What is particular to gates: the witnesses' alarms, and the rules for an order.

use super::storage::Storage;
use super::{LEASE_DURATION, World, host, names, seconds};
use crate::model::Name;
use crate::self_fencing::agent::Input;
use crate::self_fencing::message::{Alarm, Message};
use crate::self_fencing::rules::LISTEN_EVERY;

/// All replicas listen at the address of this host.
const OPERATOR: usize = 200;

impl World {
    pub fn is_gate_closed(&self, node: usize) -> bool {
        self.machines[node].agent.host.is_closed(self.now)
    }

    /// Does what each replica's listener would, if that is due.
    pub(super) fn listen_for_alarms(&mut self) {
        for index in 0..self.replicas.len() {
            let replica = &mut self.replicas[index];
            if self.now < replica.listens_at {
                continue;
            }
            replica.listens_at = self.now + LISTEN_EVERY;
            for agent in replica.agents.clone() {
                let (node, name) = (names::index(&agent.node), Name::from(agent.node));
                let pod = &self.machines[node].agent;
                if pod.connected_since.is_some() && pod.host.agent.is_some() {
                    self.tell_agent(node, Input::Message(Message::Listen, host::address(OPERATOR)));
                } else {
                    self.replicas[index].hear(&Alarm { node: name.clone(), witness: name }, self.now);
                }
            }
        }
    }

    pub(super) fn raise(&mut self, alarm: &Alarm) {
        self.replicas.iter_mut().filter(|it| !it.agents.is_empty()).for_each(|it| it.hear(alarm, self.now));
    }

    /// The firewall that keeps an agent from its witnesses guards the kubelet's port too.
    pub(super) fn reaches_kubelet(&self, node: usize) -> bool {
        self.machines[node].is_heard() && !self.machines[node].agent.is_firewalled
    }

    /// The order that is proof is being stored, about a machine that runs.
    pub(super) fn note_gate_ordered(&mut self, node: usize, was_ordered_off: bool) {
        let is_first = self.ledger.nodes[node].gated.since.is_none();
        self.ledger.nodes[node].gated.set(true, self.now);
        self.note_changes();
        self.check_gate(node);

        let (truth, machine) = (&self.ledger.nodes[node], &self.machines[node]);
        let policies = || truth.policies_since(Default::default()).flatten();
        let grace = policies().map(|it| it.spec.grace_period.0).min().unwrap_or_default();
        let kubelet_has_run = self.reaches_kubelet(node)
            && machine.agent.down_since.is_some_and(|down| truth.alive_since + LEASE_DURATION <= down);
        let is_undisturbed = self.faults.last().is_some_and(|(at, _)| Some(*at) == machine.agent.down_since);
        let is_early = machine.agent.down_since.is_some_and(|down| self.now + seconds(1) < down + grace);
        if is_first
            && kubelet_has_run
            && is_undisturbed
            && is_early
            && !was_ordered_off
            && !self.is_requested(node, None, self.now - seconds(30))
        {
            self.fail("a node whose kubelet answers is ordered early");
        }
    }

    pub(super) fn check_gate(&self, node: usize) {
        if self.ledger.nodes[node].gated.since.is_some() && !self.is_gate_closed(node) {
            self.fail("a gate is open after proof");
        }
    }

    /// Whether the node can never again write to this volume in this boot.
    pub(super) fn is_gated_from(&self, node: usize, volume: &Name) -> bool {
        let is_on_the_network = |it| matches!(it, Storage::Blocklisting | Storage::Replicated | Storage::Nfs);
        self.ledger.nodes[node].gated.since.is_some()
            && self.storage_of(volume).is_some_and(is_on_the_network)
    }
}
