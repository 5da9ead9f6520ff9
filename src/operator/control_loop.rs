//! One replica's loop, without its I/O: when to plan, which watches to run, and which calls start,
//! wait for the request budget, or are abandoned.
//!
//! The controller drives it with a real clock and real requests, and the simulation with simulated ones.

mod budget;
mod settling;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use self::budget::Budget;
use self::budget::Lane;
use self::settling::Settling;
pub use self::settling::Source;
use crate::api::Witness;
use crate::model::{Change, LookupResult, Loss, Moment, Now, Record, Uid};
use crate::plan::{
    Action, Failure, HANGS_AFTER, Outcome, Plan, Planner, Report, Step, Watch, WatchEvent, WatchSet,
};
use crate::report::{Listing, Lookup, Notice, Page, Post, PostFailure, Reporter, Write};
use crate::self_fencing::message::Alarm;

/// Results that no recovery waits for are batched for this long, because each plan goes over every node.
const ROUTINE_PLAN_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

pub struct ControlLoop {
    planner: Planner,
    reporter: Reporter,
    budget: Budget,
    /// The nodes whose next destructive step was charged to the budget together with their live read.
    prepaid: BTreeSet<Uid>,
    leading: bool,
    watches: WatchSet,
    settling: Settling,
    calls: BTreeMap<CallId, Action>,
    last_call: CallId,
    /// Reports are written one at a time.
    is_writing: bool,
    plan_at: Option<Moment>,
}

/// What the driver must do after a plan.
#[derive(Default)]
pub struct Orders {
    pub open: Vec<Watch>,
    pub close: Vec<Watch>,
    /// These calls must be dropped, and their outcomes are not wanted.
    pub abandon: Vec<CallId>,
    pub start: Vec<(CallId, Action)>,
    /// To be passed to [`ControlLoop::note`]. `None` while the cache is too incomplete to report from.
    pub report: Option<Report>,
    /// The agents whose alarms are to be passed to [`ControlLoop::hear_alarm`]. `None` if they are as before.
    pub agents: Option<Vec<Witness>>,
}

/// A request that the reporter wants made. No recovery waits for one.
#[derive(Clone, Debug)]
pub enum Errand {
    Write(Box<Write>),
    Lookup(Box<Lookup>),
    List(Listing),
    Post(Post),
}

/// An errand, with its result. The result of a record's write is the record as it was stored.
pub enum DoneErrand {
    Write(Box<Write>, Result<Option<Box<Record>>, Failure>),
    Lookup(Box<Lookup>, Result<LookupResult, Failure>),
    List(Result<Page, Failure>),
    Post(Post, Result<(), PostFailure>),
}

impl ControlLoop {
    /// The driver must start the watches in [`Watch::ALWAYS`], and a watch of the NodeRecovery records.
    pub fn new(budget: Budget) -> Self {
        Self {
            planner: Planner::default(),
            reporter: Reporter::default(),
            budget,
            prepaid: BTreeSet::new(),
            leading: false,
            watches: WatchSet::default(),
            settling: Settling::at_start(),
            calls: BTreeMap::new(),
            last_call: CallId::default(),
            is_writing: false,
            plan_at: None,
        }
    }

    /// The agents are installed, so each node gets a NodeWatchdog.
    pub fn expect_agents(&mut self) {
        self.planner.expect_agents();
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn is_leading(&self) -> bool {
        self.leading
    }

    pub fn start_leading(&mut self, now: Moment) {
        self.leading = true;
        self.plan_by(now);
    }

    /// The driver must drop every call, and every errand.
    pub fn stop_leading(&mut self, now: Moment) {
        (self.leading, self.is_writing) = (false, false);
        self.abandon_calls(|_| true, now);
        self.reporter.stand_down();
        self.plan_by(now);
    }

    pub fn observe(&mut self, event: WatchEvent, now: Moment) {
        self.settling.follow(Source::Cluster(event.watch()), event.is_loss(), now);
        if self.planner.observe(event, now) {
            self.plan_by(now);
        }
    }

    pub fn hear_alarm(&mut self, alarm: &Alarm, now: Moment) {
        if self.planner.hear_alarm(alarm) {
            self.plan_by(now);
        }
    }

    pub fn observe_records(&mut self, change: Change<Record>, now: Moment) {
        self.settling.follow(Source::Records, change.is_loss(), now);
        self.reporter.observe(change);
        self.plan_by(now);
    }

    pub fn call_finished(&mut self, call: CallId, outcome: Outcome, now: Moment) {
        if let Some(action) = self.calls.remove(&call) {
            let is_awaited = self.planner.finished(&action, outcome, now);
            self.plan_by(if is_awaited { now } else { now + ROUTINE_PLAN_DELAY });
        }
    }

    /// When [`Self::plan`] must next be called.
    pub fn plan_at(&self) -> Option<Moment> {
        self.plan_at
    }

    /// A standby plans too, so that its watches and timers are already running when it takes over.
    pub fn plan(&mut self, now: Now) -> Orders {
        let Plan { actions, probes, allowed, watches, report, wake_at, agents } = self.planner.plan(now);
        let (now, mut orders) = (now.moment, Orders { agents, ..Orders::default() });
        self.plan_at = wake_at;

        self.adjust_watches(watches, now, &mut orders);
        let is_forbidden = |Action { node, step }: &Action| {
            step.intervention().is_some_and(|needed| allowed.get(&node.uid) != Some(&needed))
        };
        orders.abandon = self.abandon_calls(is_forbidden, now);
        self.prepaid.retain(|node| allowed.contains_key(node));
        if self.leading {
            self.start_calls(Lane::Recovery, actions, now, &mut orders);
        }
        if !orders.start.is_empty() {
            // Plan again soon, so that calls which hang do not keep the others waiting.
            self.plan_by(now + HANGS_AFTER);
        }
        self.start_calls(Lane::Probe, probes, now, &mut orders);

        match self.settling.until(now) {
            Some(settled_at) => self.plan_by(settled_at),
            None => orders.report = report,
        }
        orders
    }

    /// Passes a plan's report on to be written.
    pub fn note(&mut self, report: Report, now: Now) {
        if self.leading {
            self.reporter.note(report, &self.planner, now);
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.reporter.take_notices()
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// When [`Self::next_errand`] must next be called.
    pub fn errand_at(&self) -> Option<Moment> {
        let due = [
            self.reporter.sinks.post_at(),
            self.write_at(),
            self.reporter.lookup_at(),
            self.reporter.protection.list_at(),
        ];
        let due = due.into_iter().flatten().min()?;
        self.leading.then(|| due.max(self.budget.affordable_at(Lane::Report)))
    }

    /// A post is charged to the budget too, because its Secret is read first.
    pub fn next_errand(&mut self, now: Now) -> Option<Errand> {
        let is_due = |at: Option<Moment>| at.is_some_and(|at| at <= now.moment);
        if !is_due(self.errand_at()) {
            return None;
        }
        let errand = if let Some(post) = self.reporter.sinks.next_post(now.moment) {
            Errand::Post(post)
        } else if is_due(self.write_at())
            && let Some(write) = self.reporter.next_write(&self.planner, now)
        {
            self.is_writing = true;
            Errand::Write(Box::new(write))
        } else if is_due(self.reporter.lookup_at()) {
            Errand::Lookup(Box::new(self.reporter.next_lookup(now.moment)?))
        } else if is_due(self.reporter.protection.list_at()) {
            Errand::List(self.reporter.protection.next_listing())
        } else {
            return None;
        };
        self.budget.spend(Lane::Report, 1, now.moment);
        Some(errand)
    }

    pub fn errand_finished(&mut self, done: DoneErrand, now: Now) {
        match done {
            DoneErrand::Write(write, result) => {
                self.is_writing = false;
                self.reporter.finished(*write, result.map(|it| it.map(|record| *record)), &self.planner, now);
            }
            DoneErrand::Lookup(lookup, result) => {
                self.reporter.lookup_finished(&lookup, result, &self.planner, now)
            }
            DoneErrand::List(result) => self.reporter.listed(result, &self.planner, now.moment),
            DoneErrand::Post(post, result) => self.reporter.post_finished(&post, result, now.moment),
        }
    }

    fn write_at(&self) -> Option<Moment> {
        if self.is_writing { None } else { self.reporter.wake_at() }
    }

    fn plan_by(&mut self, latest: Moment) {
        self.plan_at = Some(self.plan_at.map_or(latest, |due| due.min(latest)));
    }

    fn adjust_watches(&mut self, watches: WatchSet, now: Moment, orders: &mut Orders) {
        if watches == self.watches {
            return;
        }
        let (running, wanted) = (self.watches.to_set(), watches.to_set());
        self.watches = watches;
        orders.open = wanted.difference(&running).cloned().collect();
        orders.close = running.difference(&wanted).cloned().collect();
        for watch in &orders.open {
            self.settling.await_list(Source::Cluster(watch.clone()), now);
        }
        for watch in &orders.close {
            self.settling.forget(&Source::Cluster(watch.clone()));
            self.planner.observe(watch.lost(Loss::Stopped), now);
        }
    }

    fn abandon_calls(&mut self, is_unwanted: impl Fn(&Action) -> bool, now: Moment) -> Vec<CallId> {
        let abandoned = Vec::from_iter(self.calls.extract_if(.., |_, action| is_unwanted(action)));
        for (_, action) in &abandoned {
            self.planner.finished(action, Outcome::Abandoned, now);
            self.plan_by(now);
        }
        abandoned.into_iter().map(|(call, _)| call).collect()
    }

    fn start_calls(&mut self, lane: Lane, actions: Vec<Action>, now: Moment, orders: &mut Orders) {
        for action in actions {
            if self.pay_for(&action, lane, now) {
                self.last_call.0 += 1;
                self.planner.started(&action, now);
                self.calls.insert(self.last_call, action.clone());
                orders.start.push((self.last_call, action));
            }
        }
    }

    /// Charges the action to the budget, or returns false if it must wait. A live read costs two
    /// requests, and also pays for the first step that follows it. However low the limit is, that step
    /// can then start before the live read is too old.
    fn pay_for(&mut self, Action { node, step }: &Action, lane: Lane, now: Moment) -> bool {
        if step.is_destructive() && self.prepaid.remove(&node.uid) {
            return true;
        }
        let affordable_at = self.budget.affordable_at(lane);
        if affordable_at > now {
            self.plan_by(affordable_at);
            return false;
        }
        let requests =
            if *step == Step::LiveRead { 2 + u32::from(self.prepaid.insert(node.uid.clone())) } else { 1 };
        self.budget.spend(lane, requests, now);
        true
    }
}
