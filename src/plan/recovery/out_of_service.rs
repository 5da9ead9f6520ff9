//! The OutOfService state: the node is cleared, and stays tainted until it returns.

use super::{Recovery, Verdict, Work, clearing, fencing};
use crate::api::Evidence;
use crate::model::Effect;
use crate::plan::fencing::undo;
use crate::plan::{Limits, NodeInfo, Step};

pub fn step(
    info: &NodeInfo,
    verdict: &Verdict,
    work: &Work,
    recovery: &Recovery,
    limits: &Limits,
) -> Option<Step> {
    match *verdict {
        // The NoExecute taint goes on if the policy asks for it. Then a machine that is proven off may be powered on.
        Verdict::Dead(dead) => {
            let may_power_on = clearing::taint_stands(info) && dead.evidence != Evidence::Assumed;
            let power_on = || if may_power_on { undo::power_on(info, &recovery.attempts) } else { None };
            clearing::patch_node(info, dead, true, work).or_else(power_on)
        }
        // The proof is gone. Nothing is stranded, so this never powers off: it only stores what the methods say.
        Verdict::NeedsProof(it) => {
            fencing::step(info, &fencing::state(info, it, work, recovery, limits), &recovery.attempts)
        }
        Verdict::NotDue(_) | Verdict::Held(_) => None,
    }
}

/// Whether the NoExecute taint or the power-on is still to come.
pub fn has_steps_left(info: &NodeInfo) -> bool {
    let checkpoint = info.node.checkpoint();
    let wants_no_execute = info.policy.is_some_and(|it| it.spec.taint.add_no_execute)
        && !checkpoint.is_some_and(|it| it.no_execute_withdrawn);
    wants_no_execute && !info.node.has_our_taint(Effect::NoExecute)
        || checkpoint.and_then(|it| it.power_off).is_some_and(|intent| intent.then_on)
}
