//! What the fence methods talk to: a BMC or a hypervisor, a power strip's HTTP service, and a fence agent's Job.

use std::time::Duration;

use super::api_server::failure;
use super::{Chore, World, names, seconds};
use crate::api::Evidence;
use crate::model::{FenceCall, Moment, Power};
use crate::plan::{Action, Outcome, Step};

const LOCKED: &str = "the machine is locked";
const JOB_RUNS_FOR: Duration = seconds(10);

/// How a device behaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bmc {
    Works,
    /// It cannot be reached, as when it loses power together with its machine.
    Unreachable,
    /// It never answers, so every call times out.
    Hangs,
    /// It accepts a power-off, and does nothing.
    StaysOn,
    /// It reads the power, and can tell that it could not switch it, as with a locked VM.
    CannotSwitch,
    /// It switches the machine, and always says On, as a plug does that reads another outlet.
    SaysOn,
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

/// A fence Job, which runs whether or not an operator is waiting for it.
struct FenceJob {
    call: FenceCall,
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
    pub(super) fn machine_behind(&self, call: &FenceCall) -> usize {
        let node = names::index(&call.node);
        if is_bmc(call) { self.machines[node].devices.bmc_of } else { node }
    }

    /// Whether the operator can tell that the call reaches another machine. If the two share a UUID, it
    /// can only while that machine has a Node.
    pub(super) fn is_known_to_be_anothers(&self, call: &FenceCall) -> bool {
        let target = self.machine_behind(call);
        target != names::index(&call.node) && !self.ledger.nodes[target].deleted.held_at_all_since(Moment(0))
    }

    /// Creates or adopts the Job that the step needs. If the device is going to hang, returns the
    /// step's outcome and how long it takes.
    pub(super) fn begin_fencing(&mut self, action: &Action) -> Option<(Outcome, Duration)> {
        let (Step::Probe(call) | Step::PowerOff(call) | Step::PowerOn(call)) = &action.step else {
            return None;
        };
        if !call.method.abilities().outlives_its_call {
            let timeout = call.method.abilities().connection?.timeout;
            return (*self.behaviour(call) == Bmc::Hangs)
                .then(|| (failure(&format!("no answer in {timeout:?}")), timeout));
        }
        let index = names::index(&call.node);
        let devices = &mut self.machines[index].devices;
        let is_same_attempt = |job: &FenceJob| job.call.silence == call.silence;
        if matches!(action.step, Step::PowerOff(_)) && !devices.job.as_ref().is_some_and(is_same_attempt) {
            devices.job = Some(FenceJob { call: (**call).clone(), created: self.now, succeeded: None });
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
        matches!(&action.step, Step::PowerOff(call) if call.method.abilities().outlives_its_call)
            && self.has_fence_job(names::index(&action.node.name))
    }

    /// Returns `None` for a step that goes to the API server.
    pub(super) fn serve_fencing(&mut self, action: &Action) -> Option<Outcome> {
        let devices = &mut self.machines[names::index(&action.node.name)].devices;
        Some(match &action.step {
            Step::CancelPowerOff => {
                devices.job.take_if(|job| job.call.node_uid == action.node.uid);
                Outcome::Done
            }
            Step::Probe(call) | Step::PowerOff(call) if call.method.evidence().is_self_fence() => {
                self.call_watchdog(&action.step, call)
            }
            Step::Probe(call) if call.method.abilities().only_switches => Outcome::Answered(Power::Untold),
            Step::PowerOff(call) if call.method.abilities().outlives_its_call => {
                match devices.job.take().and_then(|job| job.succeeded) {
                    Some(true) => Outcome::Answered(Power::Off),
                    Some(false) => failure("the fence Job failed"),
                    None => failure("the fence Job was deleted"),
                }
            }
            Step::Probe(call) | Step::PowerOff(call) | Step::PowerOn(call) => {
                self.call_device(&action.step, call)
            }
            _ => return None,
        })
    }

    fn call_device(&mut self, step: &Step, call: &FenceCall) -> Outcome {
        let target = self.machine_behind(call);
        match (step, *self.behaviour(call)) {
            (_, Bmc::Unreachable | Bmc::Hangs) => failure("no route to the BMC"),
            _ if call.method.abilities().verifies_identity
                && self.machines[target].system_uuid != call.system_uuid =>
            {
                failure("the BMC is another machine's")
            }
            (Step::Probe(_), Bmc::SaysOn) => Outcome::Answered(Power::On),
            (Step::Probe(_), Bmc::SaysOff) => Outcome::Answered(Power::Off),
            (Step::Probe(_), Bmc::SaysOffOnce) => {
                *self.behaviour(call) = Bmc::Works;
                Outcome::Answered(Power::Off)
            }
            (Step::Probe(_), Bmc::CannotSwitch)
                if self.machines[target].powered && call.method.abilities().powers_off =>
            {
                Outcome::StuckOn(LOCKED.to_owned())
            }
            (Step::PowerOff(_) | Step::PowerOn(_), Bmc::CannotSwitch) => failure(LOCKED),
            (Step::Probe(_), _) if self.machines[target].powered => Outcome::Answered(Power::On),
            (Step::Probe(_), _) => Outcome::Answered(Power::Off),
            (Step::PowerOff(_), Bmc::StaysOn | Bmc::SaysOff) => Outcome::Answered(Power::Untold),
            (Step::PowerOff(_), _) => {
                let at = self.soon(3000);
                self.plan_chore(at, Chore::SwitchOff { machine: target, boot: self.machines[target].boot });
                self.ledger.nodes[target].ordered_off = true;
                Outcome::Answered(Power::Untold)
            }
            _ => {
                self.power_on(target);
                Outcome::Done
            }
        }
    }

    fn behaviour(&mut self, call: &FenceCall) -> &mut Bmc {
        let target = self.machine_behind(call);
        let devices = &mut self.machines[target].devices;
        if is_bmc(call) { &mut devices.bmc } else { &mut devices.pdu }
    }
}

/// A hypervisor is a virtual machine's BMC.
fn is_bmc(call: &FenceCall) -> bool {
    matches!(call.method.evidence(), Evidence::Redfish | Evidence::Proxmox)
}
