//! What the agent does between the signal to stop and its exit.
//!
//! A kill may follow at any moment, so the agent first gets a slow permit and gives the node the shutdown
//! timeout. If its pod is being deleted, it withdraws and disarms. Otherwise the node is shutting down, and
//! must stay armed to be recovered. Either way it stays on for the nodes that need it as a witness.

use std::time::Duration;

use super::{Agent, Effect};
use crate::model::Moment;

/// A few rounds, in which the nodes that this agent vouches for learn that it is leaving, and say whether
/// they need it.
const LINGER: Duration = Duration::from_secs(3);
/// Only a permit that is asked for after the signal is sure to be a slow one.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopCause {
    PodDeleted,
    /// The agent's pod is not being deleted. If only the container was stopped, the next process takes the
    /// device over.
    Shutdown,
    /// The API server has yet to say whether the pod is being deleted.
    Unknown,
}

pub struct Stopping {
    pub since: Moment,
    pub cause: StopCause,
    /// The device would reset the node before the shutdown timeout, so it must be disarmed in any case.
    has_hasty_device: bool,
    /// Since when the agent has had nothing more to do for its own node.
    leaving_since: Option<Moment>,
}

impl Agent {
    pub(super) fn begin_to_stop(&mut self, cause: StopCause, now: Moment, effects: &mut Vec<Effect>) {
        if let Some(stopping) = &mut self.stopping {
            if stopping.cause == StopCause::Unknown {
                stopping.cause = cause;
                self.writes.hurry();
            }
            return;
        }
        self.writes.hurry();
        self.stopping = Some(Stopping { since: now, cause, has_hasty_device: false, leaving_since: None });
        // This round replaces the questions of the last, which a witness could still have us repeat.
        self.begin_round(now, effects);
        (self.next_round, self.next_tick) = (now + ASK_AGAIN_AFTER, now + ASK_AGAIN_AFTER);
    }

    pub(super) fn give_up_shutdown_timeout(&mut self) {
        if let Some(stopping) = &mut self.stopping {
            (stopping.has_hasty_device, stopping.leaving_since) = (true, None);
            self.book.is_leaving = false;
            self.writes.hurry();
        }
    }

    pub(super) fn withdraws_to_stop(&self) -> bool {
        let must_disarm = |it: &Stopping| it.cause == StopCause::PodDeleted || it.has_hasty_device;
        self.stopping.as_ref().is_some_and(|it| must_disarm(it) || !self.mechanism.is_guarding())
    }

    pub(super) fn exit_if_free(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let Some(stopping) = &mut self.stopping else { return };
        let has_nothing_to_say = self.object.is_none() || self.writes.has_said_stopped;
        let has_gate = self.mechanism.gate().is_some_and(|gate| gate.is_attached());
        let is_disarmed = !self.mechanism.may_run() && !has_gate && has_nothing_to_say;
        let can_shut_down = stopping.cause == StopCause::Shutdown
            && self.mechanism.allows_shutdown()
            && !stopping.has_hasty_device;
        if !is_disarmed && !can_shut_down {
            return;
        }
        self.book.is_leaving = true;
        if now >= *stopping.leaving_since.get_or_insert(now) + LINGER && !self.book.is_needed(now) {
            if stopping.cause == StopCause::PodDeleted {
                effects.push(Effect::Save(None));
            }
            effects.push(Effect::Exit);
        }
    }

    /// Whether the node would lose its permits if the witnesses that are leaving left.
    pub(super) fn needs_witnesses(&self, now: Moment) -> bool {
        let is_short =
            self.permit.witness_lists().any(|list| !list.is_empty() && !self.can_count_on(list, now));
        is_short && self.mechanism.may_run() && !self.book.is_leaving
    }
}
