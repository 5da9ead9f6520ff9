//! The agents of a cluster whose policy has a watchdog or a gate. Their messages take no time here, and are lost
//! only in a partition. `site` has a network that is much worse.

use std::time::Duration;

use super::api_server::failure;
use super::host::{self, Clock, Host, KEY_ID};
use super::{Event, Watch, World, names, seconds};
use crate::model::{Change, FenceCall, Moment, Power, Version, Watchdog};
use crate::plan::{Failure, Outcome, SpecWrite, Step, Target, WatchEvent};
use crate::self_fencing::agent::{Effect, Input, Written};
use crate::self_fencing::mechanism::gate::{self, Command};
use crate::self_fencing::message::Message;
use crate::self_fencing::proof::Hearing;
use crate::self_fencing::rules::ROUND;

/// A node that has been connected for this long has a permit again.
const TIME_TO_RECONNECT: Duration = seconds(3);

pub struct AgentPod {
    pub host: Host,
    /// Its node is in no partition. It may be connected while its kubelet is dead.
    pub(super) connected_since: Option<Moment>,
    /// A firewall drops what it sends to its witnesses.
    pub is_firewalled: bool,
    /// The agent hangs and nothing happens, as in a virtual machine whose watchdog has no action.
    pub is_frozen: bool,
    /// The agent has crashed, and its container does not start again.
    pub down_since: Option<Moment>,
    /// Its partition ends while the order that would be proof is on its way to the API server.
    pub overtakes_the_order: bool,
    seen: Option<Version>,
}

impl AgentPod {
    pub fn of(machine: usize) -> Self {
        let host = Host::new(machine, Clock::TRUE);
        Self {
            host,
            connected_since: Some(Moment(0)),
            is_firewalled: false,
            is_frozen: false,
            down_since: None,
            overtakes_the_order: false,
            seen: None,
        }
    }

    pub(super) fn connect(&mut self, now: Moment) {
        self.connected_since.get_or_insert(now);
    }
}

impl World {
    pub fn watchdog(&self, node: usize) -> &Watchdog {
        &self.api.watchdogs[&node]
    }

    pub fn is_armed(&self, node: usize) -> bool {
        self.api.watchdogs.get(&node).is_some_and(|it| it.is_armed_for(&self.machines[node].boot.to_string()))
    }

    pub fn resets(&self, node: usize) -> u64 {
        self.machines[node].boot
    }

    pub(super) fn run_agents(&mut self) {
        for node in 0..self.machines.len() {
            if !self.machines[node].agent.is_frozen {
                self.run_agent(node);
            }
        }
        self.listen_for_alarms();
        self.schedule(self.now + ROUND, Event::Agents);
    }

    fn run_agent(&mut self, node: usize) {
        let (process, now) = (self.next_serial(), self.now);
        let machine = &mut self.machines[node];
        if machine.agent.host.resets_at.is_some_and(|at| at <= now) {
            return self.reset(node);
        }
        // It takes a kubelet to start the pod.
        if machine.agent.host.agent.is_none() && machine.is_heard() && machine.agent.down_since.is_none() {
            machine.agent.host.start_agent(machine.boot, process, now);
            machine.agent.seen = None;
            self.tell_agent(node, Input::Key(Some(KEY_ID.into())));
        }
        let (pod, stored) = (&mut self.machines[node].agent, self.api.watchdogs.get(&node));
        if pod.connected_since.is_some() && pod.seen != stored.map(|it| it.version) {
            pod.seen = stored.map(|it| it.version);
            self.tell_agent(node, Input::Object(stored.cloned().map(Box::new)));
        }
        self.tell_agent(node, Input::Tick);
    }

    fn reset(&mut self, node: usize) {
        let pod = &self.machines[node].agent;
        let is_connected = pod.connected_since.is_some_and(|since| since + TIME_TO_RECONNECT <= self.now);
        if is_connected && !pod.host.has_heard_an_order {
            self.fail("a node that reaches the API server is reset");
        }
        self.ledger.nodes[node].ordered_off |= pod.host.has_heard_an_order;
        self.switch_off(node);
        self.power_on(node);
    }

    pub(super) fn tell_agent(&mut self, node: usize, input: Input) {
        self.machines[node].agent.host.decide(input, self.now);
        while let Some(effect) = self.machines[node].agent.host.undone.pop_front() {
            let pod = &mut self.machines[node].agent;
            let (is_connected, is_firewalled) = (pod.connected_since.is_some(), pod.is_firewalled);
            match pod.host.carry_out(effect, self.now) {
                Some(Effect::Send(Message::Alarm(alarm), _)) if is_connected => self.raise(&alarm),
                Some(Effect::Send(Message::Alarm(_) | Message::Listening(_), _)) => {}
                Some(Effect::Gate(Command::Try(_))) => {
                    pod.host.decide(Input::Gate(gate::Event::Tried(Ok(()))), self.now)
                }
                Some(Effect::Gate(_)) => {
                    pod.host.has_heard_an_order = true;
                    self.reset(node);
                }
                Some(Effect::Send(message, to)) => {
                    let to = host::index_at(to);
                    if is_connected && !is_firewalled && self.machines[to].agent.connected_since.is_some() {
                        self.tell_agent(to, Input::Message(message, host::address(node)));
                    }
                }
                Some(Effect::Write(write)) if is_connected => {
                    let version = self.next_version();
                    let written = host::store_status(self.api.watchdogs.get_mut(&node), *write, version);
                    if let Written::Stored(object) = &written {
                        self.announce_watchdog(Change::Applied(object.clone()));
                    }
                    self.machines[node].agent.host.decide(Input::Written(written), self.now);
                }
                Some(_) => pod.host.decide(Input::Written(Written::Unknown), self.now),
                None => {}
            }
        }
        self.check_gate(node);
    }

    fn announce_watchdog(&mut self, change: Change<Box<Watchdog>>) {
        self.announce(Watch::Watchdogs, || WatchEvent::Watchdogs(change.clone()));
    }

    pub fn put_watchdog(&mut self, object: Watchdog) -> Box<Watchdog> {
        let object = Box::new(Watchdog { version: self.next_version(), ..object });
        self.api.watchdogs.insert(names::index(&object.node), (*object).clone());
        self.announce_watchdog(Change::Applied(object.clone()));
        object
    }

    pub fn delete_watchdog(&mut self, node: usize) {
        if let Some(object) = self.api.watchdogs.remove(&node) {
            self.announce_watchdog(Change::Deleted(Box::new(object)));
        }
    }

    pub(super) fn set_webhook_on_agents(&mut self, exists: bool) {
        self.api.webhooks = Vec::from_iter(exists.then(|| "policy.example.com".into()));
        let listed = self.api.webhooks.clone();
        self.announce(Watch::Webhooks, || WatchEvent::Webhooks(Change::Listed(listed.clone())));
    }

    pub(super) fn write_watchdog(
        &mut self,
        node: &Target,
        SpecWrite { spec, version }: &SpecWrite,
    ) -> Outcome {
        if self.trouble.watchdog_specs_refused {
            return failure("nodewatchdogs is forbidden");
        }
        let known = match (self.api.watchdogs.get(&names::index(&node.name)).cloned(), version) {
            (None, None) => Watchdog { node: node.name.clone(), uid: self.next_uid(), ..Watchdog::default() },
            (None, Some(_)) => return Outcome::Gone,
            (Some(stored), _) if Some(stored.version) == *version => stored,
            (Some(_), _) => return Outcome::Failed(Failure::Conflict),
        };
        let machine = &self.machines[names::index(&node.name)];
        let boot_id = machine.boot.to_string();
        let runs = machine.powered && !machine.agent.is_frozen;
        // A machine that was paused runs for a moment after its proof, which a later write repeats.
        let is_new = !known.proves_off(&boot_id);
        let is_proof = runs && is_new && spec.proven_off && spec.reset_boot_id.as_deref() == Some(&boot_id);
        if is_proof && machine.agent.host.gate.is_none() {
            self.fail("a boot that runs is stored as proven off");
        }
        if known.proves_off(&boot_id) && !spec.proven_off {
            self.fail("an order that is proof is withdrawn");
        }
        if spec.reset_boot_id.is_some() && spec.reset_boot_id != known.spec.reset_boot_id && !spec.proven_off
        {
            self.fail("a reset is ordered with none of the checks of a power-off");
        }
        if is_proof {
            self.note_gate_ordered(names::index(&node.name), known.orders_reset_of(&boot_id));
        }
        Outcome::Stored(self.put_watchdog(Watchdog { spec: spec.clone(), ..known }))
    }

    /// The two calls of the `watchdog` and the `gate` method.
    pub(super) fn call_watchdog(&mut self, step: &Step, call: &FenceCall) -> Outcome {
        let Some(mut object) = self.api.watchdogs.get(&names::index(&call.node)).cloned() else {
            return failure("there is no NodeWatchdog");
        };
        if let Step::PowerOff(_) = step {
            object.spec.reset_boot_id = Some((*call.boot_id).into());
            self.put_watchdog(object);
            return Outcome::Answered(Power::Untold);
        }
        let hearing = host::hearing(object, |witness, object| {
            let pod = &mut self.machines[witness].agent;
            pod.connected_since.and_then(|_| pod.host.testify(object, self.now))
        });
        let kubelet_answers = self.reaches_kubelet(names::index(&call.node));
        Outcome::Heard(Box::new(Hearing { kubelet_answers, ..hearing }))
    }
}
