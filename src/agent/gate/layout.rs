//! The layout of the gate's maps. The kernel program in `bpf/gate.rs` is compiled with this file too.
//!
//! The maps outlive the agent, so an agent of a later release may find them.

/// The entries of the map `SETTINGS`. Each is a `u64`.
#[derive(Clone, Copy)]
pub enum Setting {
    /// When the gate closes, in nanoseconds on `CLOCK_BOOTTIME`.
    Deadline,
    /// 0 for a gate that only counts.
    StopsTraffic,
    /// The cookie of the socket on which the agent talks to other agents.
    AgentSocket,
    /// The cookie of a socket for which the gate is closed now, or 0.
    TrialSocket,
    /// [`PASSED`] or [`STOPPED`], for that socket's latest packet.
    TrialResult,
}

pub const PASSED: u64 = 1;
pub const STOPPED: u64 = 2;

/// One end of a packet's path: an IPv6 or IPv4-mapped address, a port in network byte order, the IP protocol,
/// and [`SOURCE`] or [`DESTINATION`]. The port is 0 unless the protocol is TCP or UDP.
///
/// It is the key of the map `PASSES`, in which the address 0 stands for any. Both ends together are the key
/// of the map `COUNTS`.
pub type End = [u8; 20];

pub const SOURCE: u8 = 0;
pub const DESTINATION: u8 = 1;

/// The values of `PASSES`: whether an entry holds only for the node's own processes, or for its pods too.
pub const FROM_THE_NODE: u8 = 1;
pub const FROM_ANYWHERE: u8 = 2;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
