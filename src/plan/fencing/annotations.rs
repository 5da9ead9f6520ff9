//! The facts about fencing that have Node annotations of their own, because they matter before
//! there is a checkpoint. A restarted operator believes them, so they must be kept true.

use std::time::Duration;

use super::drill;
use crate::api::keys;
use crate::model::{FenceRequest, Name, Purpose, RequestEnd, Restraint, Silence};
use crate::plan::{NodeInfo, Step};

/// A node that we powered on, and that is fenced again within this time, stays off.
const FENCED_RECENTLY: Duration = Duration::from_secs(3600);

/// The next change to make, if any.
pub fn next_write(info: &NodeInfo) -> Option<Step> {
    let NodeInfo { node, cached, fences, .. } = info;
    // A pause or an exclusion can end at any moment, and the annotations must be true then.
    let may_end = |restraint| matches!(restraint, Restraint::Excluded | Restraint::Suspended);
    let is_enforcing = info.policy.is_some_and(|policy| policy.restraints(node).all(may_end));
    let write = |key, value| Some(Step::Annotate(key, value, node.version));
    if let Some(value) = fences.all.iter().find_map(|it| it.trust.changed_annotation(&it.method, node)) {
        return write(keys::DISTRUSTED, value);
    }
    // A drill that has lost its method is over. Proof ends a request too, in the patch that stores the proof.
    let is_over = |request: &FenceRequest| {
        info.standing_request().is_none()
            || request.purpose == Purpose::Drill
                && (drill::requested_fence(info).is_none() || drill::is_given_up(info))
    };
    if let Some(request) = &node.request
        && is_over(request)
    {
        return Some(Step::EndRequest(request.end(), node.version));
    }
    // A kubelet that has removed the annotation could otherwise put it back later.
    if node.request.is_none() && node.labels.get(keys::FENCE_SEAL).is_some() {
        return Some(Step::EndRequest(RequestEnd { uncordons: false }, node.version));
    }
    let is_confirmation_void = node.confirmed_off.is_some() && cached.signs.confirmed_since.is_none();
    if is_confirmation_void && is_enforcing {
        return write(keys::CONFIRMED_OFF, None);
    }

    // The answer is stored under any fencing, because an edit of the policy can bring in the timer later.
    let silence = info.latest_silence();
    if is_enforcing && fences.last_on(silence).is_some() && !is_seen_on(info) {
        return write(keys::SEEN_ON, Some(name_of(silence)));
    }
    if info.outage.is_none() && node.seen_on.is_some() && !is_seen_on(info) {
        return write(keys::SEEN_ON, None);
    }
    cached.signs.fenced_since.filter(|since| info.timer.has_reached(*since + FENCED_RECENTLY))?;
    write(keys::FENCED, None)
}

/// Whether the Node says that a method has answered On, and no heartbeat is known to have followed.
pub fn is_seen_on(info: &NodeInfo) -> bool {
    let is_current = |seen: &Name| info.heartbeats.is_none_or(|it| name_of(it.silence) == *seen);
    info.node.seen_on.as_ref().is_some_and(is_current)
}

fn name_of(silence: Silence) -> Name {
    silence.0.map_or_else(|| "never".into(), |renew_time| renew_time.0.to_string().into())
}
