//! The watchdog device: the kernel's, or the socket of one that is emulated.

mod emulated;
#[cfg(target_os = "linux")]
mod kernel;

use std::{fs, io, os::unix::fs::FileTypeExt, path::PathBuf};

use super::AgentError;
use crate::{
    model::Name,
    watchdog::{DeviceProblem, OpenDevice},
};

/// One kind of device.
trait Driver: Send {
    fn boot_id_file(&self) -> PathBuf;

    /// Finds what can be found without starting the device. `may_run` allows for one that is running.
    fn inspect(&self, may_run: bool) -> Result<(), DeviceProblem>;

    /// Starts the device, with the shortest timeout that it allows from [`DEVICE_TIMEOUT`] on.
    ///
    /// [`DEVICE_TIMEOUT`]: crate::watchdog::rules::DEVICE_TIMEOUT
    fn open(&self) -> Result<(Box<dyn Handle>, OpenDevice), DeviceProblem>;
}

/// An open device. Dropping it leaves the device running.
trait Handle: Send {
    fn feed(&mut self) -> io::Result<()>;

    /// Makes the close that follows stop the device.
    fn allow_stop(&mut self) -> io::Result<()>;
}

pub struct Device {
    driver: Box<dyn Driver>,
    handle: Option<Box<dyn Handle>>,
}

impl Device {
    pub fn at(path: PathBuf) -> Result<Self, AgentError> {
        let driver: Box<dyn Driver> = match path {
            _ if fs::metadata(&path).is_ok_and(|it| it.file_type().is_socket()) => {
                Box::new(emulated::Socket(path))
            }
            #[cfg(target_os = "linux")]
            _ if let Some(device) = kernel::CharDevice::at(&path) => Box::new(device),
            _ => return Err(AgentError::BadDevice(path)),
        };
        Ok(Self { driver, handle: None })
    }

    pub fn boot_id(&self) -> Result<Name, AgentError> {
        let file = self.driver.boot_id_file();
        fs::read_to_string(&file)
            .map(|text| text.trim().into())
            .map_err(|error| AgentError::NoBootId(file, error))
    }

    pub fn inspect(&self) -> Result<(), DeviceProblem> {
        self.driver.inspect(false)
    }

    /// A device that runs may have been left so by a killed agent. Only the open tells if another holds it.
    pub fn open(&mut self) -> Result<OpenDevice, DeviceProblem> {
        self.driver.inspect(true)?;
        let (handle, device) = self.driver.open()?;
        self.handle = Some(handle);
        Ok(device)
    }

    /// A device that fails is closed, and so left to run out.
    pub fn feed(&mut self) -> Result<(), DeviceProblem> {
        let fed = self.handle.as_mut().map_or(Ok(()), |handle| handle.feed());
        fed.inspect_err(|_| self.handle = None).map_err(problem)
    }

    pub fn disarm(&mut self) -> Result<(), DeviceProblem> {
        if self.handle.is_none() {
            self.open()?;
        }
        self.handle.take().map_or(Ok(()), |mut handle| handle.allow_stop()).map_err(problem)
    }
}

fn problem(error: io::Error) -> DeviceProblem {
    match error.kind() {
        io::ErrorKind::NotFound => DeviceProblem::Missing,
        io::ErrorKind::ResourceBusy => DeviceProblem::Busy,
        _ => DeviceProblem::Fails(error.to_string()),
    }
}
