//! One node of the site: its machine, its agent's pod, and its NodeWatchdog in the API server.

use std::time::Duration;

use super::gates::Hold;
use super::network::API;
use super::reach::Reach;
use super::{AgentEvent, Event, Site, witnesses_in};
use crate::model::{Labels, Moment, Watchdog};
use crate::self_fencing::agent::{Input, StopCause};
use crate::self_fencing::mechanism::gate::RebootCause;
use crate::simulation::host::{Clock, Host};
use crate::simulation::{names, seconds};

pub struct Node {
    pub host: Host,
    pub labels: Labels,
    pub stored: Option<Watchdog>,
    /// What the API server answers its agent with 401 or 403.
    pub refused: Refused,
    /// Its boot, and whether that is running.
    pub boot: u64,
    pub is_running: bool,
    pub pod: Pod,
    /// Tells its present agent from earlier ones.
    pub process: u64,
    pub tick_at: Option<Moment>,
    pub awaited_write: Option<u64>,
    pub stalled_until: Moment,
    /// The end of its latest sleep or pause.
    pub halted_until: Moment,
    /// Since when it has been able to hear that it is proven off.
    pub hears_order_since: Option<Moment>,
    pub reach: Reach,
    /// Nothing has happened that may reset it.
    pub must_survive: bool,
    pub resets: usize,
    /// Its gate may close, and must then only wait.
    pub must_not_reboot: bool,
    pub holds_reboot: Option<Hold>,
    pub is_known_closed: bool,
    pub closures: usize,
    pub rebooted_for: Option<RebootCause>,
    /// The boot for which its gate was taken as proof, and the one in which its clock has stood still.
    pub gated_boot: Option<u64>,
    pub paused_boot: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refused {
    Nothing,
    /// As by an admission policy.
    Writes,
    /// As once its account has gone.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pod {
    Runs,
    /// The kubelet stops the agent once it hears of that, and then starts another if the pod is replaced.
    Deleted {
        is_replaced: bool,
    },
    ShutsDown,
}

impl Node {
    pub fn new(index: usize, labels: &[(&str, String)], clock: Clock, isolation_timeout: Duration) -> Self {
        Self {
            host: Host::new(index, clock),
            labels: labels.iter().map(|(key, value)| (*key, &**value)).collect(),
            stored: Some(Watchdog { node: names::name(index), ..Watchdog::default() }),
            refused: Refused::Nothing,
            boot: 0,
            is_running: true,
            pod: Pod::Runs,
            process: 0,
            tick_at: None,
            awaited_write: None,
            stalled_until: Moment(0),
            halted_until: Moment(0),
            hears_order_since: None,
            reach: Reach::new(isolation_timeout),
            must_survive: false,
            resets: 0,
            must_not_reboot: false,
            holds_reboot: None,
            is_known_closed: false,
            closures: 0,
            rebooted_for: None,
            gated_boot: None,
            paused_boot: None,
        }
    }

    /// Whether its watchdog runs, or it has a gate that stops traffic.
    pub fn is_ticking(&self) -> bool {
        self.host.resets_at.is_some() || self.host.closes_at().is_some()
    }

    pub fn is_armed(&self) -> bool {
        self.stored.as_ref().is_some_and(|it| it.is_armed_for(&self.boot.to_string()))
    }

    /// Those of its stored status.
    pub fn witnesses(&self) -> Vec<usize> {
        self.stored.as_ref().map_or(Vec::new(), |it| witnesses_in(&it.status))
    }

    pub fn is_proven_off(&self) -> bool {
        self.stored.as_ref().is_some_and(|it| it.proves_off(&self.boot.to_string()))
    }
}

impl Site {
    pub(super) fn start_agent(&mut self, index: usize) {
        let (process, node) = (self.next_serial(), &mut self.nodes[index]);
        node.boot += u64::from(!std::mem::replace(&mut node.is_running, true));
        node.host.start_agent(node.boot, process, self.now);
        (node.process, node.pod, node.tick_at, node.awaited_write) = (process, Pod::Runs, None, None);
        node.stalled_until = node.halted_until;
        self.carry_out(index);
        self.schedule_tick(index);
        self.announce(index);
    }

    /// Whether its agent answers as a witness.
    pub(super) fn is_serving(&self, index: usize) -> bool {
        let host = &self.nodes[index].host;
        host.agent.is_some() && host.has_key && !self.is_stalled(index)
    }

    pub(super) fn stop_pod(&mut self, index: usize, pod: Pod) {
        // Deleting the pod does not take back a shutdown.
        if self.nodes[index].pod == Pod::ShutsDown {
            return;
        }
        if std::mem::replace(&mut self.nodes[index].pod, pod) == Pod::Runs {
            self.schedule(self.now, Event::Kubelet(index));
        }
    }

    /// Signals the agent, and tells it why as soon as it can ask the API server.
    pub(super) fn tend_pod(&mut self, index: usize) {
        let (node, has_api) = (&self.nodes[index], self.network.is_good_between(index, API));
        let cause = match node.pod {
            _ if !node.is_running => return,
            Pod::Runs => return,
            Pod::Deleted { is_replaced: true } if node.host.agent.is_none() && has_api => {
                return self.start_agent(index);
            }
            Pod::Deleted { .. } => has_api.then_some(StopCause::PodDeleted),
            Pod::ShutsDown if !has_api => Some(StopCause::Unknown),
            Pod::ShutsDown if node.refused == Refused::Everything => Some(StopCause::PodDeleted),
            Pod::ShutsDown => Some(StopCause::Shutdown),
        };
        if let Some(cause) = cause.filter(|_| node.host.agent.is_some()) {
            // The API server can go away between the kubelet's hearing of a deletion and the agent's asking.
            let cause = if self.random.u8(..4) == 0 { StopCause::Unknown } else { cause };
            self.schedule(self.now, self.for_agent(index, AgentEvent::Input(Input::Stop(cause).into())));
        }
        let again = self.now + seconds(1) + self.up_to(1000);
        self.schedule(again, Event::Kubelet(index));
    }

    /// The device stands still meanwhile. So does the clock, unless the machine only sleeps.
    pub(super) fn halt(&mut self, index: usize, length: Duration, clock_stops: bool) {
        let node = &mut self.nodes[index];
        if self.now < node.halted_until {
            return;
        }
        node.halted_until = self.now + length;
        node.stalled_until = node.stalled_until.max(self.now) + length;
        node.host.resets_at = node.host.resets_at.map(|at| at + length);
        if clock_stops {
            // A gate that has closed stays so.
            node.host.gate.iter_mut().filter(|_| node.is_known_closed).for_each(|it| it.deadline = Moment(1));
            node.host.clock.lag += length;
            node.paused_boot = Some(node.boot);
        }
        node.reach.excuse(node.stalled_until);
    }

    pub(super) fn reset(&mut self, index: usize) {
        if self.nodes[index].must_survive {
            self.fail(index, "a healthy node is reset by what FencingReady did not name");
        }
        self.check_reset(index);
        self.nodes[index].resets += 1;
        self.lose_power(index);
    }

    pub(super) fn lose_power(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.host.lose_power();
        (node.is_running, node.pod, node.is_known_closed) = (false, Pod::Runs, false);
        self.all().for_each(|other| self.note_reach(other));
    }
}
