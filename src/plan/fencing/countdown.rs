//! Turns what a probe of a watchdog has found into the answer that a BMC would give.

use std::{sync::Arc, time::Duration};

use super::Answer;
use crate::{
    model::{FenceCall, Moment, Power, Version},
    plan::CachedNode,
    self_fencing::proof::{Doubt, Quiet},
};

/// A stored order brings the next probe about at once. This is for one that is not stored.
const WITHOUT_ORDER_ASK_AFTER: Duration = Duration::from_secs(5);

pub struct Finding {
    pub shows_life: bool,
    pub quiet: Result<Quiet, Doubt>,
    pub last_heartbeat: Option<Moment>,
    /// Whether the object has the reset order that completes the proof.
    pub has_order: bool,
    pub version: Version,
    pub unheard: Option<Arc<str>>,
}

pub fn record(cached: &mut CachedNode, call: &FenceCall, finding: Finding, now: Moment) {
    let CachedNode { node, fences, .. } = cached;
    let Some(fence) = fences.get_mut(&call.method).filter(|_| node.boot_id == call.boot_id) else { return };
    let Some(began) = fence.probing_since else { return };
    let answer = |result| Answer::given(call, result, now);
    let is_check = call.silence.is_none();
    let mut answer = match finding.quiet {
        Ok(_) if finding.shows_life => answer(Ok(Power::On)),
        Ok(Quiet { resets_by, takes }) => {
            // A kubelet that has renewed its Lease since then shows that the watchdog does not work.
            if resets_by <= began {
                fence.trust.note_off(resets_by, node);
            }
            // A machine that wakes from a pause renews its Lease, and has yet to be reset.
            let off_at =
                finding.last_heartbeat.map_or(resets_by, |heartbeat| resets_by.max(heartbeat + takes));
            if began < off_at {
                Answer { off_at: Some(off_at), ..answer(Ok(Power::Untold)) }
            } else if finding.has_order || is_check {
                answer(Ok(Power::Off))
            } else {
                let (off_at, awaits_order) = (Some(now + WITHOUT_ORDER_ASK_AFTER), Some(finding.version));
                Answer { off_at, awaits_order, ..answer(Ok(Power::Untold)) }
            }
        }
        Err(Doubt::NotArmed(reason, _)) if is_check && reason.is_chosen() => answer(Ok(Power::Untold)),
        // Answer On even if the watchdog is not armed, so that `fallbackAfter` cannot clear a running node.
        Err(doubt) if finding.shows_life && !is_check => {
            Answer { helpless: Some(doubt.to_string()), ..answer(Ok(Power::On)) }
        }
        Err(doubt) => answer(Err(doubt.to_string())),
    };
    if is_check {
        answer.unheard = finding.unheard;
    }
    fences.record_probe(&call.method, answer, node);
}

/// The agent of a boot that its watchdog has proven off has written its status, so that boot runs.
pub fn record_write(cached: &mut CachedNode, now: Moment) {
    let Some(call) = cached.fences.all.iter().find(|it| it.method.only_resets()).map(|it| it.call(cached))
    else {
        return;
    };
    cached.fences.record_probe(&call.method, Answer::given(&call, Ok(Power::On), now), &cached.node);
}
