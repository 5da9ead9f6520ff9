//! What users are told of each node in trouble. All of it is derived from the recovery's state.

use std::sync::Arc;

use super::assess::due::NotDue;
use super::assess::pods::{is_stateful, treatment};
use super::fencing::{Blocker, health, proof, trigger, undo};
use super::recovery::{
    ClearingStage, Details, Ending, FencingStage, Hold, Recovery, ReleaseStage, Remaining, State, Verdict,
    Work, releasing,
};
use super::{NodeInfo, detail};
use crate::api::{
    Detail, Evidence, Mode, Override, OverrideAction, Phase, PodEntry, Reason, Time, TimerRule, Warning, keys,
};
use crate::model::{Effect, Moment, Name, Uid};

const MAX_PODS_AT_RISK: usize = 10;
const WATCHES_KEEP_BREAKING: &str = "the operator's watches keep breaking, which stops the grace period or starts \
                                     it over. Look for a proxy or load balancer that drops its connections to the API server.";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status {
    pub phase: Phase,
    pub reason: Reason,
    /// When the wait ends, if nothing else happens.
    pub until: Option<Moment>,
}

/// What the planner has decided about a node, for `preflight`. The phase and the reason are only labels.
#[derive(Clone, Copy, Debug, Default)]
pub enum Ruling {
    /// The node is not due, or something forbids us to act on it.
    #[default]
    Held,
    /// A fence method is still being asked, or is switching the machine off.
    GettingProof,
    /// No fence method can give proof.
    LacksProof,
    /// The node is being cleared on this evidence, or has been.
    Dead(Evidence),
}

#[derive(Clone, Debug, Default)]
pub struct NodeReport {
    pub name: Name,
    pub uid: Uid,
    pub policy: Name,
    pub mode: Mode,
    pub status: Status,
    pub ruling: Ruling,
    pub has_checkpoint: bool,
    pub is_tainted: bool,
    pub evidence: Option<Evidence>,
    pub allowed_by: Option<TimerRule>,
    pub detail: Option<Box<Detail>>,
    pub zone: Option<Name>,
    /// The last heartbeat. `None` while the node is alive, or has no Lease.
    pub silent_since: Option<Time>,
    /// The pod that requires the proof that the node lacks.
    pub held_by: Option<Name>,
    /// We have ordered the machine off, and will not power it on.
    pub left_off: bool,
    /// The node is cordoned and has no stateful pod, so nobody need hear of it.
    pub is_maintenance: bool,
    /// The first few of its stateful pods, until it is due and `stranded` has them all.
    pub pods_at_risk: Box<[Name]>,
    pub overrides: Box<[Override]>,
    /// The stateful pods that were on the node when it became due.
    pub stranded: Option<Arc<[PodEntry]>>,
    /// Why a step keeps failing.
    pub error: Option<String>,
    /// `None` while the node's pods are not listed.
    pub details: Option<Details>,
    pub warnings: Vec<Warning>,
}

impl NodeReport {
    pub(super) fn of(info: &NodeInfo, state: &State, work: Work, recovery: &Recovery) -> Self {
        let Recovery { attempts, objections, .. } = recovery;
        let error = match state {
            State::Waiting(why) | State::OutOfService(Verdict::NotDue(why)) => {
                matches!(why, NotDue::WatchesKeepBreaking).then(|| WATCHES_KEEP_BREAKING.to_owned())
            }
            State::Fencing(_) | State::OutOfService(Verdict::NeedsProof(_)) => health::errors(info),
            _ => None,
        };
        let mut warnings =
            if let State::Releasing(it) = state { releasing::warnings(info, it) } else { work.warnings };
        warnings.extend(info.cached.taint_removals.warning(info.timer));
        let checkpoint = info.node.checkpoint();
        let evidence = checkpoint.map_or(info.proof(), |it| it.evidence);
        let last_heartbeat = info.heartbeats.map(|it| it.wall_time(info.timer.clocks()));
        let lacks_proof = matches!(state, State::Held(Hold::ProofRequired) | State::Fencing(_));
        let objecting_pod = || match objections.volume(info) {
            Some(risk) => risk.pod.clone(),
            None => objections.pod.clone(),
        };
        let mut status = Status::of(state, checkpoint.is_some());
        let sooner = match state {
            State::Waiting(_) => [trigger::hung_at(info, None), proof::expected_at(info)],
            State::Fencing(_) => [None, proof::expected_at(info)],
            _ => [None, None],
        };
        status.until = sooner.into_iter().chain([status.until]).flatten().min();
        let stateful = || info.each_pod().filter(|pod| is_stateful(pod, treatment(info, pod)));
        let has_stateful_pods = match (&work.memory.stranded, checkpoint.filter(|it| it.was_tainted)) {
            (Some(stranded), _) => !stranded.is_empty(),
            (None, Some(checkpoint)) => {
                checkpoint.pods.iter().any(|pod| pod.stateful) || stateful().next().is_some()
            }
            (None, None) if info.pods.is_some() => stateful().next().is_some(),
            (None, None) => info.node.volumes_attached > 0,
        };
        // A node that is back, or whose volumes cannot be freed, may still wait for a person.
        let is_stuck = status.phase > Phase::Held && status.reason.needs_a_person() || !warnings.is_empty();
        let is_maintenance = info.node.may_be_in_maintenance() && !has_stateful_pods && !is_stuck;
        let pods_at_risk = match work.memory.stranded {
            Some(_) => Box::default(),
            None => stateful().take(MAX_PODS_AT_RISK).map(|pod| pod.name.clone()).collect(),
        };
        let policy = info.policy.map(|it| &it.name).or(checkpoint.map(|it| &it.policy));
        Self {
            name: info.node.name.clone(),
            uid: info.node.uid.clone(),
            policy: policy.cloned().unwrap_or_default(),
            // A checkpoint shows that we have acted on the node, whatever the policy's mode is now.
            mode: if checkpoint.is_some() {
                Mode::Enforce
            } else {
                info.policy.map_or(Mode::Enforce, |it| it.spec.mode)
            },
            status,
            is_maintenance,
            pods_at_risk,
            ruling: Ruling::of(state, evidence),
            has_checkpoint: checkpoint.is_some(),
            is_tainted: info.node.has_our_taint(Effect::NoSchedule),
            zone: info.node.labels.get(keys::ZONE).map(Name::from),
            silent_since: if info.streak().is_some() && !state.is_powering_off() {
                None
            } else {
                last_heartbeat
            },
            held_by: if lacks_proof { objecting_pod() } else { None },
            detail: detail::of(info, state, objections).map(Box::new),
            allowed_by: checkpoint.and_then(|it| it.allowed_by),
            left_off: matches!(state, State::OutOfService(_)) && undo::is_left_off(info),
            overrides: info.node.overrides.iter().cloned().chain(pause(info, state)).collect(),
            stranded: work.memory.stranded,
            evidence,
            error: error.or(attempts.any_error().map(str::to_owned)),
            details: work.details,
            warnings,
        }
    }
}

impl Ruling {
    fn of(state: &State, evidence: Option<Evidence>) -> Self {
        match state {
            State::Held(Hold::SaidOn) => Self::LacksProof,
            State::Waiting(_) | State::Held(_) => Self::Held,
            State::Fencing(fencing) => match fencing.stage {
                FencingStage::ReadingPower | FencingStage::PoweringOff(_) => Self::GettingProof,
                FencingStage::NoProof => Self::LacksProof,
                FencingStage::Blocked(_) => Self::Held,
            },
            _ => Self::Dead(evidence.unwrap_or(Evidence::Assumed)),
        }
    }
}

impl Status {
    pub(super) fn of(state: &State, has_checkpoint: bool) -> Self {
        // A node that we have acted on before has a record, and a record has no Waiting phase.
        let waiting = if has_checkpoint { Phase::Held } else { Phase::Waiting };
        let (phase, reason) = match state {
            State::Waiting(NotDue::StillReady) => (waiting, Reason::LeaseSilent),
            State::Waiting(NotDue::Overlooked) => (Phase::Held, Reason::ControllerStalled),
            State::Waiting(NotDue::AgentSilent) => (waiting, Reason::AgentSilent),
            State::Waiting(NotDue::GateClosed(_)) => (Phase::Held, Reason::GateClosed),
            State::Waiting(NotDue::GracePeriod(_)) => (waiting, Reason::GracePeriod),
            State::Waiting(NotDue::WatchesKeepBreaking) => (Phase::Held, Reason::GracePeriod),
            State::Waiting(NotDue::KubeletAlive) => (Phase::Held, Reason::KubeletAlive),
            State::Waiting(NotDue::LeaseMissing) => (Phase::Held, Reason::LeaseMissing),
            State::Held(hold) => (Phase::Held, hold_reason(*hold)),
            State::Fencing(it) => match it.stage {
                FencingStage::ReadingPower => (Phase::Fencing, Reason::ReadingPower),
                FencingStage::PoweringOff(_) => (Phase::Fencing, Reason::PoweringOff),
                FencingStage::NoProof => (Phase::Held, Reason::NoProof),
                FencingStage::Blocked(blocker) => (Phase::Held, blocker_reason(blocker)),
            },
            State::Clearing(it) => (Phase::Clearing, clearing_reason(it.stage)),
            State::OutOfService(_) => (Phase::OutOfService, Reason::Cleared),
            State::Releasing(it) => (Phase::Releasing, release_reason(it.stage)),
            State::Ended(Ending::TaintRemoved) => (Phase::Released, Reason::TaintRemoved),
            State::Ended(Ending::TaintNotOurs) => (Phase::Cancelled, Reason::TaintNotOurs),
            State::Ended(Ending::NodeReturned) => (Phase::Cancelled, Reason::NodeReturned),
            State::Ended(Ending::Retired) => (Phase::Retired, Reason::NodeDeleted),
            State::Ended(Ending::NodeDeleted) => (Phase::Cancelled, Reason::NodeDeleted),
            State::Ended(Ending::NoLongerGoverned) => (Phase::Cancelled, Reason::NoLongerGoverned),
        };
        Self { phase, reason, until: state.until() }
    }
}

fn pause(info: &NodeInfo, state: &State) -> Option<Override> {
    let (State::Held(Hold::Suspended), Some(pause)) = (state, &info.policy?.paused) else { return None };
    let reason = Some(pause.to_string().chars().take(Override::MAX_REASON).collect());
    Some(Override { action: OverrideAction::Pause, user: None, reason, time: None })
}

fn hold_reason(hold: Hold) -> Reason {
    match hold {
        Hold::CheckpointUnreadable => Reason::ClaimUnreadable,
        Hold::CheckpointFromLaterRelease => Reason::UpgradeRequired,
        Hold::NoPolicy => Reason::NoPolicy,
        Hold::Excluded => Reason::Excluded,
        Hold::PolicyStalled => Reason::PolicyStalled,
        Hold::ForeignTaint => Reason::ForeignTaint,
        Hold::Suspended => Reason::Suspended,
        Hold::Storm => Reason::Storm,
        Hold::SaidOn => Reason::NoProof,
        Hold::ProofRequired => Reason::ProofRequired,
        Hold::DataOnNode => Reason::DataOnNode,
        Hold::ObserveMode => Reason::ObserveMode,
        Hold::ConcurrencyLimit => Reason::ConcurrencyLimit,
        Hold::PodsNotListed => Reason::ViewIncomplete,
    }
}

fn blocker_reason(blocker: Blocker) -> Reason {
    match blocker {
        Blocker::Cordoned => Reason::Cordoned,
        Blocker::NothingStranded => Reason::NothingStranded,
        Blocker::ControlPlaneAtRisk => Reason::ControlPlaneAtRisk,
        Blocker::PowerOffLimit => Reason::PowerOffLimit,
        Blocker::CacheIncomplete => Reason::ViewIncomplete,
    }
}

fn clearing_reason(stage: ClearingStage) -> Reason {
    match stage {
        ClearingStage::NewlyDeleted => Reason::DeletingPods,
        ClearingStage::KeepingPods | ClearingStage::Tainting => Reason::Tainting,
        ClearingStage::AwaitingSlot(Remaining::PodDeletion) => Reason::ConcurrencyLimit,
        ClearingStage::BeforeTaint(remaining)
        | ClearingStage::AfterTaint(remaining)
        | ClearingStage::AwaitingSlot(remaining) => match remaining {
            Remaining::FailingDetach => Reason::DetachFailing,
            Remaining::Eviction => Reason::AwaitingEviction,
            Remaining::PodDeletion => Reason::DeletingPods,
            Remaining::PodGc => Reason::AwaitingCollector,
            Remaining::Finalizer => Reason::FinalizerBlocks,
            Remaining::Detach => Reason::DetachingVolumes,
        },
    }
}

fn release_reason(stage: ReleaseStage) -> Reason {
    match stage {
        ReleaseStage::AwaitingPerson => Reason::ManualRelease,
        ReleaseStage::AwaitingReboot => Reason::RebootRequired,
        ReleaseStage::AwaitingOldProcesses => Reason::OldProcesses,
        ReleaseStage::Stabilizing => Reason::Stabilizing,
        ReleaseStage::AwaitingVolumes => Reason::VolumesInUse,
        ReleaseStage::Untainting => Reason::Untainting,
    }
}
