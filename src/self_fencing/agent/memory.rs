//! What the agent keeps on its node, so that its next process in this boot needs no API server.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Agent, Effect, Identity};
use crate::model::{Moment, Watchdog};
use crate::self_fencing::mechanism::Mechanism;
use crate::self_fencing::mechanism::gate::RebootCause;
use crate::self_fencing::permit::{Permit, Terms};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    object: Option<Watchdog>,
    key_id: Option<Arc<str>>,
    terms: Vec<Terms>,
    may_say_armed: bool,
    device_may_run: bool,
    is_resetting: bool,
    #[serde(default)]
    has_gate: bool,
    reboot_cause: Option<RebootCause>,
}

impl Agent {
    /// Goes on where an earlier process of this boot ended.
    pub fn resume(identity: Identity, memory: Memory, now: Moment) -> Self {
        let mut agent = Self::new(identity, now);
        agent.mechanism = Mechanism::new(memory.has_gate);
        if let Some(object) = memory.object {
            agent.take_object(object, now);
        }
        agent.key_id = memory.key_id;
        agent.permit = Permit::under(memory.terms);
        if memory.device_may_run {
            agent.mechanism.assume_running();
        }
        (agent.is_resetting, agent.reboot_cause) = (memory.is_resetting, memory.reboot_cause);
        agent.writes.may_say_armed = memory.may_say_armed;
        // A write before the device is open would withdraw, so the witnesses get a moment to answer first.
        agent.writes.pause(now);
        agent
    }

    pub(super) fn save(&self, effects: &mut Vec<Effect>) {
        effects.push(Effect::Save(Some(Box::new(Memory {
            object: self.object.clone(),
            key_id: self.key_id.clone(),
            terms: self.permit.terms().to_vec(),
            may_say_armed: self.writes.may_say_armed,
            device_may_run: self.mechanism.may_run(),
            has_gate: self.mechanism.gate().is_some(),
            is_resetting: self.is_resetting,
            reboot_cause: self.reboot_cause,
        }))));
    }
}
