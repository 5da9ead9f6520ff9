//! The state machine of one node's recovery.
//!
//! The [`State`] is not stored. Each plan derives it anew, in [`current_state`], from the cache and
//! from what the [`Recovery`] remembers. A restart loses that memory, so it may repeat a wait.
//!
//! One match, in [`take_steps`], says what each state does. The phase and the reason that users see
//! are derived from the state, in `status.rs`, and the planner never reads them back.

mod arrivals;
mod checkpoint;
mod clearing;
pub mod deleted;
pub mod ended;
mod fencing;
mod memory;
mod objections;
pub mod out_of_service;
pub mod releasing;
pub mod slot;
mod state;
mod verdict;
mod work;

pub use memory::{Recoveries, Recovery};
pub use objections::Objections;
pub use state::{
    Clearing, ClearingStage, Ending, Fencing, FencingStage, ReleaseStage, Releasing, Remaining, State,
};
pub use verdict::{Hold, Verdict};
pub use work::{Details, PodReport, VolumeReport, Work};

use super::Intervention;
use super::fencing::annotations;
use super::fencing::trigger::is_by_a_person;
use super::fencing::{drill, undo};
use super::limits::Limits;
use super::{NodeInfo, Step, StepKind};
use crate::model::Moment;

/// Where one recovery stands after a plan.
pub struct Decision<'a> {
    pub info: NodeInfo<'a>,
    pub state: State<'a>,
    pub is_active: bool,
    pub is_stuck: bool,
    pub steps: Vec<Step>,
}

impl Decision<'_> {
    /// Which of the node's destructive calls may go on. A power-on counts as clearing.
    pub fn allows(&self) -> Option<Intervention> {
        self.state.allows().or_else(|| drill::is_given_up(&self.info).then_some(Intervention::Clearing))
    }
}

/// Moves one recovery on. Also returns what is left to do on the node, for its report.
pub fn advance<'a>(info: NodeInfo<'a>, recovery: &mut Recovery, limits: &mut Limits) -> (Decision<'a>, Work) {
    recovery.job.follow(info.node, info.timer.now());
    recovery.objections.follow(&info, &recovery.attempts);
    let (state, work) = current_state(&info, recovery, limits);
    if let State::Ended(_) = state {
        return (
            Decision { info, state, is_active: false, is_stuck: false, steps: Vec::new() },
            Work::default(),
        );
    }
    recovery.remember(&state, work.as_ref(), info.timer.now());
    let mut work = work.unwrap_or_default();

    let mut wanted = take_steps(&info, &state, &mut work, recovery, limits);
    add_upkeep(&mut wanted, &info, &state, &mut work, recovery);
    recovery.attempts.forget_failures(&wanted);

    let (is_active, is_stuck) = (recovery.activity.is_active, recovery.activity.is_stuck(info.timer));
    count_towards_limits(&info, &state, is_stuck, limits);
    (Decision { info, state, is_active, is_stuck, steps: wanted }, work)
}

/// Derives the state, and what is left to do on the node. The pods of a node whose checkpoint we
/// cannot read are not examined.
fn current_state<'a>(info: &NodeInfo<'a>, recovery: &Recovery, limits: &Limits) -> (State<'a>, Option<Work>) {
    if info.is_deleted() {
        if !deleted::should_be_cleared(info) {
            return (State::Ended(Ending::of_deleted_node(recovery.work.is_cleared)), None);
        }
    } else if verdict::trigger(info, limits).is_none()
        && let Some(releasing) = releasing::state(info, recovery)
    {
        return (State::Releasing(releasing), Some(Work::on_returned_node(info, recovery)));
    } else if let Some(hold) = verdict::unreadable_checkpoint(info) {
        return (State::Held(hold), None);
    }

    let verdict = verdict::reach(info, recovery, limits);
    let work = Work::on_failed_node(info, recovery, &verdict);
    let state = match verdict {
        Verdict::NeedsProof(it) if is_by_a_person(it.trigger) => {
            State::Fencing(fencing::state(info, it, &work, recovery, limits))
        }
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
/// undoing a fence that is no longer wanted.
fn add_upkeep(steps: &mut Vec<Step>, info: &NodeInfo, state: &State, work: &mut Work, recovery: &Recovery) {
    steps.append(&mut work.keeping.steps);
    if steps.is_empty() && state.allows().is_none() && info.request().is_none() && drill::is_given_up(info) {
        steps.extend(undo::power_on(info, &recovery.attempts));
    }
    // A second patch of the Node would only conflict with the first.
    if !info.is_deleted() && steps.iter().all(|step| step.kind() != StepKind::Patch) {
        steps.extend(annotations::next_write(info).or_else(|| checkpoint::update(info, work)));
    }
    if !matches!(state, State::Fencing(Fencing { keeps_job: true, .. })) {
        steps.extend(recovery.job.cancellation(&recovery.attempts, info.timer));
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

impl Recovery {
    fn remember(&mut self, state: &State, work: Option<&Work>, now: Moment) {
        // The patch that stores our intent to power off may still be on its way.
        let is_intent_on_its_way = self.is_powering_off && self.attempts.is_under_way(StepKind::Patch);
        self.is_powering_off = state.is_powering_off() || is_intent_on_its_way;
        if self.is_powering_off {
            self.last_powering_off = Some(now);
        }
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
