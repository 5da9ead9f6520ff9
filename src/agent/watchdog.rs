//! Carries out the agent's commands on the watchdog device: the kernel's, or one that is emulated.

mod emulated;
#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod sysfs;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use tracing::{info, warn};

use super::options::Places;
use crate::api::GoDuration;
use crate::model::Name;
use crate::self_fencing::mechanism::watchdog::{Command, DeviceProblem, Event, OpenDevice, ResetCause};

#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    #[error("the device must be /dev/watchdog or /dev/watchdogN, not {}", .0.display())]
    BadPath(PathBuf),
    #[error("cannot read the boot ID from {}", .0.display())]
    NoBootId(PathBuf, #[source] io::Error),
}

/// One kind of device.
trait Driver: Send {
    fn boot_id_file(&self) -> PathBuf;

    /// Finds what can be found without starting the device. `may_run` allows for one that is running.
    fn inspect(&self, may_run: bool) -> Result<(), DeviceProblem>;

    /// Starts the device, with the shortest timeout that it allows from `DEVICE_TIMEOUT` on.
    fn open(&self, on_failure: OnFailure) -> Result<(Box<dyn Handle>, OpenDevice), DeviceProblem>;
}

/// What becomes of a device that has been opened, and then cannot be set up.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    Stop,
    LeaveRunning,
}

/// An open device. Dropping it leaves the device running.
trait Handle: Send {
    fn feed(&mut self) -> io::Result<()>;

    /// Sets the timeout, which feeds the device, and returns what the device has made of it.
    fn set_timeout(&mut self, seconds: u16) -> io::Result<u16>;

    /// Makes the close that follows stop the device.
    fn allow_stop(&mut self) -> io::Result<()>;
}

pub struct WatchdogDevice {
    driver: Box<dyn Driver>,
    handle: Option<Box<dyn Handle>>,
    /// The timeout that the device was opened with, in seconds.
    usual_timeout: u16,
}

impl WatchdogDevice {
    pub fn at(places: &Places) -> Result<Self, DeviceError> {
        let path = places.device.clone();
        let driver: Box<dyn Driver> = match path {
            _ if places.emulator().is_some() => Box::new(emulated::Socket(path)),
            #[cfg(target_os = "linux")]
            _ if let Some(device) = kernel::CharDevice::at(&path) => Box::new(device),
            _ => return Err(DeviceError::BadPath(path)),
        };
        Ok(Self { driver, handle: None, usual_timeout: 0 })
    }

    pub fn boot_id(&self) -> Result<Name, DeviceError> {
        let file = self.driver.boot_id_file();
        fs::read_to_string(&file)
            .map(|text| text.trim().into())
            .map_err(|error| DeviceError::NoBootId(file, error))
    }

    /// Returns what came of the command, if the agent must know.
    pub fn carry_out(&mut self, command: Command) -> Option<Event> {
        let failed = |problem| Event::Checked(Some(problem));
        match command {
            Command::Inspect => return Some(Event::Checked(self.driver.inspect(false).err())),
            Command::Open => return Some(self.open(OnFailure::Stop).map_or_else(failed, Event::Opened)),
            Command::TakeOver => {
                return Some(self.open(OnFailure::LeaveRunning).map_or_else(failed, Event::Opened));
            }
            Command::Feed => return self.feed().err().map(failed),
            Command::SetTimeout(wanted) => {
                match self.set_timeout(wanted).map(GoDuration) {
                    Ok(set) if set.0.as_secs() >= wanted.as_secs() => return None,
                    Ok(set) => warn!(
                        "the watchdog's longest timeout is {set}, so a shutdown disarms the node. Lower --shutdown-timeout"
                    ),
                    Err(problem) => warn!("cannot change the watchdog's timeout. {problem}"),
                }
                return Some(Event::TimeoutFellShort);
            }
            Command::Disarm => match self.disarm() {
                Ok(()) => info!("the watchdog is disarmed"),
                Err(problem) => warn!("cannot disarm the watchdog. {problem}"),
            },
            Command::LetReset(ResetCause::Ordered) => {
                warn!("the operator has ordered a reset, so the watchdog is no longer fed")
            }
            Command::LetReset(ResetCause::Slept) => warn!(
                "the watchdog should have reset the node by now, as after a sleep, so it is no longer fed",
            ),
        }
        None
    }

    /// A device that runs may have been left so by a killed agent. Only the open tells whether another
    /// program holds it.
    fn open(&mut self, on_failure: OnFailure) -> Result<OpenDevice, DeviceProblem> {
        self.driver.inspect(true)?;
        let (handle, device) = self.driver.open(on_failure)?;
        (self.handle, self.usual_timeout) = (Some(handle), in_seconds(device.timeout));
        Ok(device)
    }

    /// A device that fails is closed, and so left to run out.
    fn feed(&mut self) -> Result<(), DeviceProblem> {
        let fed = self.handle.as_mut().map_or(Ok(()), |handle| handle.feed());
        fed.inspect_err(|_| self.handle = None).map_err(problem)
    }

    /// Sets and returns the timeout nearest to `wanted` that the device allows, between `wanted` and its
    /// usual one.
    fn set_timeout(&mut self, wanted: Duration) -> Result<Duration, DeviceProblem> {
        let Some(handle) = &mut self.handle else { return Ok(wanted) };
        let (wanted, usual) = (in_seconds(wanted), self.usual_timeout);
        let mut seconds = wanted;
        loop {
            match handle.set_timeout(seconds) {
                // A driver may round up, and the operator counts on no more than we asked for.
                Ok(set) if set <= wanted.max(usual) || seconds == usual => {
                    return Ok(Duration::from_secs(set.into()));
                }
                Err(error) if seconds == usual => return Err(problem(error)),
                _ if seconds < usual => seconds += 1,
                _ => seconds -= 1,
            }
        }
    }

    fn disarm(&mut self) -> Result<(), DeviceProblem> {
        if self.handle.is_none() {
            self.open(OnFailure::Stop)?;
        }
        self.handle.take().map_or(Ok(()), |mut handle| handle.allow_stop()).map_err(problem)
    }
}

fn in_seconds(timeout: Duration) -> u16 {
    timeout.as_secs().try_into().unwrap_or(u16::MAX)
}

fn problem(error: io::Error) -> DeviceProblem {
    match error.kind() {
        io::ErrorKind::NotFound => DeviceProblem::Missing,
        io::ErrorKind::ResourceBusy => DeviceProblem::Busy,
        _ => DeviceProblem::Fails(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Sender};

    use super::*;

    /// A device that makes this of a timeout, or refuses it, and reports each one that it takes.
    struct Picky(fn(u16) -> Option<u16>, Sender<u16>);

    impl Handle for Picky {
        fn feed(&mut self) -> io::Result<()> {
            unreachable!()
        }

        fn set_timeout(&mut self, seconds: u16) -> io::Result<u16> {
            self.0(seconds).inspect(|it| self.1.send(*it).unwrap()).ok_or(io::ErrorKind::InvalidInput.into())
        }

        fn allow_stop(&mut self) -> io::Result<()> {
            unreachable!()
        }
    }

    #[test]
    fn a_timeout_comes_as_near_as_the_device_allows_and_is_never_left_longer() {
        let limited: fn(u16) -> Option<u16> = |it| (3..=15).contains(&it).then_some(it);
        let rounds_up = |it: u16| Some(it.next_power_of_two());
        for (device, wanted, expected) in [(limited, 120, 15), (limited, 1, 3), (rounds_up, 120, 64)] {
            let (taken, timeouts) = mpsc::channel();
            let (driver, handle) =
                (Box::new(emulated::Socket(PathBuf::new())), Box::new(Picky(device, taken)));
            let mut device = WatchdogDevice { driver, handle: Some(handle), usual_timeout: 8 };
            assert_eq!(
                device.set_timeout(Duration::from_secs(wanted)),
                Ok(Duration::from_secs(expected.into()))
            );
            assert_eq!(timeouts.try_iter().last(), Some(expected));
        }
    }
}
