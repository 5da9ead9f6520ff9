//! What the fence methods talk to: a BMC, a power strip's HTTP service, and a fence agent's Job.

use std::time::Duration;

use super::{Chore, World, api_server::failure, machine, seconds};
use crate::{
    api::{Evidence, Method},
    model::{FenceCall, Moment, Power},
    plan::{Action, Outcome, Step},
};

const CALL_DEADLINE: Duration = seconds(10);
const JOB_RUNS_FOR: Duration = seconds(10);

/// How a device behaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bmc {
    Works,
    /// It shares the machine's power supply, or has none.
    Unreachable,
    /// It never answers, so every call times out.
    Hangs,
    /// It accepts a power-off, and does nothing.
    StaysOn,
    /// It says Off whatever the machine does, and switches nothing.
    SaysOff,
    /// It says Off once, as after its own restart, and works from then on.
    SaysOffOnce,
}

pub struct Devices {
    pub bmc: Bmc,
    pub pdu: Bmc,
    pub agent: Bmc,
    /// The machine whose BMC answers at this node's address.
    pub bmc_of: usize,
    job: Option<FenceJob>,
    /// When each fence Job was made.
    pub jobs_made: Vec<Moment>,
}

/// It runs whether or not an operator waits for it.
struct FenceJob {
    device: FenceCall,
    created: Moment,
    succeeded: Option<bool>,
}

impl Devices {
    pub fn of(machine: usize) -> Self {
        let works = Bmc::Works;
        Self { bmc: works, pdu: works, agent: works, bmc_of: machine, job: None, jobs_made: Vec::new() }
    }

    pub(super) fn has_a_liar(&self) -> bool {
        [self.bmc, self.pdu, self.agent].iter().any(|it| matches!(it, Bmc::SaysOff | Bmc::SaysOffOnce))
    }

    pub(super) fn repair(&mut self, machine: usize) {
        (self.bmc, self.pdu, self.agent, self.bmc_of) = (Bmc::Works, Bmc::Works, Bmc::Works, machine);
    }
}

impl World {
    pub fn has_fence_job(&self, node: usize) -> bool {
        self.machines[node].devices.job.as_ref().is_some_and(|job| job.succeeded.is_none())
    }

    /// The machine that a call for this node reaches.
    pub(super) fn machine_behind(&self, device: &FenceCall) -> usize {
        let node = machine::index(&device.node);
        if device.method.evidence() == Evidence::Redfish { self.machines[node].devices.bmc_of } else { node }
    }

    /// A machine with the same UUID can be found out only while it has a Node.
    pub(super) fn is_known_to_be_anothers(&self, device: &FenceCall) -> bool {
        let target = self.machine_behind(device);
        target != machine::index(&device.node)
            && !self.ledger.nodes[target].deleted.held_at_all_since(Moment(0))
    }

    /// Makes or adopts the Job that the step needs. Returns the step's outcome and how long it
    /// takes, if its device is going to hang.
    pub(super) fn begin_fencing(&mut self, action: &Action) -> Option<(Outcome, Duration)> {
        let (Step::Probe(device) | Step::PowerOff(device) | Step::PowerOn(device)) = &action.step else {
            return None;
        };
        if !device.method.outlives_its_call() {
            let hangs = *self.behaviour(device) == Bmc::Hangs;
            return hangs.then(|| (failure("no answer in 10s"), CALL_DEADLINE));
        }
        let index = machine::index(&device.node);
        let devices = &mut self.machines[index].devices;
        let is_same_attempt = |job: &FenceJob| job.device.silence == device.silence;
        if matches!(action.step, Step::PowerOff(_)) && !devices.job.as_ref().is_some_and(is_same_attempt) {
            devices.job = Some(FenceJob { device: (**device).clone(), created: self.now, succeeded: None });
            devices.jobs_made.push(self.now);
            self.plan_chore(self.now + JOB_RUNS_FOR, Chore::EndFenceJob(index, self.now));
        }
        None
    }

    pub(super) fn end_fence_job(&mut self, index: usize, created: Moment) {
        let devices = &mut self.machines[index].devices;
        if let Some(job) = devices.job.as_mut().filter(|job| job.created == created) {
            job.succeeded = Some(matches!(devices.agent, Bmc::Works | Bmc::SaysOff));
            if devices.agent == Bmc::Works {
                self.ledger.nodes[index].ordered_off = true;
                self.switch_off(index);
            }
        }
    }

    /// Whether the step's call would still be waiting for its Job.
    pub(super) fn awaits_fence_job(&self, action: &Action) -> bool {
        matches!(&action.step, Step::PowerOff(device) if device.method.outlives_its_call())
            && self.has_fence_job(machine::index(&action.node.name))
    }

    /// `None` for a step that is the API server's.
    pub(super) fn serve_fencing(&mut self, action: &Action) -> Option<Outcome> {
        let devices = &mut self.machines[machine::index(&action.node.name)].devices;
        Some(match &action.step {
            Step::CancelPowerOff => {
                devices.job.take_if(|job| job.device.node_uid == action.node.uid);
                Outcome::Done
            }
            Step::Probe(device) if !device.method.reads_power() => Outcome::Answered(Power::Untold),
            Step::PowerOff(device) if device.method.outlives_its_call() => {
                match devices.job.take().and_then(|job| job.succeeded) {
                    Some(true) => Outcome::Answered(Power::Off),
                    Some(false) => failure("the fence Job failed"),
                    None => failure("the fence Job was deleted"),
                }
            }
            Step::Probe(device) | Step::PowerOff(device) | Step::PowerOn(device) => {
                self.call_device(&action.step, device)
            }
            _ => return None,
        })
    }

    fn call_device(&mut self, step: &Step, device: &FenceCall) -> Outcome {
        let target = self.machine_behind(device);
        let verifies = matches!(&device.method, Method::Redfish(spec) if spec.verify_identity);
        match (step, *self.behaviour(device)) {
            (_, Bmc::Unreachable | Bmc::Hangs) => failure("no route to the BMC"),
            _ if verifies && self.machines[target].system_uuid != device.system_uuid => {
                failure("the BMC is another machine's")
            }
            (Step::Probe(_), Bmc::SaysOff) => Outcome::Answered(Power::Off),
            (Step::Probe(_), Bmc::SaysOffOnce) => {
                *self.behaviour(device) = Bmc::Works;
                Outcome::Answered(Power::Off)
            }
            (Step::Probe(_), _) if self.machines[target].powered => Outcome::Answered(Power::On),
            (Step::Probe(_), _) => Outcome::Answered(Power::Off),
            (Step::PowerOff(_), Bmc::StaysOn | Bmc::SaysOff) => Outcome::Answered(Power::Untold),
            (Step::PowerOff(_), _) => {
                let at = self.soon(3000);
                self.plan_chore(at, Chore::SwitchOff(target));
                self.ledger.nodes[target].ordered_off = true;
                Outcome::Answered(Power::Untold)
            }
            _ => {
                self.power_on(target);
                Outcome::Done
            }
        }
    }

    fn behaviour(&mut self, device: &FenceCall) -> &mut Bmc {
        let target = self.machine_behind(device);
        let devices = &mut self.machines[target].devices;
        if device.method.evidence() == Evidence::Redfish { &mut devices.bmc } else { &mut devices.pdu }
    }
}
