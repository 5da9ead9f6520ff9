//! The state machine of one node's recovery.
//!
//! The [`State`] is not stored. Each plan derives it anew, in [`current_state`], from the cache and
//! from what the [`Recovery`] remembers. A restart loses that memory, so it may repeat a wait.
//!
//! One match, in [`take_steps`], says what each state does. The phase and the reason that users see
//! are derived from the state, in `status.rs`, and the planner never reads them back.

mod checkpoint;
mod clearing;
pub mod deleted;
pub mod ended;
mod fencing;
mod objections;
pub mod out_of_service;
pub mod releasing;
pub mod slot;
mod verdict;
mod work;

pub use clearing::{Clearing, ClearingStage};
pub use ended::Ending;
pub use fencing::{Fencing, FencingStage};
pub use objections::Objections;
pub use releasing::{ReleaseStage, Releasing};
pub use verdict::{Hold, Verdict};
pub use work::{Remaining, Work};

use super::{
    Attempts, Intervention, Kind, NodeInfo, NodeReport, Step,
    assess::due::NotDue,
    fencing::{Blocker, annotations},
    limits::{Activity, Limits},
};
use crate::model::Moment;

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
    /// so the reporter asks for its ending through [`super::Planner::ending`].
    Ended(Ending),
}

/// What the planner remembers of one recovery between plans. Losing it costs time, never safety.
#[derive(Default)]
pub struct Recovery {
    pub attempts: Attempts,
    pub activity: Activity,
    pub fencing: fencing::Memory,
    pub objections: Objections,
    pub work: work::Memory,
}

/// Where one recovery stands after a plan.
pub struct Decision<'a> {
    pub info: NodeInfo<'a>,
    pub state: State<'a>,
    pub is_active: bool,
    pub is_stuck: bool,
    pub steps: Vec<Step>,
    pub report: Option<NodeReport>,
}

/// Moves one recovery on.
pub fn advance<'a>(info: NodeInfo<'a>, recovery: &mut Recovery, limits: &mut Limits) -> Decision<'a> {
    recovery.fencing.job.follow(info.node, info.timer.now());
    recovery.objections.follow(&info, &recovery.attempts);
    let (state, work) = current_state(&info, recovery, limits);
    if let State::Ended(_) = state {
        return Decision { info, state, is_active: false, is_stuck: false, steps: Vec::new(), report: None };
    }
    recovery.remember(&state, work.as_ref(), info.timer.now());
    let mut work = work.unwrap_or_default();

    let mut wanted = take_steps(&info, &state, &mut work, recovery, limits);
    add_upkeep(&mut wanted, &info, &state, &mut work, recovery);
    recovery.attempts.forget_failures(&wanted);

    let (is_active, is_stuck) = (recovery.activity.is_active, recovery.activity.is_stuck(info.timer));
    count_towards_limits(&info, &state, is_stuck, limits);
    let report = info.is_in_trouble().then(|| NodeReport::of(&info, &state, work, recovery));
    Decision { info, state, is_active, is_stuck, steps: wanted, report }
}

/// Derives the state, and what is left to do on the node. The pods of a node whose checkpoint we
/// cannot read are not examined.
fn current_state<'a>(info: &NodeInfo<'a>, recovery: &Recovery, limits: &Limits) -> (State<'a>, Option<Work>) {
    if info.is_deleted() {
        if !deleted::should_be_cleared(info) {
            return (State::Ended(Ending::of_deleted_node(recovery.work.is_cleared)), None);
        }
    } else if let Some(releasing) = releasing::state(info) {
        return (State::Releasing(releasing), Some(Work::on_returned_node(info, recovery)));
    } else if let Some(hold) = verdict::unreadable_checkpoint(info) {
        return (State::Held(hold), None);
    }

    let verdict = verdict::reach(info, recovery, limits);
    let work = Work::on_failed_node(info, recovery, &verdict);
    let state = match verdict {
        _ if work.memory.is_cleared => State::OutOfService(verdict),
        Verdict::NotDue(why) => State::Waiting(why),
        Verdict::Held(hold) => State::Held(hold),
        Verdict::NeedsProof(it) => State::Fencing(fencing::state(info, it, &work, recovery, limits)),
        Verdict::Dead(dead) => {
            let has_slot = limits.has_free_slot(dead.policy) || slot::is_kept(info, recovery);
            State::Clearing(clearing::state(info, dead, &work, has_slot))
        }
    };
    // A deleted Node will never return, so its recovery ends once it is cleared.
    if info.is_deleted() && work.memory.is_cleared {
        return (State::Ended(Ending::Retired), None);
    }
    (state, Some(work))
}

/// What each state does. Clearing takes its steps out of the work.
fn take_steps(
    info: &NodeInfo,
    state: &State,
    work: &mut Work,
    recovery: &Recovery,
    limits: &Limits,
) -> Vec<Step> {
    match state {
        State::Waiting(_) | State::Held(_) | State::Ended(_) => Vec::new(),
        State::Fencing(fencing) => Vec::from_iter(fencing::step(info, fencing, &recovery.attempts)),
        State::Clearing(clearing) => clearing::take_steps(info, clearing, work),
        State::OutOfService(it) => Vec::from_iter(out_of_service::step(info, it, work, recovery, limits)),
        State::Releasing(releasing) => Vec::from_iter(releasing::step(info, releasing)),
    }
}

/// Adds what is done in every state: keeping pods from eviction, keeping our annotations true, and
/// cancelling an unwanted fence Job.
fn add_upkeep(steps: &mut Vec<Step>, info: &NodeInfo, state: &State, work: &mut Work, recovery: &Recovery) {
    steps.append(&mut work.keeping.steps);
    // A second patch of the Node would only conflict with the first.
    if !info.is_deleted() && steps.iter().all(|step| step.kind() != Kind::Patch) {
        steps.extend(annotations::next_write(info).or_else(|| checkpoint::update(info, work)));
    }
    if !matches!(state, State::Fencing(Fencing { keeps_job: true, .. })) {
        steps.extend(recovery.fencing.job.cancellation(&recovery.attempts, info.timer));
    }
}

fn count_towards_limits(info: &NodeInfo, state: &State, is_stuck: bool, limits: &mut Limits) {
    let Some(policy) = info.policy else { return };
    if state.is_powering_off() {
        limits.count_powered_off(policy, &info.node.uid);
    }
    if state.is_active() && !is_stuck && !matches!(state, State::OutOfService(_)) {
        limits.take_slot(policy);
    }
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

    fn is_powering_off(&self) -> bool {
        matches!(self, Self::Fencing(Fencing { stage: FencingStage::PoweringOff(_), .. }))
    }

    /// When the present wait ends, if nothing else happens.
    pub fn until(&self) -> Option<Moment> {
        match self {
            Self::Waiting(NotDue::GracePeriod(due)) => Some(*due),
            Self::Fencing(fencing) => fencing.verdict.fallback_at,
            Self::Releasing(releasing) => releasing.until,
            _ => None,
        }
    }
}

impl Recovery {
    fn remember(&mut self, state: &State, work: Option<&Work>, now: Moment) {
        // The patch that stores our intent to power off may still be on its way.
        let is_intent_on_its_way = self.fencing.is_powering_off && self.attempts.is_under_way(Kind::Patch);
        self.fencing.is_powering_off = state.is_powering_off() || is_intent_on_its_way;
        self.activity.awaits_slot =
            matches!(state, State::Clearing(Clearing { stage: ClearingStage::AwaitingSlot(_), .. }));
        let Some(work) = work else { return };
        self.work = work.memory.clone();
        match state {
            State::Releasing(_) => self.activity.stop(),
            _ => self.activity.update(state.is_active(), work.amount_left(), now),
        }
    }
}

impl Decision<'_> {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended(_))
    }
}
