//! A bridge inside the enclosure, and each node's cable to it. No route leads out.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::process::Command;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::family::Family;
use crate::sandbox::output_of;

/// The bridge's IPv4 address. It is also that of the `kubernetes` Service, so pods need no kube-proxy.
pub const HUB: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub(super) const API_PORT: u16 = 443;
pub(super) const NUMBERS: Range<u8> = 2..5;

pub(super) async fn create_bridge(family: Family) -> Result<()> {
    let address = family.on_the_bridge(1);
    ip(&format!("link add hub address 02:00:00:00:00:01 type bridge; address add {address} dev hub")).await?;
    ip("link set hub up").await
}

pub(super) struct Cable {
    pub node: String,
    /// One of [`NUMBERS`].
    pub number: u8,
    pub family: Family,
}

impl Cable {
    pub fn address(&self) -> IpAddr {
        self.family.host(self.number)
    }

    pub fn pod_range(&self) -> String {
        self.family.pod_range(self.number)
    }

    /// Makes the node's network namespace, and the BPF file system that lasts as long. If that ended with the
    /// node's processes, a gate would go while their sockets still had data to send.
    pub async fn lay(&self) -> Result<()> {
        let (node, number, address) = (&self.node, self.number, self.address());
        shell(&format!("mkdir -p /run/bpf/{node} && mount -t bpf bpf /run/bpf/{node}")).await?;
        let (own, hub) = (self.family.on_the_bridge(number), self.family.hub());
        ip(&format!(
            "netns add {node}; \
             link add {node} up type veth peer name eth0 address 02:00:00:00:00:{number:02x} netns {node}; \
             -n {node} link set lo up; -n {node} link set eth0 up; \
             -n {node} address add {own} dev eth0; -n {node} route add default via {hub}; \
             route replace {} via {address}",
            self.pod_range()
        ))
        .await?;
        // As a network plugin does, so that a node can answer the pods of another.
        for other in NUMBERS.filter(|it| *it != number) {
            let (pods, gateway) = (self.family.pod_range(other), self.family.host(other));
            ip(&format!("-n {node} route add {pods} via {gateway}")).await?;
        }
        Ok(())
    }

    /// While a node is off the bridge its packets are dropped, but its link stays up.
    pub async fn connect(&self, connected: bool) -> Result<()> {
        ip(&format!("link set {} {}", self.node, if connected { "master hub" } else { "nomaster" })).await
    }

    pub async fn remove(&self) -> Result<()> {
        ip(&format!("link delete {0}; netns delete {0}", self.node)).await?;
        shell(&format!("umount --lazy /run/bpf/{}", self.node)).await.map(drop)
    }
}

/// Drops what a node sends that matches this selector of `ip rule`, and lets its other traffic pass.
pub(super) async fn block(node: &str, selector: &str, is_blocked: bool) -> Result<()> {
    let verb = if is_blocked { "add" } else { "delete" };
    ip(&format!("-n {node} rule {verb} {selector} blackhole")).await
}

/// Drops what the API server sends to this address, such as the news of a watch.
pub(super) async fn block_from_api_server(address: &str, is_blocked: bool) -> Result<()> {
    let verb = if is_blocked { "add" } else { "delete" };
    ip(&format!("rule {verb} to {address} ipproto tcp sport {API_PORT} blackhole")).await
}

/// Offers a server on loopback to the nodes. `accept` may put TLS in front of it.
pub(super) async fn expose<S, F>(
    at: impl Into<SocketAddr>,
    server: SocketAddr,
    accept: impl Fn(TcpStream) -> F + Send + 'static,
    tasks: &mut JoinSet<()>,
) -> Result<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send,
    F: Future<Output = std::io::Result<S>> + Send + 'static,
{
    let listener = TcpListener::bind(at.into()).await?;
    tasks.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let _ = client.set_nodelay(true);
            let client = accept(client);
            // A failure closes the connection, which is all that the client should learn.
            tokio::spawn(async move {
                let (mut client, mut server) = (client.await?, TcpStream::connect(server).await?);
                server.set_nodelay(true)?;
                copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    Ok(())
}

/// Runs a script in the enclosure, and returns its output.
pub async fn shell(script: &str) -> Result<String> {
    super::enclosure::name()?;
    let mut command = Command::new("sh");
    command.args(["-ec", script]);
    output_of(command).await
}

pub(super) async fn ip(commands: &str) -> Result<()> {
    for arguments in commands.split(';') {
        let mut command = Command::new("ip");
        command.args(arguments.split_whitespace());
        output_of(command).await?;
    }
    Ok(())
}
