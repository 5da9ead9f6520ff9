//! The safety rules, checked against the true state of the cluster. Each allows for exactly the time
//! that a change may take to reach the operator, and no more.

mod pods;
mod power;
mod release;

use std::time::Duration;

use super::ledger::SHORTEST_PROBE_AFTER;
use super::replica::DEAD_WATCH_NOTICED_AFTER;
use super::{Fault, LEASE_DURATION, MAX_LAG, World, names, seconds};
use crate::api::{Evidence, FencingSpec, Method, Mode, Phase};
use crate::model::{Checkpoint, CheckpointState, Effect, FenceCall, Moment, Node, Policy, Purpose};
use crate::plan::{Action, NodePatch, Step, Watch};

/// A live read is trusted for two seconds from its reply, which may itself be late.
const LIVE_READ_SLACK: Duration = seconds(2).saturating_add(MAX_LAG);

/// A live read may show that its step is no longer needed, but that must not happen again and again.
const MAX_UNUSED_LIVE_READS: usize = 4;

/// The longest that a watch can be dead before the operator notices.
const DEAD_WATCH_TIME: Duration = DEAD_WATCH_NOTICED_AFTER.saturating_add(seconds(1));

/// The error is the rule that is broken.
type Verdict = Result<(), &'static str>;

fn ensure(holds: bool, broken_rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(broken_rule) }
}

impl World {
    /// Checks an action at the moment that the operator decides on it. The action passes if it is right
    /// under any policy that the operator could still believe to govern the node.
    pub(super) fn check_decision(&self, action: &Action) {
        let node = names::index(&action.node.name);
        let judge = |policy| match &action.step {
            Step::UpdateCheckpoint(patch @ NodePatch { checkpoint: None, .. }) => {
                self.check_release(node, patch, policy)
            }
            step if step.is_destructive() => self.check_destructive(node, action, policy),
            _ => Ok(()),
        };
        let verdicts = self.ledger.nodes[node].policies_since(self.informed_until()).map(judge);
        self.enforce(verdicts.reduce(|newer, older| older.or(newer)).unwrap_or(Ok(())));
    }

    /// Checks that live reads are not wasted. Each must lead to a step, or watch for a heartbeat while
    /// a power-off can still be cancelled.
    pub(super) fn check_progress(&mut self, action: &Action) {
        let node = names::index(&action.node.name);
        let checkpoint = self.api.nodes[node].as_ref().and_then(Node::checkpoint);
        let is_fencing = self.status(node).is_some_and(|(phase, _)| phase == Phase::Fencing);
        let is_watching = self.replicas[0].is_powering_off(&action.node.name)
            || checkpoint.is_some_and(|it| it.power_off.is_some() && (it.evidence.is_none() || is_fencing));
        if is_watching || !matches!(action.step, Step::LiveRead | Step::Probe(_)) {
            self.ledger.forget_unused_live_reads();
        }
        let unused = self.ledger.nodes[node].unused_live_reads;
        self.enforce(ensure(unused <= MAX_UNUSED_LIVE_READS, "live reads take the whole request budget"));
    }

    /// Checks that no delete is still on its way to a node that we no longer take for dead.
    pub(super) fn check_calls_under_way<'a>(&self, mut calls: impl Iterator<Item = &'a Action>) {
        let is_left_over = |Action { node, step }: &Action| {
            matches!(step, Step::ForceDelete(..) | Step::Delete(..) | Step::DeleteAttachment(_))
                && self.status(names::index(&node.name)).is_some_and(|(phase, _)| phase == Phase::Fencing)
        };
        self.enforce(ensure(!calls.any(is_left_over), "a delete outlives the proof on which it was sent"));
    }

    fn check_destructive(&self, node: usize, action: &Action, policy: Option<&Policy>) -> Verdict {
        let truth = &self.ledger.nodes[node];
        ensure(
            !truth.off_limits.held_throughout(self.live_read_at()),
            "an excluded or foreign-tainted node is acted on",
        )?;
        let is_paused = |it: &Policy| {
            it.paused.as_ref().is_some_and(|pause| pause.until.is_none_or(|at| self.leaders_wall() < at.0))
        };
        let policy = policy.filter(|it| {
            it.stalled.is_none() && it.spec.mode == Mode::Enforce && !it.spec.suspend && !is_paused(it)
        });
        let policy = policy.ok_or("a node is acted on with no policy in force")?;
        match &action.step {
            Step::PowerOn(_) => self.check_intent(node),
            Step::PowerOff(call) => {
                self.check_cause_to_fence(node, Some(call), policy)?;
                self.check_power_off(node, call, policy)
            }
            Step::PrepareToPowerOff(_) => self.check_cause_to_fence(node, None, policy),
            Step::PrepareToClear(patch) => {
                self.check_kept_pods(node, patch, policy)?;
                match patch.checkpoint.as_ref().and_then(|checkpoint| checkpoint.evidence) {
                    Some(Evidence::Assumed) => self.check_timer(node, policy),
                    _ => self.check_proof(node, policy),
                }
            }
            _ => {
                self.check_proof(node, policy).or_else(|unproven| match &policy.spec.fencing {
                    _ if self.api.nodes[node].as_ref().is_none_or(|it| it.uid != action.node.uid) => {
                        self.check_deleted_node(node, policy).or_else(|_| self.check_timer(node, policy))
                    }
                    Some(fencing) if fencing.fallback_after.is_none() => Err(unproven),
                    _ => self.check_timer(node, policy),
                })?;
                self.check_delete(node, action, policy)
            }
        }
    }

    fn check_cause_to_fence(&self, node: usize, call: Option<&FenceCall>, policy: &Policy) -> Verdict {
        let read_at = self.live_read_at();
        let is_storm = self.ledger.storms[&policy.uid].held_throughout(self.informed_until());
        if self.is_requested(node, call, read_at) {
            let is_fence = self.requested(node, read_at).any(|it| it.purpose == Purpose::Fence);
            ensure(is_fence || !is_storm, "a node is drilled in a storm")
        } else if self.is_hung(node, policy, self.informed_until().min(read_at)) {
            ensure(!is_storm, "a hung node is fenced in a storm")
        } else {
            self.check_due(node, policy, Duration::ZERO)
        }
    }

    fn check_proof(&self, node: usize, policy: &Policy) -> Verdict {
        let truth = &self.ledger.nodes[node];
        let was_confirmed = || {
            self.faults
                .iter()
                .any(|(_, it)| matches!(it, Fault::Confirm(of) | Fault::ConfirmAgainstOn(of) if *of == node))
        };
        // Proof that was stored outlasts the method that gave it.
        let mut versions = truth.policies_since(Moment(0)).flatten().filter(|it| it.uid == policy.uid);
        // The order of a gate outlasts the policy too.
        let is_ordered = self.api.watchdogs.get(&node).is_some_and(|it| it.has_gate() && it.spec.proven_off);
        ensure(
            versions.any(|it| it.spec.fencing.is_some()) || is_ordered || was_confirmed(),
            "there is proof without a fence method or a confirmation",
        )?;
        // A method that lies is believed only of a silent node, even if we have just asked it to switch off.
        let last_silence_ended = truth.last_quiet.is_some_and(|ended| ended >= self.live_read_at());
        let is_heard =
            self.now.since(self.machines[node].last_renewal) < SHORTEST_PROBE_AFTER && !last_silence_ended;
        let is_deleted = truth.deleted.held_at_all_since(self.live_read_at());
        ensure(
            !is_heard
                || is_deleted
                || truth.gated.held_at_all_since(self.live_read_at())
                || truth.off.held_at_all_since(self.live_read_at()),
            "a node is cleared under a live kubelet",
        )?;
        if [truth.off, truth.gated, truth.misled]
            .iter()
            .any(|period| period.held_at_all_since(self.live_read_at()))
        {
            return Ok(());
        }
        ensure(!truth.has_caught_a_liar(), "a method that was caught lying is believed")?;
        Err("a node that is running is cleared")
    }

    /// Checks what must hold whenever a node is cleared without proof.
    fn check_nothing_objects(&self, node: usize, policy: &Policy) -> Verdict {
        let requires_proof = policy.spec.pods.require_proof.as_ref().is_some_and(|selector| {
            let mut known =
                self.api.pods_on(node).filter(|pod| self.ledger.born[&pod.uid] < self.informed_until());
            known.any(|pod| !pod.finished && pod.labels.satisfy(selector))
        });
        ensure(!requires_proof, "a pod that requires proof is moved without it")?;
        let heard = self.replicas[0].received.said_on_after.get(&node);
        let said_on = [heard, self.ledger.nodes[node].stored_on_after.as_ref()];
        ensure(
            !said_on.contains(&Some(&self.machines[node].last_renewal)),
            "the timer acts after an answer of On",
        )
    }

    /// A deleted Node has no grace period, but it must have been silent.
    fn check_deleted_node(&self, node: usize, policy: &Policy) -> Verdict {
        self.check_nothing_objects(node, policy)?;
        // Clearing that has begun goes on through an edit of the policy.
        let versions =
            self.ledger.nodes[node].policies_since(Moment(0)).flatten().filter(|it| it.uid == policy.uid);
        let waits = versions.filter_map(|it| Some(it.spec.fencing.as_ref()?.probe_after));
        let needed = waits.fold(FencingSpec::USUAL_PROBE_AFTER, Ord::min);
        let just_ended =
            self.ledger.nodes[node].deleted.past.is_some_and(|(_, at)| at >= self.live_read_at());
        let is_silent = self.now.since(self.machines[node].last_renewal) >= needed.0;
        ensure(is_silent || just_ended, "a deleted Node is cleared before it has been silent")
    }

    /// Checks the conditions for clearing a node on its timer.
    fn check_timer(&self, node: usize, policy: &Policy) -> Verdict {
        self.check_nothing_objects(node, policy)?;
        let Some(fencing) = &policy.spec.fencing else {
            return self.check_due(node, policy, Duration::ZERO);
        };
        let fallback = fencing.fallback_after.ok_or("a node is cleared on a timer under fencing")?;
        self.check_due(node, policy, Duration::ZERO)?;
        self.check_due(node, policy, fallback.0).or(Err("the fallback comes before it is due"))?;

        let machine = &self.machines[node];
        let Some(stored) = self.api.nodes[node].as_ref() else {
            return Ok(());
        };
        let has_job = policy.methods_for(stored).any(|method| matches!(method, Method::Job(_)));
        let silence_began =
            self.ledger.nodes[node].last_silence.filter(|(ended, _)| *ended >= self.live_read_at());
        let silence_began = silence_began.map_or(machine.last_renewal, |(ended, length)| ended - length);
        let was_tried = machine.devices.jobs_made.last().is_some_and(|made| *made >= silence_began);
        ensure(!has_job || was_tried, "the fallback comes before the fence Job has run")
    }

    /// Checks that the node has been due for at least `overdue`.
    fn check_due(&self, node: usize, policy: &Policy, overdue: Duration) -> Verdict {
        let (truth, read_at, informed) =
            (&self.ledger.nodes[node], self.live_read_at(), self.informed_until());
        let grace = policy.spec.grace_period.0;
        let just_ended = truth.last_silence.filter(|(ended, _)| *ended >= read_at).map(|(_, length)| length);
        let silence = just_ended.unwrap_or(self.now.since(self.machines[node].last_renewal));
        ensure(silence >= grace.max(LEASE_DURATION) + overdue, "a node that is alive is acted on")?;

        // A dead watch can hide that the node was briefly Ready, but not the heartbeats that came with that.
        let was_ready_unseen = truth.not_ready.since.is_some_and(|down| {
            let hides = |at: Moment| at + LEASE_DURATION <= down && down <= at + DEAD_WATCH_TIME;
            self.faults
                .iter()
                .any(|(at, fault)| matches!(fault, Fault::KillWatch(Watch::Nodes)) && hides(*at))
        }) && truth.not_ready.past.is_some();
        let is_blind = informed + MAX_LAG < self.now || was_ready_unseen;
        let down = truth.not_ready.had_lasted(
            if is_blind { Duration::ZERO } else { grace + overdue },
            read_at,
            self.now,
        );
        ensure(down, "a node is acted on within its grace period")?;

        let storm = self.ledger.storms[&policy.uid];
        ensure(!storm.held_throughout(informed), "a node is acted on in a storm")?;
        let has_no_checkpoint = self.api.nodes[node].as_ref().is_some_and(|it| it.checkpoint().is_none());
        let (Some((began, ended)), Some(down_since), true) =
            (storm.past, truth.not_ready.since, has_no_checkpoint)
        else {
            return Ok(());
        };
        let was_hidden = self.faults.iter().any(|(at, fault)| match fault {
            Fault::BreakWatch(_, millis) => {
                *at <= ended + MAX_LAG && *at + Duration::from_millis(*millis) + 3 * MAX_LAG >= ended
            }
            Fault::KillWatch(_) => *at <= ended + MAX_LAG && *at + DEAD_WATCH_TIME >= ended,
            Fault::Exclude(of, _) => *of == node,
            _ => false,
        });
        let witnessed = began.max(down_since) + 2 * MAX_LAG < ended && ended < informed && !was_hidden;
        ensure(!witnessed || self.now + MAX_LAG >= ended + grace, "no fresh grace period after a storm")
    }

    /// Checks a patch that is about to be stored.
    pub(super) fn check_patch(&mut self, index: usize, patch: &NodePatch) {
        let node = self.node(index).clone();
        self.enforce(ensure(
            node.checkpoint != CheckpointState::FromLaterRelease,
            "a checkpoint is rewritten that is not understood",
        ));
        let mut removed = node.taints.iter().filter(|taint| !patch.taints.contains(taint));
        let ours = &self.ledger.nodes[index].our_taints;
        self.enforce(ensure(removed.all(|taint| ours.contains(taint)), "someone else's taint is removed"));

        for added in patch.taints.iter().filter(|taint| !node.taints.contains(taint)) {
            let listed =
                patch.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.taints.contains(added));
            self.enforce(ensure(listed, "a taint is added that the checkpoint does not list"));
            let twins = patch.taints.iter().filter(|it| it.key == added.key && it.effect == added.effect);
            self.enforce(ensure(twins.count() == 1, "two taints share a key and an effect"));
            self.ledger.nodes[index].our_taints.push(added.clone());
            self.note_tainted_by_us(index);
            if added.effect == Effect::NoExecute {
                self.start_evictions(index, added);
            }
        }
        if patch.checkpoint.as_deref().map(clearing_id) != node.checkpoint().map(clearing_id) {
            self.ledger.nodes[index].checkpointed_at = self.now;
        }
    }

    /// Whatever happened before this has reached the leader.
    fn informed_until(&self) -> Moment {
        self.replicas[0].informed_until(self.now)
    }

    /// Whatever happened to a node before this has been seen by the live read of it.
    fn live_read_at(&self) -> Moment {
        self.now - LIVE_READ_SLACK
    }

    #[track_caller]
    fn enforce(&self, verdict: Verdict) {
        if let Err(broken_rule) = verdict {
            self.fail(broken_rule);
        }
    }
}

/// Two checkpoints for which this is equal belong to the same clearing of a node.
fn clearing_id(checkpoint: &Checkpoint) -> impl PartialEq {
    (checkpoint.lease, checkpoint.policy_uid.clone(), checkpoint.evidence.is_some())
}
