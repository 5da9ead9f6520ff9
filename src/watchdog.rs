//! The watchdog protocol. There is no I/O and no clock in here, so the simulation runs it too.
//!
//! A node's [`Agent`] feeds the watchdog device only under a [`permit`]. It gets one from its
//! witnesses, which are other nodes' agents, or else by writing its status. The operator asks the same
//! witnesses and reads the same status. If the node has had a permit from neither for long enough, the
//! device has reset it, and that is [`proof`].
//!
//! [`placement`] chooses the witnesses, and [`weakness`] says which failure they would not survive.
//! `docs/watchdog.md` has the argument, and `model/watchdog.pml` checks it.

pub mod agent;
pub mod caller;
mod device;
mod key;
pub mod message;
mod permit;
pub mod placement;
pub mod proof;
pub mod rules;
#[cfg(test)]
mod tests;
pub mod topology;
pub mod weakness;
mod witness;

pub use agent::Agent;
pub use device::{DeviceProblem, OpenDevice};
pub use key::Key;
