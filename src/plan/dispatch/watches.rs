//! Which watches must run. Memory and the API server's load follow from this, so they are as few as will do.
//!
//! | Watched                              | When                                                                 |
//! | ------------------------------------ | -------------------------------------------------------------------- |
//! | Policies, records, Nodes             | Always. So are NodeWatchdogs, if the agents are installed.           |
//! | Node Leases                          | In trouble, under fencing or a short grace period, and in roll calls |
//! | Pods                                 | One watch for each node that may be dead, 100 at most                |
//! | Attachments, volumes and namespaces  | While a node may be dead                                             |
//!
//! A watch that has died in silence is noticed after 24 s. Until then the operator can miss an edit of a policy,
//! or a storm. It cannot miss a node's return, because of the live read.

use std::collections::BTreeSet;

use crate::model::{Lease, Moment};
use crate::plan::assess::due::NotDue;
use crate::plan::recovery::{Decision, Fencing, FencingStage, Hold, ReleaseStage, State, out_of_service};
use crate::plan::{Cache, Limits, WatchSet};

/// Each watch is a connection to the API server, so a large outage must not open one per node.
const MAX_POD_WATCHES: usize = 100;
/// To list one node's pods, an API server that cannot use its cache reads every pod in etcd. A
/// hundred such lists at once can bring it down.
const MAX_POD_LISTS: usize = 4;

/// Why a node needs its pods watched. If there are not enough watches for all, the earlier need wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum WatchNeed {
    Acting,
    /// We expect to act on the node at this moment.
    Preparing(Option<Moment>),
    Retrying,
    Reporting,
}

/// Leases are most of a cluster's traffic, so they are usually watched only from the first trouble.
/// That would lose time if a policy has fencing, or a grace period shorter than a Lease. It would
/// also miss the heartbeat that voids a person's confirmation.
pub fn needs_leases_early(cache: &Cache) -> bool {
    let mut specs = cache.policies.values().map(|policy| &policy.spec);
    specs.any(|it| it.fencing.is_some() || it.grace_period.0 < Lease::USUAL_DURATION)
        || cache
            .nodes
            .existing()
            .any(|it| it.signs.confirmed_since.is_some() && cache.policy_of(it).is_some())
}

/// Sets the watches of pods and storage. They are costly, and of no use while a kubelet keeps renewing.
pub fn adjust(watches: &mut WatchSet, decisions: &[Decision], cache: &Cache, limits: &Limits) {
    let may_die = |it: &&Decision| it.info.may_be_dead() || matches!(it.state, State::Fencing(_));
    let maybe_dead = Vec::from_iter(decisions.iter().filter(|it| !it.has_ended()).filter(may_die));
    // Storage is watched in a storm too, so that a node that gets proof has only its own pods to wait for.
    watches.storage = !maybe_dead.is_empty();

    let needs = maybe_dead.into_iter().filter_map(|it| Some((need(it, limits)?, &it.info.node.name)));
    let nodes = BTreeSet::from_iter(needs).into_iter().take(MAX_POD_WATCHES).map(|(_, node)| node);
    let (listed, mut unlisted): (Vec<_>, Vec<_>) = nodes.partition(|node| cache.pods.contains_key(*node));
    // Lists that are under way get to finish, and the next ones begin as they do.
    unlisted.sort_by_key(|node| !watches.pods_on.contains(*node));
    watches.pods_on = listed.into_iter().chain(unlisted.into_iter().take(MAX_POD_LISTS)).cloned().collect();
}

fn need(decision: &Decision, limits: &Limits) -> Option<WatchNeed> {
    use NotDue::{GracePeriod, StillReady, WatchesKeepBreaking};
    use ReleaseStage::{AwaitingVolumes, Stabilizing, Untainting};
    let &Decision { ref info, ref state, is_active, is_stuck, .. } = decision;
    let in_storm = info.policy.is_some_and(|policy| limits.storms.is_ongoing(policy));
    let preparing = WatchNeed::Preparing(state.until());
    Some(match state {
        // A gate's order waits for the pods, and is given in a storm too.
        State::Waiting(_) | State::Held(Hold::Storm) | State::Fencing(_)
            if !state.is_active() && info.silent_gate().is_some() =>
        {
            preparing
        }
        State::Held(Hold::Storm) => return None,
        // The storm would hold this node when it is due, and its watch would pass to the next of thousands.
        State::Waiting(StillReady | GracePeriod(_) | WatchesKeepBreaking) if in_storm => return None,
        State::Waiting(StillReady | GracePeriod(_) | WatchesKeepBreaking) => preparing,
        State::Held(Hold::ConcurrencyLimit) => preparing,
        State::Fencing(Fencing { stage: FencingStage::ReadingPower, .. }) => preparing,
        State::OutOfService(_) if out_of_service::has_steps_left(info) && !is_stuck => WatchNeed::Acting,
        // While the node says Ready, a pod may yet be bound to it.
        State::OutOfService(_) if info.node.is_ready() => preparing,
        State::OutOfService(_) => WatchNeed::Reporting,
        State::Releasing(it) if it.stage == Stabilizing => preparing,
        State::Releasing(it) if it.stage == Untainting || it.stage == AwaitingVolumes && !is_stuck => {
            WatchNeed::Acting
        }
        _ if state.is_active() && !is_stuck => WatchNeed::Acting,
        _ if is_active => WatchNeed::Retrying,
        _ => WatchNeed::Reporting,
    })
}
