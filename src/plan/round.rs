//! One pass over the nodes in trouble, and all that their decisions ask for.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    NodeReport, Target,
    case::{Case, Decision, Need},
    episode::Episode,
    guard::Guards,
    schedule::{self, Candidate},
    timer::Timer,
    view::View,
};
use crate::model::{Checkpoint, Name, Rank, Uid};

/// Each one is a connection to the API server, so a large outage must not open one per node.
const MAX_POD_WATCHES: usize = 100;
/// To list one node's pods, an API server that cannot use its cache reads every pod in etcd. A
/// hundred such lists at once can bring it down.
const MAX_POD_LISTS: usize = 4;

#[derive(Default)]
pub struct Round {
    pub wanted: Vec<Candidate>,
    pub destructive_allowed: BTreeSet<Uid>,
    pub reports: Vec<NodeReport>,
    /// Nodes of which there is nothing more to say.
    pub forgotten: Vec<Name>,
    pub checkpoints_in_memory: Vec<(Name, Checkpoint)>,
    /// The most important volume of the nodes that are about to be cleared.
    pub imminent: Option<Rank>,
    pub any_may_be_dead: bool,
    needing_pods: BTreeSet<(Need, Name)>,
}

impl Round {
    /// Leaves in `episodes` only those that go on.
    pub fn over(
        troubled: &[Name],
        view: &View,
        episodes: &mut BTreeMap<Uid, Episode>,
        guards: &mut Guards,
        timer: &Timer,
    ) -> Self {
        let mut ended = std::mem::take(episodes);
        let cases = troubled.iter().filter_map(|name| Case::open(view, name, timer));
        let mut cases: Vec<_> =
            cases.map(|case| (ended.remove(&case.node.uid).unwrap_or_default(), case)).collect();
        // Nodes that hold a place keep it, and free places go to the most important pods. Equals take turns.
        cases.sort_by_cached_key(|(episode, case)| {
            (Reverse((case.has_place(episode), case.top_rank())), episode.last_progress())
        });
        for (_, case) in cases.iter().filter(|(episode, case)| case.is_powered_off(episode)) {
            case.policy.inspect(|policy| guards.count_powered_off(policy, &case.node.uid));
        }

        let mut round = Self::default();
        for (mut episode, case) in cases {
            if let Some(decision) = case.decide(&mut episode, guards) {
                round.take_in(decision, &case, &episode, guards);
                episodes.insert(case.node.uid.clone(), episode);
            } else {
                round.forgotten.push(case.node.name.clone());
                ended.insert(case.node.uid.clone(), episode);
            }
        }
        for (node, episode) in ended.into_values().filter_map(|episode| episode.into_loose_end(timer)) {
            let cancel_power_off = Vec::from_iter(episode.cancel_power_off(timer));
            round.wanted.extend(schedule::ready(&node, cancel_power_off, &episode, timer));
            episodes.insert(node.uid, episode);
        }
        round
    }

    /// Lists that are under way get to finish, and the next begin as they do.
    pub fn pods_to_watch(&self, watched: &BTreeSet<Name>, view: &View) -> BTreeSet<Name> {
        let needed = self.needing_pods.iter().take(MAX_POD_WATCHES).map(|(_, node)| node);
        let (listed, mut unlisted): (Vec<_>, Vec<_>) = needed.partition(|node| view.pods.contains_key(*node));
        unlisted.sort_by_key(|node| !watched.contains(*node));
        listed.into_iter().chain(unlisted.into_iter().take(MAX_POD_LISTS)).cloned().collect()
    }

    fn take_in(&mut self, decision: Decision, case: &Case, episode: &Episode, guards: &Guards) {
        let node = Target::new(&case.node.name, &case.node.uid);
        let need = case.need_for_pods(&decision, episode, guards);
        self.any_may_be_dead |= case.may_be_dead();
        self.needing_pods.extend(need.map(|need| (need, node.name.clone())));
        self.imminent = self.imminent.max(case.imminent_rank(decision.status, episode));
        self.destructive_allowed.extend(decision.destructive_allowed.then(|| node.uid.clone()));
        self.reports.extend(case.tracked.is_in_trouble().then(|| case.report(&decision, episode)));
        self.checkpoints_in_memory
            .extend(decision.checkpoint_in_memory.map(|checkpoint| (node.name.clone(), checkpoint)));
        self.wanted.extend(schedule::ready(&node, decision.steps, episode, case.timer));
    }
}
