//! What the agent does between the signal to stop and its exit.
//!
//! A kill may follow at any moment, so it first gets a slow permit and gives the device the shutdown
//! timeout. If its pod is being deleted, it withdraws and disarms. Otherwise the node is shutting down,
//! and must stay armed to be recovered. Either way it stays on for the nodes that need it as a witness.

use std::time::Duration;

use super::{Agent, Effect, Hold};
use crate::model::Moment;

/// Some rounds, in which those who ask learn that it is leaving, and say whether they need it.
const LINGER: Duration = Duration::from_secs(3);
/// Only a permit that is asked for after the signal is sure to be a slow one.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopCause {
    PodDeleted,
    /// Its pod is to stay. If only the container was stopped, the next process takes the device over.
    Shutdown,
    /// The API server has yet to say which.
    Unknown,
}

pub struct Stopping {
    pub since: Moment,
    pub cause: StopCause,
    /// Since when it has had nothing more to do for its own node.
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
        self.stopping = Some(Stopping { since: now, cause, leaving_since: None });
        // This round replaces the questions of the last, which a witness could still have us repeat.
        self.begin_round(now, effects);
        (self.next_round, self.next_tick) = (now + ASK_AGAIN_AFTER, now + ASK_AGAIN_AFTER);
    }

    pub(super) fn withdraws_to_stop(&self) -> bool {
        self.stopping.as_ref().is_some_and(|it| it.cause == StopCause::PodDeleted || !self.device.is_open())
    }

    pub(super) fn exit_if_free(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        let Some(stopping) = &mut self.stopping else { return };
        let has_nothing_to_say = self.object.is_none() || self.writes.has_said_stopped;
        let is_disarmed = self.device.hold == Hold::None && has_nothing_to_say;
        let can_shut_down = stopping.cause == StopCause::Shutdown && self.device.slow_timeout.is_some();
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
        is_short && self.device.hold != Hold::None && !self.book.is_leaving
    }
}
