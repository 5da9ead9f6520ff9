//! Checks that the host has what real nodes need, and that they leave it unchanged.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

/// A program on the PATH or a file, and the Debian package that has it.
const NEEDS: &[(&str, &str)] = &[
    ("buildah", "buildah"),
    ("busybox", "busybox-static"),
    ("containerd", "containerd"),
    ("e2fsck", "e2fsprogs"),
    ("git", "git"),
    ("ip", "iproute2"),
    ("nbd-client", "nbd-client"),
    ("nft", "nftables"),
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("runc", "runc"),
    ("/usr/bin/ipmitool", "ipmitool"),
    ("/usr/lib/cni/ptp", "containernetworking-plugins"),
    ("/usr/lib/python3/dist-packages/grpc", "python3-grpcio"),
    ("/usr/lib/python3/dist-packages/pyghmi", "python3-pyghmi"),
    ("/usr/sbin/fence_ipmilan", "fence-agents"),
];

/// The settings that a kubelet or a network plugin changes on a machine of its own.
const SETTINGS: &[&str] = &[
    "kernel/hostname",
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "net/ipv4/ip_forward",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
];

pub fn ensure_fit() -> Result<()> {
    ensure!(
        fs::metadata("/proc/self")?.uid() == 0,
        "real nodes need root, for namespaces, mounts and cgroups. Run:\n  \
         sudo -E env \"PATH=$PATH\" cargo test --workspace --test real_nodes"
    );
    for device in ["/dev/fuse", "/dev/loop-control"] {
        ensure!(Path::new(device).exists(), "real nodes need {device}: run `modprobe -a fuse loop`");
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let is_there = |need: &str| env::split_paths(&path).any(|folder| folder.join(need).exists());
    let missing: Vec<_> = NEEDS.iter().filter(|need| !is_there(need.0)).map(|need| need.1).collect();
    ensure!(
        missing.is_empty(),
        "real nodes need more programs. Run:\n  apt-get install --no-install-recommends {}",
        missing.join(" ")
    );
    Ok(())
}

/// Every trace that the enclosure of this name could leave, one to a line.
///
/// A namespace lasts only while a process or a mount holds it.
pub fn traces(enclosure: &str) -> Result<BTreeSet<String>> {
    let mut traces = BTreeSet::new();
    for setting in SETTINGS {
        let value = fs::read_to_string(Path::new("/proc/sys").join(setting)).unwrap_or_default();
        traces.insert(format!("setting {setting}={}", value.trim()));
    }
    for process in fs::read_dir("/proc")?.flatten() {
        if fs::read_to_string(process.path().join("cgroup")).is_ok_and(|groups| groups.contains(enclosure)) {
            traces.insert(format!("process {}", process.file_name().display()));
        }
    }
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    let is_ours =
        |mount: &&str| ["netns", "kubelet", "containerd", "lab"].iter().any(|it| mount.contains(it));
    traces.extend(mounts.lines().filter(is_ours).map(|mount| format!("mount {mount}")));
    traces.extend(loop_devices(enclosure)?.iter().map(|device| format!("loop device {}", device.display())));
    for link in fs::read_dir("/sys/class/net")?.flatten() {
        traces.insert(format!("link {}", link.file_name().display()));
    }
    // Its exit status is ignored, because other enclosures' cgroups can disappear while it runs.
    let cgroups = Command::new("find").args(["/sys/fs/cgroup", "-type", "d"]).output()?.stdout;
    for cgroup in String::from_utf8_lossy(&cgroups).lines() {
        let has_escaped = cgroup.ends_with("/k8s.io") && !cgroup.contains(super::enclosure::PREFIX);
        if has_escaped || cgroup.contains(enclosure) {
            traces.insert(format!("cgroup {cgroup}"));
        }
    }
    Ok(traces)
}

/// The loop devices whose file has the enclosure's name.
pub fn loop_devices(enclosure: &str) -> Result<Vec<PathBuf>> {
    let devices = fs::read_dir("/sys/block")?.flatten().filter(|device| {
        fs::read_to_string(device.path().join("loop/backing_file")).is_ok_and(|it| it.contains(enclosure))
    });
    Ok(devices.map(|device| Path::new("/dev").join(device.file_name())).collect())
}
