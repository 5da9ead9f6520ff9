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

#[derive(Default)]
pub struct Device {
    pub hold: Hold,
    pub problem: Option<DeviceProblem>,
    /// A status that is not armed has been stored since it was opened.
    pub is_withdrawn: bool,
    fed_at: Moment,
    /// When it was last opened or inspected.
    tried_at: Option<Moment>,
}

#[derive(Default, PartialEq)]
pub enum Hold {
    #[default]
    None,
    /// An earlier process was armed in this boot, so the device may be running with nobody to feed it.
    Inherited,
    Open(OpenDevice),
}

impl Device {
    pub fn is_open(&self) -> bool {
        matches!(self.hold, Hold::Open(_))
    }

    pub fn note_opened(&mut self, device: OpenDevice, now: Moment) {
        (self.hold, self.problem, self.fed_at) = (Hold::Open(device), None, now);
        self.is_withdrawn = false;
    }

    pub fn note_closed(&mut self, problem: Option<DeviceProblem>) {
        (self.hold, self.problem) = (Hold::None, problem);
    }

    pub fn hurry(&mut self) {
        self.tried_at = None;
    }
}

impl Agent {
    pub(super) fn feed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let is_hungry = now >= self.device.fed_at + FED_FOR;
        if self.device.is_open() && is_hungry && self.permit.is_valid(now) {
            self.device.fed_at = now;
            effects.push(Effect::Feed);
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
            self.device.hold = Hold::None;
            effects.push(Effect::Disarm);
        }
    }

    pub(super) fn open_or_inspect(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let is_too_soon = self.device.tried_at.is_some_and(|at| now < at + TRY_AGAIN_AFTER);
        if self.writes.may_say_armed || self.device.hold != Hold::None || is_too_soon {
            return;
        }
        // A write that is stored after the device is opened would withdraw it.
        let may_open =
            !self.writes.is_in_doubt && self.permit.is_valid(now) && self.hears_witnesses_of_spec(now);
        let effect = match self.obstacle(now) {
            None if may_open => Effect::Open,
            None | Some(Arming::Stopped | Arming::NoMethod | Arming::NoKey) => return,
            Some(_) => Effect::Inspect,
        };
        self.device.tried_at = Some(now);
        effects.push(effect);
    }
}
