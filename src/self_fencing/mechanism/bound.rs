//! How long after it last asked for a permit a node has certainly been stopped.

use std::time::Duration;

use super::gate::time_to_close;
use super::watchdog::{slowest, time_to_reset};
use crate::api::{GoDuration, NodeWatchdogStatus};

pub struct Bound {
    pub usual: Duration,
    /// After a slow permit, under which the node may have the shutdown timeout.
    pub slow: Duration,
}

impl Bound {
    /// Returns `None` if the status promises nothing.
    pub fn of(status: &NodeWatchdogStatus) -> Option<Self> {
        let (permit, shutdown_timeout) = (status.permit_duration?.0, status.shutdown_timeout?);
        if status.gate.is_some() {
            return Some(Self { usual: time_to_close(permit), slow: time_to_close(shutdown_timeout.0) });
        }
        let with = |timeout: GoDuration| time_to_reset(permit, slowest(status.driver.as_deref(), timeout.0));
        Some(Self { usual: with(status.device_timeout?), slow: with(shutdown_timeout) })
    }
}
