//! A call to a fence method, and the power state that it returns.

use std::num::NonZeroU16;

use super::{Name, Uid};
use crate::api::{Method, Time};

/// One fence method, applied to one node.
#[derive(Clone, Debug, PartialEq)]
pub struct FenceCall {
    pub method: Method,
    pub node: Name,
    pub node_uid: Uid,
    pub boot_id: Name,
    pub system_uuid: Name,
    pub provider_id: Name,
    pub kubelet_port: Option<NonZeroU16>,
    /// The silence that the call is about, or `None` if the node is alive. The answer holds for no other.
    pub silence: Option<Silence>,
    /// A gate's witnesses have raised an alarm, so a recovery may wait for the answer although the Lease is not silent.
    pub is_urgent: bool,
}

/// A period in which a node sends no heartbeat, identified by the `renewTime` of its last one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Silence(pub Option<Time>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// Any state but Off, including those in between, such as PoweringOff.
    On,
    Off,
    /// The call succeeded, but does not report a power state.
    Untold,
}
