//! The numbers on which the node and the operator must agree, whatever the mechanism.

use std::time::Duration;

pub const MAX_WITNESSES: usize = 5;
/// The agent asks its witnesses for a permit this often.
pub const ROUND: Duration = Duration::from_secs(1);
/// A permit must leave time for the witnesses to fail, and then for a write.
pub const SHORTEST_PERMIT: Duration = Duration::from_secs(5);

/// How many of so many witnesses must have been quiet for proof: a majority.
pub fn needed_for_proof(witnesses: usize) -> usize {
    witnesses / 2 + 1
}

/// How many must vouch for a permit. Any set of this size has a member in every majority.
pub fn needed_for_permit(witnesses: usize) -> usize {
    witnesses + 1 - needed_for_proof(witnesses)
}
