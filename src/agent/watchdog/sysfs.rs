//! What the kernel says of its watchdogs without any being opened, and which of them can be trusted.

use std::fs;
use std::path::PathBuf;

use crate::self_fencing::mechanism::watchdog::{DeviceProblem, INTEL_TCO};

/// The kernel has room for no more devices.
const MOST_DEVICES: u8 = 32;
/// Up to machine type 7.2, QEMU's TCO timer runs out and does nothing.
const FIRST_QEMU_THAT_RESETS: u32 = 8;

/// The folder that has `sys` and `proc`.
pub struct Sysfs(pub PathBuf);

impl Sysfs {
    /// The number of the device that `/dev/watchdog` stands for. `None` is that file itself, which may
    /// belong to the IPMI driver and then has no number.
    ///
    /// Every q35 virtual machine has a TCO timer, whether or not it was given a watchdog. So any other device
    /// comes first.
    pub fn default_device(&self) -> Result<Option<u8>, DeviceProblem> {
        if self.identity(0).as_deref() != Some(INTEL_TCO) || !self.is_virtual() {
            return Ok(None);
        }
        let is_better = |identity: String| identity != INTEL_TCO && identity != "Software Watchdog";
        match (1..MOST_DEVICES).find(|number| self.identity(*number).is_some_and(is_better)) {
            Some(other) => Ok(Some(other)),
            None => self.check_driver(INTEL_TCO).map(|()| None),
        }
    }

    /// Checks the default device. If the user has named a device by its number, we take their word that it
    /// resets.
    pub fn check_driver(&self, identity: &str) -> Result<(), DeviceProblem> {
        let machine_type = self.read("sys/class/dmi/id/product_version").unwrap_or_default();
        let major = machine_type.strip_prefix("pc-q35-").and_then(|it| it.split('.').next()?.parse().ok());
        if identity == INTEL_TCO && self.is_virtual() && major < Some(FIRST_QEMU_THAT_RESETS) {
            return Err(DeviceProblem::EmulatedTco);
        }
        Ok(())
    }

    /// The IPMI driver has no attributes, only parameters.
    pub fn check_ipmi(&self) -> Result<(), DeviceProblem> {
        let parameter = |name| self.read(&format!("sys/module/ipmi_watchdog/parameters/{name}"));
        if parameter("nowayout").is_some_and(|it| it == "Y" || it == "1") {
            return Err(DeviceProblem::NoWayOut);
        }
        match parameter("action").as_deref() {
            Some("reset" | "power_cycle" | "power_off") => Ok(()),
            _ => Err(DeviceProblem::NoAction),
        }
    }

    pub fn inspect(&self, number: Option<u8>, may_run: bool) -> Result<(), DeviceProblem> {
        let exists = |path: &str| self.0.join(path).exists();
        if number.is_none() && !exists("sys/class/watchdog/watchdog0") && exists("sys/module/ipmi_watchdog") {
            return self.check_ipmi();
        }
        let has = |name, value| self.attribute(number.unwrap_or(0), name).as_deref() == Some(value);
        if has("nowayout", "1") {
            return Err(DeviceProblem::NoWayOut);
        }
        if has("state", "active") && !may_run { Err(DeviceProblem::Busy) } else { Ok(()) }
    }

    fn is_virtual(&self) -> bool {
        self.read("proc/cpuinfo").is_some_and(|text| text.split_whitespace().any(|flag| flag == "hypervisor"))
            || self.read("sys/class/dmi/id/sys_vendor").as_deref() == Some("QEMU")
    }

    fn identity(&self, number: u8) -> Option<String> {
        self.attribute(number, "identity")
    }

    /// `None` if the kernel was built without these attributes.
    fn attribute(&self, number: u8, name: &str) -> Option<String> {
        self.read(&format!("sys/class/watchdog/watchdog{number}/{name}"))
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.0.join(path)).ok().map(|text| text.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(files: &[(&str, &str)], ask: impl Fn(&Sysfs) -> T) -> T {
        let root = std::env::temp_dir().join(format!("node-recovery-sysfs-{}", fastrand::u64(..)));
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), format!("{text}\n")).unwrap();
        }
        let answer = ask(&Sysfs(root.clone()));
        fs::remove_dir_all(root).unwrap();
        answer
    }

    #[test]
    fn a_virtual_machines_tco_timer_comes_last_and_only_where_it_resets() {
        let (tco, guest) = (
            ("sys/class/watchdog/watchdog0/identity", INTEL_TCO),
            ("proc/cpuinfo", "flags : fpu hypervisor"),
        );
        let machine = |name| ("sys/class/dmi/id/product_version", name);
        let second = |name| ("sys/class/watchdog/watchdog1/identity", name);
        for (files, expected) in [
            (&[tco][..], Ok(None)),
            (&[tco, guest], Err(DeviceProblem::EmulatedTco)),
            (&[tco, ("sys/class/dmi/id/sys_vendor", "QEMU")], Err(DeviceProblem::EmulatedTco)),
            (&[tco, guest, machine("pc-q35-7.2")], Err(DeviceProblem::EmulatedTco)),
            (&[tco, guest, machine("pc-q35-10.0")], Ok(None)),
            (&[tco, guest, machine("pc-q35-7.2"), second("i6300ESB timer")], Ok(Some(1))),
            (&[tco, guest, machine("pc-q35-9.0"), second("Software Watchdog")], Ok(None)),
        ] {
            assert_eq!(with(files, Sysfs::default_device), expected, "{files:?}");
        }
    }

    #[test]
    fn the_ipmi_driver_is_judged_by_its_parameters() {
        for (action, nowayout, expected) in [
            ("reset", "N", Ok(())),
            ("power_cycle", "N", Ok(())),
            ("none", "N", Err(DeviceProblem::NoAction)),
            ("reset", "Y", Err(DeviceProblem::NoWayOut)),
        ] {
            let files = [
                ("sys/module/ipmi_watchdog/parameters/action", action),
                ("sys/module/ipmi_watchdog/parameters/nowayout", nowayout),
            ];
            assert_eq!(with(&files, |sysfs| sysfs.inspect(None, false)), expected);
        }
    }
}
