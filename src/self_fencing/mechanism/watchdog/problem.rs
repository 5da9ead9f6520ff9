//! Why a watchdog device cannot be used.

use std::time::Duration;

use crate::api::{Arming, GoDuration};
use crate::self_fencing::rules;

/// Each message says what to do, because it is shown in `FencingReady`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DeviceProblem {
    #[error(
        "The node has no watchdog device. Load its driver, or give a virtual machine one, and then delete the agent's pod so that it sees the device."
    )]
    Missing,
    #[error(
        "Another program holds the watchdog device. If that is systemd, set RuntimeWatchdogSec=0 and run `systemctl daemon-reexec`. On Talos, remove the WatchdogTimerConfig."
    )]
    Busy,
    #[error(
        "The driver stops the watchdog on any close, so an agent that is killed would leave the node running. Use a driver with the magic close feature."
    )]
    StopsOnClose,
    #[error(
        "The driver has nowayout set, so every upgrade of the agent would reset the node. Load it with nowayout=0."
    )]
    NoWayOut,
    #[error("The device only raises an alarm, and never resets the node. Use another device.")]
    AlarmOnly,
    #[error("The IPMI watchdog's action does not stop the node. Load ipmi_watchdog with action=reset.")]
    NoAction,
    #[error(
        "The only device is the chipset's timer (iTCO_wdt), which may never reset this virtual machine. Give it an i6300esb watchdog. If you have seen the timer reset it, set agent.device to /dev/watchdog0."
    )]
    EmulatedTco,
    #[error(
        "The device's shortest timeout is {}. Set isolationTimeout to at least {}.",
        GoDuration(*.0),
        GoDuration(*.0 + rules::SHORTEST_PERMIT)
    )]
    TooSlow(Duration),
    #[error("The watchdog device fails: {0}.")]
    Fails(String),
}

impl DeviceProblem {
    pub fn reason(&self) -> Arming {
        match self {
            Self::Missing => Arming::NoDevice,
            Self::Busy => Arming::DeviceBusy,
            _ => Arming::DeviceUnfit,
        }
    }
}
