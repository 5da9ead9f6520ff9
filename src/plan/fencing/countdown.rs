//! Turns what a probe of a watchdog has found into the answer that a BMC would give.

use super::Answer;
use crate::{
    model::{FenceCall, Moment, Power},
    plan::CachedNode,
    watchdog::proof::{Doubt, Quiet},
};

pub struct Finding {
    pub shows_life: bool,
    pub quiet: Result<Quiet, Doubt>,
    pub last_heartbeat: Option<Moment>,
}

pub fn record(cached: &mut CachedNode, call: &FenceCall, finding: Finding, now: Moment) {
    let CachedNode { node, fences, .. } = cached;
    let Some(fence) = fences.get_mut(&call.method).filter(|_| node.boot_id == call.boot_id) else { return };
    let Some(began) = fence.probing_since else { return };
    let answer = |result| Answer::given(call, result, now);
    let is_check = call.silence.is_none();
    let answer = match finding.quiet {
        Ok(_) if finding.shows_life => answer(Ok(Power::On)),
        Ok(Quiet { from, takes }) => {
            // A kubelet that has renewed its Lease since then shows that the watchdog does not work.
            if from + takes <= began {
                fence.trust.note_off(from + takes, node);
            }
            // An agent that the API server refuses may go on feeding, and only its kubelet shows for how long.
            let off_at = finding.last_heartbeat.map_or(from, |heartbeat| heartbeat.max(from)) + takes;
            match off_at <= began {
                true => answer(Ok(Power::Off)),
                false => Answer { off_at: Some(off_at), ..answer(Ok(Power::Untold)) },
            }
        }
        Err(Doubt::NotArmed(reason, _)) if is_check && reason.is_chosen() => answer(Ok(Power::Untold)),
        // That the node runs rules out the fallback, even if the watchdog can do nothing about it.
        Err(doubt) if finding.shows_life && !is_check => {
            Answer { helpless: Some(doubt.to_string()), ..answer(Ok(Power::On)) }
        }
        Err(doubt) => answer(Err(doubt.to_string())),
    };
    fences.record_probe(&call.method, answer, node);
}
