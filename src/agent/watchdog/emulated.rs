//! A watchdog that another program emulates behind a Unix socket, so that the lab and the demo need
//! neither root nor a machine to reset.
//!
//! To connect is to open. The emulator answers with a line: the timeout in seconds, or `busy`. Writes are
//! then as to the kernel's device, but that `T` and two bytes set the timeout.
//! It emulates the whole machine, so the boot ID is in a file beside it.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use super::{Driver, Handle, OnFailure, problem};
use crate::self_fencing::mechanism::watchdog::{DeviceProblem, OpenDevice};
use crate::self_fencing::rules::ROUND;

pub struct Socket(pub PathBuf);

impl Driver for Socket {
    fn boot_id_file(&self) -> PathBuf {
        self.0.with_file_name("boot_id")
    }

    fn inspect(&self, _: bool) -> Result<(), DeviceProblem> {
        self.0.metadata().map(drop).map_err(problem)
    }

    fn open(&self, _: OnFailure) -> Result<(Box<dyn Handle>, OpenDevice), DeviceProblem> {
        let stream = UnixStream::connect(&self.0).map_err(problem)?;
        let mut line = String::new();
        stream
            .set_read_timeout(Some(ROUND))
            .and_then(|()| BufReader::new(&stream).read_line(&mut line))
            .map_err(problem)?;
        let seconds = line.trim().parse().or(Err(DeviceProblem::Busy))?;
        Ok((
            Box::new(stream),
            OpenDevice { driver: "emulated".into(), timeout: Duration::from_secs(seconds) },
        ))
    }
}

impl Handle for UnixStream {
    fn feed(&mut self) -> io::Result<()> {
        self.write_all(b".")
    }

    fn set_timeout(&mut self, seconds: u16) -> io::Result<u16> {
        let [high, low] = seconds.to_be_bytes();
        self.write_all(&[b'T', high, low]).map(|()| seconds)
    }

    fn allow_stop(&mut self) -> io::Result<()> {
        self.write_all(b"V")
    }
}
