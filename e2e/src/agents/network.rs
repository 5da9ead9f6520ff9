//! Cuts an agent's network on loopback, without root, and stands in for its kubelet's port.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::Result;
use rustix::net::connect_unspec;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Machine;

/// Passes connections on to the API server. While `is_cut` holds, it closes each one.
pub async fn relay(listener: TcpListener, server: SocketAddr, is_cut: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        let mut is_cut = is_cut.clone();
        connections.spawn(async move {
            let pass_on = async {
                let mut server = TcpStream::connect(server).await?;
                client.set_nodelay(true).and(server.set_nodelay(true))?;
                copy_bidirectional(&mut client, &mut server).await
            };
            tokio::select! {
                biased;
                _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                _ = pass_on => {}
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

/// Accepts connections while the kubelet can be reached. Otherwise they get no answer, as from a dead machine:
/// the kernel drops a SYN while the listener's queue is full.
pub async fn serve_as_kubelet(listener: TcpListener, machine: Machine) -> Result<()> {
    let mut switches = machine.subscribe();
    loop {
        rustix::net::listen(&listener, 16)?;
        tokio::select! {
            biased;
            _ = switches.wait_for(|it| !it.powered || !it.connected) => {}
            _ = listener.accept() => continue,
        }
        let _fills_the_queue = TcpStream::connect(listener.local_addr()?).await?;
        rustix::net::listen(&listener, 0)?;
        switches.wait_for(|it| it.powered && it.connected).await?;
    }
}

/// Makes one of our children hear no datagram at this address, or hear them again. A UDP socket that is
/// connected hears only its peer. The agent can still send, but no witness vouches twice on one ticket.
///
/// Returns false if the process has no such socket yet.
pub fn deafen(process: u32, address: SocketAddr, is_deaf: bool) -> Result<bool> {
    let Some(pid) = Pid::from_raw(process.cast_signed()) else { return Ok(false) };
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    let copies = (3..64).filter_map(|fd| pidfd_getfd(&process, fd, PidfdGetfdFlags::empty()).ok());
    let Some(socket) = copies.map(UdpSocket::from).find(|it| it.local_addr().ok() == Some(address)) else {
        return Ok(false);
    };
    if is_deaf {
        socket.connect((address.ip(), 9))?;
    } else {
        connect_unspec(&socket)?;
    }
    Ok(true)
}

pub async fn listen() -> Result<TcpListener> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?)
}
