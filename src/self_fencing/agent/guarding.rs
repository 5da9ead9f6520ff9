//! When the agent starts and stops its mechanism, and hands it the permit.

use super::{Agent, Effect};
use crate::api::Arming;
use crate::model::{Moment, Watchdog};
use crate::self_fencing::mechanism::Mechanism;
use crate::self_fencing::mechanism::gate::{self, RebootCause};
use crate::self_fencing::mechanism::watchdog::{Command, Event, ResetCause};

impl Agent {
    pub(super) fn use_permit(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let (permit, stopping_since) = (&self.permit, self.stopping.as_ref().map(|stopping| stopping.since));
        effects.extend(match &mut self.mechanism {
            Mechanism::Watchdog(watchdog) => watchdog.feed(permit, stopping_since, now).map(Effect::Watchdog),
            Mechanism::Gate(gate) => gate.follow_permit(permit, stopping_since, now).map(Effect::Gate),
        });
    }

    pub(super) fn follow_watchdog(&mut self, event: Event, now: Moment) {
        let Mechanism::Watchdog(watchdog) = &mut self.mechanism else { return };
        match event {
            Event::Opened(device) => {
                watchdog.note_opened(device, now);
                self.writes.has_withdrawn = false;
            }
            Event::Checked(problem) => {
                watchdog.note_closed(problem, self.writes.may_say_armed);
                // A device that runs and cannot be fed leaves only seconds for the withdrawal.
                if watchdog.may_run {
                    self.writes.hurry();
                }
            }
            Event::TimeoutFellShort => self.give_up_shutdown_timeout(),
        }
    }

    pub(super) fn follow_gate(&mut self, event: gate::Event, now: Moment) {
        match event {
            gate::Event::Found(_) if self.mechanism.gate().is_none() => self.mechanism = Mechanism::new(true),
            gate::Event::Failed(_) => self.writes.hurry(),
            _ => {}
        }
        if let Mechanism::Gate(gate) = &mut self.mechanism {
            gate.follow(event, now);
        }
    }

    pub(super) fn is_gate_closed(&self, now: Moment) -> bool {
        self.mechanism.gate().is_some_and(|gate| gate.is_closed(now))
    }

    /// Whether an earlier process may have left the mechanism with the shutdown timeout.
    pub(super) fn may_be_slow(&self, now: Moment) -> bool {
        match &self.mechanism {
            Mechanism::Watchdog(watchdog) => watchdog.is_unattended(),
            Mechanism::Gate(gate) => gate.is_slow(&self.permit, now),
        }
    }

    /// A mechanism gives way to the other kind only once nothing is left of it.
    pub(super) fn change_mechanism_if_asked(&mut self) {
        let is_idle = !self.mechanism.may_run() && !self.mechanism.gate().is_some_and(|it| it.is_attached());
        if is_idle && self.has_other_mechanism_than_asked() {
            self.mechanism = Mechanism::new(self.mechanism.gate().is_none());
        }
    }

    pub(super) fn has_other_mechanism_than_asked(&self) -> bool {
        let spec = self.object.as_ref().map(|it| &it.spec).filter(|it| it.isolation_timeout.is_some());
        spec.is_some_and(|spec| spec.gate.is_some() != self.mechanism.gate().is_some())
    }

    /// The cases in which the operator may have proof, and the node would not hear of an order.
    pub(super) fn reset_if_in_doubt(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let hears_witnesses = self.permit.witness_lists().any(|list| self.can_count_on(list, now));
        let is_of_this_boot = |it: &Watchdog| it.status.boot_id.as_deref() == Some(&*self.identity.boot_id);
        let is_replaced = self.object.as_ref().is_some_and(|it| !is_of_this_boot(it));
        let may_reboot = !self.must_hold_reboot();
        match &mut self.mechanism {
            Mechanism::Watchdog(watchdog) if watchdog.should_have_reset(&self.permit, now) => {
                self.let_watchdog_reset(ResetCause::Slept, now, effects);
            }
            Mechanism::Watchdog(_) => {}
            Mechanism::Gate(gate) => {
                if gate.is_closed(now) && is_replaced {
                    self.reboot_closed(RebootCause::OrderUnknown, effects);
                } else if gate.is_closed(now) && gate.problem.is_some() {
                    self.reboot_closed(RebootCause::Broken, effects);
                } else if gate.is_locked_out(hears_witnesses, now) && may_reboot {
                    self.reboot_closed(RebootCause::LockedOut, effects);
                }
            }
        }
    }

    /// If the mechanism is stopped, all that the agent can do is not to start it.
    pub(super) fn obey_order(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        match self.mechanism {
            Mechanism::Watchdog(_) => self.let_watchdog_reset(ResetCause::Ordered, now, effects),
            Mechanism::Gate(_) => self.reboot_closed(RebootCause::Ordered, effects),
        }
        self.permit.give_up();
    }

    fn let_watchdog_reset(&mut self, cause: ResetCause, now: Moment, effects: &mut Vec<Effect>) {
        if let Mechanism::Watchdog(watchdog) = &self.mechanism
            && watchdog.may_run
            && !self.is_resetting
        {
            self.is_resetting = true;
            effects.extend(watchdog.hasten_reset(&self.permit, now).map(Effect::Watchdog));
            self.save(effects);
            effects.push(Effect::Watchdog(Command::LetReset(cause)));
        }
    }

    /// The writes that the node holds would arrive if its gate opened, so only a reboot may end it.
    pub(super) fn reboot_closed(&mut self, cause: RebootCause, effects: &mut Vec<Effect>) {
        if !self.mechanism.may_run() {
            return;
        }
        let cause = *self.reboot_cause.get_or_insert(cause);
        if !std::mem::replace(&mut self.is_resetting, true) {
            self.save(effects);
        }
        self.close_gate(effects);
        if self.must_hold_reboot() {
            // The wait may be long, and a new device needs a gate too.
            self.take_over_gate(effects);
        } else if let Mechanism::Gate(gate) = &mut self.mechanism {
            effects.extend(gate.reboot(cause).map(Effect::Gate));
        }
    }

    pub(super) fn close_gate(&mut self, effects: &mut Vec<Effect>) {
        if let Mechanism::Gate(gate) = &mut self.mechanism {
            effects.extend(gate.close().map(Effect::Gate));
            self.permit.give_up();
        }
    }

    fn must_hold_reboot(&self) -> bool {
        self.object.as_ref().is_some_and(|it| it.spec.hold_reboot)
    }

    pub(super) fn take_over(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        match &mut self.mechanism {
            Mechanism::Watchdog(it) => effects.extend(it.take_over(&self.permit, now).map(Effect::Watchdog)),
            Mechanism::Gate(_) => self.take_over_gate(effects),
        }
    }

    fn take_over_gate(&mut self, effects: &mut Vec<Effect>) {
        let settings = self.object.as_ref().and_then(|it| it.spec.gate.as_ref());
        if let (Mechanism::Gate(gate), Some(settings)) = (&mut self.mechanism, settings) {
            effects.extend(gate.take_over(&settings.keep_open, &self.permit).map(Effect::Gate));
        }
    }

    pub(super) fn disarm_if_needed(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if let (Some(timeout), Mechanism::Watchdog(watchdog)) =
            (self.isolation_timeout(), &mut self.mechanism)
        {
            watchdog.check_speed(timeout);
        }
        if self.writes.may_say_armed {
            return;
        }
        // A withdrawal holds even if its reason has gone, because it may name no witnesses to get permits from.
        if self.mechanism.may_run() && (self.writes.has_withdrawn || self.arming(now) != Arming::Armed) {
            effects.extend(match &mut self.mechanism {
                Mechanism::Watchdog(watchdog) => Some(Effect::Watchdog(watchdog.disarm())),
                Mechanism::Gate(gate) => gate.remove().map(Effect::Gate),
            });
            self.save(effects);
        }
    }

    /// A mechanism that is not to be armed is checked all the same, so that a fault shows before it matters.
    pub(super) fn arm_or_inspect(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if self.mechanism.may_run() {
            return;
        }
        // A write that is stored after the mechanism has started would withdraw it.
        let is_settled = !self.writes.may_say_armed;
        let may_arm = is_settled
            && !self.writes.is_in_doubt
            && self.permit.is_valid(now)
            && self.hears_witnesses_of_spec(now);
        let (obstacle, spec) = (self.obstacle(now), self.object.as_ref().map(|it| &it.spec));
        let mut arming = Vec::new();
        match &mut self.mechanism {
            Mechanism::Watchdog(watchdog) => match obstacle {
                None if may_arm => arming.extend(watchdog.arm(now).map(Effect::Watchdog)),
                None | Some(Arming::Stopped | Arming::NoMethod | Arming::NoKey) => {}
                Some(_) if is_settled => arming.extend(watchdog.inspect(now).map(Effect::Watchdog)),
                Some(_) => {}
            },
            Mechanism::Gate(gate) => {
                let wanted =
                    spec.and_then(|it| Some((&it.gate.as_ref()?.keep_open, it.witnesses.first()?.address)));
                let commands = match (obstacle, wanted) {
                    (None, Some((ports, witness))) if may_arm => gate.arm(ports, witness, now),
                    (Some(Arming::Observe), Some((ports, witness))) if may_arm => {
                        gate.observe(ports, witness, now)
                    }
                    (None | Some(Arming::Observe), Some(_)) => Vec::new(),
                    // The node is cut off, which is what a gate that counts is there to measure.
                    (Some(Arming::WitnessesSilent), Some(_)) if !self.awaits_witnesses => Vec::new(),
                    _ => Vec::from_iter(gate.give_up()),
                };
                arming.extend(commands.into_iter().map(Effect::Gate));
                self.writes.has_withdrawn &= !gate.may_run;
            }
        }
        if self.mechanism.may_run() {
            self.save(effects);
        }
        effects.append(&mut arming);
    }
}
