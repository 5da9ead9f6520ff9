//! A look at the Leases now and then, while nothing else needs them watched.
//!
//! Kubernetes marks a silent node as not Ready, which starts the watch. But if its controller manager is
//! stuck, only the Leases show a dead node. So the watch also runs until every node has been heard once.

use std::time::Duration;

use crate::model::Moment;
use crate::plan::{NodeInfo, Timer};

/// Leases are most of a large cluster's traffic, so the rest between two roll calls grows with it.
const REST_PER_NODE: Duration = Duration::from_millis(60);
const SHORTEST_REST: Duration = Duration::from_secs(30);
/// A heartbeat of a healthy node causes no plan. A kubelet sends one at least this often.
const CHECK_AFTER: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct RollCall {
    next_at: Option<Moment>,
}

impl RollCall {
    pub fn is_under_way(&mut self, nodes: &[NodeInfo], timer: &Timer) -> bool {
        let Some(first) = nodes.iter().find(|info| info.policy.is_some()) else { return false };
        let rest = SHORTEST_REST.max(REST_PER_NODE * u32::try_from(nodes.len()).unwrap_or(u32::MAX));
        let began = *self.next_at.get_or_insert(timer.now() + rest);
        if timer.is_before(began) {
            return false;
        }
        let is_unheard = |info: &NodeInfo| {
            info.policy.is_some()
                && info.heartbeats.is_some_and(|it| !it.lease_is_missing && it.last() < Some(began))
        };
        if first.cache.heartbeats.is_current && !nodes.iter().any(is_unheard) {
            self.next_at = Some(timer.now() + rest);
            timer.wake_at(timer.now() + rest);
            return false;
        }
        timer.wake_at(timer.now() + CHECK_AFTER);
        true
    }
}
