//! A NodeWatchdog, as the operator and the agent see it.

use serde::{Deserialize, Serialize};

use super::{Name, Uid, Version};
use crate::api::{Arming, NodeWatchdogSpec, NodeWatchdogStatus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watchdog {
    pub node: Name,
    pub uid: Uid,
    pub version: Version,
    pub spec: NodeWatchdogSpec,
    pub status: NodeWatchdogStatus,
}

impl Watchdog {
    pub fn is_armed_for(&self, boot_id: &str) -> bool {
        self.status.armed && self.status.boot_id.as_deref() == Some(boot_id)
    }

    pub fn orders_reset_of(&self, boot_id: &str) -> bool {
        self.spec.reset_boot_id.as_deref() == Some(boot_id)
    }

    pub fn proves_off(&self, boot_id: &str) -> bool {
        self.spec.proven_off && self.orders_reset_of(boot_id)
    }

    /// Whether this boot's gate is closed, and can never open again. The machine may well run.
    pub fn is_closed_for_good(&self, boot_id: &str) -> bool {
        self.has_gate() && self.is_armed_for(boot_id) && self.proves_off(boot_id)
    }

    /// Whether the status is about a gate, and not a watchdog.
    pub fn has_gate(&self) -> bool {
        self.status.gate.is_some()
    }

    /// The status's reason and message, unless they are about an earlier boot.
    pub fn arming(&self, boot_id: &str) -> (Arming, &str) {
        match self.status.boot_id.as_deref() == Some(boot_id) {
            true => (self.status.reason, &self.status.message),
            false => (Arming::NoAgent, Arming::NoAgent.meaning()),
        }
    }
}
