//! A watchdog behind the Linux kernel's interface.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use watchdog_device::{OptionFlags, Watchdog};

use super::sysfs::Sysfs;
use super::{Driver, Handle, OnFailure, problem};
use crate::self_fencing::mechanism::watchdog::{DEVICE_TIMEOUT, DeviceProblem, OpenDevice};

/// No driver's shortest timeout is known to be longer.
const LONGEST_TRIED: i32 = 60;
const IPMI: &str = "IPMI";

pub struct CharDevice {
    path: PathBuf,
    /// `None` for `/dev/watchdog`, which leaves the choice to us.
    number: Option<u8>,
    sysfs: Sysfs,
}

impl CharDevice {
    pub fn at(path: &Path) -> Option<Self> {
        let number = match path.to_str()?.strip_prefix("/dev/watchdog")? {
            "" => None,
            digits => Some(digits.parse().ok()?),
        };
        Some(Self { path: path.to_owned(), number, sysfs: Sysfs("/".into()) })
    }

    fn chosen(&self) -> Result<Option<u8>, DeviceProblem> {
        if self.number.is_some() { Ok(self.number) } else { self.sysfs.default_device() }
    }

    fn set_up(&self, watchdog: &mut Watchdog) -> Result<OpenDevice, DeviceProblem> {
        let failed = |errno| problem(io::Error::from(errno));
        let identity = watchdog.get_driver_identity().map_err(failed)?;
        let driver = identity.trim_end_matches('\0');
        if self.number.is_none() {
            self.sysfs.check_driver(driver)?;
        }
        // The IPMI driver has the magic close feature, and does not say so.
        if driver == IPMI {
            self.sysfs.check_ipmi()?;
        } else if !watchdog.is_option_supported(&OptionFlags::MagicClose).map_err(failed)? {
            return Err(DeviceProblem::StopsOnClose);
        }
        if watchdog.is_option_supported(&OptionFlags::AlarmOnly).map_err(failed)? {
            return Err(DeviceProblem::AlarmOnly);
        }
        let set = (DEVICE_TIMEOUT.as_secs() as i32..=LONGEST_TRIED)
            .find_map(|seconds| Watchdog::set_timeout(watchdog, seconds).ok());
        let seconds = set.map_or_else(|| watchdog.get_timeout(), Ok).map_err(failed)?;
        // A driver that cannot be fed must fail now, while the device can still be stopped.
        watchdog.keep_alive().map_err(failed)?;
        Ok(OpenDevice { driver: driver.into(), timeout: Duration::from_secs(seconds.unsigned_abs().into()) })
    }
}

impl Driver for CharDevice {
    fn boot_id_file(&self) -> PathBuf {
        "/proc/sys/kernel/random/boot_id".into()
    }

    fn inspect(&self, may_run: bool) -> Result<(), DeviceProblem> {
        fs::metadata(&self.path).map_err(problem)?;
        self.sysfs.inspect(self.chosen()?, may_run)
    }

    fn open(&self, on_failure: OnFailure) -> Result<(Box<dyn Handle>, OpenDevice), DeviceProblem> {
        let mut watchdog = self.chosen()?.map_or_else(Watchdog::new, Watchdog::new_by_id).map_err(problem)?;
        let device = self.set_up(&mut watchdog);
        if device.is_err() && on_failure == OnFailure::Stop {
            let _ = watchdog.magic_close();
        }
        Ok((Box::new(watchdog), device?))
    }
}

impl Handle for Watchdog {
    fn feed(&mut self) -> io::Result<()> {
        Ok(self.keep_alive()?)
    }

    fn set_timeout(&mut self, seconds: u16) -> io::Result<u16> {
        Ok(Watchdog::set_timeout(self, seconds.into())?.try_into().unwrap_or(u16::MAX))
    }

    fn allow_stop(&mut self) -> io::Result<()> {
        self.magic_close()
    }
}
