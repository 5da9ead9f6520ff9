//! The clock that goes on while the machine sleeps. The gate's kernel program reads the same one.

use crate::model::Moment;

pub fn now() -> Moment {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    // On macOS the monotonic clock counts sleep.
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    let time = rustix::time::clock_gettime(clock);
    Moment(time.tv_sec * 1000 + time.tv_nsec / 1_000_000)
}
