//! When the agent writes its status, and what it makes of the result.

use std::time::Duration;

use super::{Agent, Effect};
use crate::{
    api::{Arming, NodeWatchdogStatus},
    model::{Moment, Watchdog},
    watchdog::{message::Question, rules::ROUND},
};

/// Thousands of agents must not swamp an API server that is coming back.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct StatusWrite {
    /// With the new status, and the UID and resourceVersion that the stored object must still have.
    pub object: Watchdog,
    pub deadline: Duration,
}

#[derive(Clone, Debug)]
pub enum Written {
    Stored(Box<Watchdog>),
    /// The object had changed, and is now this.
    Conflict(Box<Watchdog>),
    /// The API server says that the object does not exist.
    Gone,
    /// The API server does not let this agent write, as during an uninstall.
    Refused,
    /// It may have been stored, or may yet be.
    Unknown,
}

pub struct Writes {
    /// Whether the stored status may say that this boot is armed.
    pub may_say_armed: bool,
    /// A write of the reason `Stopped` has ended, in whatever way.
    pub has_said_stopped: bool,
    /// Whether a write that we know nothing of may yet be stored. Only one that is stored ends that.
    is_in_doubt: bool,
    under_way: Option<(NodeWatchdogStatus, Moment)>,
    failed_at: Option<Moment>,
}

impl Default for Writes {
    /// An earlier process may have written anything.
    fn default() -> Self {
        Self {
            may_say_armed: true,
            has_said_stopped: false,
            is_in_doubt: true,
            under_way: None,
            failed_at: None,
        }
    }
}

impl Writes {
    pub fn hurry(&mut self) {
        self.failed_at = None;
    }
}

impl Agent {
    pub(super) fn write_if_needed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let Some(object) = self.object.as_ref().filter(|_| self.writes.under_way.is_none()) else { return };
        let needs_permit = self.wants_permits() && self.permit.needs_a_write(now);
        let pause = if needs_permit { ROUND / 2 } else { RETRY_AFTER };
        if self.writes.failed_at.is_some_and(|at| now < at + pause) {
            return;
        }
        let mut status = self.status(now);
        if needs_permit || self.writes.is_in_doubt || status != object.status {
            status.writes = status.writes.wrapping_add(1);
            self.permit.note_sent(&status);
            self.writes.may_say_armed |= status.armed;
            (self.writes.is_in_doubt, self.writes.under_way) = (true, Some((status.clone(), now)));
            let object = Watchdog { status, ..object.clone() };
            effects.push(Effect::Write(Box::new(StatusWrite { object, deadline: self.permit.patience() })));
        }
    }

    pub(super) fn finish_write(&mut self, written: Written, now: Moment, effects: &mut Vec<Effect>) {
        let Some((status, sent_at)) = self.writes.under_way.take() else { return };
        let is_last = status.reason == Arming::Stopped;
        self.writes.has_said_stopped |= is_last && !matches!(written, Written::Conflict(_));
        self.writes.failed_at = matches!(written, Written::Refused | Written::Unknown).then_some(now);
        match written {
            Written::Stored(object) => {
                self.follow_object(*object, now);
                (self.writes.may_say_armed, self.writes.is_in_doubt) = (status.armed, false);
                self.permit.note_stored(&status);
                self.take_permit(sent_at, now);
            }
            Written::Conflict(object) => self.follow_object(*object, now),
            Written::Gone => (self.object, self.writes.may_say_armed) = (None, false),
            // Helm takes the agent's permissions away as it stops it, and that must reset no node. The key
            // goes too, so the status that is left is no proof. In case it does not, the witnesses are told.
            Written::Refused if is_last => {
                self.writes.may_say_armed = false;
                self.call_witnesses(Question::Farewell, now, effects);
            }
            // The witnesses may be stopped long before this agent is. It stays armed, so that it still resets
            // its node if the refusals give way to silence.
            Written::Refused => self.take_permit(sent_at, now),
            Written::Unknown => {}
        }
    }
}
