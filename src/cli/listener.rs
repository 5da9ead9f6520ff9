//! Opens the socket of the operator's HTTP endpoints.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

pub async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::bind(usable(address, TcpSocket::new_v6().is_ok())).await
}

/// `[::]` takes IPv4 connections too, so it suits any cluster. But a kernel that was booted with
/// `ipv6.disable=1` has no IPv6 sockets at all.
fn usable(address: SocketAddr, has_ipv6: bool) -> SocketAddr {
    if address.ip() == Ipv6Addr::UNSPECIFIED && !has_ipv6 {
        (Ipv4Addr::UNSPECIFIED, address.port()).into()
    } else {
        address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_ipv6_only_the_wildcard_becomes_ipv4() {
        for (asked, has_ipv6, used) in [
            ("[::]:8080", true, "[::]:8080"),
            ("[::]:8080", false, "0.0.0.0:8080"),
            ("[::1]:8080", false, "[::1]:8080"),
            ("127.0.0.1:8080", false, "127.0.0.1:8080"),
        ] {
            assert_eq!(usable(asked.parse().unwrap(), has_ipv6).to_string(), used);
        }
    }
}
