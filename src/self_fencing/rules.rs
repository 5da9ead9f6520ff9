//! The numbers on which the node and the operator must agree, whatever the mechanism.

use std::time::Duration;

pub const MAX_WITNESSES: usize = 5;
/// The agent asks its witnesses for a permit this often.
pub const ROUND: Duration = Duration::from_secs(1);
/// A watchdog's permit must leave time for the witnesses to fail, and then for a slow write.
pub const SHORTEST_PERMIT: Duration = Duration::from_secs(5);

/// How many of so many witnesses must have been quiet for proof: a majority.
pub fn needed_for_proof(witnesses: usize) -> usize {
    witnesses / 2 + 1
}

/// How many must vouch for a permit. Any set of this size has a member in every majority.
pub fn needed_for_permit(witnesses: usize) -> usize {
    witnesses + 1 - needed_for_proof(witnesses)
}

/// A replica of the operator asks every agent for its alarms this often. A firewall that tracks connections
/// forgets one of UDP after 30 s.
pub const LISTEN_EVERY: Duration = Duration::from_secs(15);
pub const LISTEN_LASTS: Duration = Duration::from_secs(50);

/// When witnesses tell the operator that a node with a gate is silent. That is later than the next round, and
/// leaves the operator over half of the timeout in which to get ready.
pub fn alarm_after(isolation_timeout: Duration) -> Duration {
    isolation_timeout.min(Duration::from_secs(10)) * 9 / 20
}
