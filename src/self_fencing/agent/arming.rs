//! Whether the agent should be armed, and the status that says so.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::Agent;
use crate::api::{Arming, GoDuration, NodeWatchdogStatus, Witness};
use crate::model::Moment;
use crate::self_fencing::mechanism::Mechanism;
use crate::self_fencing::rules;

/// An answer this recent shows that a witness can be reached.
const FRESH_FOR: Duration = Duration::from_secs(3);
/// A witness that is silent for this long is reported. If too many are, the loss of the API server alone
/// would reset the node, so the agent disarms.
const SILENT_AFTER: Duration = Duration::from_secs(30);
/// A node that gets its permits by writing has gaps of up to six seconds, and is not cut off.
const SHORTEST_ISOLATION: Duration = Duration::from_secs(8);

/// The times that the node had neither its witnesses nor the API server.
#[derive(Default)]
pub struct Isolations {
    longest: Option<GoDuration>,
    would_have_reset: u32,
}

impl Isolations {
    pub fn of(status: &NodeWatchdogStatus) -> Self {
        Self { longest: status.longest_isolation, would_have_reset: status.would_have_reset }
    }

    /// `gap` runs from asking for one permit to getting the next.
    pub fn note(&mut self, gap: Duration, would_have_reset: bool) {
        self.longest = self.longest.max((gap >= SHORTEST_ISOLATION).then(|| GoDuration::measured(gap)));
        if would_have_reset {
            self.would_have_reset = self.would_have_reset.saturating_add(1);
        }
    }
}

impl Agent {
    /// What keeps the agent from arming, apart from its mechanism.
    pub(super) fn obstacle(&self, now: Moment) -> Option<Arming> {
        let spec =
            self.object.as_ref().map(|object| &object.spec).filter(|it| it.isolation_timeout.is_some());
        let last_heard = self.caller.vouched_at(self.witnesses_of_spec()).max(Some(self.witnesses_since));
        Some(match spec {
            _ if self.withdraws_to_stop() => Arming::Stopped,
            None => Arming::NoMethod,
            _ if self.has_other_mechanism_than_asked() => Arming::Starting,
            _ if self.key_id.is_none() => Arming::NoKey,
            Some(spec) if spec.witnesses.is_empty() => Arming::TooFewWitnesses,
            _ if last_heard <= Some(now - SILENT_AFTER) => Arming::WitnessesSilent,
            Some(spec) if !spec.arm => {
                spec.reason.filter(|it| *it != Arming::Armed).unwrap_or(Arming::Unknown)
            }
            Some(_) if self.cannot_spare_leaving(now) => Arming::WitnessesStopping,
            Some(_) => return None,
        })
    }

    /// Witnesses that are leaving wait for this node to disarm. A node that is stopping itself must stay as
    /// it is.
    fn cannot_spare_leaving(&self, now: Moment) -> bool {
        let is_short = |list: &[Witness]| {
            let is_left = |it: &&Witness| !self.caller.is_leaving(it) && !self.is_silent(it, now);
            list.iter().any(|it| self.caller.is_leaving(it))
                && list.iter().filter(is_left).count() < rules::needed_for_permit(list.len())
        };
        self.stopping.is_none() && self.permit.witness_lists().chain([self.witnesses_of_spec()]).any(is_short)
    }

    fn is_silent(&self, witness: &Witness, now: Moment) -> bool {
        match self.caller.history_of(witness) {
            (Some(vouched_at), _) => vouched_at <= now - SILENT_AFTER,
            // The witness was dropped because it did not answer an earlier process.
            (None, _) if self.unreachable_witnesses().contains(witness) => true,
            (None, first_called_at) => first_called_at.is_some_and(|at| at <= now - SILENT_AFTER),
        }
    }

    fn silent_witnesses(&self, now: Moment) -> Vec<Arc<str>> {
        let of_spec = self.witnesses_of_spec().iter().chain(self.unreachable_witnesses());
        of_spec.filter(|witness| self.is_silent(witness, now)).map(|witness| witness.node.clone()).collect()
    }

    /// A problem with the device is shown under Observe too, so that it is mended before it matters.
    pub(super) fn arming(&self, now: Moment) -> Arming {
        match (self.obstacle(now), self.mechanism.problem()) {
            (Some(reason @ (Arming::Stopped | Arming::NoMethod)), _) | (Some(reason), None) => reason,
            (_, Some((reason, _))) => reason,
            (None, None) if self.mechanism.is_guarding() => Arming::Armed,
            (None, None) => Arming::Starting,
        }
    }

    pub(super) fn hears_witnesses_of_spec(&self, now: Moment) -> bool {
        self.can_count_on(self.witnesses_of_spec(), now)
    }

    /// Whether enough of these witnesses for a permit have just vouched, and are not leaving.
    pub(super) fn can_count_on(&self, witnesses: &[Witness], now: Moment) -> bool {
        !witnesses.is_empty()
            && self.caller.staying(witnesses, now - FRESH_FOR) >= rules::needed_for_permit(witnesses.len())
    }

    /// An armed node takes on the witnesses of the spec only once each new one has answered, or is reported.
    fn can_replace(&self, in_use: &[Witness], now: Moment) -> bool {
        let is_tested = |it| self.can_count_on(slice::from_ref(it), now) || self.is_silent(it, now);
        let mut new = self.witnesses_of_spec().iter().filter(|witness| !in_use.contains(witness));
        self.hears_witnesses_of_spec(now) && new.all(is_tested)
    }

    /// The status that should be stored, with the count of writes that is stored now.
    pub(super) fn status(&self, now: Moment) -> NodeWatchdogStatus {
        let reason = self.arming(now);
        let armed = reason == Arming::Armed;
        let (shutdown_timeout, is_stopping) = (self.identity.shutdown_timeout, self.stopping.is_some());
        let in_use =
            self.permit.witness_lists().next().filter(|in_use| armed && !self.can_replace(in_use, now));
        let promise = match &self.mechanism {
            Mechanism::Watchdog(it) => {
                it.promise(armed, self.isolation_timeout(), shutdown_timeout, is_stopping)
            }
            Mechanism::Gate(it) => it.promise(self.isolation_timeout(), shutdown_timeout, is_stopping),
        };
        NodeWatchdogStatus {
            armed,
            reason,
            message: self.message(reason),
            boot_id: Some((*self.identity.boot_id).into()),
            address: Some(self.identity.address),
            key_id: self.key_id.clone(),
            witnesses: in_use.unwrap_or(self.witnesses_of_spec()).to_vec(),
            silent_witnesses: self.silent_witnesses(now),
            longest_isolation: self.isolations.longest,
            would_have_reset: self.isolations.would_have_reset,
            writes: self.object.as_ref().map_or(0, |object| object.status.writes),
            ..promise
        }
    }

    fn message(&self, reason: Arming) -> String {
        match (self.mechanism.problem(), self.witnesses_of_spec()) {
            (Some((its_reason, problem)), _) if its_reason == reason => problem.to_string(),
            (_, [Witness { address, .. }, ..]) if reason == Arming::WitnessesSilent => {
                format!("{} Allow UDP port {} between the nodes.", reason.meaning(), address.port())
            }
            _ if reason == Arming::Armed && self.stopping.is_some() => {
                "The node is shutting down. It is fenced if that outlasts the shutdown timeout.".to_owned()
            }
            _ if reason == Arming::Armed && self.mechanism.gate().is_some() => {
                "The node's gate stops its traffic if it is cut off.".to_owned()
            }
            _ => reason.meaning().to_owned(),
        }
    }
}
