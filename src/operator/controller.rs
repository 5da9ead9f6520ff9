//! Drives the control loop with real watches, calls and clocks. It never polls: it sleeps until a watch
//! event, a finished call, a change of leader or the next deadline.

mod agent_key;
mod alarms;
mod calls;
mod clock;
mod health;
mod metrics;
mod perform;
mod watches;

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

pub use self::agent_key::keep_agent_key;
pub use self::alarms::Listener;
use self::calls::{Calls, Finished};
use self::clock::Clock;
pub use self::metrics::Metrics;
pub use self::perform::Clients;
use self::watches::{Input, RunningWatches};
use crate::api::Witness;
use crate::cluster::Term;
use crate::logging::LastMessage;
use crate::model::{Change, Policy};
use crate::operator::control_loop::{ControlLoop, DoneErrand, Errand};
use crate::plan::{Action, Failure, Outcome, Step, WatchEvent};
use crate::report::{Notice, Write};
use crate::self_fencing::message::Alarm;

pub struct Controller {
    control: ControlLoop,
    watches: RunningWatches,
    clients: Clients,
    calls: Calls,
    clock: Clock,
    metrics: Metrics,
    term: watch::Receiver<Term>,
    /// The agents whose alarms are wanted, and those alarms.
    agents: watch::Sender<Vec<Witness>>,
    alarms: mpsc::Receiver<Alarm>,
    /// The earliest that the next plan may be made.
    rest_until: Instant,
    last_errand_error: LastMessage,
}

impl Controller {
    pub fn new(
        clients: Clients,
        control: ControlLoop,
        term: watch::Receiver<Term>,
        agents: watch::Sender<Vec<Witness>>,
        alarms: mpsc::Receiver<Alarm>,
        metrics: Metrics,
    ) -> Self {
        Self {
            control,
            watches: RunningWatches::new(clients.cluster.clone(), metrics.clone()),
            clients,
            calls: Calls::default(),
            clock: Clock::new(),
            metrics,
            term,
            agents,
            alarms,
            rest_until: Instant::now(),
            last_errand_error: LastMessage::default(),
        }
    }

    /// Dropping the future abandons every call that is under way.
    pub async fn run(mut self) -> Infallible {
        loop {
            self.follow_leadership();
            if self.plan_due().is_some_and(|due| due <= Instant::now()) {
                self.plan();
            }
            while let Some(errand) = self.control.next_errand(self.clock.now()) {
                if let Errand::Write(write) = &errand
                    && let Write::Unprotected(policy, message) = &**write
                {
                    tracing::warn!(policy = &*policy.name, reason = "Unprotected", "{message}");
                }
                self.calls.start_errand(self.clients.clone(), errand);
            }
            for notice in self.control.take_notices() {
                log_notice(&notice);
                self.metrics.noticed(&notice);
            }

            let wake_at = self.wake_at();
            tokio::select! {
                biased;
                Ok(()) = self.term.changed() => {}
                () = sleep_until(wake_at) => {}
                finished = self.calls.next() => self.handle_finished(finished),
                Some(alarm) = self.alarms.recv() => self.control.hear_alarm(&alarm, self.clock.now().moment),
                input = self.watches.next() => self.observe(input),
            }
        }
    }

    fn plan_due(&self) -> Option<Instant> {
        let due = self.clock.instant(self.control.plan_at()?).max(self.rest_until);
        if self.watches.has_unreported_losses() { None } else { Some(due) }
    }

    fn wake_at(&self) -> Instant {
        let term_ends = match *self.term.borrow() {
            Term::Until(end) if self.control.is_leading() => Some(end),
            _ => None,
        };
        let errand_at = self.control.errand_at().map(|moment| self.clock.instant(moment));
        let idle = Instant::now() + Duration::from_secs(3600);
        [term_ends, self.plan_due(), errand_at].into_iter().flatten().fold(idle, Instant::min)
    }

    fn follow_leadership(&mut self) {
        let leading = self.term.borrow_and_update().is_running();
        if leading == self.control.is_leading() {
            return;
        }
        self.metrics.set_leading(leading);
        self.clients.fencer.set_leading(leading);
        let now = self.clock.now().moment;
        if leading {
            tracing::info!("leading");
            self.control.start_leading(now);
        } else {
            tracing::warn!("no longer leading; standing by");
            self.calls.abandon_all();
            self.control.stop_leading(now);
        }
    }

    fn observe(&mut self, input: Input) {
        if let Input::Cluster(WatchEvent::Policies(change)) = &input {
            log_stalled(change);
        }
        let now = self.clock.now().moment;
        match input {
            Input::Cluster(event) => self.control.observe(event, now),
            Input::Records(change) => self.control.observe_records(change, now),
        }
    }

    fn handle_finished(&mut self, finished: Finished) {
        let now = self.clock.now();
        match finished {
            Finished::Action(call, action, outcome) => {
                log_outcome(&action, &outcome);
                self.metrics.acted(&action, &outcome);
                self.control.call_finished(call, outcome, now.moment);
            }
            Finished::Errand(done) => {
                self.note_failure(&done);
                self.control.errand_finished(done, now);
            }
        }
    }

    fn note_failure(&mut self, done: &DoneErrand) {
        let (what, error) = match done {
            DoneErrand::Write(_, Err(failure)) | DoneErrand::Lookup(_, Err(failure)) => {
                self.metrics.report_failed(failure);
                let Failure::Error { message, .. } = failure else { return };
                ("cannot write a status, record or event, or look for a replacement", message)
            }
            DoneErrand::List(Err(Failure::Error { message, .. })) => {
                ("cannot list the pods or their volumes for the condition Protected", message)
            }
            DoneErrand::Post(_, Err(failure)) => ("cannot notify a webhook", &failure.cause),
            _ => return,
        };
        if self.last_errand_error.is_new(error) {
            tracing::warn!(error, "{what}; recoveries go on");
        }
    }

    fn plan(&mut self) {
        let began = Instant::now();
        let now = self.clock.now();
        let orders = self.control.plan(now);
        self.watches.adjust(orders.open, orders.close);
        if let Some(agents) = orders.agents {
            self.agents.send_if_modified(|known| std::mem::replace(known, agents) != *known);
        }
        for call in orders.abandon {
            self.calls.abandon(call);
        }
        for (call, action) in orders.start {
            self.calls.start(self.clients.clone(), call, action);
        }
        if let Some(report) = orders.report {
            self.metrics.planned(&report, self.control.planner());
            self.control.note(report, now);
            self.metrics.followed(self.control.reporter().records(), now);
        }
        // After a slow plan, events collect for as long as it took. A longer rest would leave more of
        // the core free in a storm, but each step of a recovery waits for it.
        let took = began.elapsed();
        if took > Duration::from_micros(500) {
            self.rest_until = Instant::now() + took;
        }
    }
}

fn log_outcome(action: &Action, outcome: &Outcome) {
    let node = &*action.node.name;
    let step = action.step.name();
    let object = action.step.object().map(|object| &*object.name);
    match outcome {
        // A failing probe repeats and would flood the log. The policy's status shows the failure.
        _ if matches!(action.step, Step::Probe(_)) => tracing::debug!(node, step, ?outcome, "finished"),
        Outcome::Failed(Failure::Error { message, .. } | Failure::NotAsked(message)) => {
            tracing::warn!(node, step, object, error = message, "a step failed, and will be planned again");
        }
        Outcome::Patched(_) | Outcome::Answered(_) | Outcome::Done => {
            tracing::info!(node, step, object, "done")
        }
        _ => tracing::debug!(node, step, object, ?outcome, "finished"),
    }
}

/// Logs each invalid policy, because the API server may refuse the status update that would report it.
fn log_stalled(change: &Change<Box<Policy>>) {
    let policies = match change {
        Change::Listed(policies) => policies,
        Change::Applied(policy) => std::slice::from_ref(policy),
        Change::Deleted(_) | Change::Lost(_) => &[],
    };
    for policy in policies.iter().filter(|it| it.status.observed_generation != it.generation) {
        if let Some(problem) = &policy.stalled {
            tracing::warn!(policy = &*policy.name, %problem, "the policy cannot be read, so its nodes are held");
        }
    }
}

fn log_notice(notice: &Notice) {
    let (node, policy, reason) = (&*notice.node.name, &*notice.policy, notice.topic.to_string());
    if notice.warning {
        tracing::warn!(node, policy, reason, "{}", notice.message);
    } else {
        tracing::info!(node, policy, reason, "{}", notice.message);
    }
}
