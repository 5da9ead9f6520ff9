//! What stops a node whose permit has run out: a [`watchdog`] device, which resets it, or a [`gate`], which
//! stops its traffic.
//!
//! Both use the same permits, witnesses and reset order. Each has its own commands, which a driver in
//! `agent/` carries out, and its own [`Bound`] on how long it takes to act. `agent/guarding.rs` is where
//! the agent tells the two apart.

mod bound;
pub mod gate;
pub mod watchdog;

pub use self::bound::Bound;
use self::gate::GateMechanism;
use self::watchdog::WatchdogMechanism;
use crate::api::Arming;

pub enum Mechanism {
    Watchdog(WatchdogMechanism),
    Gate(GateMechanism),
}

impl Mechanism {
    pub fn new(is_gate: bool) -> Self {
        if is_gate {
            Self::Gate(GateMechanism::default())
        } else {
            Self::Watchdog(WatchdogMechanism::default())
        }
    }

    pub fn gate(&self) -> Option<&GateMechanism> {
        if let Self::Gate(gate) = self { Some(gate) } else { None }
    }

    /// Whether the mechanism may be able to stop the node. It can be so without [`Self::is_guarding`], as an
    /// earlier process left it.
    pub fn may_run(&self) -> bool {
        match self {
            Self::Watchdog(watchdog) => watchdog.may_run,
            Self::Gate(gate) => gate.may_run,
        }
    }

    pub fn assume_running(&mut self) {
        match self {
            Self::Watchdog(watchdog) => watchdog.may_run = true,
            Self::Gate(gate) => gate.may_run = true,
        }
    }

    /// Whether this process has the mechanism in hand, and may say that the node is armed.
    pub fn is_guarding(&self) -> bool {
        match self {
            Self::Watchdog(watchdog) => watchdog.is_open(),
            Self::Gate(gate) => gate.is_guarding(),
        }
    }

    /// Whether the node has been given its shutdown timeout.
    pub fn allows_shutdown(&self) -> bool {
        match self {
            Self::Watchdog(watchdog) => watchdog.allows_shutdown(),
            Self::Gate(gate) => gate.allows_shutdown,
        }
    }

    /// Why the mechanism cannot be used, in a word and in full.
    pub fn problem(&self) -> Option<(Arming, &dyn std::error::Error)> {
        match self {
            Self::Watchdog(watchdog) => watchdog.problem.as_ref().map(|it| (it.reason(), it as _)),
            Self::Gate(gate) => gate.problem.as_ref().map(|it| (Arming::GateUnfit, it as _)),
        }
    }

    /// Lets the next try of a mechanism that has failed go ahead at once.
    pub fn hurry(&mut self) {
        match self {
            Self::Watchdog(watchdog) => watchdog.hurry(),
            Self::Gate(gate) => gate.hurry(),
        }
    }
}
