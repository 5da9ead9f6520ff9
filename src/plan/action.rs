//! The steps that the planner asks for, and their outcomes. Each write carries its precondition.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::{NodeWatchdogSpec, keys};
use crate::model::{
    Checkpoint, FenceCall, Lease, Name, Node, Power, Rank, RequestEnd, Taint, Toleration, Uid, Version,
    Watchdog,
};
use crate::self_fencing::proof::Hearing;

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
    LiveRead,
    /// Store in the checkpoint that we are about to power the machine off.
    PrepareToPowerOff(NodePatch),
    /// Store a dead node's checkpoint, and add the taints that it lists.
    PrepareToClear(NodePatch),
    /// Bring a checkpoint up to date, or remove it together with our taints.
    UpdateCheckpoint(NodePatch),
    /// Delete the pod only if it still has this version. If the pod has changed, Kubernetes may have begun to
    /// delete it by name.
    ForceDelete(Target, Rank, Version),
    MarkDisrupted(Target, Rank),
    Delete(Target, Rank),
    KeepOnlyFinalizers {
        pod: Target,
        version: Version,
        finalizers: Vec<String>,
    },
    /// Give the pod these tolerations, with which Kubernetes never evicts it from a node that is down.
    CancelEviction {
        pod: Target,
        version: Version,
        tolerations: Vec<Toleration>,
    },
    DeleteAttachment(Target),
    /// Set one annotation of the Node, or with `None` remove it.
    Annotate(&'static str, Option<Name>, Version),
    /// Take a person's request to fence off the Node.
    EndRequest(RequestEnd, Version),
    /// Read the machine's power.
    Probe(Box<FenceCall>),
    PowerOff(Box<FenceCall>),
    PowerOn(Box<FenceCall>),
    /// Delete the fence Job, which would otherwise go on by itself.
    CancelPowerOff,
    /// Create the node's NodeWatchdog, or bring its spec up to date. The only reset order that this adds is
    /// the one that completes a proof.
    WriteWatchdog(Box<SpecWrite>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpecWrite {
    pub spec: NodeWatchdogSpec,
    /// `None` if there is no object yet.
    pub version: Option<Version>,
}

/// The taints and the checkpoint that lists them change together, or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePatch {
    pub version: Version,
    pub taints: Vec<Taint>,
    pub checkpoint: Option<Box<Checkpoint>>,
    /// Other annotations to set, or with `None` to remove.
    pub annotations: Vec<(&'static str, Option<Name>)>,
    pub ends_request: Option<RequestEnd>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Read(Box<LiveRead>),
    Patched(Box<Node>),
    Answered(Power),
    /// A probe has found the machine on, and has this reason why its method could not switch it off.
    StuckOn(String),
    /// What a probe of a watchdog has found.
    Heard(Box<Hearing>),
    Stored(Box<Watchdog>),
    Done,
    /// The object was gone already, or its name belongs to a replacement.
    Gone,
    /// The caller stopped waiting; the request may have arrived or not.
    Abandoned,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct LiveRead {
    pub node: Option<Node>,
    pub lease: Option<Lease>,
    /// The API server's clock, by which the cluster's own timestamps can be aged.
    pub server_time: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The object has changed since the plan was made.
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
pub enum StepKind {
    LiveRead,
    Patch,
    ForceDelete,
    MarkDisrupted,
    Delete,
    Finalizers,
    CancelEviction,
    DeleteAttachment,
    Probe,
    PowerOff,
    PowerOn,
    CancelPowerOff,
    WriteWatchdog,
}

/// The two kinds of destructive step. No state of a recovery allows both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intervention {
    /// Done only to a node that is due, and not yet known to be off.
    PowerOff,
    /// Done only to a node that is dead.
    Clearing,
}

/// The greater urgency goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A step that has failed this often. Such a step must not use up the requests that others need.
    Failing(Reverse<usize>),
    Routine,
    /// A delete, by the pod's rank and then by whether it is forced.
    Pod(Rank, bool),
    First,
}

impl Step {
    /// The step's name in the log. Users search for these names, so they stay as they were released.
    pub fn name(&self) -> &'static str {
        match self {
            Self::LiveRead => "look",
            Self::PrepareToPowerOff(_) => "claim_to_fence",
            Self::PrepareToClear(_) => "claim_and_taint",
            Self::UpdateCheckpoint(NodePatch { checkpoint: None, .. }) => "release",
            Self::UpdateCheckpoint(_) => "amend_claim",
            Self::ForceDelete(..) => "force_delete_pod",
            Self::MarkDisrupted(..) => "mark_pod_disrupted",
            Self::Delete(..) => "delete_pod",
            Self::KeepOnlyFinalizers { .. } => "remove_finalizers",
            Self::CancelEviction { .. } => "cancel_eviction",
            Self::DeleteAttachment(_) => "delete_attachment",
            Self::Annotate(_, Some(_), _) => "annotate",
            Self::Annotate(_, None, _) => "withdraw_annotation",
            Self::EndRequest(..) => "end_request",
            Self::Probe(_) => "probe",
            Self::PowerOff(_) => "power_off",
            Self::PowerOn(_) => "power_on",
            Self::CancelPowerOff => "call_off",
            Self::WriteWatchdog(_) => "write_watchdog",
        }
    }

    /// `None` for a step that can do no harm.
    pub fn intervention(&self) -> Option<Intervention> {
        match self {
            Self::PrepareToPowerOff(_) | Self::PowerOff(_) => Some(Intervention::PowerOff),
            Self::PrepareToClear(_)
            | Self::ForceDelete(..)
            | Self::MarkDisrupted(..)
            | Self::Delete(..)
            | Self::KeepOnlyFinalizers { .. }
            | Self::DeleteAttachment(_)
            | Self::PowerOn(_) => Some(Intervention::Clearing),
            Self::LiveRead
            | Self::Probe(_)
            | Self::UpdateCheckpoint(_)
            | Self::CancelEviction { .. }
            | Self::Annotate(..)
            | Self::EndRequest(..)
            | Self::CancelPowerOff
            | Self::WriteWatchdog(_) => None,
        }
    }

    pub fn is_destructive(&self) -> bool {
        self.intervention().is_some()
    }

    /// The pod or attachment that the step is about, if it is not the node.
    pub fn object(&self) -> Option<&Target> {
        match self {
            Self::ForceDelete(object, ..)
            | Self::MarkDisrupted(object, _)
            | Self::Delete(object, _)
            | Self::KeepOnlyFinalizers { pod: object, .. }
            | Self::CancelEviction { pod: object, .. }
            | Self::DeleteAttachment(object) => Some(object),
            _ => None,
        }
    }

    /// Whether the Node that a patch returned has what the patch wrote.
    pub(super) fn is_reflected_in(&self, node: &Node) -> bool {
        match self {
            Self::PrepareToPowerOff(patch) | Self::PrepareToClear(patch) | Self::UpdateCheckpoint(patch) => {
                let mut ours = patch.taints.iter().filter(|taint| node.is_ours(taint));
                node.checkpoint() == patch.checkpoint.as_deref()
                    && (patch.ends_request.is_none() || node.request.is_none())
                    && ours.all(|taint| node.taints.contains(taint))
            }
            Self::Annotate(key, value, _) => node.annotation(key) == value.as_ref(),
            Self::EndRequest(..) => node.request.is_none(),
            _ => true,
        }
    }

    pub(super) fn kind(&self) -> StepKind {
        match self {
            Self::LiveRead => StepKind::LiveRead,
            Self::PrepareToPowerOff(_) | Self::PrepareToClear(_) | Self::UpdateCheckpoint(_) => {
                StepKind::Patch
            }
            Self::Annotate(..) | Self::EndRequest(..) => StepKind::Patch,
            Self::ForceDelete(..) => StepKind::ForceDelete,
            Self::MarkDisrupted(..) => StepKind::MarkDisrupted,
            Self::Delete(..) => StepKind::Delete,
            Self::KeepOnlyFinalizers { .. } => StepKind::Finalizers,
            Self::CancelEviction { .. } => StepKind::CancelEviction,
            Self::DeleteAttachment(_) => StepKind::DeleteAttachment,
            Self::Probe(_) => StepKind::Probe,
            Self::PowerOff(_) => StepKind::PowerOff,
            Self::PowerOn(_) => StepKind::PowerOn,
            Self::CancelPowerOff => StepKind::CancelPowerOff,
            Self::WriteWatchdog(_) => StepKind::WriteWatchdog,
        }
    }

    pub(super) fn urgency(&self) -> Urgency {
        match *self {
            Self::LiveRead | Self::PrepareToPowerOff(_) | Self::PrepareToClear(_) => Urgency::First,
            Self::KeepOnlyFinalizers { .. } | Self::PowerOff(_) | Self::CancelPowerOff => Urgency::First,
            Self::CancelEviction { .. } => Urgency::First,
            Self::ForceDelete(_, rank, _) => Urgency::Pod(rank, true),
            Self::MarkDisrupted(_, rank) | Self::Delete(_, rank) => Urgency::Pod(rank, false),
            _ => Urgency::Routine,
        }
    }
}

impl Target {
    pub fn new(name: &Name, uid: &Uid) -> Self {
        Self { name: name.clone(), uid: uid.clone() }
    }
}

impl NodePatch {
    /// Takes our taints and the checkpoint off the node.
    pub(super) fn release(node: &Node) -> Self {
        Self::to(None, node)
    }

    /// Leaves nothing of ours on the node.
    pub fn wiping(node: &Node) -> Self {
        let annotations =
            [keys::RELEASE, keys::CONFIRMED_OFF, keys::FENCED, keys::DISTRUSTED, keys::PROVEN, keys::SEEN_ON];
        let ends_request = node.request.as_ref().map(|request| request.end());
        Self { annotations: annotations.map(|key| (key, None)).into(), ends_request, ..Self::release(node) }
    }

    /// Makes the node carry this checkpoint and its taints, in place of our present ones.
    pub(super) fn to(checkpoint: Option<Checkpoint>, node: &Node) -> Self {
        let theirs = node.taints.iter().filter(|taint| !node.is_ours(taint));
        let ours = checkpoint.iter().flat_map(|checkpoint| &checkpoint.taints);
        let begins_or_ends = node.checkpoint().is_none() || checkpoint.is_none();
        // A person's permission to release holds for one recovery only.
        let is_stale = begins_or_ends && node.release_allowed;
        Self {
            version: node.version,
            taints: theirs.chain(ours).cloned().collect(),
            checkpoint: checkpoint.map(Box::new),
            annotations: Vec::from_iter(is_stale.then_some((keys::RELEASE, None))),
            ends_request: None,
        }
    }
}
