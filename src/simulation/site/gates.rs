//! The nodes' gates: their trials and reboots, and what must be true whenever one closes or opens.

use super::network::API;
use super::{AgentEvent, MOST_NODES, Site};
use crate::model::Moment;
use crate::self_fencing::agent::Input;
use crate::self_fencing::mechanism::gate::{Command, Event, GateProblem, RebootCause};

/// Since when a node's spec says holdReboot.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    FromTheStart,
    /// A node that is cut off by then can learn of it only from its witnesses.
    FromTheOrder,
}

impl Site {
    pub(super) fn next_closure(&self) -> Option<(Moment, usize)> {
        let open = self.nodes.iter().enumerate().filter(|(_, node)| !node.is_known_closed);
        open.filter_map(|(index, node)| Some((node.host.closes_at()?, index))).min()
    }

    pub(super) fn note_closure(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        (node.is_known_closed, node.closures) = (true, node.closures + 1);
        // An order closes a gate by a deadline of zero.
        node.host.has_heard_an_order |= node.host.gate.is_some_and(|it| it.deadline == Moment(0));
        if node.must_survive {
            self.fail(index, "a healthy node is cut off by what FencingReady did not name");
        }
        self.check_reset(index);
    }

    /// Must be called after each change of the node's gate.
    pub(super) fn follow_gate(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.is_known_closed && !node.host.is_closed(self.now) {
            // What the witnesses said of a closed gate does not count.
            (node.is_known_closed, node.reach.safe_until) = (false, Moment(0));
            (node.reach.witness_since, node.reach.api_since) = ([None; MOST_NODES], None);
        }
        self.check_gate(index);
    }

    /// A paused machine's clock has stood still, so its gate may be open. It must still have that gate.
    pub(super) fn check_gate(&self, index: usize) {
        let node = &self.nodes[index];
        if !node.is_running || node.gated_boot != Some(node.boot) || node.host.is_closed(self.now) {
            return;
        }
        if node.paused_boot != Some(node.boot) {
            self.fail(index, "a gate is open after proof");
        }
    }

    pub(super) fn carry_out_on_gate(&mut self, index: usize, command: Command) {
        match command {
            Command::Try(_) => {
                let result = self.transit(index, API).map(drop).ok_or(GateProblem::LocksOut);
                let tried = AgentEvent::Input(Input::Gate(Event::Tried(result)).into());
                let at = self.now + self.up_to(if self.seed.is_multiple_of(4) { 3000 } else { 100 });
                self.schedule(at, self.for_agent(index, tried));
            }
            Command::Reboot(cause) => self.reboot(index, cause),
            Command::Tend(_) | Command::Set(_) | Command::Remove => unreachable!(),
        }
    }

    fn reboot(&mut self, index: usize, cause: RebootCause) {
        let node = &mut self.nodes[index];
        (node.resets, node.rebooted_for) = (node.resets + 1, Some(cause));
        if node.must_survive || node.must_not_reboot {
            self.fail(index, "a node reboots that had only to wait");
        }
        let is_held = match self.nodes[index].holds_reboot {
            Some(Hold::FromTheStart) => true,
            Some(Hold::FromTheOrder) => cause == RebootCause::Ordered,
            None => false,
        };
        if is_held {
            self.fail(index, "a node reboots although that costs the quorum");
        }
        self.lose_power(index);
    }
}
