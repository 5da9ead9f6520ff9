//! All that is known of one node, gathered for one plan. It is read-only.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::Evidence;
use crate::model::{
    Checkpoint, CheckpointState, Effect, FenceRequest, Label, Name, Node, Pod, Policy, Purpose, Readiness,
    Silence, Uid,
};
use crate::plan::Timer;
use crate::plan::cache::{Cache, CachedNode, Heartbeats, Streak, in_order};
use crate::plan::fences::{FenceTable, Fences, NO_FENCES};
use crate::self_fencing::vigil::Vigil;

/// A request that could not be carried out must not strike long after whoever made it has gone.
const REQUEST_LASTS: Duration = Duration::from_secs(600);
/// `drill` renews its request while it drains the node, so one that has been killed leaves no cordon.
const DRAIN_REQUEST_LASTS: Duration = Duration::from_secs(60);
/// Those two start over with each new operator. This goes by the person's clock, which may be wrong.
const OLDEST_REQUEST: Duration = Duration::from_secs(3600);
/// Kubernetes marks a silent node as not Ready after little more than one Lease duration.
const OVERLOOKED_MARGIN: Duration = Duration::from_secs(20);

/// A node has been silent for long enough to look for proof. Each plan finds this anew.
pub struct Outage {
    /// Proof is good for one silence only.
    pub silence: Silence,
    pub proof: Option<Evidence>,
}

#[derive(Clone, Copy)]
pub struct NodeInfo<'a> {
    pub cache: &'a Cache,
    pub cached: &'a CachedNode,
    pub node: &'a Node,
    /// `None` if the node has no Lease.
    pub heartbeats: Option<&'a Heartbeats>,
    /// The policy that governs the node.
    pub policy: Option<&'a Policy>,
    /// `None` until the node's pods, and their volumes and namespaces, have been listed.
    pub pods: Option<&'a BTreeMap<Uid, Pod>>,
    pub fences: &'a Fences,
    pub outage: Option<&'a Outage>,
    pub timer: &'a Timer,
}

impl<'a> NodeInfo<'a> {
    /// For a question that does not depend on the fences or on proof.
    pub fn new(cache: &'a Cache, cached: &'a CachedNode, timer: &'a Timer) -> Self {
        Self::with_heartbeats(cache, cached, cache.heartbeats.get(&cached.node.name), timer)
    }

    /// `nodes` must come in the order of their names.
    pub fn of_each(
        nodes: impl Iterator<Item = &'a CachedNode>,
        cache: &'a Cache,
        table: &'a FenceTable,
        outages: &'a BTreeMap<Name, Outage>,
        timer: &'a Timer,
    ) -> impl Iterator<Item = Self> {
        let (mut heartbeats_of, mut fences_of) =
            (in_order(cache.heartbeats.iter()), in_order(table.by_node.iter()));
        let mut outage_of = in_order(outages.iter());
        nodes.map(move |cached| Self {
            fences: fences_of(&cached.node.name).map_or(&NO_FENCES, Box::as_ref),
            outage: outage_of(&cached.node.name),
            ..Self::with_heartbeats(cache, cached, heartbeats_of(&cached.node.name), timer)
        })
    }

    fn with_heartbeats(
        cache: &'a Cache,
        cached: &'a CachedNode,
        heartbeats: Option<&'a Heartbeats>,
        timer: &'a Timer,
    ) -> Self {
        let (node, policy, pods) = (&cached.node, cache.policy_of(cached), cache.pods_on(&cached.node.name));
        Self { cache, cached, node, heartbeats, policy, pods, fences: &NO_FENCES, outage: None, timer }
    }

    pub fn silence(&self) -> Option<Silence> {
        Some(self.outage?.silence)
    }

    /// What shows that the machine is off.
    pub fn proof(&self) -> Option<Evidence> {
        self.outage?.proof
    }

    /// The vigil over a node whose witnesses have stopped hearing it, until there is proof.
    pub fn silent_gate(&self) -> Option<&'a Vigil> {
        let vigil = self.fences.gate()?.vigil.as_deref()?;
        (self.proof().is_none() && self.timer.has_reached(vigil.silent_from)).then_some(vigil)
    }

    /// Whether the node's Lease or its witnesses show it to be silent.
    fn is_silent(&self) -> bool {
        self.outage.is_some() || self.silent_gate().is_some()
    }

    pub fn each_pod(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods.into_iter().flat_map(BTreeMap::values)
    }

    /// The node's present streak of heartbeats. A node that has one is alive.
    pub fn streak(&self) -> Option<Streak> {
        self.heartbeats?.streak(self.timer)
    }

    /// The silence that has followed the node's latest heartbeat, however short it is so far.
    pub fn latest_silence(&self) -> Silence {
        self.heartbeats.map_or(Silence::default(), |it| it.silence)
    }

    pub fn is_deleted(&self) -> bool {
        self.cached.deleted.is_some()
    }

    /// The Node's request, unless it has lapsed, is about another boot, or has no fencing to act on it.
    pub fn standing_request(&self) -> Option<&'a FenceRequest> {
        let request = self.node.request.as_deref()?;
        self.policy?.spec.fencing.as_ref()?;
        let lasts = if request.purpose == Purpose::Drain { DRAIN_REQUEST_LASTS } else { REQUEST_LASTS };
        let is_current = self.timer.is_before(self.cached.signs.requested_since? + lasts)
            && self.timer.stamp().since(request.time) < OLDEST_REQUEST;
        (request.boot_id == self.node.boot_id && is_current && !self.is_deleted()).then_some(request)
    }

    /// A standing request that asks for the fence now.
    pub fn request(&self) -> Option<&'a FenceRequest> {
        self.standing_request().filter(|request| request.purpose != Purpose::Drain)
    }

    /// Whether Kubernetes should long since have marked the node as not Ready.
    pub fn is_overlooked(&self) -> bool {
        let Some(heartbeats) = self.heartbeats.filter(|it| !it.lease_is_missing) else { return false };
        let silent_since = heartbeats.silent_since.max(self.cache.gaps.watched_since);
        self.node.is_ready()
            && self.timer.has_reached(silent_since + 2 * heartbeats.lease_duration + OVERLOOKED_MARGIN)
    }

    pub fn is_in_trouble(&self) -> bool {
        let is_down = !self.node.is_ready() && self.cached.joining_since.is_none();
        self.node.checkpoint().is_some()
            || self.node.has_orphaned_taint()
            || self.node.checkpoint == CheckpointState::FromLaterRelease
            || self.is_deleted()
            || self.policy.is_some()
                && (is_down || self.is_silent() || self.request().is_some() || self.is_overlooked())
    }

    /// Whether there is more reason to think the node dead than a kubelet that says it is not Ready.
    pub fn may_be_dead(&self) -> bool {
        let is_quiet = match self.node.ready {
            Readiness::True => self.is_overlooked(),
            Readiness::False => self.heartbeats.is_some_and(|it| it.has_missed_one(self.timer)),
            Readiness::Unknown => true,
        };
        self.is_in_trouble()
            && (is_quiet || self.is_silent() || self.node.checkpoint().is_some() || self.is_deleted())
    }

    /// Whether the policy lets us change this node at all.
    pub fn is_enforced(&self) -> bool {
        self.policy.is_some_and(|it| it.restraints(self.node).next().is_none())
    }

    /// See [`CachedNode::valid_checkpoint`].
    pub fn valid_checkpoint(&self) -> Option<&'a Checkpoint> {
        self.cached.valid_checkpoint(self.policy, self.heartbeats)
    }

    /// The valid checkpoint, once clearing has begun. Until then it only records the fencing.
    pub fn clearing_checkpoint(&self) -> Option<&'a Checkpoint> {
        self.valid_checkpoint().filter(|checkpoint| checkpoint.evidence.is_some())
    }

    /// Whether the pod came to the node after clearing began. If the node has been alive since and fails
    /// again, all its pods are judged afresh.
    pub fn is_late(&self, pod: &Pod) -> bool {
        let checkpoint = self.node.checkpoint().filter(|it| it.evidence.is_some());
        checkpoint.is_some_and(|it| !self.cached.is_heard_since(it, self.heartbeats) && !it.has_pod(&pod.uid))
    }

    /// Whether one of these labels names the node, and is on no other.
    pub fn alone_has_any(&self, labels: &[Label]) -> bool {
        let mut naming = labels.iter().filter(|label| self.node.is_named_by(&label.value));
        naming.any(|label| self.cached.naming_labels.get_or_init(|| self.naming_labels()).contains(label))
    }

    fn naming_labels(&self) -> Vec<Label> {
        let others = || self.cache.nodes.existing().filter(|it| it.node.uid != self.node.uid);
        let is_unique =
            |&(key, value): &(&str, &str)| others().all(|it| it.node.labels.get(key) != Some(value));
        let own = self.node.labels.iter().filter(|(_, value)| self.node.is_named_by(value)).filter(is_unique);
        own.chain([(Label::NODE_NAME, &*self.node.name)]).map(|(key, value)| Label::new(key, value)).collect()
    }

    /// A dead node's volumes may be detached once it has our taint, or has been deleted.
    pub fn volumes_can_detach(&self) -> bool {
        self.node.has_our_taint(Effect::NoSchedule) || self.is_deleted()
    }
}
