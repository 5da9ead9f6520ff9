//! What must be true of a machine that is proven off.

use std::time::Duration;

use super::Site;
use super::network::{API, OPERATOR};
use super::node::Refused;
use crate::model::Watchdog;
use crate::simulation::seconds;

/// Longer than a stalled agent can keep a device with the shutdown timeout from running out.
const LONGEST_COUNTDOWN: Duration = seconds(90);
/// For a probe that passes the order on, a round, and the device's last timeout.
const TIME_TO_OBEY: Duration = seconds(36);

impl Site {
    /// Only a sleep or a pause can keep the device from having reset it.
    pub(super) fn check_proof(&self, index: usize) {
        let node = &self.nodes[index];
        if node.gated_boot == Some(node.boot) {
            return self.check_gate(index);
        }
        let was_halted = node.halted_until.0 > 0 && self.now < node.halted_until + LONGEST_COUNTDOWN;
        if node.is_running && node.is_proven_off() && !(was_halted && node.is_ticking()) {
            self.fail(index, "there is proof while the machine runs");
        }
    }

    /// It must be reset soon after it can hear of the order, from the API server or from a witness.
    pub(super) fn check_proven_machine(&mut self, index: usize) {
        let (node, network) = (&self.nodes[index], &self.network);
        let was_replaced = |stored: &Watchdog| !stored.uid.is_empty();
        let hears = node.is_running && node.is_proven_off() && !self.is_stalled(index) && {
            let stored = node.stored.as_ref().unwrap();
            let passes_it_on = |witness| {
                self.is_serving(witness)
                    && network.is_good_between(index, witness)
                    && network.is_good_between(witness, OPERATOR)
                    && network.is_good_between(OPERATOR, API)
            };
            // A gate needs its agent to reboot the node. Until then it is closed, or soon will be.
            let can_obey = node.gated_boot != Some(node.boot)
                || self.is_serving(index) && node.is_ticking() && node.holds_reboot.is_none();
            !was_replaced(stored)
                && can_obey
                && (network.is_good_between(index, API) && node.refused != Refused::Everything
                    || node.witnesses().into_iter().any(passes_it_on))
        };
        let since = &mut self.nodes[index].hears_order_since;
        *since = hears.then(|| since.unwrap_or(self.now));
        if since.is_some_and(|since| since + TIME_TO_OBEY < self.now) {
            self.fail(index, "a machine that is proven off runs on");
        }
    }
}
