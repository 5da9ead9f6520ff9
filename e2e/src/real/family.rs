//! The addresses of a cluster of real nodes, which are all IPv4 or all IPv6.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy)]
pub(super) enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    /// The first address of this range is the bridge's.
    pub fn service_range(self) -> &'static str {
        match self {
            Self::Ipv4 => crate::control_plane::SERVICE_RANGE,
            Self::Ipv6 => "fd00:96::/112",
        }
    }

    pub fn hub(self) -> IpAddr {
        self.host(1)
    }

    pub fn host(self, number: u8) -> IpAddr {
        match self {
            Self::Ipv4 => Ipv4Addr::new(10, 96, 0, number).into(),
            Self::Ipv6 => Ipv6Addr::new(0xfd00, 0x96, 0, 0, 0, 0, 0, number.into()).into(),
        }
    }

    /// The arguments of `ip address add` for a host on the bridge.
    pub fn on_the_bridge(self, number: u8) -> String {
        match self {
            Self::Ipv4 => format!("{}/24", self.host(number)),
            // Nothing could bind to the address while the kernel looked for a duplicate of it.
            Self::Ipv6 => format!("{}/64 nodad", self.host(number)),
        }
    }

    pub fn pod_range(self, number: u8) -> String {
        match self {
            Self::Ipv4 => format!("10.97.{number}.0/24"),
            Self::Ipv6 => format!("fd00:97:{number}::/64"),
        }
    }

    pub fn everywhere(self) -> &'static str {
        match self {
            Self::Ipv4 => "0.0.0.0/0",
            Self::Ipv6 => "::/0",
        }
    }
}
