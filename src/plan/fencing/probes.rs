//! When to probe a machine's power: at once when its node falls silent, and now and then as a check.

use std::time::Duration;

use super::{proof, trigger};
use crate::api::Evidence;
use crate::model::{Moment, Power, Silence, Uid};
use crate::plan::fences::{Answer, Fence, Fences, PowerOffState};
use crate::plan::{Action, NodeInfo, Step, Target, Timer};

const WHILE_POWERING_OFF: Duration = Duration::from_secs(1);
const WHILE_GATE_CLOSES: Duration = Duration::from_secs(2);
const BETWEEN_ALARMS: Duration = Duration::from_millis(250);
const WHILE_SILENT: Duration = Duration::from_secs(5);
const WHILE_FAILING: Duration = Duration::from_secs(15);
const WHILE_HEALTHY: Duration = Duration::from_secs(30 * 60);
/// Checks of healthy nodes fall due together, so that a large cluster does not need a plan for each.
const CHECK_BATCH_MILLIS: i64 = 5000;
/// A probe that has taken this long may be hanging, and no longer keeps others waiting.
const PROBE_HANGS_AFTER: Duration = Duration::from_secs(1);
const MAX_PROMPT: usize = 256;
/// This limit counts the probes that hang too.
const MAX_UNDER_WAY: usize = 1024;
/// A method that failed the last time must leave most of the room to the others.
const MAX_UNDER_WAY_FOR_A_RETRY: usize = 256;
/// A probe of a watchdog reads from the API server, whose own trouble may be why so many nodes are silent.
const MAX_WATCHDOGS_UNDER_WAY: usize = 64;
const MAX_ROUTINE_PER_SECOND: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Occasion {
    /// A recovery waits for this answer.
    Awaited,
    /// The node is silent, and the fence has answered once already.
    StillSilent,
    /// No recovery depends on the fence at present.
    Check,
}

/// Spaces out the probes that no recovery waits for. Methods that fail have an allowance of their
/// own, so that they delay none that works.
#[derive(Default)]
pub struct Probes {
    working: Allowance,
    failing: Allowance,
}

#[derive(Default)]
struct Allowance {
    second_began: Moment,
    taken: usize,
}

impl Probes {
    /// Returns the probes to start now. `needs_proof` says whether a node's recovery still needs proof.
    pub fn start(
        &mut self,
        nodes: &[NodeInfo],
        needs_proof: impl Fn(&Uid) -> bool,
        timer: &Timer,
    ) -> Vec<Action> {
        let (mut under_way, mut due, mut watchdogs_under_way) = (Vec::new(), Vec::new(), 0);
        for info in nodes {
            let awaited = silence_to_ask_about(info)
                .filter(|_| needs_proof(&info.node.uid) || info.request().is_some());
            let is_wanted_live = info.outage.is_none() && trigger::of(info, None).is_some();
            // Methods are asked in order. This is `None` once an earlier one may still bring proof.
            let mut in_turn = awaited;
            // A distrusted method is still checked while its node is alive, so that it can earn its trust back.
            let is_worth_asking = |it: &&Fence| {
                !it.method.abilities().is_passive
                    && (it.is_trusted() || it.shared.is_none() && it.doubt.is_none() && info.outage.is_none())
            };
            for fence in info.fences.all.iter().filter(is_worth_asking) {
                let awaits_off =
                    |it: &Silence| fence.power_off_state(*it, timer) == PowerOffState::AwaitingOff;
                let silence = in_turn.or(awaited.filter(awaits_off));
                // The node's witnesses must keep hearing of the order, as they forget it when they restart.
                let relays_order = fence.is_self_fence() && info.proof().is_some_and(Evidence::is_self_fence);
                let is_awaited_live = is_wanted_live && !trigger::has_fresh_answer(info, fence);
                let (occasion, at) = next_probe_of_gate(fence, timer)
                    .unwrap_or_else(|| next_probe(fence, silence, relays_order, is_awaited_live, timer));
                under_way.extend(fence.probing_since);
                watchdogs_under_way += usize::from(fence.is_self_fence() && fence.probing_since.is_some());
                if fence.probing_since.is_none() && timer.has_reached(at) {
                    let is_retry = occasion != Occasion::Awaited && is_failing(fence);
                    due.push(((is_retry, occasion, at), info, fence));
                }
                in_turn = in_turn.filter(|silence| has_nothing_to_offer(info.fences, fence, *silence));
            }
        }
        if due.is_empty() {
            return Vec::new();
        }

        due.sort_by_key(|(order, ..)| *order);
        let prompt = under_way.iter().filter(|since| timer.is_before(**since + PROBE_HANGS_AFTER)).count();
        let mut probes = Vec::new();
        for ((is_retry, occasion, _), info, fence) in due {
            let (limit, allowance) = match is_retry {
                true => (MAX_UNDER_WAY_FOR_A_RETRY, &mut self.failing),
                false => (MAX_UNDER_WAY, &mut self.working),
            };
            if prompt + probes.len() >= MAX_PROMPT || under_way.len() + probes.len() >= limit {
                timer.wake_at(timer.now() + PROBE_HANGS_AFTER);
                break;
            }
            let has_room = !fence.is_self_fence() || watchdogs_under_way < MAX_WATCHDOGS_UNDER_WAY;
            if has_room && (occasion == Occasion::Awaited || allowance.take_one(timer)) {
                watchdogs_under_way += usize::from(fence.is_self_fence());
                let node = Target::new(&info.node.name, &info.node.uid);
                probes.push(Action {
                    node,
                    step: Step::Probe(fence.call(info.node, silence_to_ask_about(info))),
                });
            }
        }
        probes
    }
}

impl Allowance {
    /// Returns false if this second's allowance is used up.
    fn take_one(&mut self, timer: &Timer) -> bool {
        if self.taken >= MAX_ROUTINE_PER_SECOND && timer.is_before(self.second_began + Duration::from_secs(1))
        {
            return false;
        }
        if self.taken == 0 || self.taken >= MAX_ROUTINE_PER_SECOND {
            (self.second_began, self.taken) = (timer.now(), 0);
        }
        self.taken += 1;
        true
    }
}

/// Behind a gate that is closed for good, it no longer matters whether the machine is on.
fn silence_to_ask_about(info: &NodeInfo) -> Option<Silence> {
    info.silence().filter(|_| info.proof() != Some(Evidence::Gate))
}

/// A gate whose witnesses miss the node is probed whatever its place among the methods.
fn next_probe_of_gate(fence: &Fence, timer: &Timer) -> Option<(Occasion, Moment)> {
    let last = fence.last_probe.as_ref().map_or(Moment(i64::MIN), |answer| answer.at);
    let at = match &fence.vigil {
        Some(_) if fence.needs_check => timer.now(),
        Some(vigil) if vigil.order_on.is_none() => vigil.ends_at().min(last + WHILE_GATE_CLOSES),
        Some(_) => last + WHILE_GATE_CLOSES,
        None if fence.is_alarmed => last + BETWEEN_ALARMS,
        None => return None,
    };
    Some((Occasion::Awaited, at))
}

fn is_failing(fence: &Fence) -> bool {
    !fence.is_trusted()
        || fence
            .last_probe
            .as_ref()
            .is_some_and(|answer| answer.problem().is_some() || answer.unheard.is_some())
}

fn next_probe(
    fence: &Fence,
    silence: Option<Silence>,
    relays_order: bool,
    is_awaited_live: bool,
    timer: &Timer,
) -> (Occasion, Moment) {
    let at_once = Moment(i64::MIN);
    let Some(silence) = silence else {
        if let Some(answer) = &fence.last_probe
            && is_stopping_live_boot(fence, timer)
        {
            return (Occasion::Awaited, answer.at + WHILE_POWERING_OFF);
        }
        if is_awaited_live {
            return (Occasion::Awaited, at_once);
        }
        let batched = |due: Moment| Moment(due.0 - due.0 % CHECK_BATCH_MILLIS);
        let every = if is_failing(fence) || relays_order { WHILE_FAILING } else { WHILE_HEALTHY };
        let due = |answer: &Answer| if fence.needs_check { answer.at } else { batched(answer.at + every) };
        return (Occasion::Check, fence.last_probe.as_ref().map_or(at_once, due));
    };
    match (fence.probe_in(silence), fence.power_off_state(silence, timer)) {
        (None, _) => (Occasion::Awaited, at_once),
        (Some(Answer { awaits_order: Some(_), .. }), _) if fence.needs_check => (Occasion::Awaited, at_once),
        (Some(answer), PowerOffState::AwaitingOff) if answer.result != Ok(Power::Off) => {
            (Occasion::Awaited, answer.at + WHILE_POWERING_OFF)
        }
        (Some(Answer { at, off_at: Some(off_at), .. }), _) if *off_at <= *at + WHILE_SILENT => {
            (Occasion::Awaited, *off_at)
        }
        (Some(answer), _) => (Occasion::StillSilent, answer.at + WHILE_SILENT),
    }
}

/// A method that says Off under a live kubelet is caught this way, before it could give proof.
fn is_stopping_live_boot(fence: &Fence, timer: &Timer) -> bool {
    let reads_power = !fence.is_self_fence() && !fence.method.abilities().only_switches;
    reads_power && fence.power_off_state(None, timer) == PowerOffState::AwaitingOff
}

/// Whether it is the next fence's turn: this one can bring no proof, or has found the machine on. The others
/// may then know more about it.
fn has_nothing_to_offer(fences: &Fences, fence: &Fence, silence: Silence) -> bool {
    match fence.probe_in(silence).map(|answer| &answer.result) {
        None => false,
        Some(Ok(Power::Off)) => proof::is_overruled_reset(fences, fence, silence),
        Some(Ok(Power::On | Power::Untold) | Err(_)) => true,
    }
}
