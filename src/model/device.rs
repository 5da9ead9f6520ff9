//! What can be asked about a machine's power, and what it answers.

use super::{Name, Uid};
use crate::api::{Method, Time};

/// One fence method, applied to one node.
#[derive(Clone, Debug, PartialEq)]
pub struct FenceCall {
    pub method: Method,
    pub node: Name,
    pub node_uid: Uid,
    pub system_uuid: Name,
    pub provider_id: Name,
    /// `None` if the node is not silent. An answer says nothing of any other silence.
    pub silence: Option<Silence>,
}

/// One silence of a node, named by the `renewTime` of the heartbeat before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Silence(pub Option<Time>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// Anything but Off, the states between the two included.
    On,
    Off,
    /// The call went well, but does not tell.
    Untold,
}
