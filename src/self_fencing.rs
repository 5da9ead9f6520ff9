//! How a node that is cut off stops by itself, and how the operator knows that it has. There is no I/O and
//! no clock in here, so the simulation runs this code too.
//!
//! A node's [`Agent`] lets the node run only under a [`permit`]. It gets one from its [`witness`]es, which are
//! other nodes' agents, or else by writing its status. The operator asks the same witnesses and reads the
//! same status. If the node has had a permit from neither for long enough, that is [`proof`].
//! [`placement`] chooses the witnesses, and [`weakness`] says which failure they would not survive.
//!
//! All of that is the same for any kind of self-fence. What stops the node is its [`mechanism`], and a gate's
//! order waits for a [`vigil`]. `docs/watchdog.md` has a diagram, and `model/` checks the argument.
//!
//! # Why the proof is true
//!
//! 1. A permit lasts from the moment at which it was asked for, so a stalled agent gains nothing by a late answer.
//!    Its clock counts sleep.
//! 2. A permit takes enough witnesses to overlap every majority: 1 of 1 or 2, 2 of 3 or 4, and 3 of 5.
//! 3. A watchdog is fed only under a permit of length S, and resets the machine W after that. S + W is
//!    `isolationTimeout`, and proof waits for S + 3W. A gate's kernel program has the permit's end as its deadline.
//! 4. Before it clears the node, the operator stores an order for that boot, on condition that the status has not
//!    changed. It never takes that order back, and passes it on to the witnesses.

pub mod agent;
pub mod caller;
mod key;
pub mod mechanism;
pub mod message;
mod permit;
pub mod placement;
pub mod proof;
pub mod rules;
#[cfg(test)]
mod tests;
pub mod topology;
pub mod vigil;
pub mod weakness;
mod witness;

pub use agent::Agent;
pub use key::Key;
