//! A Node, and its history as far as we have seen it.

use std::cell::OnceCell;

use super::signs::Signs;
use super::taint_removals::TaintRemovals;
use super::{Heartbeats, has_renewed_since};
use crate::api::{Evidence, Mode};
use crate::model::{Checkpoint, Effect, Label, Moment, Name, Node, Policy, Readiness, Uid};

#[derive(Default)]
pub struct CachedNode {
    pub node: Node,
    /// Set for the Nodes in the table of deleted ones.
    pub deleted: Option<Deleted>,
    /// When the Ready condition got its present value.
    pub readiness_since: Moment,
    /// When we first saw the node's present boot ID.
    pub booted_at: Moment,
    /// When we saw the node register, for as long as it is still starting.
    pub joining_since: Option<Moment>,
    /// The last event after which the node is owed a whole grace period.
    pub grace_from: Option<Moment>,
    pub eviction_timer: Option<EvictionTimer>,
    /// The previous timer, and when its taint went. Evictions that it had queued are still sent.
    pub stopped_eviction_timer: Option<(EvictionTimer, Moment)>,
    /// When an out-of-service taint with the effect NoExecute last came off. Evictions that it had queued are
    /// still sent too.
    pub no_execute_gone_at: Option<Moment>,
    pub taint_removals: TaintRemovals,
    pub signs: Signs,
    /// Whether the node was silent at the latest plan. A deletion can take the signs of that with it.
    pub was_silent: bool,
    pub assignment: Assignment,
    /// The labels that single the node out. Finding them takes a pass over all nodes, so that is done on demand.
    pub naming_labels: OnceCell<Vec<Label>>,
}

/// The Node object is gone, but its pods and attachments may not be. `recovery/deleted.rs` has the rules.
#[derive(Clone, Copy, Default)]
pub struct Deleted {
    /// The time of the first plan after the deletion.
    pub since: Option<Moment>,
    /// Whether the node had already fallen silent. A deletion silences even a healthy kubelet.
    pub was_silent: bool,
}

/// Which policy governs a node.
#[derive(Default, PartialEq)]
pub enum Assignment {
    /// No plan has been made since the node came into the cache.
    #[default]
    Pending,
    NoPolicy,
    Policy(Name, Uid, Mode),
}

/// Taint eviction began to count down the tolerations of a node's pods between these two moments.
#[derive(Clone, Copy)]
pub struct EvictionTimer {
    /// When we first saw the taint, until a live read tells us its real age.
    pub earliest: Moment,
    pub latest: Moment,
}

impl CachedNode {
    /// `is_recent` says that the Node has only just appeared. Otherwise it may be of any age.
    pub fn new(node: Node, now: Moment, is_recent: bool) -> Self {
        let mut signs = Signs::default();
        signs.follow(&Node::default(), &node, now);
        signs.shutdown_taint_is_of_unknown_age = node.shutdown_taint().is_some();
        Self {
            readiness_since: now,
            booted_at: now,
            joining_since: (is_recent && node.ready == Readiness::False).then_some(now),
            grace_from: is_recent.then_some(now),
            eviction_timer: node.eviction_taint().map(|_| EvictionTimer { earliest: now, latest: now }),
            signs,
            node,
            ..Self::default()
        }
    }

    pub fn update(&mut self, node: Node, now: Moment) {
        if node.ready != self.node.ready {
            (self.readiness_since, self.joining_since) = (now, None);
            // Moving between False and Unknown is still the same outage.
            if self.node.ready == Readiness::True {
                self.grace_from = Some(now);
            }
        }
        if node.boot_id != self.node.boot_id {
            self.booted_at = now;
        }
        if node.eviction_taint() != self.node.eviction_taint() {
            self.stopped_eviction_timer =
                self.eviction_timer.map(|it| (it, now)).or(self.stopped_eviction_timer);
            // The countdown runs on when the not-ready and unreachable taints replace each other.
            let earliest = self.eviction_timer.map_or(now, |it| it.earliest);
            self.eviction_timer = node.eviction_taint().map(|_| EvictionTimer { earliest, latest: now });
        }
        let evicts = |node: &Node| {
            node.taints.iter().any(|it| it.is_out_of_service() && it.effect == Effect::NoExecute)
        };
        if evicts(&self.node) && !evicts(&node) {
            self.no_execute_gone_at = Some(now);
        }
        self.taint_removals.follow(&self.node, &node, now);
        self.signs.follow(&self.node, &node, now);
        self.node = node;
    }

    /// For the first plan after the Node's deletion.
    pub fn date_deletion(&mut self, is_silent: bool, heartbeats: Option<&Heartbeats>, now: Moment) {
        // A cloud deletes a Node as soon as Kubernetes has found it silent, before we have watched its Lease.
        let is_unreachable = self.node.ready == Readiness::Unknown
            && heartbeats.and_then(Heartbeats::last) < Some(self.readiness_since);
        self.deleted =
            Some(Deleted { since: Some(now), was_silent: self.was_silent || is_silent || is_unreachable });
    }

    /// The checkpoint, if it was made under this policy and there has been no heartbeat since. It
    /// lets a restarted operator go on without waiting out the grace period again.
    pub fn valid_checkpoint(
        &self,
        policy: Option<&Policy>,
        heartbeats: Option<&Heartbeats>,
    ) -> Option<&Checkpoint> {
        let checkpoint = self.node.checkpoint().filter(|it| !self.is_heard_since(it, heartbeats))?;
        policy.is_some_and(|policy| policy.uid == checkpoint.policy_uid).then_some(checkpoint)
    }

    /// Whether the node has shown, since the checkpoint was made, that it may be writing again.
    pub fn is_heard_since(&self, checkpoint: &Checkpoint, heartbeats: Option<&Heartbeats>) -> bool {
        match checkpoint.evidence {
            // A kubelet's traffic passes a closed gate, and a gate lasts as long as its boot.
            Some(Evidence::Gate) => checkpoint.boot_id != self.node.boot_id,
            _ => checkpoint.kubelet_was_alive || has_renewed_since(checkpoint, heartbeats),
        }
    }

    /// When the node fell silent. A missing Lease counts as silence only while Ready is Unknown,
    /// or if the Node was deleted with it.
    pub fn silent_since(&self, heartbeats: Option<&Heartbeats>) -> Option<Moment> {
        match heartbeats {
            Some(it) if !it.lease_is_missing || self.deleted.is_some() => Some(it.silent_since),
            None if let Some(deleted) = self.deleted
                && self.node.ready != Readiness::Unknown =>
            {
                deleted.since
            }
            _ if self.node.ready != Readiness::Unknown => None,
            Some(it) => Some(it.silent_since.max(self.readiness_since)),
            None => Some(self.readiness_since),
        }
    }
}

impl Assignment {
    pub fn to(policy: &Policy) -> Self {
        Self::Policy(policy.name.clone(), policy.uid.clone(), policy.spec.mode)
    }

    pub fn policy_name(&self) -> Option<&Name> {
        if let Self::Policy(name, ..) = self { Some(name) } else { None }
    }
}
