//! Shows that a closed gate would work on this node, without closing it: the gate is closed for one socket.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};

use super::ApiServer;
use super::layout::{PASSED, STOPPED, Setting as Slot};
use super::slots::Slots;
use crate::self_fencing::mechanism::gate::GateProblem;

/// Long enough for a lost SYN to be sent again.
const PATIENCE: Duration = Duration::from_millis(1500);
const DISCARD_PORT: u16 = 9;

pub fn run(slots: &mut Slots, witness: SocketAddr, api_server: &ApiServer) -> Result<(), GateProblem> {
    let result = stops_a_packet(slots, witness).and_then(|()| reaches(slots, api_server));
    slots.set(Slot::TrialSocket, 0).and(result)
}

fn stops_a_packet(slots: &mut Slots, witness: SocketAddr) -> Result<(), GateProblem> {
    let socket = behind_a_closed_gate(slots, witness, SocketType::DGRAM)?;
    let target = SocketAddr::new(witness.ip(), DISCARD_PORT);
    rustix::net::sendto(&socket, &[], SendFlags::empty(), &target).map_err(io::Error::from)?;
    // The packet may have to wait for ARP.
    let began = Instant::now();
    while slots.get(Slot::TrialResult)? == 0 && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(10));
    }
    if slots.get(Slot::TrialResult)? == STOPPED { Ok(()) } else { Err(GateProblem::StopsNothing) }
}

/// A connection that the gate did not see went to this machine, or into a tunnel that a program runs.
fn reaches(slots: &mut Slots, api_server: &ApiServer) -> Result<(), GateProblem> {
    let own = if_addrs::get_if_addrs()?;
    let is_here = api_server.endpoints.iter().any(|endpoint| own.iter().any(|it| it.ip() == endpoint.ip()));
    for address in &api_server.dialled {
        let socket = behind_a_closed_gate(slots, *address, SocketType::STREAM)?;
        if rustix::net::connect(&socket, address).is_ok()
            && (is_here || slots.get(Slot::TrialResult)? == PASSED)
        {
            return Ok(());
        }
    }
    Err(GateProblem::LocksOut)
}

fn behind_a_closed_gate(
    slots: &mut Slots,
    peer: SocketAddr,
    kind: SocketType,
) -> Result<OwnedFd, GateProblem> {
    let open = || -> io::Result<(u64, OwnedFd)> {
        let family = if peer.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_timeout(&socket, Timeout::Send, Some(PATIENCE))?;
        Ok((sockopt::socket_cookie(&socket)?, socket))
    };
    let (cookie, socket) = open()?;
    slots.set(Slot::TrialSocket, cookie)?;
    slots.set(Slot::TrialResult, 0)?;
    Ok(socket)
}
