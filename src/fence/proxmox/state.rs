//! What a VM's live status means for fencing.

use serde::Deserialize;
use serde_json::Value;

use super::ProxmoxError;
use crate::fence::FenceError;
use crate::fence::error::Lock;
use crate::model::Power;

/// The reply of `status/current`.
#[derive(Deserialize)]
pub struct VmState {
    status: Status,
    lock: Option<Lock>,
    ha: Option<Ha>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    /// A paused VM is running too.
    Running,
    Stopped,
}

#[derive(Deserialize)]
struct Ha {
    /// 0 or 1.
    managed: u8,
    /// The state is null until the HA manager has seen the VM.
    state: Option<String>,
}

impl VmState {
    pub fn read(status: Value, has_saved_memory: bool) -> Result<Self, FenceError> {
        let mut state = Self::deserialize(status).map_err(|_| FenceError::Lacks("status of the VM"))?;
        // `qm unlock` takes the lock from a hibernated VM, but its next start still resumes it.
        if has_saved_memory && state.is_stopped() {
            state.lock = Some(Lock::Suspended);
        }
        Ok(state)
    }

    pub fn is_stopped(&self) -> bool {
        self.status == Status::Stopped
    }

    /// A stopped VM that is locked may come back with its memory, as after hibernation or a rollback. One
    /// that HA wants started is about to run again, perhaps on another host.
    ///
    /// A stopped VM that HA has frozen is not off, as HA may start it afterwards. Nor is it On, which would
    /// overrule a watchdog although its processes are gone.
    pub fn power(&self) -> Power {
        match self.is_stopped() && self.lock.is_none() {
            true if !self.is_managed() || self.is_in_ha_state("stopped") => Power::Off,
            true if self.is_in_ha_state("freeze") => Power::Untold,
            _ => Power::On,
        }
    }

    pub fn is_managed(&self) -> bool {
        self.ha.as_ref().is_some_and(|ha| ha.managed != 0)
    }

    /// Whether the VM has a lock that is part of normal operation, and goes away by itself.
    pub fn is_briefly_locked(&self) -> bool {
        matches!(self.lock, Some(Lock::Backup | Lock::Migrate))
    }

    /// Proxmox VE accepts a stop or a start even in these states, and only its task fails.
    pub fn check_can_switch(&self, id: u32) -> Result<(), ProxmoxError> {
        match self.lock {
            Some(Lock::Suspended) => Err(ProxmoxError::Hibernated(id)),
            Some(lock) => Err(ProxmoxError::Locked(id, lock)),
            None if self.is_in_ha_state("error") => Err(ProxmoxError::HaError(id)),
            None => Ok(()),
        }
    }

    /// HA accepts a stop for a frozen VM, and then discards it. HA does keep a start.
    pub fn check_can_stop(&self, id: u32) -> Result<(), ProxmoxError> {
        self.check_can_switch(id)?;
        if self.is_in_ha_state("freeze") { Err(ProxmoxError::HaFrozen(id)) } else { Ok(()) }
    }

    fn is_in_ha_state(&self, state: &str) -> bool {
        self.ha.as_ref().is_some_and(|ha| ha.state.as_deref() == Some(state))
    }
}
