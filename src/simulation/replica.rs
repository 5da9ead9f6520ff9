//! An operator process: the real control loop, behind a network that cannot be trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::api_server::failure;
use super::ledger::Received;
use super::{Event, MAX_LAG, World, names, seconds};
use crate::api::Witness;
use crate::model::{Change, Loss, Moment, Name, Now, Record};
use crate::operator::control_loop::{CallId, ControlLoop, Errand};
use crate::plan::{Action, Failure, Outcome, Status, Step, Watch, WatchEvent, WatchSet};
use crate::self_fencing::message::Alarm;

const MAX_REQUEST_DELAY_MILLIS: u64 = 2000;
const CALL_DEADLINE: Duration = seconds(15);
pub const DEAD_WATCH_NOTICED_AFTER: Duration = seconds(24);

pub struct Replica {
    pub id: u64,
    control: ControlLoop,
    pub started: Moment,
    skew: SignedDuration,
    connections: BTreeMap<Watch, Connection>,
    calls: BTreeMap<CallId, Action>,
    wake_at: Option<Moment>,
    pub received: Received,
    /// The agents whose alarms it wants, and when it next asks for them.
    pub agents: Vec<Witness>,
    pub listens_at: Moment,
    /// From its latest report.
    pub statuses: Vec<(usize, Status)>,
}

#[derive(Default)]
struct Connection {
    id: u64,
    listed: bool,
    /// Events keep their order.
    busy_until: Moment,
    dead_since: Option<Moment>,
}

pub enum Delivery {
    Elected,
    List(Watch, u64),
    Watch(Watch, u64, Box<WatchEvent>),
    TimeOut(Watch, u64),
    Request(CallId, Box<Action>),
    Reply(CallId, Outcome),
    Errand(Errand),
    Wake,
}

impl Replica {
    /// Whatever happened before this has reached it.
    pub fn informed_until(&self, now: Moment) -> Moment {
        self.connections.values().filter_map(|it| it.dead_since).fold(now, Moment::min) - MAX_LAG
    }

    pub fn is_powering_off(&self, node: &Name) -> bool {
        self.calls.values().any(|call| call.node.name == *node && matches!(call.step, Step::PowerOff(_)))
    }

    pub fn watches(&self) -> WatchSet {
        let pods_on = self.connections.keys().filter_map(|watch| match watch {
            Watch::Pods(node) => Some(node.clone()),
            _ => None,
        });
        WatchSet {
            leases: self.connections.contains_key(&Watch::Leases),
            storage: self.connections.contains_key(&Watch::Volumes),
            watchdogs: self.connections.contains_key(&Watch::Watchdogs),
            pods_on: pods_on.collect(),
        }
    }

    pub fn hear(&mut self, alarm: &Alarm, now: Moment) {
        self.control.hear_alarm(alarm, self.moment(now));
    }

    fn moment(&self, now: Moment) -> Moment {
        Moment(now.0 - self.started.0)
    }
}

impl World {
    pub(super) fn start_replica(&mut self) {
        let skew = if self.trouble.flaky_network { self.random.i64(-7200..7200) } else { 0 };
        let mut control = ControlLoop::new(self.budget.clone());
        if self.has_agents {
            control.expect_agents();
        }
        control.observe_records(Change::Listed(self.api.records.values().cloned().collect()), Moment(0));
        let replica = Replica {
            id: self.next_serial(),
            control,
            started: self.now,
            skew: SignedDuration::from_secs(skew),
            connections: BTreeMap::new(),
            calls: BTreeMap::new(),
            wake_at: None,
            received: Received::default(),
            agents: Vec::new(),
            listens_at: self.now,
            statuses: Vec::new(),
        };
        self.replicas.push(replica);
        for watch in Watch::ALWAYS {
            self.connect(self.replicas.len() - 1, watch, Duration::ZERO);
        }
    }

    /// The leader's wall clock, by which a pause ends.
    pub(super) fn leaders_wall(&self) -> Timestamp {
        self.clock_of(0).wall
    }

    pub(super) fn elect(&mut self, after: Duration) {
        self.schedule(self.now + after, Event::Replica(self.replicas[0].id, Delivery::Elected));
    }

    pub(super) fn kill_watch(&mut self, watch: Watch) {
        let leader = &mut self.replicas[0];
        if let Some(connection) = leader.connections.get_mut(&watch).filter(|it| it.dead_since.is_none()) {
            connection.dead_since = Some(self.now);
            let time_out = Event::Replica(leader.id, Delivery::TimeOut(watch, connection.id));
            self.schedule(self.now + DEAD_WATCH_NOTICED_AFTER, time_out);
        }
    }

    /// Nothing can reset a connection that is dead already.
    pub(super) fn break_watch(&mut self, watch: Watch, gap: Duration) {
        let leader = &mut self.replicas[0];
        if leader.connections.get(&watch).is_some_and(|it| it.dead_since.is_none()) {
            leader.control.observe(watch.lost(Loss::Broken), leader.moment(self.now));
            self.connect(0, watch, gap);
        }
    }

    pub(super) fn announce(&mut self, watch: Watch, watch_event: impl Fn() -> WatchEvent) {
        if !matches!(watch, Watch::Leases | Watch::Watchdogs) {
            self.reconcile_soon();
        }
        if Watch::ALWAYS.contains(&watch) {
            self.note_changes();
        }
        (0..self.replicas.len()).for_each(|replica| self.send(replica, &watch, &watch_event));
    }

    pub(super) fn announce_record(&mut self, change: Change<Record>) {
        for replica in &mut self.replicas {
            replica.control.observe_records(change.clone(), replica.moment(self.now));
        }
    }

    fn send(&mut self, replica: usize, watch: &Watch, watch_event: impl Fn() -> WatchEvent) {
        let arrival = self.after_lag(1000);
        let replica = &mut self.replicas[replica];
        if let Some(connection) =
            replica.connections.get_mut(watch).filter(|it| it.listed && it.dead_since.is_none())
        {
            connection.busy_until = connection.busy_until.max(arrival);
            let (at, event) = (
                connection.busy_until,
                Delivery::Watch(watch.clone(), connection.id, Box::new(watch_event())),
            );
            let event = Event::Replica(replica.id, event);
            self.schedule(at, event);
        }
    }

    fn after_lag(&mut self, worst_millis: u64) -> Moment {
        let is_late = self.trouble.flaky_network && self.random.u8(..4) == 0;
        self.soon(if is_late { worst_millis } else { 5 })
    }

    fn connect(&mut self, replica: usize, watch: Watch, after: Duration) {
        let (id, at) = (self.next_serial(), self.after_lag(1000) + after);
        self.replicas[replica].connections.insert(watch.clone(), Connection { id, ..Connection::default() });
        self.schedule(at, Event::Replica(self.replicas[replica].id, Delivery::List(watch, id)));
    }

    pub(super) fn deliver(&mut self, id: u64, delivery: Delivery) {
        let index = self.replicas.iter().position(|replica| replica.id == id);
        match (delivery, index) {
            // A request outlives the process that sent it.
            (Delivery::Request(call, action), _) => self.take_request(id, call, action),
            (Delivery::Errand(errand), _) => {
                let done = self.run_errand(errand);
                if let Some(index) = index {
                    let now = self.clock_of(index);
                    self.replicas[index].control.errand_finished(done, now);
                }
            }
            (delivery, Some(index)) => self.deliver_to(index, delivery),
            (_, None) => {}
        }
    }

    fn deliver_to(&mut self, index: usize, delivery: Delivery) {
        let replica = &mut self.replicas[index];
        let now = replica.moment(self.now);
        let mut open = |watch: &Watch, id| {
            replica.connections.get_mut(watch).filter(|it| it.id == id).map(|it| it.listed = true).is_some()
        };
        match delivery {
            Delivery::Elected => replica.control.start_leading(now),
            Delivery::List(watch, id) if open(&watch, id) => {
                let listed = self.api.list(&watch);
                self.send(index, &watch, || listed.clone());
            }
            Delivery::Watch(watch, id, watch_event) if open(&watch, id) => {
                replica.received.note_event(&watch_event);
                replica.control.observe(*watch_event, now);
            }
            Delivery::TimeOut(watch, id) if open(&watch, id) => {
                replica.control.observe(watch.lost(Loss::TimedOut), now);
                self.connect(index, watch, Duration::ZERO);
            }
            Delivery::Reply(call, outcome) => {
                if let Some(action) = replica.calls.remove(&call) {
                    self.note_reply(index, &action, &outcome);
                    self.replicas[index].control.call_finished(call, outcome, now);
                }
            }
            Delivery::Wake => drop(replica.wake_at.take_if(|at| *at <= self.now)),
            _ => {}
        }
    }

    fn take_request(&mut self, id: u64, call: CallId, action: Box<Action>) {
        let is_awaited = self.replicas.iter().any(|it| it.id == id && it.calls.contains_key(&call));
        if self.awaits_fence_job(&action) || self.is_overtaken(&action) {
            if is_awaited {
                self.schedule(self.now + seconds(1), Event::Replica(id, Delivery::Request(call, action)));
            }
        } else if is_awaited
            || !matches!(&action.step, Step::PowerOff(it) if it.method.abilities().outlives_its_call)
        {
            let (outcome, at) = (self.serve_unreliably(&action), self.after_lag(1000));
            self.schedule(at, Event::Replica(id, Delivery::Reply(call, outcome)));
        }
    }

    fn serve_unreliably(&mut self, action: &Action) -> Outcome {
        let luck = self.random.u8(..if self.trouble.flaky_network { 16 } else { 1 });
        if luck == 1 {
            return Outcome::Failed(match action.step {
                Step::Probe(_) | Step::PowerOff(_) => Failure::NotAsked("throttled".into()),
                _ => Failure::Error { message: "throttled".into(), retry_after: Some(seconds(1)) },
            });
        }
        let outcome = self.serve_fencing(action).unwrap_or_else(|| self.serve(action));
        self.note_answer(action, &outcome);
        match &action.step {
            _ if luck != 2 => outcome,
            // A probe of the `job` method only reads its template from the API server.
            Step::Probe(probe) if probe.method.abilities().only_switches => {
                Outcome::Failed(Failure::NotAsked("no reply".into()))
            }
            _ => failure("the reply was lost"),
        }
    }

    fn clock_of(&self, replica: usize) -> Now {
        let replica = &self.replicas[replica];
        Now { moment: replica.moment(self.now), wall: self.wall() + replica.skew }
    }

    /// Each replica does what is due, and asks to be woken for what is not.
    pub(super) fn let_replicas_work(&mut self) {
        for index in 0..self.replicas.len() {
            let now = self.replicas[index].moment(self.now);
            if self.replicas[index].control.plan_at().is_some_and(|at| at <= now) {
                self.plan(index);
            }
            if self.replicas[index].control.errand_at().is_some_and(|at| at <= now) {
                self.start_errand(index);
            }

            let replica = &mut self.replicas[index];
            let due = [replica.control.plan_at(), replica.control.errand_at()].into_iter().flatten().min();
            let due = due.map(|at| Moment(at.0.saturating_add(replica.started.0)).max(self.now));
            if let Some(due) = due.filter(|due| replica.wake_at.is_none_or(|at| *due < at)) {
                replica.wake_at = Some(due);
                self.schedule(due, Event::Replica(self.replicas[index].id, Delivery::Wake));
            }
        }
    }

    fn plan(&mut self, index: usize) {
        let now = self.clock_of(index);
        let replica = &mut self.replicas[index];
        let orders = replica.control.plan(now);
        orders.close.iter().for_each(|watch| _ = replica.connections.remove(watch));
        orders.abandon.iter().for_each(|call| drop(replica.calls.remove(call)));
        if let Some(agents) = orders.agents.filter(|agents| *agents != replica.agents) {
            (replica.agents, replica.listens_at) = (agents, self.now);
        }
        if let Some(report) = orders.report {
            let statuses = Vec::from_iter(report.nodes.iter().map(|it| (names::index(&it.name), it.status)));
            self.reached.note_transitions(&replica.statuses, &statuses);
            replica.statuses = statuses;
            self.reached.note(&report);
            self.digest.add_report(&report, self.now);
            if self.writes_reports {
                replica.control.note(report, now);
            }
            if index == 0 {
                self.check_calls_under_way(self.replicas[0].calls.values());
            }
        }
        orders.open.into_iter().for_each(|watch| self.connect(index, watch, Duration::ZERO));
        orders.start.into_iter().for_each(|(call, action)| self.start(index, call, action));
    }

    fn start(&mut self, index: usize, call: CallId, action: Action) {
        self.actions.push((self.now, action.clone()));
        self.digest.add_action(&action, self.now);
        self.check_decision(&action);
        self.check_progress(&action);
        self.replicas[index].calls.insert(call, action.clone());
        let is_slow = self.trouble.refusals_are_slow && self.webhook_refuses(&action);
        let hangs = is_slow.then(|| (failure("the webhook is down"), CALL_DEADLINE));
        let (at, delivery) = match hangs.or_else(|| self.begin_fencing(&action)) {
            Some((outcome, after)) => (self.now + after, Delivery::Reply(call, outcome)),
            None => (self.after_lag(MAX_REQUEST_DELAY_MILLIS), Delivery::Request(call, Box::new(action))),
        };
        self.schedule(at, Event::Replica(self.replicas[index].id, delivery));
    }

    fn start_errand(&mut self, index: usize) {
        let now = self.clock_of(index);
        let control = &mut self.replicas[index].control;
        let errand = control.next_errand(now);
        control.take_notices();
        if let Some(errand) = errand {
            let hangs = match &errand {
                Errand::Post(post) => {
                    self.trouble.dead_webhook.is_some_and(|secret| secret == post.secret_name)
                }
                _ => self.trouble.reports_hang,
            };
            let at = if hangs { self.now + CALL_DEADLINE } else { self.soon(1) };
            self.schedule(at, Event::Replica(self.replicas[index].id, Delivery::Errand(errand)));
        }
    }
}
