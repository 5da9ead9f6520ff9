//! Notes in the fences what their calls have said. A probe of a self-fence brings back only what the
//! witnesses said, which is turned here into the answer that a BMC would give.

use std::time::Duration;

use super::fencing::proof;
use crate::api::{Arming, Evidence};
use crate::model::{FenceCall, Moment, Name, Now, Power};
use crate::plan::assess::writers;
use crate::plan::cache::watchdogs::{self, News};
use crate::plan::fences::{Answer, FenceTable};
use crate::plan::{Action, Cache, Failure, Heartbeats, NodeInfo, Outcome, Risk, Step, Timer};
use crate::self_fencing::message::Alarm;
use crate::self_fencing::proof::{Doubt, Hearing, Quiet, Sighting};
use crate::self_fencing::rules::ROUND;
use crate::self_fencing::vigil::Vigil;

/// When to probe again if the reset order fails to be stored. A stored order brings the probe about at once.
const WITHOUT_ORDER_ASK_AFTER: Duration = Duration::from_secs(5);
const ALL_AGENTS_DOWN: &str = "If the agents are down, their gates are closed. Start them again, or run \
                               `node-recovery remove-gate` on each node";

pub fn note_start(table: &mut FenceTable, call: &FenceCall, now: Moment) {
    if let Some(fence) = table.by_node.get_mut(&call.node).and_then(|fences| fences.get_mut(&call.method)) {
        (fence.probing_since, fence.needs_check, fence.is_alarmed) = (Some(now), false, false);
    }
}

/// Returns whether the alarm calls for a probe. A witness that the node no longer uses misses it too.
pub fn note_alarm(table: &mut FenceTable, cache: &Cache, Alarm { node, witness }: &Alarm) -> bool {
    let Some((cached, sighting)) = cache.nodes.get(node).zip(cache.watchdogs.get(node)) else { return false };
    let (object, boot_id) = (&sighting.object, &cached.node.boot_id);
    let is_its_own = witness == node || object.status.witnesses.iter().any(|it| *it.node == **witness);
    let is_open = object.is_armed_for(boot_id) && !object.proves_off(boot_id);
    let gate =
        table.by_node.get_mut(node).and_then(|it| it.all.iter_mut().find(|it| it.method.gate().is_some()));
    match gate.filter(|it| is_its_own && is_open && it.vigil.is_none()) {
        Some(gate) => !std::mem::replace(&mut gate.is_alarmed, true),
        None => false,
    }
}

pub fn note_outcome(
    table: &mut FenceTable,
    cache: &mut Cache,
    action: &Action,
    outcome: &Outcome,
    now: Moment,
) {
    if let (Step::Probe(call), Outcome::Heard(hearing)) = (&action.step, outcome) {
        note_hearing(table, cache, call, hearing, now);
    }
    let name = &action.node.name;
    let Some((cached, fences)) = cache.nodes.get(name).zip(table.by_node.get_mut(name)) else { return };
    match (&action.step, outcome) {
        (Step::Probe(call), _) if cached.node.uid == call.node_uid => {
            if let Some(fence) = fences.get_mut(&call.method) {
                fence.probing_since = None;
                // The operator is out of touch, so the network may be away.
                fence.vigil.take_if(|_| !matches!(outcome, Outcome::Heard(_)));
            }
            if let Some(answer) = Answer::of(call, outcome, now) {
                fences.record_probe(&call.method, answer, &cached.node);
            }
        }
        (Step::PowerOff(call), _) if cached.node.uid == call.node_uid => {
            if let Some((fence, answer)) = fences.get_mut(&call.method).zip(Answer::of(call, outcome, now)) {
                fence.record_power_off(answer, &cached.node);
            }
        }
        (Step::WriteWatchdog(write), Outcome::Failed(Failure::Error { message, .. }))
            if write.spec.proven_off =>
        {
            let error = format!("it has run out, but the reset order cannot be stored: {message}");
            fences.self_fences_mut().for_each(|fence| fence.order_error = Some(error.as_str().into()));
        }
        _ => {}
    }
}

/// Takes in what the cache has just learnt of NodeWatchdogs.
pub fn note_news(table: &mut FenceTable, cache: &mut Cache, now: Moment) {
    for news in std::mem::take(&mut cache.watchdog_news) {
        match news {
            News::Written(node) => {
                void_proof_by_watchdog(table, cache, &node, now);
                for fence in table.by_node.get_mut(&node).into_iter().flat_map(|it| it.self_fences_mut()) {
                    fence.is_alarmed |= fence.vigil.take().is_some();
                }
            }
            News::Changed(node) if let Some(fences) = table.by_node.get_mut(&node) => {
                fences.self_fences_mut().for_each(|fence| fence.needs_check = true);
            }
            News::Changed(_) => {}
        }
    }
}

/// An agent that writes its status is running, so the write counts as an answer of On.
fn void_proof_by_watchdog(table: &mut FenceTable, cache: &Cache, node: &Name, now: Moment) {
    let Some((cached, fences)) = cache.nodes.get(node).zip(table.by_node.get_mut(node)) else { return };
    let timer = Timer::new(Now { moment: now, ..Now::default() });
    let (policy, heartbeats) = (cache.policy_of(cached), cache.heartbeats.get(node));
    if cache.heartbeats.is_current
        && let Some(outage) =
            proof::find(cached, fences, policy, heartbeats, None, cache.gaps.watched_since, &timer)
        && outage.proof == Some(Evidence::Watchdog)
        && let Some(fence) = fences.all.iter().find(|fence| fence.is_self_fence())
    {
        let call = fence.call(&cached.node, Some(outage.silence));
        fences.record_probe(&call.method, Answer::given(&call, Ok(Power::On), now), &cached.node);
    }
}

fn note_hearing(table: &mut FenceTable, cache: &mut Cache, call: &FenceCall, hearing: &Hearing, now: Moment) {
    // The hearing is weighed against what was seen of the object before, so the cache is updated after that.
    let first_sighting = Sighting::new(hearing.object.clone(), now);
    let sighting = cache.watchdogs.get(&call.node).map_or(&first_sighting, |it| it);
    let (shows_life, quiet) =
        (sighting.shows_life(hearing, now), sighting.judge(hearing, &call.boot_id, now));
    // The agent has yet to change to the mechanism that the policy now has.
    let is_other_kind = hearing.object.has_gate() != call.method.gate().is_some();
    let starting = || Doubt::NotArmed(Arming::Starting, Arming::Starting.meaning().to_owned());
    let quiet = quiet.and_then(|quiet| if is_other_kind { Err(starting()) } else { Ok(quiet) });
    if cache.watchdogs.contains_key(&call.node) {
        watchdogs::update(cache, hearing.object.clone(), now, false);
        note_news(table, cache, now);
    }

    let node = cache.nodes.get(&call.node).map(|cached| &cached.node);
    let Some(node) = node.filter(|it| it.uid == call.node_uid && it.boot_id == call.boot_id) else { return };
    let Some(fences) = table.by_node.get_mut(&call.node) else { return };
    let Some(fence) = fences.get_mut(&call.method) else { return };
    let Some(began) = fence.probing_since else { return };
    let (is_check, answer) = (call.silence.is_none(), |result| Answer::given(call, result, now));
    let earlier_vigil = fence.vigil.take().map(|it| *it);
    let mut answer = match quiet {
        Ok(_) if hearing.object.is_closed_for_good(&call.boot_id) => answer(Ok(Power::Untold)),
        Ok(quiet) if hearing.object.has_gate() => {
            fence.vigil = Vigil::after(earlier_vigil, hearing, &quiet, began, now).map(Box::new);
            let is_silent = fence.vigil.as_ref().is_some_and(|it| it.silent_from <= now);
            match beyond_the_gate(cache, &call.node) {
                _ if shows_life && !is_silent => answer(Ok(Power::On)),
                Some(risk) if is_silent => answer(Err(format!("{} {}", risk.subject(), risk.explanation()))),
                _ => Answer { off_at: Some(quiet.resets_by.max(now + ROUND)), ..answer(Ok(Power::Untold)) },
            }
        }
        Ok(_) if shows_life => answer(Ok(Power::On)),
        Ok(Quiet { resets_by, takes, .. }) => {
            // A kubelet that has renewed its Lease since then shows that the watchdog does not work.
            if resets_by <= began {
                fence.trust.note_off(resets_by, node);
            }
            // A machine that wakes from a pause renews its Lease, and has yet to be reset.
            let last_heartbeat = cache.heartbeats.get(&call.node).and_then(Heartbeats::last);
            let off_at = last_heartbeat.map_or(resets_by, |heartbeat| resets_by.max(heartbeat + takes));
            if began < off_at {
                Answer { off_at: Some(off_at), ..answer(Ok(Power::Untold)) }
            } else if hearing.object.proves_off(&call.boot_id) || is_check {
                answer(Ok(Power::Off))
            } else {
                let (off_at, awaits_order) =
                    (Some(now + WITHOUT_ORDER_ASK_AFTER), Some(hearing.object.version));
                Answer { off_at, awaits_order, ..answer(Ok(Power::Untold)) }
            }
        }
        Err(Doubt::NotArmed(reason, _)) if is_check && reason.is_chosen() => answer(Ok(Power::Untold)),
        // Answer On even if the watchdog is not armed, so that `fallbackAfter` cannot clear a running node.
        Err(doubt) if shows_life && !is_check => {
            Answer { helpless: Some(doubt.to_string()), ..answer(Ok(Power::On)) }
        }
        Err(doubt @ Doubt::TooFewAnswer(_)) if hearing.object.has_gate() => {
            answer(Err(format!("{doubt}. {ALL_AGENTS_DOWN}")))
        }
        Err(doubt) => answer(Err(doubt.to_string())),
    };
    // A gate's vigil does not wait for every witness.
    if is_check && !call.is_urgent {
        answer.unheard = hearing.unheard.first().cloned();
    }
    fences.record_probe(&call.method, answer, node);
}

fn beyond_the_gate(cache: &Cache, node: &Name) -> Option<Risk> {
    let timer = Timer::new(Now::default());
    writers::beyond_the_gate(&NodeInfo::new(cache, cache.nodes.get(node)?, &timer), |_| false)
}
