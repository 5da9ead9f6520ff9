//! Turns what a probe of a watchdog has found into the answer that a BMC would give.

use super::Answer;
use crate::{
    model::{FenceCall, Moment, Power},
    plan::CachedNode,
    watchdog::proof::{Doubt, Finding},
};

pub fn record(
    cached: &mut CachedNode,
    call: &FenceCall,
    finding: Result<Finding, Doubt>,
    last_heartbeat: Option<Moment>,
    now: Moment,
) {
    let CachedNode { node, fences, .. } = cached;
    let Some(fence) = fences.get_mut(&call.method).filter(|_| node.boot_id == call.boot_id) else { return };
    let Some(began) = fence.probing_since else { return };
    let mut off_at = None;
    let result = match finding {
        Ok(Finding::Running) => Ok(Power::On),
        Ok(Finding::Quiet { from, takes }) => {
            // A kubelet that has renewed its Lease since then shows that the watchdog does not work.
            if from + takes <= began {
                fence.trust.note_off(from + takes, node);
            }
            // An agent that the API server refuses goes on feeding, and only its kubelet shows for how long.
            let reset_by = last_heartbeat.map_or(from, |heartbeat| heartbeat.max(from)) + takes;
            off_at = Some(reset_by).filter(|at| began < *at);
            Ok(if off_at.is_some() { Power::Untold } else { Power::Off })
        }
        Err(Doubt::NotArmed(reason, _)) if reason.is_chosen() && call.silence.is_none() => Ok(Power::Untold),
        Err(doubt) => Err(doubt.to_string()),
    };
    fences.record_probe(&call.method, Answer { off_at, ..Answer::given(call, result, now) }, node);
}
