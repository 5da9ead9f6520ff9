//! The planner's picture of the cluster, with the time at which each thing was seen to change.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
    time::Duration,
};

use super::{
    pulse::{Pulse, has_lived_since},
    readings::{Readings, SWITCH_TIME},
    sight::{ShortGap, Sight},
    taint_removals::TaintRemovals,
    timer::Timer,
};
use crate::{
    api::{Evidence, Mode},
    model::{
        Attachment, Checkpoint, CheckpointState, Labels, Moment, Name, Node, Pod, Policy, Readiness, Silence,
        Uid, Volume,
    },
};

/// How long a new node may take to become Ready before it counts as in trouble. If it dies
/// meanwhile, Kubernetes turns Ready to Unknown, which ends that at once.
const JOIN_TIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct View {
    pub policies: Table<Name, Policy>,
    pub nodes: Table<Name, Tracked>,
    pub pulses: Table<Name, Pulse>,
    /// Only for the nodes whose pods are being watched.
    pub pods: BTreeMap<Name, BTreeMap<Uid, Pod>>,
    /// By node, then by name.
    pub attachments: Table<(Name, Name), Attachment>,
    /// By the claim that each is bound to.
    pub volumes: Table<Name, Volume>,
    pub namespaces: Table<Name, Labels>,
    pub sight: Sight,
    /// A node has come or gone, or its system UUID has changed, since we last looked for shared ones.
    pub machines_changed: bool,
}

/// The objects of one kind, and whether a watch is following them.
pub struct Table<K, V> {
    items: BTreeMap<K, V>,
    pub is_current: bool,
}

/// A node, and its history as far as we have witnessed it.
pub struct Tracked {
    pub node: Node,
    /// The Node object is gone, but its pods and attachments may not be.
    pub deleted: bool,
    /// Since when Ready has had its present value.
    pub readiness_since: Moment,
    /// When we saw it register, while it is still starting.
    joining_since: Option<Moment>,
    /// The last event after which the node is owed a whole grace period.
    pub grace_from: Option<Moment>,
    pub eviction_clock: Option<EvictionClock>,
    /// The one before, and when its taint went. What it had queued by then is still sent.
    pub stopped_eviction_clock: Option<(EvictionClock, Moment)>,
    /// The policy that governs it.
    pub governor: Option<Name>,
    /// Whose rules it was last planned under; the outer `None` is before the first plan.
    pub regime: Option<Option<(Uid, Mode)>>,
    /// Since when each sign has been on the Node. Life takes the first two back.
    pub confirmed_since: Option<Moment>,
    pub shut_down_since: Option<Moment>,
    pub fenced_since: Option<Moment>,
    pub deleted_since: Option<Moment>,
    /// Deleting a Node silences even a healthy kubelet, so only an earlier silence counts.
    pub deleted_in_silence: Option<Silence>,
    pub readings: Readings,
    pub taint_removals: TaintRemovals,
    /// Set once it has been silent long enough to look for proof.
    pub silence: Option<Silence>,
    pub proof: Option<Evidence>,
}

/// Kubernetes began to count down the tolerations of a node's pods between these two moments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EvictionClock {
    /// When we first saw its taint, until a live read tells the taint's age.
    pub earliest: Moment,
    pub latest: Moment,
}

impl View {
    pub fn postpone_waits(&mut self, gap: ShortGap) {
        self.pulses.values_mut().for_each(|pulse| gap.postpone(&mut pulse.silent_since));
        for tracked in self.nodes.values_mut() {
            tracked
                .grace_from
                .iter_mut()
                .chain([&mut tracked.readiness_since])
                .for_each(|it| gap.postpone(it));
        }
    }

    pub fn attachments_on(&self, node: &Name) -> impl Iterator<Item = &Attachment> {
        let from_here = self.attachments.range((node.clone(), Name::default())..);
        from_here.map(|(_, attachment)| attachment).take_while(move |it| it.node == *node)
    }

    /// The node's pods, provided that all that is needed to judge them is in view too.
    pub fn pods_on(&self, node: &Name) -> Option<&BTreeMap<Uid, Pod>> {
        let complete = self.attachments.is_current && self.volumes.is_current && self.namespaces.is_current;
        self.pods.get(node).filter(|_| complete)
    }

    pub fn keep_checkpoint_in_memory(&mut self, node: &Name, checkpoint: Checkpoint) {
        if let Some(tracked) = self.nodes.get_mut(node) {
            tracked.node.checkpoint = CheckpointState::Ours(checkpoint.into());
        }
    }

    pub fn forget_if_deleted(&mut self, node: &Name) {
        if self.nodes.get(node).is_some_and(|tracked| tracked.deleted) {
            self.nodes.remove(node);
            self.pulses.remove(node);
        }
    }
}

impl Tracked {
    /// `witnessed` is false for what happened while we were not watching.
    pub fn new(node: Node, now: Moment, witnessed: bool) -> Self {
        Self {
            eviction_clock: node.eviction_taint().map(|_| EvictionClock { earliest: now, latest: now }),
            confirmed_since: node.confirmed_off.as_ref().map(|_| now),
            shut_down_since: node.shutdown_taint().map(|_| now),
            fenced_since: node.fenced_boot.as_ref().map(|_| now),
            deleted_since: None,
            deleted_in_silence: None,
            joining_since: (witnessed && node.ready == Readiness::False).then_some(now),
            readings: Readings::default(),
            taint_removals: TaintRemovals::default(),
            silence: None,
            proof: None,
            node,
            deleted: false,
            stopped_eviction_clock: None,
            readiness_since: now,
            grace_from: witnessed.then_some(now),
            governor: None,
            regime: None,
        }
    }

    pub fn update(&mut self, node: Node, now: Moment, witnessed: bool) {
        if node.uid != self.node.uid {
            *self = Self::new(node, now, witnessed);
            return;
        }
        if node.ready != self.node.ready {
            (self.readiness_since, self.joining_since) = (now, None);
            // Moving between False and Unknown is still the same outage.
            if self.node.ready == Readiness::True {
                self.grace_from = Some(now);
            }
        }
        if node.eviction_taint() != self.node.eviction_taint() {
            self.stopped_eviction_clock =
                self.eviction_clock.map(|clock| (clock, now)).or(self.stopped_eviction_clock);
            // The count runs on when one such taint takes the place of the other.
            let earliest = self.eviction_clock.map_or(now, |clock| clock.earliest);
            self.eviction_clock = node.eviction_taint().map(|_| EvictionClock { earliest, latest: now });
        }
        let old = std::mem::replace(&mut self.node, node);
        self.taint_removals.follow(&old, &self.node, now);
        restart_if_changed(
            &mut self.confirmed_since,
            old.confirmed_off.as_ref(),
            self.node.confirmed_off.as_ref(),
            now,
        );
        restart_if_changed(&mut self.shut_down_since, old.shutdown_taint(), self.node.shutdown_taint(), now);
        restart_if_changed(
            &mut self.fenced_since,
            old.fenced_boot.as_ref(),
            self.node.fenced_boot.as_ref(),
            now,
        );
    }

    pub fn follow_join(&mut self, timer: &Timer) {
        self.joining_since.take_if(|since| timer.has_reached(*since + JOIN_TIME));
    }

    /// We have ordered this boot off, and it has not lived on for so long that the order must have failed.
    pub fn may_be_switched_off(&self, pulse: Option<&Pulse>, timer: &Timer) -> bool {
        self.node.checkpoint().is_some_and(|checkpoint| {
            let has_survived =
                || pulse.and_then(|it| it.life(timer)).is_some_and(|it| it.has_lasted(SWITCH_TIME));
            checkpoint.power_off.is_some() && checkpoint.boot_id == self.node.boot_id && !has_survived()
        })
    }

    pub fn is_in_trouble(&self) -> bool {
        let is_down = !self.node.is_ready() && self.joining_since.is_none();
        self.node.checkpoint().is_some()
            || self.node.has_orphaned_taint()
            || self.node.checkpoint == CheckpointState::FromLaterRelease
            || self.deleted
            || self.governor.is_some() && (is_down || self.silence.is_some())
    }

    /// Our checkpoint, if its verdict still holds: made under this policy, with no life since. It lets
    /// a restarted operator go on without sitting out the grace period again.
    pub fn standing_checkpoint(&self, policy: Option<&Policy>, pulse: Option<&Pulse>) -> Option<&Checkpoint> {
        let same_policy =
            |checkpoint: &Checkpoint| policy.is_some_and(|policy| policy.uid == checkpoint.policy_uid);
        self.node
            .checkpoint()
            .filter(|checkpoint| same_policy(checkpoint) && !has_lived_since(checkpoint, pulse))
    }
}

fn restart_if_changed<T: PartialEq>(since: &mut Option<Moment>, old: Option<T>, new: Option<T>, now: Moment) {
    if old != new {
        *since = new.map(|_| now);
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), is_current: false }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.items
    }
}

impl<K, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.items
    }
}
