//! When the agent writes its status, and what it makes of the result.

use std::time::Duration;

use smart_default::SmartDefault;

use super::{Agent, Effect};
use crate::api::{Arming, NodeWatchdogStatus};
use crate::model::{Moment, Watchdog};
use crate::self_fencing::mechanism::gate::RebootCause;
use crate::self_fencing::rules::ROUND;

/// Thousands of agents must not swamp an API server that is coming back.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct StatusWrite {
    /// Has the new status, and the UID and resourceVersion that the stored object must still have.
    pub object: Watchdog,
    pub deadline: Duration,
}

#[derive(Clone, Debug)]
pub enum Written {
    Stored(Box<Watchdog>),
    /// The object had changed, and is now this.
    Conflict(Box<Watchdog>),
    /// The API server says that the object does not exist, or its CRD.
    Gone,
    /// The write was refused or got no answer. It may have been stored, or may yet be.
    Unknown,
}

#[derive(SmartDefault)]
pub struct Writes {
    /// Whether the stored status may say that this boot is armed. An earlier process may have written anything.
    #[default(true)]
    pub may_say_armed: bool,
    /// A status that is not armed has been stored since the mechanism started.
    pub has_withdrawn: bool,
    /// A write of the reason `Stopped` has ended, in whatever way.
    pub has_said_stopped: bool,
    /// Whether a write that we know nothing of may yet be stored. Only a later write that is stored ends the
    /// doubt.
    #[default(true)]
    pub is_in_doubt: bool,
    under_way: Option<(NodeWatchdogStatus, Moment)>,
    failed_at: Option<Moment>,
    has_just_conflicted: bool,
}

impl Writes {
    pub fn hurry(&mut self) {
        self.failed_at = None;
    }

    pub fn pause(&mut self, now: Moment) {
        self.failed_at = Some(now);
    }
}

impl Agent {
    pub(super) fn write_if_needed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let (Some(object), None) = (&self.object, &self.writes.under_way) else { return };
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
            // A gate's deadline must keep the new terms before they can be stored.
            if self.mechanism.gate().is_some() {
                self.use_permit(now, effects);
            }
            self.save(effects);
            effects.push(Effect::Write(Box::new(StatusWrite { object, deadline: self.permit.patience() })));
        }
    }

    pub(super) fn finish_write(&mut self, written: Written, now: Moment, effects: &mut Vec<Effect>) {
        let Some((status, sent_at)) = self.writes.under_way.take() else { return };
        let (is_last, is_conflict) =
            (status.reason == Arming::Stopped, matches!(written, Written::Conflict(_)));
        let is_second_conflict =
            std::mem::replace(&mut self.writes.has_just_conflicted, is_conflict) && is_conflict;
        // An older CRD drops the fields that it does not know, so writing again at once would never end.
        let has_worked = matches!(&written, Written::Stored(object) if object.status == status);
        self.writes.failed_at = (!has_worked && !is_conflict || is_second_conflict).then_some(now);
        self.writes.has_said_stopped |= is_last && !is_conflict;
        match written {
            Written::Stored(object) => {
                self.permit.note_stored(&object.status);
                self.follow_object(*object, now);
                (self.writes.may_say_armed, self.writes.is_in_doubt) = (status.armed, false);
                self.writes.has_withdrawn = !status.armed;
                // Its witnesses may be back too, and have had no time to answer.
                if self.is_gate_closed(now) {
                    self.witnesses_since = now;
                }
                // Witnesses who vouched while the write was under way may count only now.
                self.take_permit(self.vouched_at(now).map_or(sent_at, |at| at.max(sent_at)), now);
                self.awaits_witnesses =
                    matches!(self.obstacle(now), Some(Arming::WitnessesSilent | Arming::NoKey));
                self.save(effects);
                // A withdrawal takes the gate away next, and its closure would then not be counted.
                if self.is_gate_closed(now) && !self.is_ordered_to_reset() {
                    self.use_permit(now, effects);
                }
            }
            Written::Conflict(object) => self.take_object(*object, now),
            Written::Gone if self.is_gate_closed(now) && self.mechanism.may_run() => {
                self.reboot_closed(RebootCause::OrderUnknown, effects);
            }
            Written::Gone => (self.object, self.writes.may_say_armed) = (None, false),
            Written::Unknown => {}
        }
    }
}
