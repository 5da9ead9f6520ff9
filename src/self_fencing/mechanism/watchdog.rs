//! What the watchdog does with a permit: its device is fed while the permit lasts, and resets the node after.

mod bound;
mod problem;

use std::sync::Arc;
use std::time::Duration;

pub use self::bound::{DEVICE_TIMEOUT, INTEL_TCO, slowest, time_to_reset};
pub use self::problem::DeviceProblem;
use crate::api::{GoDuration, NodeWatchdogStatus};
use crate::model::Moment;
use crate::self_fencing::permit::Permit;

/// The replies to one round would otherwise each bring a feed.
const FED_FOR: Duration = Duration::from_millis(100);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(15);
/// The shortest timeout that the kernel's interface can express.
const AT_ONCE: Duration = Duration::from_secs(1);

/// What to do to the device. The [`Event`] that comes of it must be the agent's next input.
#[derive(Debug, PartialEq)]
pub enum Command {
    /// Look at the device without starting it.
    Inspect,
    Open,
    /// Open a device that may be running. If that fails, the device must be left running.
    TakeOver,
    Feed,
    /// Feed the device, and bring its timeout as near to this as it allows.
    SetTimeout(Duration),
    /// Stop the device and close it. If an earlier process left it running, that takes an open first.
    Disarm,
    /// The device will not be fed again.
    LetReset(ResetCause),
}

pub enum Event {
    Opened(OpenDevice),
    /// What is wrong with the device, after it was inspected or could not be opened or fed.
    Checked(Option<DeviceProblem>),
    /// The device allows no timeout as long as the one that it was to be given.
    TimeoutFellShort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResetCause {
    Ordered,
    /// The device should have reset the machine by now, so the operator may have proof.
    Slept,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenDevice {
    pub driver: Arc<str>,
    /// What the device has really been set to, which may be longer than what was asked.
    pub timeout: Duration,
}

#[derive(Default)]
pub struct WatchdogMechanism {
    /// Whether the device may be running. It can be so without being open, as an earlier process left it.
    pub may_run: bool,
    pub problem: Option<DeviceProblem>,
    open: Option<OpenDevice>,
    /// The shutdown timeout, once the device has been given it.
    slow_timeout: Option<Duration>,
    fed_at: Moment,
    /// When the device was last opened or inspected.
    tried_at: Option<Moment>,
}

impl WatchdogMechanism {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the device may be running with nobody to feed it.
    pub fn is_unattended(&self) -> bool {
        self.may_run && !self.is_open()
    }

    pub fn allows_shutdown(&self) -> bool {
        self.slow_timeout.is_some()
    }

    pub fn note_opened(&mut self, device: OpenDevice, now: Moment) {
        let (open, tried_at) = (Some(device), self.tried_at);
        *self = Self { may_run: true, problem: None, open, slow_timeout: None, fed_at: now, tried_at };
    }

    /// A device that fails under an armed status is left running, until the withdrawal lets us stop it.
    pub fn note_closed(&mut self, problem: Option<DeviceProblem>, may_say_armed: bool) {
        self.may_run &= may_say_armed;
        (self.open, self.problem, self.slow_timeout) = (None, problem, None);
    }

    /// `stopping_since` is when the agent got the signal to stop. Only a permit from after that is a slow one.
    pub fn feed(&mut self, permit: &Permit, stopping_since: Option<Moment>, now: Moment) -> Option<Command> {
        if !self.is_open() || !permit.is_valid(now) {
            return None;
        }
        if stopping_since.is_some_and(|since| permit.was_asked_after(since))
            && self.slow_timeout.is_none()
            && let Some(timeout) = permit.shutdown_timeout()
        {
            (self.fed_at, self.slow_timeout) = (now, Some(timeout));
            Some(Command::SetTimeout(timeout))
        } else if now >= self.fed_at + FED_FOR {
            self.fed_at = now;
            Some(Command::Feed)
        } else {
            None
        }
    }

    /// A feed just before the permit ends gives the node the whole of its isolation timeout.
    pub fn last_chance_to_feed(&self, permit: &Permit) -> Option<Moment> {
        Some(permit.ends_at()? - FED_FOR)
    }

    /// Opening the device feeds it, so that takes a permit even if the device is to be disarmed.
    pub fn take_over(&self, permit: &Permit, now: Moment) -> Option<Command> {
        (self.is_unattended() && self.problem.is_none() && permit.is_valid(now)).then_some(Command::TakeOver)
    }

    /// This can be true because the device stands still while the machine sleeps, and the agent's clock does not.
    pub fn should_have_reset(&self, permit: &Permit, now: Moment) -> bool {
        self.is_unfed_for(1, now) && !permit.is_valid(now)
    }

    /// Setting the timeout is a feed. That takes a permit, or a device that has surely stood still.
    pub fn hasten_reset(&self, permit: &Permit, now: Moment) -> Option<Command> {
        (self.is_open() && permit.is_valid(now) || self.is_unfed_for(3, now))
            .then_some(Command::SetTimeout(AT_ONCE))
    }

    fn is_unfed_for(&self, timeouts: u32, now: Moment) -> bool {
        self.open
            .as_ref()
            .is_some_and(|it| now > self.fed_at + timeouts * self.slow_timeout.unwrap_or(it.timeout))
    }

    pub fn check_speed(&mut self, isolation_timeout: Duration) {
        if let Some(device) = &self.open
            && bound::permit_duration(isolation_timeout, device.timeout).is_none()
        {
            self.problem = Some(DeviceProblem::TooSlow(device.timeout));
        }
    }

    /// A device that has just failed is left alone for a while.
    pub fn arm(&mut self, now: Moment) -> Option<Command> {
        if self.problem.is_some() && self.was_just_tried(now) {
            return None;
        }
        (self.may_run, self.tried_at) = (true, Some(now));
        Some(Command::Open)
    }

    pub fn disarm(&mut self) -> Command {
        (self.may_run, self.open, self.slow_timeout) = (false, None, None);
        Command::Disarm
    }

    pub fn inspect(&mut self, now: Moment) -> Option<Command> {
        if self.was_just_tried(now) {
            return None;
        }
        self.tried_at = Some(now);
        Some(Command::Inspect)
    }

    fn was_just_tried(&self, now: Moment) -> bool {
        self.tried_at.is_some_and(|at| now < at + TRY_AGAIN_AFTER)
    }

    /// Lets the next [`Self::arm`] or [`Self::inspect`] go ahead at once.
    pub fn hurry(&mut self) {
        self.tried_at = None;
    }

    /// The fields of the status from which the operator works out its bound.
    pub fn promise(
        &self,
        armed: bool,
        isolation_timeout: Option<Duration>,
        shutdown_timeout: Duration,
        is_stopping: bool,
    ) -> NodeWatchdogStatus {
        let device = if armed { self.open.as_ref() } else { None };
        let timeout = device.map_or(DEVICE_TIMEOUT, |it| it.timeout);
        // The next process may stall twice under each timeout, which the bound for a slow permit must cover.
        let shutdown_timeout = shutdown_timeout.max(2 * timeout);
        NodeWatchdogStatus {
            driver: device.map(|it| it.driver.clone()),
            device_timeout: armed.then_some(GoDuration(if is_stopping { shutdown_timeout } else { timeout })),
            shutdown_timeout: Some(GoDuration(shutdown_timeout)),
            permit_duration: isolation_timeout
                .and_then(|it| bound::permit_duration(it, timeout))
                .map(GoDuration),
            ..NodeWatchdogStatus::default()
        }
    }
}
