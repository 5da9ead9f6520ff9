//! What agents and the operator send to witnesses, and get back. Each message is one UDP datagram.
//!
//! A replayed reply names a call that has been answered. A replayed request has a ticket that has been
//! used. Agents of two releases talk to each other during an upgrade, so this format only ever grows.

use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Witness;
use crate::model::{Moment, Name, Watchdog};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    Request(Request),
    Reply(Reply),
    /// A replica of the operator asks for this agent's alarms, for [`LISTEN_LASTS`](super::rules::LISTEN_LASTS).
    Listen,
    /// The agent of this node will send them.
    Listening(Name),
    Alarm(Alarm),
}

/// A witness has stopped hearing a node that has a gate. An alarm only makes the operator ask, so one that is
/// replayed does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub node: Name,
    /// The node of the witness. It is `node` itself if that node's agent does not answer the operator.
    pub witness: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub witness: Witness,
    /// The caller's stamp, which the reply repeats.
    pub call: Stamp,
    /// The witness's stamp, from its latest reply to this caller.
    pub ticket: Option<Stamp>,
    /// The node that the question is about.
    pub node: Name,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub witness: Witness,
    pub call: Stamp,
    pub ticket: Stamp,
    pub answer: WitnessAnswer,
    /// The witness is about to exit, unless a node says that it needs its witnesses.
    pub is_leaving: bool,
}

/// Marks one message of one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// A random number that the process drew when it started.
    pub process: u64,
    pub serial: u64,
    /// By that process's clock.
    pub at: Moment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// The node's agent asks for a permit.
    Vouch(Plea),
    /// The agent asks for a permit under which its device may have the shutdown timeout.
    VouchSlow(Plea),
    /// The operator asks when the witness last vouched, and passes on a reset order if there is one.
    Testify {
        reset_boot_id: Option<Name>,
        #[serde(default, skip_serializing_if = "Not::not")]
        proven_off: bool,
        #[serde(default, skip_serializing_if = "Not::not")]
        hold_reboot: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plea {
    pub boot_id: Name,
    /// The node's device runs, and it cannot spare the witnesses that are leaving.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub needs_witnesses: bool,
    /// The witness is to raise an alarm if the node has not asked again by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alarm_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WitnessAnswer {
    /// The ticket was not good. The reply has a new one.
    AskAgain,
    Vouched,
    /// The operator has ordered this boot to be reset.
    Reset,
    /// The same, but a node with a gate must wait behind it until its reboot no longer costs the quorum.
    Wait,
    Testimony(Testimony),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Testimony {
    /// The witness has not vouched for the node for at least this long.
    pub quiet_for: Duration,
    pub last_heard: LastHeard,
}

/// How a witness's quiet began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum LastHeard {
    /// The witness has no memory of the node, so it counts from as far back as its memory goes.
    #[default]
    Nothing,
    Vouch,
    SlowVouch,
}

impl Question {
    /// What the operator asks about the node of this object.
    pub fn testify(object: &Watchdog) -> Self {
        let reset_boot_id = object.spec.reset_boot_id.clone().map(Name::from);
        Self::Testify {
            reset_boot_id,
            proven_off: object.spec.proven_off,
            hold_reboot: object.spec.hold_reboot,
        }
    }
}

impl Stamp {
    pub fn first(process: u64) -> Self {
        Self { process, ..Self::default() }
    }

    /// Moves on to the process's next stamp, and returns that.
    pub fn next(&mut self, now: Moment) -> Self {
        (self.serial, self.at) = (self.serial + 1, now);
        *self
    }
}
