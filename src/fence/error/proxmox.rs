//! What can go wrong with Proxmox VE in particular.

use derive_more::Display;
use serde::Deserialize;

use crate::api::VmChoice;
use crate::model::SystemUuid;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProxmoxError {
    #[error("the token sees no VM with {0}. Check that the VM exists, and the token has VM.Audit on it")]
    NoSuchVm(VmChoice),
    #[error(
        "the VM with {0} cannot be identified, because some VMs are listed without names, as when their \
         host or its pvestatd is down. Give the VM's ID under nodes"
    )]
    NamesMissing(VmChoice),
    #[error(
        "VM {id} is another machine: its UUID is {vm}, and the Node's systemUUID is {node}. Check vmName and nodes"
    )]
    WrongMachine { id: u32, vm: SystemUuid, node: SystemUuid },
    #[error("VM {0} has no UUID. Set one in its SMBIOS settings, and restart it")]
    NoUuid(u32),
    #[error("VMs {0} and {1} have the same name and UUID, as a restored copy does. Give the copy a new UUID")]
    TwoVms(u32, u32),
    #[error(
        "the host of VM {0} does not answer, so the VM's state is unknown. A host that loses power needs another method, such as watchdog"
    )]
    HostDown(u32),
    #[error("VM {0} cannot be read on the host that it is listed on, as when it has just been migrated")]
    NotOnHost(u32),
    #[error(
        "VM {0} has the lock {1}, and a token cannot stop or start a locked VM. If nothing is using the lock, run: qm unlock {0}"
    )]
    Locked(u32, Lock),
    #[error(
        "VM {0} is hibernated, and would resume with its pods running. Resume it, or discard its saved state"
    )]
    Hibernated(u32),
    #[error("HA has VM {0} in the state error, and refuses to stop it. Set its HA state to disabled")]
    HaError(u32),
    #[error(
        "HA has frozen VM {0}, and would discard a stop. Wait until its host and that host's pve-ha-lrm are back, or arm HA again if it is disarmed"
    )]
    HaFrozen(u32),
    #[error(
        "another task holds VM {0}, such as a shutdown that hangs, so the stop failed. End that task. With Sys.Modify on the host, the token aborts such a shutdown itself"
    )]
    Busy(u32),
    #[error("the task that stops VM {0} failed. Its log in Proxmox VE says why")]
    StopFailed(u32),
    #[error("the token may not stop VM {0}. Give VM.PowerMgmt on it to both the token and its user")]
    MayNotStop(u32),
}

/// The locks are listed here so that no text from the server gets into a message.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum Lock {
    Backup,
    Clone,
    Migrate,
    Rollback,
    Snapshot,
    SnapshotDelete,
    Suspended,
    Suspending,
    #[serde(other)]
    Other,
}
