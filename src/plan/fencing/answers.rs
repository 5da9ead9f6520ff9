//! Notes in the fences what their calls have said. A probe of a self-fence brings back only what the
//! witnesses said, which is turned here into the answer that a BMC would give.

use std::time::Duration;

use super::proof;
use crate::api::Evidence;
use crate::model::{FenceCall, Moment, Name, Now, Power};
use crate::plan::cache::watchdogs::{self, News};
use crate::plan::fences::{Answer, FenceTable};
use crate::plan::{Action, Cache, Failure, Heartbeats, Outcome, Step, Timer};
use crate::self_fencing::proof::{Doubt, Hearing, Quiet, Sighting};

/// When to probe again if the reset order fails to be stored. A stored order brings the probe about at once.
const WITHOUT_ORDER_ASK_AFTER: Duration = Duration::from_secs(5);

pub fn note_start(table: &mut FenceTable, call: &FenceCall, now: Moment) {
    if let Some(fence) = table.by_node.get_mut(&call.node).and_then(|fences| fences.get_mut(&call.method)) {
        (fence.probing_since, fence.needs_check) = (Some(now), false);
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
            News::Written(node) => void_proof_by_self_fence(table, cache, &node, now),
            News::Changed(node) if let Some(fences) = table.by_node.get_mut(&node) => {
                fences.self_fences_mut().for_each(|fence| fence.needs_check = true);
            }
            News::Changed(_) => {}
        }
    }
}

/// An agent that writes its status is running, so the write counts as an answer of On.
fn void_proof_by_self_fence(table: &mut FenceTable, cache: &Cache, node: &Name, now: Moment) {
    let Some((cached, fences)) = cache.nodes.get(node).zip(table.by_node.get_mut(node)) else { return };
    let timer = Timer::new(Now { moment: now, ..Now::default() });
    let (policy, heartbeats) = (cache.policy_of(cached), cache.heartbeats.get(node));
    if cache.heartbeats.is_current
        && let Some(outage) =
            proof::find(cached, fences, policy, heartbeats, cache.gaps.watched_since, &timer)
        && outage.proof.is_some_and(Evidence::is_self_fence)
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
    let mut answer = match quiet {
        Ok(_) if shows_life => answer(Ok(Power::On)),
        Ok(Quiet { resets_by, takes }) => {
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
        Err(doubt) => answer(Err(doubt.to_string())),
    };
    if is_check {
        answer.unheard = hearing.unheard.first().cloned();
    }
    fences.record_probe(&call.method, answer, node);
}
