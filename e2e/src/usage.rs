//! What a process has used, as the kernel counts it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The peak resident memory, including the pages of the executable.
    pub peak_mib: f64,
    pub resident_mib: f64,
    pub cpu: Duration,
    pub sockets: usize,
}

impl Usage {
    pub fn of(process: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let mib = |name: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            anyhow::Ok(kib.context("the process has ended")?.parse::<f64>()? / 1024.0)
        };
        let mut cpu = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{process}/task"))? {
            let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
            cpu += Duration::from_nanos(counts.split(' ').next().unwrap_or_default().parse()?);
        }
        let open = fs::read_dir(format!("/proc/{process}/fd"))?;
        let targets = open.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        Ok(Self {
            peak_mib: mib("VmHWM:")?,
            resident_mib: mib("VmRSS:")?,
            cpu,
            sockets: targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count(),
        })
    }
}
