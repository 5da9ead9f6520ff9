//! How a node that is cut off stops by itself, and how the operator knows that it has. There is no I/O and
//! no clock in here, so the simulation runs this code too.
//!
//! A node's [`Agent`] lets the node run only under a [`permit`]. It gets one from its [`witness`]es, which are
//! other nodes' agents, or else by writing its status. The operator asks the same witnesses and reads the
//! same status. If the node has had a permit from neither for long enough, that is [`proof`].
//! [`placement`] chooses the witnesses, and [`weakness`] says which failure they would not survive.
//!
//! All of that is the same for any kind of self-fence. What stops the node is its [`mechanism`], and a gate's
//! order waits for a [`vigil`]. `docs/watchdog.md` and `docs/gate.md` have the argument, and `model/` checks it.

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
