//! Decides what to tell a policy's webhooks, and when.
//!
//! What a record has to tell follows from its status, and what has been told is kept in it. So a new leader
//! repeats nothing, and loses only what was in the old one's queues. A hold that lasts only a moment is never mentioned. News waits
//! a little for that of other nodes, so that a rack is one message.

mod format;
mod message;
mod sinks;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::message::Message;
pub use self::sinks::{Post, PostFailure, Sinks};
use super::entry::Entry;
use crate::api::{NotifyEvent, Phase, Reason, RecordStatus, TimelineEntry, WarningReason};
use crate::model::{Moment, Name, Policy};

/// The nodes of one rack are noticed up to a Lease renewal apart.
const QUIET: Duration = Duration::from_secs(12);
const LONGEST_GATHERING: Duration = Duration::from_secs(60);
/// How long good news waits for the other nodes that failed at the same time.
const LONGEST_WAIT_FOR_OTHERS: Duration = Duration::from_secs(300);

/// One thing that a record has to tell.
#[derive(Clone, Copy, Debug, PartialEq)]
enum News {
    Recovering,
    Recovered,
    Hold(Reason),
    Warning(WarningReason),
    LeftOff,
    Ended,
}

/// The news that is waiting to be sent, by policy and event.
#[derive(Default)]
pub struct Batches(BTreeMap<(Name, NotifyEvent), Batch>);

struct Batch {
    began: Moment,
    grew_at: Moment,
    nodes: usize,
}

impl Batches {
    /// Queues the messages that are ready, and returns when the next may be.
    pub fn advance(
        &mut self,
        policy: &Policy,
        entries: &mut [&mut Entry],
        sinks: &mut Sinks,
        now: Moment,
    ) -> Option<Moment> {
        let mut next = Vec::new();
        for event in NotifyEvent::ALL {
            let key = (policy.name.clone(), event);
            let news = |entry: &Entry| Vec::from_iter(untold(&entry.status).filter(|it| it.event() == event));
            let (telling, others): (Vec<_>, Vec<_>) =
                entries.iter().map(|it| &**it).partition(|it| !news(it).is_empty());
            if telling.is_empty() {
                self.0.remove(&key);
                continue;
            }
            let is_awaited = |other: &&Entry| {
                is_coming(event, &other.status)
                    && telling.iter().any(|it| it.status.failed_together_with(&other.status))
            };
            let follows_recovering = matches!(event, NotifyEvent::Recovered | NotifyEvent::Released)
                && self.0.contains_key(&(policy.name.clone(), NotifyEvent::Recovering));
            let batch = self.0.entry(key.clone()).or_insert(Batch { began: now, grew_at: now, nodes: 0 });
            let due = batch.due(telling.len(), follows_recovering || others.iter().any(is_awaited), now);
            if now < due {
                next.push(due);
                continue;
            }
            sinks.queue(
                policy,
                &Message::new(event, policy, &Vec::from_iter(telling.into_iter().map(|it| (it, news(it))))),
                now,
            );
            for entry in entries.iter_mut() {
                let told = news(entry).into_iter().map(News::key);
                entry.status.notified.extend(told);
            }
            self.0.remove(&key);
        }
        next.into_iter().min()
    }

    pub fn keep_only(&mut self, is_wanted: impl Fn(&Name) -> bool) {
        self.0.retain(|(policy, _), _| is_wanted(policy));
    }
}

impl Batch {
    fn due(&mut self, nodes: usize, awaits_others: bool, now: Moment) -> Moment {
        if std::mem::replace(&mut self.nodes, nodes) < nodes {
            self.grew_at = now;
        }
        match awaits_others {
            true => self.began + LONGEST_WAIT_FOR_OTHERS,
            false => (self.grew_at + QUIET).min(self.began + LONGEST_GATHERING),
        }
    }
}

/// Lets a record tell the outcome of a second failure.
pub fn forget_outcome(notified: &mut Vec<String>) {
    notified.retain(|key| {
        *key != News::Recovered.key() && *key != News::Warning(WarningReason::NotServing).key()
    });
}

pub fn has_news(status: &RecordStatus) -> bool {
    untold(status).next().is_some()
}

fn untold(status: &RecordStatus) -> impl Iterator<Item = News> {
    let has_acted = has_acted(status);
    let is_back = status.downtime.is_some()
        || status.stranded == Some(0) && status.reached(Phase::OutOfService).is_some();
    let needs_a_person = status.reason.needs_a_person();
    let is_over = status.ended_at.is_some() && !needs_a_person && (has_acted || !status.notified.is_empty());
    let states = [
        (News::Recovering, has_acted),
        (News::Recovered, has_acted && is_back),
        (News::Hold(status.reason), needs_a_person),
        (News::LeftOff, status.left_off),
        (News::Ended, is_over),
    ];
    let still_holds =
        |it: &WarningReason| *it != WarningReason::NotServing || status.pods_overdue().next().is_some();
    let warnings = status.warnings.iter().map(|it| it.reason).filter(still_holds).map(News::Warning);
    let all = states.into_iter().filter_map(|(news, holds)| holds.then_some(news)).chain(warnings);
    all.filter(|news| !status.maintenance && !status.notified.contains(&news.key()))
}

/// A node that only waits for a slot counts, so that it shares the message of the others.
fn has_acted(status: &RecordStatus) -> bool {
    let is_action =
        |step: &TimelineEntry| step.reason == Reason::PoweringOff || step.phase == Phase::Clearing;
    status.reason == Reason::ConcurrencyLimit
        || status.tainted_at.is_some()
        || status.timeline.iter().any(is_action)
}

/// Whether a record that has no such news yet is about to.
fn is_coming(event: NotifyEvent, status: &RecordStatus) -> bool {
    let is_unhindered = !status.maintenance && status.ended_at.is_none() && !status.reason.needs_a_person();
    match event {
        NotifyEvent::Recovered => {
            let is_unfinished = status.pods_down().next().is_some() || status.phase < Phase::OutOfService;
            is_unhindered && has_acted(status) && is_unfinished && status.pods_overdue().next().is_none()
        }
        NotifyEvent::Released => is_unhindered && status.phase == Phase::Releasing,
        NotifyEvent::Recovering | NotifyEvent::NeedsAction => false,
    }
}

impl News {
    fn event(self) -> NotifyEvent {
        match self {
            Self::Recovering => NotifyEvent::Recovering,
            Self::Recovered => NotifyEvent::Recovered,
            Self::Hold(_) | Self::Warning(_) | Self::LeftOff => NotifyEvent::NeedsAction,
            Self::Ended => NotifyEvent::Released,
        }
    }

    /// How this news is listed in the record's `notified`.
    fn key(self) -> String {
        let event = self.event();
        match self {
            Self::Hold(reason) => format!("{event:?}/{reason:?}"),
            Self::Warning(reason) => format!("{event:?}/{reason:?}"),
            Self::LeftOff => format!("{event:?}/LeftOff"),
            Self::Recovering | Self::Recovered | Self::Ended => format!("{event:?}"),
        }
    }
}
