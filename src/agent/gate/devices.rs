//! Which of the node's network devices lead off the machine.
//!
//! A bond, a VLAN, a bridge or a tunnel sends through a hardware device in the end, so the gate is needed
//! only there. Traffic between the node and its own pods goes on, and their probes pass.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use if_addrs::{IfAddr, Interface};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use tokio::net::UdpSocket;

/// `RTMGRP_LINK`, `RTMGRP_IPV4_IFADDR` and `RTMGRP_IPV6_IFADDR`.
const LINKS_AND_ADDRESSES: u32 = 0x1 | 0x10 | 0x100;
const ETHERNET: &str = "1";

/// The names of the devices, by their indexes. `sys` is `/sys`.
pub fn leading_off(sys: &Path, node_address: IpAddr) -> io::Result<BTreeMap<u32, String>> {
    let all = members(&sys.join("class"), "net");
    let mut chosen = Vec::from_iter(all.iter().filter(|device| device.join("device").exists()));
    // A node that is a container has no hardware. Its own end of a pod's cable has no subnet.
    if chosen.is_empty() {
        let addresses = if_addrs::get_if_addrs()?;
        chosen.extend(all.iter().filter(|device| {
            let mut own = addresses.iter().filter(|it| device.ends_with(&it.name));
            let is_bridge = device.join("bridge").exists();
            read(device, "type") == ETHERNET
                && own.any(|it| it.ip() == node_address || !is_bridge && has_subnet(it))
        }));
    }
    Ok(chosen.into_iter().filter_map(|it| Some((read(it, "ifindex").parse().ok()?, name_of(it)))).collect())
}

fn has_subnet(interface: &Interface) -> bool {
    match &interface.addr {
        IfAddr::V4(address) => address.prefixlen < 32,
        IfAddr::V6(address) => address.prefixlen < 128 && !address.is_link_local(),
    }
}

/// Hardware or a module that sends without the node's network devices, and that a volume of a listed driver could use.
/// `sys` is `/sys`.
pub fn way_round(sys: &Path) -> Option<String> {
    let classes = &sys.join("class");
    let has_functions =
        |it: &PathBuf| read(it, "device/sriov_numvfs").parse().is_ok_and(|count: u32| count > 0);
    let functions = members(classes, "net").into_iter().find(has_functions);
    let is_offloaded = |it: &PathBuf| {
        let driver = read(&classes.join("scsi_host").join(name_of(it)), "proc_name");
        !driver.is_empty() && driver != "iscsi_tcp"
    };
    let adapter = members(classes, "iscsi_host").into_iter().find(is_offloaded);
    let controller = members(classes, "nvme").into_iter().find(|it| read(it, "transport") == "rdma");
    let module = Some(sys.join("module/drbd_transport_rdma")).filter(|it| it.exists());
    let found = [
        ("the SR-IOV functions of", functions),
        ("the iSCSI adapter", adapter),
        ("the NVMe/RDMA controller", controller),
        ("the kernel module", module),
    ];
    found.into_iter().find_map(|(what, device)| Some(format!("{what} {}", name_of(&device?))))
}

fn members(classes: &Path, class: &str) -> Vec<PathBuf> {
    fs::read_dir(classes.join(class)).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn name_of(device: &Path) -> String {
    device.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn read(device: &Path, attribute: &str) -> String {
    fs::read_to_string(device.join(attribute)).unwrap_or_default().trim().to_owned()
}

/// The kernel's news of devices and their addresses.
pub struct DeviceChanges(UdpSocket);

impl DeviceChanges {
    /// The socket is one of netlink, which is read like any other of datagrams.
    pub fn new() -> io::Result<Self> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, LINKS_AND_ADDRESSES))?;
        Ok(Self(UdpSocket::from_std(socket.into())?))
    }

    /// Waits for a change, and forgets all that have come. An error says that there were too many to keep.
    pub async fn next(&self) {
        _ = self.0.recv(&mut [0]).await;
        while self.0.try_recv(&mut [0]).is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sys_with(name: &str, files: &[(&str, &str)]) -> PathBuf {
        let root = std::env::temp_dir().join(format!("node-recovery-{name}-{}", std::process::id()));
        for (path, content) in files {
            let path = root.join(if path.starts_with("module") { "" } else { "class" }).join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        }
        root
    }

    #[test]
    fn the_gate_goes_on_hardware_and_not_on_what_is_built_on_it() {
        let sys = sys_with(
            "devices",
            &[
                ("net/eno1/device/class", ""),
                ("net/eno1/ifindex", "2"),
                ("net/wlan0/device/class", ""),
                ("net/wlan0/ifindex", "7"),
                ("net/bond0/ifindex", "3"),
                ("net/cali12/ifindex", "4"),
                ("net/lo/ifindex", "1"),
            ],
        );
        let devices = leading_off(&sys, [10, 0, 0, 1].into()).unwrap();
        assert_eq!(devices, [(2, "eno1".to_owned()), (7, "wlan0".to_owned())].into());
        fs::remove_dir_all(sys).unwrap();
    }

    #[test]
    fn hardware_that_goes_round_the_network_devices_is_named() {
        let host = ("iscsi_host/host3/netdev", "");
        for (files, named) in [
            (&[("net/eno1/device/sriov_numvfs", "0"), ("nvme/nvme0/transport", "tcp")][..], None),
            (&[host, ("scsi_host/host3/proc_name", "iscsi_tcp")], None),
            (&[host, ("scsi_host/host3/proc_name", "qedi")], Some("the iSCSI adapter host3")),
            (&[("net/eno1/device/sriov_numvfs", "4")], Some("the SR-IOV functions of eno1")),
            (&[("nvme/nvme1/transport", "rdma")], Some("the NVMe/RDMA controller nvme1")),
            (&[("module/drbd_transport_rdma/refcnt", "1")], Some("the kernel module drbd_transport_rdma")),
        ] {
            let sys = sys_with("ways", files);
            assert_eq!(way_round(&sys).as_deref(), named);
            fs::remove_dir_all(sys).unwrap();
        }
    }
}
