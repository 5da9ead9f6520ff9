//! A watchdog behind the Linux kernel's interface.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use watchdog_device::{OptionFlags, Watchdog};

use super::{Driver, Handle, problem};
use crate::watchdog::{DeviceProblem, OpenDevice, rules::DEVICE_TIMEOUT};

/// No driver's shortest timeout is known to be longer.
const LONGEST_TRIED: i32 = 60;

pub struct CharDevice {
    path: PathBuf,
    /// `None` for `/dev/watchdog`, which is another name for the first.
    number: Option<u8>,
}

impl CharDevice {
    pub fn at(path: &Path) -> Option<Self> {
        let number = match path.to_str()?.strip_prefix("/dev/watchdog")? {
            "" => None,
            digits => Some(digits.parse().ok()?),
        };
        Some(Self { path: path.to_owned(), number })
    }

    /// False if the kernel was built without these attributes.
    fn has(&self, attribute: &str, value: &str) -> bool {
        let file = format!("/sys/class/watchdog/watchdog{}/{attribute}", self.number.unwrap_or(0));
        fs::read_to_string(file).is_ok_and(|text| text.trim() == value)
    }
}

impl Driver for CharDevice {
    fn boot_id_file(&self) -> PathBuf {
        "/proc/sys/kernel/random/boot_id".into()
    }

    fn inspect(&self, may_run: bool) -> Result<(), DeviceProblem> {
        fs::metadata(&self.path).map_err(problem)?;
        if self.has("nowayout", "1") {
            return Err(DeviceProblem::NoWayOut);
        }
        if self.has("state", "active") && !may_run { Err(DeviceProblem::Busy) } else { Ok(()) }
    }

    fn open(&self) -> Result<(Box<dyn Handle>, OpenDevice), DeviceProblem> {
        let mut watchdog = self.number.map_or_else(Watchdog::new, Watchdog::new_by_id).map_err(problem)?;
        let device = set_up(&mut watchdog).inspect_err(|_| drop(watchdog.magic_close()))?;
        Ok((Box::new(watchdog), device))
    }
}

fn set_up(watchdog: &mut Watchdog) -> Result<OpenDevice, DeviceProblem> {
    let failed = |errno| problem(io::Error::from(errno));
    if !watchdog.is_option_supported(&OptionFlags::MagicClose).map_err(failed)? {
        return Err(DeviceProblem::StopsOnClose);
    }
    if watchdog.is_option_supported(&OptionFlags::AlarmOnly).map_err(failed)? {
        return Err(DeviceProblem::AlarmOnly);
    }
    let set = (DEVICE_TIMEOUT.as_secs() as i32..=LONGEST_TRIED)
        .find_map(|seconds| watchdog.set_timeout(seconds).ok());
    let seconds = set.map_or_else(|| watchdog.get_timeout(), Ok).map_err(failed)?;
    // A driver that cannot be fed must fail now, while the device can still be stopped.
    watchdog.keep_alive().map_err(failed)?;
    let driver = watchdog.get_driver_identity().map_err(failed)?;
    Ok(OpenDevice {
        driver: driver.trim_end_matches('\0').into(),
        timeout: Duration::from_secs(seconds.unsigned_abs().into()),
    })
}

impl Handle for Watchdog {
    fn feed(&mut self) -> io::Result<()> {
        Ok(self.keep_alive()?)
    }

    fn allow_stop(&mut self) -> io::Result<()> {
        self.magic_close()
    }
}
