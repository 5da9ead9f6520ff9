//! When the agent opens, feeds and disarms its device.

use std::time::Duration;

use super::{Agent, Effect};
use crate::{
    api::Arming,
    model::Moment,
    watchdog::{DeviceProblem, OpenDevice, rules},
};

/// The replies to one round would otherwise each bring a feed.
const FED_FOR: Duration = Duration::from_millis(100);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(15);
/// The shortest timeout that the kernel's interface can express.
const AT_ONCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResetCause {
    Ordered,
    /// The device should have reset the machine by now, so the operator may have proof.
    Slept,
}

#[derive(Default)]
pub struct Device {
    pub hold: Hold,
    pub problem: Option<DeviceProblem>,
    /// A status that is not armed has been stored since it was opened.
    pub is_withdrawn: bool,
    /// The shutdown timeout, once the device has been given it.
    pub slow_timeout: Option<Duration>,
    fed_at: Moment,
    /// When it was last opened or inspected.
    tried_at: Option<Moment>,
}

#[derive(Default, PartialEq)]
pub enum Hold {
    #[default]
    None,
    /// The device may be running with nobody to feed it, as an earlier process left it.
    MayRun,
    Open(OpenDevice),
}

impl Device {
    pub fn is_open(&self) -> bool {
        matches!(self.hold, Hold::Open(_))
    }

    pub fn note_opened(&mut self, device: OpenDevice, now: Moment) {
        (self.hold, self.problem, self.fed_at) = (Hold::Open(device), None, now);
        (self.is_withdrawn, self.slow_timeout) = (false, None);
    }

    /// A device that fails under an armed status is left running, until the withdrawal lets us stop it.
    pub fn note_closed(&mut self, problem: Option<DeviceProblem>, may_say_armed: bool) {
        let may_run = self.hold != Hold::None && may_say_armed;
        self.hold = if may_run { Hold::MayRun } else { Hold::None };
        (self.problem, self.slow_timeout) = (problem, None);
    }

    /// Whether it is open, and has not been fed for so many times its timeout.
    fn is_unfed_for(&self, timeouts: u32, now: Moment) -> bool {
        let Hold::Open(device) = &self.hold else { return false };
        now > self.fed_at + timeouts * self.slow_timeout.unwrap_or(device.timeout)
    }

    pub fn hurry(&mut self) {
        self.tried_at = None;
    }
}

impl Agent {
    pub(super) fn feed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if !self.device.is_open() || !self.permit.is_valid(now) {
            return;
        }
        let has_slow_permit = self.stopping.as_ref().is_some_and(|it| self.permit.was_asked_after(it.since));
        if has_slow_permit
            && self.device.slow_timeout.is_none()
            && let Some(timeout) = self.permit.shutdown_timeout()
        {
            (self.device.fed_at, self.device.slow_timeout) = (now, Some(timeout));
            effects.push(Effect::SetTimeout(timeout));
        } else if now >= self.device.fed_at + FED_FOR {
            self.device.fed_at = now;
            effects.push(Effect::Feed);
        }
    }

    /// A feed just before the permit ends gives the node the whole of its isolation timeout.
    pub(super) fn last_chance_to_feed(&self) -> Option<Moment> {
        Some(self.permit.ends_at()? - FED_FOR)
    }

    /// The device stands still while the machine sleeps, and the agent's clock does not.
    pub(super) fn has_outlived_device(&self, now: Moment) -> bool {
        self.device.is_unfed_for(1, now) && !self.permit.is_valid(now)
    }

    /// An agent whose device is stopped can only keep from opening it.
    pub(super) fn let_reset(&mut self, cause: ResetCause, now: Moment, effects: &mut Vec<Effect>) {
        if self.device.hold != Hold::None && !std::mem::replace(&mut self.is_resetting, true) {
            // Setting the timeout is a feed. That takes a permit, or a device that has surely stood still.
            if self.device.is_open() && self.permit.is_valid(now) || self.device.is_unfed_for(3, now) {
                effects.push(Effect::SetTimeout(AT_ONCE));
            }
            self.save(effects);
            effects.push(Effect::LetReset(cause));
        }
        self.permit.give_up();
    }

    /// A device that may be running needs a permit and nothing else, even if it is to be disarmed.
    pub(super) fn take_over_device(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if self.device.hold == Hold::MayRun && self.device.problem.is_none() && self.permit.is_valid(now) {
            effects.push(Effect::TakeOver);
        }
    }

    pub(super) fn disarm_if_needed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if let (Hold::Open(device), Some(timeout)) = (&self.device.hold, self.isolation_timeout())
            && rules::permit_duration(timeout, device.timeout).is_none()
        {
            self.device.problem = Some(DeviceProblem::TooSlow(device.timeout));
        }
        if self.writes.may_say_armed {
            return;
        }
        // A withdrawal holds even if its reason has gone. It may name no witnesses to get permits from.
        if self.device.hold != Hold::None && (self.device.is_withdrawn || self.arming(now) != Arming::Armed) {
            (self.device.hold, self.device.slow_timeout) = (Hold::None, None);
            effects.push(Effect::Disarm);
            self.save(effects);
        }
    }

    pub(super) fn open_or_inspect(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        self.take_over_device(now, effects);
        if self.writes.may_say_armed || self.device.hold != Hold::None {
            return;
        }
        let was_just_tried = self.device.tried_at.is_some_and(|at| now < at + TRY_AGAIN_AFTER);
        let has_just_failed = was_just_tried && self.device.problem.is_some();
        // A write that is stored after the device is opened would withdraw it.
        let may_open =
            !self.writes.is_in_doubt && self.permit.is_valid(now) && self.hears_witnesses_of_spec(now);
        let effect = match self.obstacle(now) {
            None if may_open && !has_just_failed => Effect::Open,
            None | Some(Arming::Stopped | Arming::NoMethod | Arming::NoKey) => return,
            Some(_) if was_just_tried => return,
            Some(_) => Effect::Inspect,
        };
        self.device.tried_at = Some(now);
        if effect == Effect::Open {
            self.device.hold = Hold::MayRun;
            self.save(effects);
        }
        effects.push(effect);
    }
}
