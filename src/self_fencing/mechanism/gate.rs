//! What the gate does with a permit: the kernel gets the permit's end, and stops the node's traffic after it.
//!
//! A gate is attached so that it only counts. It stops traffic once a trial has shown that it works.

mod problem;

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::problem::GateProblem;
use crate::api::{GateStatus, GoDuration, NodeWatchdogStatus};
use crate::model::Moment;
use crate::self_fencing::permit::Permit;

/// A trial's result stands for this long, whichever it was.
const TRIAL_LASTS: Duration = Duration::from_secs(15);
/// A gate that stays closed for this long, although witnesses answer, reboots its node.
const LONGEST_LOCKOUT: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq)]
pub enum Command {
    /// Keep the gate on every device from now on, with these ports open. A gate that is new only counts.
    Tend(Vec<u16>),
    /// Show that a closed gate would stop a packet to this witness's node, and let the API server be reached.
    /// [`Event::Tried`] must follow, at any later time.
    Try(SocketAddr),
    /// This must be done before the next effect.
    Set(Setting),
    Remove,
    /// Reboot at once, and leave the gate as it is.
    Reboot(RebootCause),
}

pub enum Event {
    /// An earlier process has left a gate that stops traffic after this deadline. It is the agent's first input.
    Found(Moment),
    Tried(Result<(), GateProblem>),
    /// The gate can no longer be kept on every device, or be set.
    Failed(GateProblem),
    /// The traffic that the gate has stopped the most of.
    Stopped(Vec<String>),
}

/// What the kernel has been told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Setting {
    pub deadline: Moment,
    /// Otherwise the gate only counts.
    pub stops_traffic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RebootCause {
    Ordered,
    /// The NodeWatchdog has been deleted while the gate was closed, and an order may have gone with it.
    OrderUnknown,
    LockedOut,
    /// The gate is closed, and may have a hole that the operator cannot be told of.
    Broken,
}

#[derive(Default)]
pub struct GateMechanism {
    /// Whether the gate may stop traffic, or the stored status may say so.
    pub may_run: bool,
    pub problem: Option<GateProblem>,
    pub allows_shutdown: bool,
    pub record: GateStatus,
    /// `None` while there is no gate, or its first trial is under way.
    kernel: Option<Setting>,
    /// The ports that this process has asked to have kept open, if it tends the gate.
    tended: Option<Vec<u16>>,
    trial: Trial,
    /// Since when the gate has been closed although witnesses answer.
    locked_out_since: Option<Moment>,
    has_rebooted: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Trial {
    #[default]
    None,
    UnderWay,
    Ended(Moment),
}

/// The margin covers clocks that are each 1% off, and packets that have passed the gate and are still queued.
pub fn time_to_close(permit: Duration) -> Duration {
    permit + permit / 50 + Duration::from_millis(100)
}

impl GateMechanism {
    pub fn is_guarding(&self) -> bool {
        self.tended.is_some() && self.kernel.is_some_and(|it| it.stops_traffic)
    }

    /// A gate that only counts is closed too, so that it measures what a real one would do.
    pub fn is_closed(&self, now: Moment) -> bool {
        self.kernel.is_some_and(|it| it.deadline <= now)
    }

    pub fn is_attached(&self) -> bool {
        self.kernel.is_some() || self.tended.is_some()
    }

    /// Whether the gate is open for longer than a usual permit would allow, as an earlier process may have left it.
    pub fn is_slow(&self, permit: &Permit, now: Moment) -> bool {
        self.kernel.is_some_and(|it| it.deadline > now + permit.duration())
    }

    pub fn follow(&mut self, event: Event, now: Moment) {
        match event {
            Event::Found(deadline) => {
                (self.kernel, self.may_run) = (Some(Setting { deadline, stops_traffic: true }), true);
            }
            Event::Tried(result) => {
                if result.is_ok() {
                    self.kernel.get_or_insert_default();
                }
                (self.problem, self.trial) = (result.err(), Trial::Ended(now));
            }
            Event::Failed(problem) if self.is_attached() => self.problem = Some(problem),
            Event::Failed(_) => {}
            Event::Stopped(traffic) => self.record.stopped = traffic,
        }
    }

    /// Moves the deadline to the end of the permit. Shorter terms cut it, so that it never lies further ahead
    /// than a status that is sent now promises.
    ///
    /// `stopping_since` is when the agent got the signal to stop. Only a permit from after that is a slow one.
    pub fn follow_permit(
        &mut self,
        permit: &Permit,
        stopping_since: Option<Moment>,
        now: Moment,
    ) -> Option<Command> {
        let earlier = self.kernel.filter(|_| !permit.terms().is_empty())?;
        let is_slow = stopping_since.is_some_and(|since| permit.was_asked_after(since));
        let lasts = permit.shutdown_timeout().filter(|_| is_slow).unwrap_or(permit.duration());
        let granted = permit.asked_at().map(|asked_at| asked_at + lasts).filter(|end| *end > now);
        let deadline = earlier.deadline.min(now + lasts).max(granted.unwrap_or_default());
        self.allows_shutdown = is_slow && deadline > now;

        // A new gate has no deadline yet, which is no closure.
        if earlier.deadline <= now && deadline > now && earlier.deadline != Moment::default() {
            let closed_for = GoDuration::measured(now.since(earlier.deadline));
            self.record.closures = self.record.closures.saturating_add(1);
            self.record.longest_closure = self.record.longest_closure.max(Some(closed_for));
        }
        self.set(Setting { deadline, ..earlier })
    }

    fn set(&mut self, setting: Setting) -> Option<Command> {
        (self.kernel.replace(setting) != Some(setting)).then_some(Command::Set(setting))
    }

    /// Takes over the gate of an earlier process, which has had its trial, and follows changes of the ports.
    pub fn take_over(&mut self, keep_open: &[u16], permit: &Permit) -> Option<Command> {
        let stops_traffic = self.kernel.is_some_and(|it| it.stops_traffic);
        if stops_traffic && !permit.terms().is_empty() || self.tended.is_some() {
            self.tend(keep_open)
        } else {
            None
        }
    }

    fn tend(&mut self, keep_open: &[u16]) -> Option<Command> {
        if self.tended.as_deref() == Some(keep_open) {
            return None;
        }
        self.tended = Some(keep_open.to_vec());
        Some(Command::Tend(keep_open.to_vec()))
    }

    /// Attaches a gate that only counts, and tries it until it passes.
    pub fn observe(&mut self, keep_open: &[u16], witness: SocketAddr, now: Moment) -> Vec<Command> {
        let has_passed = self.problem.is_none() && matches!(self.trial, Trial::Ended(_));
        if has_passed { Vec::new() } else { self.begin_trial(keep_open, witness, now) }
    }

    /// Makes the gate stop traffic, if it is open and has just passed its trial.
    pub fn arm(&mut self, keep_open: &[u16], witness: SocketAddr, now: Moment) -> Vec<Command> {
        let has_passed = self.problem.is_none() && self.was_just_tried(now);
        let Some(setting) = self.kernel.filter(|it| has_passed && it.deadline > now) else {
            return self.begin_trial(keep_open, witness, now);
        };
        self.may_run = true;
        Vec::from_iter(self.set(Setting { stops_traffic: true, ..setting }))
    }

    fn begin_trial(&mut self, keep_open: &[u16], witness: SocketAddr, now: Moment) -> Vec<Command> {
        if self.trial == Trial::UnderWay || self.was_just_tried(now) {
            return Vec::new();
        }
        self.trial = Trial::UnderWay;
        self.tend(keep_open).into_iter().chain([Command::Try(witness)]).collect()
    }

    fn was_just_tried(&self, now: Moment) -> bool {
        matches!(self.trial, Trial::Ended(at) if now < at + TRIAL_LASTS)
    }

    pub fn hurry(&mut self) {
        if self.problem.is_some() && self.trial != Trial::UnderWay {
            self.trial = Trial::None;
        }
    }

    /// A trial is left to end first, or its result could be taken for that of the next gate.
    pub fn remove(&mut self) -> Option<Command> {
        self.may_run = false;
        if self.trial == Trial::UnderWay || !self.is_attached() {
            return None;
        }
        (self.kernel, self.tended, self.trial, self.allows_shutdown) = (None, None, Trial::None, false);
        Some(Command::Remove)
    }

    /// For a gate that is not wanted, and so is no longer tried.
    pub fn give_up(&mut self) -> Option<Command> {
        self.problem = None;
        self.remove()
    }

    pub fn is_locked_out(&mut self, hears_witnesses: bool, now: Moment) -> bool {
        let is_so = self.may_run && self.is_closed(now) && hears_witnesses;
        self.locked_out_since = is_so.then(|| self.locked_out_since.unwrap_or(now));
        self.locked_out_since.is_some_and(|since| now >= since + LONGEST_LOCKOUT)
    }

    pub fn close(&mut self) -> Option<Command> {
        let setting = Setting { deadline: Moment::default(), ..self.kernel? };
        self.set(setting)
    }

    pub fn reboot(&mut self, cause: RebootCause) -> Option<Command> {
        (!std::mem::replace(&mut self.has_rebooted, true)).then_some(Command::Reboot(cause))
    }

    /// The fields of the status from which the operator works out its bound.
    pub fn promise(
        &self,
        isolation_timeout: Option<Duration>,
        shutdown_timeout: Duration,
        is_stopping: bool,
    ) -> NodeWatchdogStatus {
        let shutdown_timeout = shutdown_timeout.max(isolation_timeout.unwrap_or_default());
        let lasts = isolation_timeout.map(|usual| if is_stopping { shutdown_timeout } else { usual });
        NodeWatchdogStatus {
            permit_duration: lasts.map(GoDuration),
            shutdown_timeout: Some(GoDuration(shutdown_timeout)),
            gate: Some(Box::new(self.record.clone())),
            ..NodeWatchdogStatus::default()
        }
    }
}
