//! The states of a recovery, and the stages within them.

use super::verdict::{Dead, Hold, NeedsProof, Verdict};
use crate::model::Moment;
use crate::plan::Intervention;
use crate::plan::assess::due::NotDue;
use crate::plan::fences::Fence;
use crate::plan::fencing::Blocker;

pub enum State<'a> {
    /// The node is in trouble, but it is neither due nor proven off.
    Waiting(NotDue),
    /// The node is due or proven off, but something forbids us to act on it.
    Held(Hold),
    /// The node is due, and we are getting proof that it is off.
    Fencing(Fencing<'a>),
    /// The node is dead. We taint it, delete its pods, and see that its volumes are detached.
    Clearing(Clearing<'a>),
    /// Nothing is left on the tainted node. The verdict says what we may still do to it.
    OutOfService(Verdict<'a>),
    /// The node is back, and our taint comes off as soon as that is safe.
    Releasing(Releasing),
    /// The taint is off, or the Node is gone. A Node that still exists is then no longer in trouble,
    /// so the reporter asks for its ending through [`crate::plan::Planner::ending`].
    Ended(Ending),
}

pub struct Fencing<'a> {
    pub stage: FencingStage<'a>,
    pub verdict: NeedsProof<'a>,
    /// A fence Job that may be running must not be cancelled.
    pub keeps_job: bool,
}

#[derive(Clone, Copy)]
pub enum FencingStage<'a> {
    /// A method has yet to answer a probe, or a watchdog to run out.
    ReadingPower,
    /// Holds the fence to use, or `None` once the power-off has been asked for.
    PoweringOff(Option<&'a Fence>),
    Blocked(Blocker),
    /// No method shows that the machine is off or can power it off, or the methods disagree.
    NoProof,
}

pub struct Clearing<'a> {
    pub stage: ClearingStage,
    pub dead: Dead<'a>,
}

/// The steps are those at the top of `clearing.rs`.
#[derive(Clone, Copy, PartialEq)]
pub enum ClearingStage {
    /// The Node has been deleted, and its checkpoint has yet to be put in the cache.
    NewlyDeleted,
    /// A pod that must stay could still be evicted.
    KeepingPods,
    /// Steps 1 and 2.
    BeforeTaint(Remaining),
    /// Step 3, which lasts until the taint is seen to stay on.
    Tainting,
    /// Step 4.
    AfterTaint(Remaining),
    /// Step 4 without its pods, while nodes with more important ones have all the slots.
    AwaitingSlot(Remaining),
}

/// What a pod or an attachment is waiting for. Of several, the one that comes first here is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remaining {
    FailingDetach,
    Eviction,
    PodDeletion,
    PodGc,
    Finalizer,
    Detach,
}

pub struct Releasing {
    pub stage: ReleaseStage,
    /// When the wait ends, if that is known.
    pub until: Option<Moment>,
    /// The wait that `release.cleanupTimeout` has cut short.
    pub timed_out: Option<ReleaseStage>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReleaseStage {
    AwaitingPerson,
    AwaitingReboot,
    AwaitingOldProcesses,
    Stabilizing,
    AwaitingVolumes,
    Untainting,
}

#[derive(Clone, Copy)]
pub enum Ending {
    TaintRemoved,
    TaintNotOurs,
    NodeReturned,
    /// The Node was deleted, and nothing was left on it.
    Retired,
    NodeDeleted,
    NoLongerGoverned,
}

impl State<'_> {
    /// A destructive call starts only in a state that allows its kind, and is abandoned as soon as the node
    /// leaves that state.
    pub fn allows(&self) -> Option<Intervention> {
        match self {
            Self::Clearing(Clearing { stage: ClearingStage::NewlyDeleted, .. }) => None,
            Self::Clearing(_) | Self::OutOfService(Verdict::Dead(_)) => Some(Intervention::Clearing),
            _ => self.is_powering_off().then_some(Intervention::PowerOff),
        }
    }

    /// Whether we are acting on the node, or will as soon as the cache is complete.
    pub fn is_active(&self) -> bool {
        match self {
            Self::Held(Hold::PodsNotListed) | Self::OutOfService(Verdict::Held(Hold::PodsNotListed)) => true,
            Self::Fencing(Fencing { stage: FencingStage::Blocked(Blocker::CacheIncomplete), .. }) => true,
            _ => self.allows().is_some(),
        }
    }

    pub fn is_powering_off(&self) -> bool {
        matches!(self, Self::Fencing(Fencing { stage: FencingStage::PoweringOff(_), .. }))
    }

    /// When the present wait ends, if nothing else happens.
    pub fn until(&self) -> Option<Moment> {
        match self {
            Self::Waiting(NotDue::GracePeriod(due) | NotDue::GateClosed(due)) => Some(*due),
            Self::Fencing(fencing) => fencing.verdict.fallback_at,
            Self::Releasing(releasing) => releasing.until,
            _ => None,
        }
    }
}
