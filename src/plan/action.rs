//! What the planner asks for, and what it is told came of it. Preconditions are not optional here.

use std::{cmp::Reverse, time::Duration};

use jiff::Timestamp;

use crate::{
    api::keys,
    model::{Claim, Device, Lease, Name, Node, Power, Rank, Taint, Uid, Version},
};

/// One step on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub node: Target,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: Name,
    pub uid: Uid,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Read the Node and its Lease live.
    Look,
    /// Put on the Node that we are about to switch its machine off.
    ClaimToFence(NodePatch),
    /// Claim or taint a dead node.
    Condemn(NodePatch),
    /// Bring a claim up to date, or end it.
    Amend(NodePatch),
    /// Only at the version that was judged: a pod that has changed since may be one that
    /// Kubernetes has begun to delete by name.
    ForceDelete(Target, Rank, Version),
    MarkDisrupted(Target, Rank),
    Delete(Target, Rank),
    KeepOnlyFinalizers {
        pod: Target,
        version: Version,
        finalizers: Vec<String>,
    },
    DeleteAttachment(Target),
    /// Set one annotation of the Node, or with `None` remove it.
    Annotate(&'static str, Option<Name>, Version),
    /// Read the machine's power.
    Probe(Box<Device>),
    PowerOff(Box<Device>),
    PowerOn(Box<Device>),
    /// Stop a power-off that would go on by itself.
    CallOff,
}

/// The taints and the claim that lists them change together, or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePatch {
    pub version: Version,
    pub taints: Vec<Taint>,
    pub claim: Option<Box<Claim>>,
    /// Other annotations to set, or with `None` to remove.
    pub annotations: Vec<(&'static str, Option<Name>)>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Seen(Box<Sighting>),
    Patched(Box<Node>),
    Answered(Power),
    Done,
    /// The object was gone already, or its name belongs to a replacement.
    Gone,
    /// The caller stopped waiting; the request may have arrived or not.
    Abandoned,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub node: Option<Node>,
    pub lease: Option<Lease>,
    /// The API server's clock, by which the cluster's own timestamps can be aged.
    pub server_time: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The object has changed since it was judged.
    Conflict,
    /// The API server failed to hand over what a fence method needs, so the method has not been tried.
    NotAsked(String),
    Error {
        message: String,
        retry_after: Option<Duration>,
    },
}

/// Steps of one kind on one object are attempts at the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Look,
    Patch,
    ForceDelete,
    MarkDisrupted,
    Delete,
    Finalizers,
    DeleteAttachment,
    Probe,
    PowerOff,
    PowerOn,
    CallOff,
}

/// Greater goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A step that has failed this often. It must not use up the requests that others need.
    Failing(Reverse<usize>),
    Tidying,
    Pod {
        rank: Rank,
        forced: bool,
    },
    First,
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Look => "look",
            Self::ClaimToFence(_) => "claim_to_fence",
            Self::Condemn(_) => "claim_and_taint",
            Self::Amend(NodePatch { claim: None, .. }) => "release",
            Self::Amend(_) => "amend_claim",
            Self::ForceDelete(..) => "force_delete_pod",
            Self::MarkDisrupted(..) => "mark_pod_disrupted",
            Self::Delete(..) => "delete_pod",
            Self::KeepOnlyFinalizers { .. } => "remove_finalizers",
            Self::DeleteAttachment(_) => "delete_attachment",
            Self::Annotate(_, Some(_), _) => "annotate",
            Self::Annotate(_, None, _) => "withdraw_annotation",
            Self::Probe(_) => "probe",
            Self::PowerOff(_) => "power_off",
            Self::PowerOn(_) => "power_on",
            Self::CallOff => "call_off",
        }
    }

    pub fn is_destructive(&self) -> bool {
        !matches!(self, Self::Look | Self::Amend(_) | Self::Annotate(..) | Self::Probe(_) | Self::CallOff)
    }

    /// The pod or attachment that the step is about, if it is not the node.
    pub fn object(&self) -> Option<&Target> {
        match self {
            Self::ForceDelete(object, ..)
            | Self::MarkDisrupted(object, _)
            | Self::Delete(object, _)
            | Self::KeepOnlyFinalizers { pod: object, .. }
            | Self::DeleteAttachment(object) => Some(object),
            _ => None,
        }
    }

    /// Whether the Node that a patch returned has what the patch wrote.
    pub(super) fn is_reflected_in(&self, node: &Node) -> bool {
        match self {
            Self::ClaimToFence(patch) | Self::Condemn(patch) | Self::Amend(patch) => {
                let mut ours = patch.taints.iter().filter(|taint| node.is_ours(taint));
                node.claim() == patch.claim.as_deref() && ours.all(|taint| node.taints.contains(taint))
            }
            Self::Annotate(key, value, _) => node.annotation(key) == value.as_ref(),
            _ => true,
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Look => Kind::Look,
            Self::ClaimToFence(_) | Self::Condemn(_) | Self::Amend(_) | Self::Annotate(..) => Kind::Patch,
            Self::ForceDelete(..) => Kind::ForceDelete,
            Self::MarkDisrupted(..) => Kind::MarkDisrupted,
            Self::Delete(..) => Kind::Delete,
            Self::KeepOnlyFinalizers { .. } => Kind::Finalizers,
            Self::DeleteAttachment(_) => Kind::DeleteAttachment,
            Self::Probe(_) => Kind::Probe,
            Self::PowerOff(_) => Kind::PowerOff,
            Self::PowerOn(_) => Kind::PowerOn,
            Self::CallOff => Kind::CallOff,
        }
    }

    pub(super) fn urgency(&self) -> Urgency {
        match *self {
            Self::Look
            | Self::ClaimToFence(_)
            | Self::Condemn(_)
            | Self::KeepOnlyFinalizers { .. }
            | Self::PowerOff(_)
            | Self::CallOff => Urgency::First,
            Self::ForceDelete(_, rank, _) => Urgency::Pod { rank, forced: true },
            Self::MarkDisrupted(_, rank) | Self::Delete(_, rank) => Urgency::Pod { rank, forced: false },
            _ => Urgency::Tidying,
        }
    }
}

impl Target {
    pub fn new(name: &Name, uid: &Uid) -> Self {
        Self { name: name.clone(), uid: uid.clone() }
    }
}

impl NodePatch {
    /// Leaves nothing of ours on the node.
    pub fn wiping(node: &Node) -> Self {
        let annotations = [keys::RELEASE, keys::CONFIRMED_OFF, keys::FENCED, keys::DISTRUSTED, keys::SEEN_ON];
        Self { annotations: annotations.map(|key| (key, None)).into(), ..Self::to(None, node) }
    }

    /// Makes the node carry this claim and its taints, in place of our present ones.
    pub(super) fn to(claim: Option<Claim>, node: &Node) -> Self {
        let theirs = node.taints.iter().filter(|taint| !node.is_ours(taint));
        let ours = claim.iter().flat_map(|claim| &claim.taints);
        let begins_or_ends = node.claim().is_none() || claim.is_none();
        let stale_leave = begins_or_ends && node.release_allowed;
        Self {
            version: node.version,
            taints: theirs.chain(ours).cloned().collect(),
            claim: claim.map(Box::new),
            annotations: Vec::from_iter(stale_leave.then_some((keys::RELEASE, None))),
        }
    }
}
