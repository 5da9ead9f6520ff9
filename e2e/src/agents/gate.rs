//! A stand-in for a node's gate. It has the deadline that the agent sets, and stops no packet.

use std::fs;
use std::path::PathBuf;

use rustix::time::{ClockId, clock_gettime};

use crate::Machine;

/// The folder of the machine's stand-in watchdog, in which the agent keeps the files `gate` and `reboot`.
pub struct Gate(pub(super) PathBuf);

impl Gate {
    /// Whether there is one, even if it only counts.
    pub fn exists(&self) -> bool {
        self.read().is_some()
    }

    /// Whether a real gate would be stopping the node's traffic.
    pub fn is_closed(&self) -> bool {
        let now = clock_gettime(ClockId::Boottime);
        let now = now.tv_sec * 1000 + now.tv_nsec / 1_000_000;
        self.read().is_some_and(|(deadline, stops_traffic)| stops_traffic && deadline <= now)
    }

    fn read(&self) -> Option<(i64, bool)> {
        serde_json::from_slice(&fs::read(self.0.join("gate")).ok()?).ok()
    }

    pub(super) fn reboot_if_asked(&self, machine: &Machine) {
        if fs::remove_file(self.0.join("reboot")).is_ok() {
            machine.power_off();
            machine.power_on();
        }
    }

    /// No gate outlasts its boot.
    pub(super) fn end(&self) {
        _ = fs::remove_file(self.0.join("gate"));
    }
}
