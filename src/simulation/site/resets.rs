//! The rule that a node is not reset or closed while it reaches the API server or enough witnesses.

use std::time::Duration;

use super::Site;
use super::network::API;
use super::node::{Pod, Refused};
use crate::simulation::seconds;

/// The witnesses are asked, and the device is fed, once a second. Clocks differ too.
const ROUNDING: Duration = Duration::from_millis(2500);

impl Site {
    /// Must be called whenever the node may have lost something, and now and then besides.
    pub(super) fn note_reach(&mut self, node: usize) {
        let now = self.now;
        for other in self.all() {
            let is_reached = self.network.is_good_between(node, other) && self.is_serving(other);
            let since = &mut self.nodes[node].reach.witness_since[other];
            *since = is_reached.then(|| since.unwrap_or(now));
        }
        let has_api = self.network.is_good_between(node, API) && self.nodes[node].refused == Refused::Nothing;
        let has_gate = self.nodes[node].host.gate.is_some();
        let reach = &mut self.nodes[node].reach;
        let reaches =
            |host: &&usize| reach.witness_since[**host].is_some_and(|since| since + ROUNDING <= now);
        // No majority can be found among the rest.
        let is_enough =
            |list: &Vec<usize>| !list.is_empty() && 2 * list.iter().filter(reaches).count() >= list.len();
        let has_witnesses = reach.lists.iter().all(is_enough);
        reach.api_since = has_api.then(|| reach.api_since.unwrap_or(now));

        // A write is tried only once the witnesses have failed, and may first wait for one that hangs.
        let patience =
            seconds(5).min(reach.timeouts.1.saturating_sub(seconds(if has_gate { 0 } else { 5 })) / 2);
        let has_api = reach.api_since.is_some_and(|since| since + patience + ROUNDING <= now);
        for (has_permits, wait) in [(has_witnesses, Duration::ZERO), (has_api, patience)] {
            if has_permits {
                reach.safe_until = reach.safe_until.max(now + reach.timeouts.0 - wait - ROUNDING);
            }
        }
    }

    pub(super) fn check_reset(&mut self, index: usize) {
        self.note_reach(index);
        let node = &self.nodes[index];
        let has_outlasted_shutdown = node.pod == Pod::ShutsDown && node.host.agent.is_none();
        let is_excused =
            node.host.has_heard_an_order || has_outlasted_shutdown || self.now <= node.reach.excused_until;
        if self.now < node.reach.safe_until && !is_excused {
            self.fail(index, "a node that reaches the API server or enough witnesses is reset");
        }
    }
}
