//! When do we go on without proof?
//!
//! Only if the policy sets `fencing.fallbackAfter`, which counts from the moment at which the node
//! is due. Every method must have been asked, none may have answered On, and no power-off may be
//! left to try.

use super::{proof, undo};
use crate::api::{Evidence, GoDuration};
use crate::model::Moment;
use crate::plan::fences::Fences;
use crate::plan::{Attempts, NodeInfo, StepKind};

pub enum Fallback {
    Now,
    /// Holds the time of the fallback, if one is pending.
    NotNow(Option<Moment>),
}

/// `after` is `None` if the policy has no fallback, or the node has a pod that requires proof.
pub fn check(
    info: &NodeInfo,
    after: Option<GoDuration>,
    due: Option<Moment>,
    attempts: &Attempts,
) -> Fallback {
    let fences = info.fences;
    let may_apply = !proof::has_said_on(info) && can_all_be_asked(fences);
    let (true, Some(after)) = (may_apply, after) else { return Fallback::NotNow(None) };
    let at = due.map(|due| due + after.0);
    // An earlier leader may have fallen back already.
    let has_begun = info.valid_checkpoint().is_some_and(|it| it.evidence == Some(Evidence::Assumed));
    let is_time =
        has_begun || at.is_some_and(|at| info.timer.has_reached(at)) && !may_yet_power_off(info, attempts);
    let all_asked = |silence| fences.usable().all(|fence| fence.asked_in == Some(silence));
    if is_time && info.silence().is_some_and(all_asked) {
        Fallback::Now
    } else {
        Fallback::NotNow(at.filter(|at| info.timer.is_before(*at)))
    }
}

/// A method that is in doubt is not asked, so nobody knows whether it would say On.
pub fn can_all_be_asked(fences: &Fences) -> bool {
    fences.all.iter().all(|fence| fence.is_trusted() || fence.method.abilities().is_passive)
}

/// Whether a power-off or a countdown is under way, or a method that might manage one has yet to fail.
fn may_yet_power_off(info: &NodeInfo, attempts: &Attempts) -> bool {
    let is_untried = |silence| {
        info.fences.usable().any(|it| it.might_still_power_off(silence) || it.is_counting_down(silence))
    };
    attempts.is_under_way(StepKind::PowerOff)
        || undo::job_may_be_running(info, attempts)
        || info.silence().is_some_and(is_untried)
}
