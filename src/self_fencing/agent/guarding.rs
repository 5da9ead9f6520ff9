//! When the agent starts and stops its mechanism, and hands it the permit.

use super::{Agent, Effect};
use crate::api::Arming;
use crate::model::Moment;
use crate::self_fencing::mechanism::watchdog::{Command, Event, ResetCause};

impl Agent {
    pub(super) fn use_permit(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let stopping_since = self.stopping.as_ref().map(|stopping| stopping.since);
        effects.extend(self.mechanism.feed(&self.permit, stopping_since, now).map(Effect::Watchdog));
    }

    pub(super) fn follow_mechanism(&mut self, event: Event, now: Moment) {
        match event {
            Event::Opened(device) => {
                self.mechanism.note_opened(device, now);
                self.writes.has_withdrawn = false;
            }
            Event::Checked(problem) => {
                self.mechanism.note_closed(problem, self.writes.may_say_armed);
                // A device that runs and cannot be fed leaves only seconds for the withdrawal.
                if self.mechanism.may_run {
                    self.writes.hurry();
                }
            }
            Event::TimeoutFellShort => self.give_up_shutdown_timeout(),
        }
    }

    /// If the mechanism is stopped, all that the agent can do is not to start it.
    pub(super) fn let_reset(&mut self, cause: ResetCause, now: Moment, effects: &mut Vec<Effect>) {
        if self.mechanism.may_run && !self.is_resetting {
            self.is_resetting = true;
            effects.extend(self.mechanism.hasten_reset(&self.permit, now).map(Effect::Watchdog));
            self.save(effects);
            effects.push(Effect::Watchdog(Command::LetReset(cause)));
        }
        self.permit.give_up();
    }

    pub(super) fn take_over(&self, now: Moment, effects: &mut Vec<Effect>) {
        effects.extend(self.mechanism.take_over(&self.permit, now).map(Effect::Watchdog));
    }

    pub(super) fn disarm_if_needed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if let Some(timeout) = self.isolation_timeout() {
            self.mechanism.check_speed(timeout);
        }
        if self.writes.may_say_armed {
            return;
        }
        // A withdrawal holds even if its reason has gone, because it may name no witnesses to get permits from.
        if self.mechanism.may_run && (self.writes.has_withdrawn || self.arming(now) != Arming::Armed) {
            effects.push(Effect::Watchdog(self.mechanism.disarm()));
            self.save(effects);
        }
    }

    pub(super) fn arm_or_inspect(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if self.writes.may_say_armed || self.mechanism.may_run {
            return;
        }
        // A write that is stored after the mechanism has started would withdraw it.
        let may_arm =
            !self.writes.is_in_doubt && self.permit.is_valid(now) && self.hears_witnesses_of_spec(now);
        match self.obstacle(now) {
            None if may_arm && let Some(command) = self.mechanism.arm(now) => {
                self.save(effects);
                effects.push(Effect::Watchdog(command));
            }
            None | Some(Arming::Stopped | Arming::NoMethod | Arming::NoKey) => {}
            Some(_) => effects.extend(self.mechanism.inspect(now).map(Effect::Watchdog)),
        }
    }
}
