//! When is a node proven off?
//!
//! The node must not have renewed its Lease for `probeAfter`, or else have a checkpoint (the annotation that
//! stores a recovery) that was written since it last did. Then one of these must hold:
//!
//! - A trusted fence method has answered Off, and no method before it in the policy disagrees. A self-fence
//!   answers Off once its node has had no permit for long enough (`self_fencing/proof.rs`), and we have
//!   stored an order that resets the node if it was only paused.
//! - The policy lists `cloudShutdownTaint` or `nodeDeleted`, and the Node shows that sign.
//! - A person has confirmed that this boot is over, and every method has been asked.
//! - The checkpoint holds proof that an earlier leader got.
//!
//! A gate is the exception. Its stored order is proof by itself, whatever the Lease or another method says,
//! because the machine is cut off and need not be off. `gate.rs` says when that order is stored.
//!
//! An error, or no answer, is never proof. A later heartbeat or answer of On voids it. Neither a sign on
//! the Node nor a confirmation counts while a method's latest answer is On.
//!
//! A method is not trusted if it has said Off while the node was alive (`fences/trust.rs`), or if its device
//! or the system UUID does not single out this node (`fences/sharing.rs`), or if on the node's provider a
//! running machine can give the same sign (`MethodSettings::doubt_about`).

use super::annotations;
use crate::api::{Evidence, FencingSpec, Method};
use crate::model::{Checkpoint, Moment, Node, Policy, Power, Silence, Watchdog};
use crate::plan::fences::{Fence, Fences};
use crate::plan::node_info::Outage;
use crate::plan::{CachedNode, Heartbeats, NodeInfo, Timer};
use crate::self_fencing::rules::ROUND;

/// Returns `None` until the node has been silent for long enough to look for proof.
pub fn find(
    cached: &CachedNode,
    fences: &Fences,
    policy: Option<&Policy>,
    heartbeats: Option<&Heartbeats>,
    watchdog: Option<&Watchdog>,
    watched_since: Moment,
    timer: &Timer,
) -> Option<Outage> {
    let has_fencing = policy.is_some_and(|policy| policy.spec.fencing.is_some());
    let silence_matters = has_fencing || cached.signs.confirmed_since.is_some() || cached.deleted.is_some();
    let checkpoint = cached.valid_checkpoint(policy, heartbeats);
    let silence = heartbeats.map_or(Silence::default(), |it| it.silence);
    if watchdog.is_some_and(|it| it.is_closed_for_good(&cached.node.boot_id))
        || checkpoint.is_some_and(|it| it.evidence == Some(Evidence::Gate))
    {
        return Some(Outage { silence, proof: Some(Evidence::Gate) });
    }
    if checkpoint.is_none()
        && !(silence_matters && has_been_silent(cached, policy, heartbeats, watched_since, timer))
    {
        return None;
    }

    let last_on = fences.last_on(silence);
    let stored = checkpoint
        .and_then(Checkpoint::proof)
        .filter(|it| last_on.is_none() && !fences.distrusts(*it) && !is_doubtful(*it, &cached.node));
    let last_sign_of_life = heartbeats.and_then(Heartbeats::last).max(last_on);
    let offered = offers(cached, fences, silence).filter(|(_, at)| Some(*at) > last_sign_of_life);
    // A deleted Node frees fewer volumes than any other proof, so it comes last.
    let best = || offered.map(|(evidence, _)| evidence).min_by_key(|it| *it == Evidence::NodeDeleted);
    Some(Outage { silence, proof: stored.or_else(best) })
}

/// Whether the node has sent no heartbeat for `probeAfter`, which has its default if there is no fencing.
pub fn has_been_silent(
    cached: &CachedNode,
    policy: Option<&Policy>,
    heartbeats: Option<&Heartbeats>,
    watched_since: Moment,
    timer: &Timer,
) -> bool {
    let fencing = policy.and_then(|policy| policy.spec.fencing.as_ref());
    let probe_after = fencing.map_or(FencingSpec::USUAL_PROBE_AFTER, |it| it.probe_after).0;
    cached
        .silent_since(heartbeats)
        .is_some_and(|since| timer.has_reached(since.max(watched_since) + probe_after))
}

/// A checkpoint's shutdown taint may be from a release that believed it on every provider.
fn is_doubtful(stored: Evidence, node: &Node) -> bool {
    stored == Evidence::CloudShutdownTaint
        && Method::CloudShutdownTaint.doubt_about(&node.provider_id).is_some()
}

/// For each fence, and then for a person: the moment at which it shows the machine to be off.
fn offers(
    cached: &CachedNode,
    fences: &Fences,
    silence: Silence,
) -> impl Iterator<Item = (Evidence, Moment)> {
    let CachedNode { node, signs, .. } = cached;
    let is_said_to_run = fences.saying_on(silence).is_some();
    let by_fences = fences.all.iter().enumerate().filter_map(move |(index, fence)| {
        let off_at = match fence.method {
            _ if fence.method.abilities().is_passive && (is_said_to_run || !fence.is_trusted()) => None,
            Method::CloudShutdownTaint => signs.shut_down_since,
            Method::NodeDeleted => cached.deleted.and_then(|deleted| deleted.since),
            _ => answered_off_at(fences, index, silence),
        };
        Some((fence.method.evidence(), off_at?))
    });
    // A method that has yet to be asked might say On.
    let all_asked =
        fences.usable().all(|it| it.method.abilities().only_switches || it.asked_in == Some(silence));
    let is_confirmed = node.confirmed_off.as_ref() == Some(&node.boot_id) && all_asked && !is_said_to_run;
    let confirmed = if is_confirmed { signs.confirmed_since } else { None };
    by_fences.chain(confirmed.map(|at| (Evidence::Confirmed, at)))
}

/// When the fence at this index last answered Off, unless one that comes before it says On. An On
/// from before this fence powered the machine off is no disagreement.
fn answered_off_at(fences: &Fences, index: usize, silence: Silence) -> Option<Moment> {
    let fence = fences.all.get(index).filter(|fence| fence.is_trusted())?;
    let off = fence.off.as_ref().filter(|off| off.silence == Some(silence))?;
    let powered_off = fence.power_off_in(silence).is_some();
    let mut earlier = fences.all[..index].iter().filter_map(|earlier| earlier.probe_in(silence));
    let is_disputed = earlier.any(|it| it.result == Ok(Power::On) && !(powered_off && it.at < off.first));
    let is_overruled = !powered_off && is_overruled_reset(fences, fence, silence);
    (!is_disputed && !is_overruled).then_some(off.last)
}

/// Whether the fence is a watchdog that has run out, while an earlier method says On. That is no proof, as
/// the policy prefers that method. Nor do the two disagree, since a machine that has reset is on.
///
/// A machine that was stuck on may be a hibernated VM, which outlives its watchdog. So that answer stands
/// through the method's errors.
pub fn is_overruled_reset(fences: &Fences, fence: &Fence, silence: Silence) -> bool {
    let said = |it: &Fence, power| it.probe_in(silence).is_some_and(|answer| answer.result == Ok(power));
    let mut earlier = fences.all.iter().take_while(|it| it.method != fence.method);
    let says_on = |it: &Fence| said(it, Power::On) || it.stuck_on_in == Some(silence);
    let has_run_out = fence.off.as_ref().is_some_and(|off| off.silence == Some(silence));
    fence.method.abilities().only_resets && has_run_out && earlier.any(says_on)
}

/// When a self-fence that is counting down will give proof, unless the node is heard from. This is only reported.
pub fn expected_at(info: &NodeInfo) -> Option<Moment> {
    let answers = info.fences.usable().filter_map(|fence| fence.probe_in(info.silence()));
    // A countdown that has ended keeps naming the next round, until the order is stored.
    let running = answers.filter(|it| it.awaits_order.is_none() && it.off_at > Some(it.at + ROUND));
    running.filter_map(|answer| answer.off_at).min()
}

/// Whether a method has answered On during this silence, to us or to an earlier leader.
pub fn has_said_on(info: &NodeInfo) -> bool {
    info.fences.last_on(info.latest_silence()).is_some()
        || info.valid_checkpoint().is_some_and(|checkpoint| checkpoint.said_on)
        || annotations::is_seen_on(info)
}
