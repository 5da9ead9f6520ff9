//! Cuts an agent's network on loopback, without root.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::Result;
use rustix::net::connect_unspec;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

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
