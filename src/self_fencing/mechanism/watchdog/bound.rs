//! How long the watchdog takes to reset a node that gets no permit.

use std::time::Duration;

use crate::self_fencing::rules::SHORTEST_PERMIT;

/// The timeout that the agent asks of the device.
pub const DEVICE_TIMEOUT: Duration = Duration::from_secs(5);

/// `None` if the device's timeout leaves too little of the isolation timeout.
pub fn permit_duration(isolation_timeout: Duration, device_timeout: Duration) -> Option<Duration> {
    isolation_timeout.checked_sub(device_timeout).filter(|permit| *permit >= SHORTEST_PERMIT)
}

/// The identity of the driver for Intel's chipsets.
pub const INTEL_TCO: &str = "iTCO_wdt";

/// The longest that a device can take to reset the machine. Some boards count Intel's timeout down twice.
pub fn slowest(driver: Option<&str>, timeout: Duration) -> Duration {
    if driver == Some(INTEL_TCO) { 2 * timeout } else { timeout }
}

/// The device's timeout counts three times. The agent may stall for that long between checking its
/// permit and feeding. It may then stall again and be killed, and closing the device feeds it too.
/// Then the device runs out. The margin covers clocks that are each 1% off.
pub fn time_to_reset(permit: Duration, device_timeout: Duration) -> Duration {
    let bound = permit + 3 * device_timeout;
    bound + bound / 50 + Duration::from_secs(1)
}
