//! Turns plans into policy status, records and events. Like the planner it does no I/O, and the
//! planner knows nothing of it: a report that cannot be written never holds up a recovery.

mod entry;
mod history;
mod journal;
mod status;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    time::Duration,
};

use self::journal::Journal;
use crate::{
    api::{Phase, PolicyStatus, RecordSpec, RecordStatus, WarningReason},
    model::{Moment, Name, Now, Record, Uid, UnknownFields},
    plan::{Backoff, Change, Failure, Planner, Report, Target},
};

/// The shortest time between two rounds of writes, so that changes in quick succession share one write.
const ROUND: Duration = Duration::from_millis(250);
const RETRIES: Backoff = Backoff { first: ROUND, longest: Duration::from_secs(8) };
const MAX_QUEUED_EVENTS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Status(Target, PolicyStatus),
    Record(Name, Box<(RecordSpec, RecordStatus)>, UnknownFields),
    DeleteRecord(Target),
    Event(Subject, Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Node(Target),
    Policy(Target),
}

/// Something that happened to a node, for its events and the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub node: Target,
    pub policy: Name,
    pub warning: bool,
    pub topic: Topic,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Entered(Phase),
    Warned(WarningReason),
}

/// Formats the topic as the `reason` of an Event.
impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entered(phase) => write!(f, "{phase:?}"),
            Self::Warned(reason) => write!(f, "{reason:?}"),
        }
    }
}

#[derive(Default)]
pub struct Reporter {
    journal: Journal,
    latest: Option<Report>,
    /// For each policy: the status that we last wrote, and the status that the cache had at that time.
    statuses: BTreeMap<Uid, (PolicyStatus, PolicyStatus)>,
    queue: VecDeque<Write>,
    events: VecDeque<Write>,
    /// When something may next need writing.
    due: Option<Moment>,
    rest_until: Moment,
    /// For each object: how many writes in a row have failed, and when to try again.
    retries: BTreeMap<Name, (usize, Moment)>,
}

impl Reporter {
    pub fn observe(&mut self, change: Change<Record>) {
        self.journal.observe(change);
    }

    /// Takes in a plan's report, and returns what is new in it.
    pub fn note(&mut self, mut report: Report, planner: &Planner, now: Now) -> Vec<Notice> {
        let notices = self.journal.note(&mut report.nodes, planner, now);
        for notice in &notices {
            let policy = planner.policies().find(|policy| policy.name == notice.policy);
            let policy = policy.map(|policy| Subject::Policy(Target::new(&policy.name, &policy.uid)));
            let subjects = [Subject::Node(notice.node.clone())].into_iter().chain(policy);
            self.events.extend(subjects.map(|subject| Write::Event(subject, notice.clone())));
        }
        self.events.truncate(MAX_QUEUED_EVENTS);
        self.latest = Some(report);
        self.due = Some(now.moment);
        notices
    }

    /// Drops what has not been written, because another replica now leads and it would be out of date.
    pub fn stand_down(&mut self) {
        let mut journal = std::mem::take(&mut self.journal);
        journal.forget_unwritten();
        *self = Self { journal, ..Self::default() };
    }

    /// The next thing to write. Ask again only once it has [`finished`](Self::finished).
    pub fn next_write(&mut self, planner: &Planner, now: Now) -> Option<Write> {
        let is_due = self.due.is_some_and(|due| due.max(self.rest_until) <= now.moment);
        if self.queue.is_empty() && is_due {
            self.begin_round(planner, now);
        }
        self.queue.pop_front()
    }

    pub fn wake_at(&self) -> Option<Moment> {
        Some(if self.queue.is_empty() { self.due?.max(self.rest_until) } else { Moment::default() })
    }

    /// Takes the result of a write. For a record, that is the record as the API server stored it.
    pub fn finished(
        &mut self,
        write: Write,
        result: Result<Option<Record>, Failure>,
        planner: &Planner,
        now: Now,
    ) {
        let earlier = write.object().and_then(|name| self.retries.remove(name));
        let failure = match result {
            Ok(stored) => {
                stored.into_iter().for_each(|record| self.observe(Change::Applied(record)));
                match write {
                    Write::DeleteRecord(record) => self.journal.forget(&record.name),
                    Write::Status(policy, status) => self.remember(&policy, status, planner),
                    Write::Record(..) | Write::Event(..) => {}
                }
                return;
            }
            Err(failure) => failure,
        };
        if let Some(name) = write.object() {
            let failures = earlier.map_or(0, |(failures, _)| failures);
            let retry_at = now.moment + RETRIES.delay(failures, now.moment.0);
            self.retries.insert(name.clone(), (failures + 1, retry_at));
        }
        if let Failure::Error { retry_after: Some(asked), .. } = failure {
            self.rest_until = now.moment + asked;
            self.queue.clear();
        }
        self.due = Some(now.moment);
    }

    fn remember(&mut self, policy: &Target, written: PolicyStatus, planner: &Planner) {
        if let Some(policy) = planner.policies().find(|it| it.uid == policy.uid) {
            self.statuses.insert(policy.uid.clone(), (written, policy.status.clone()));
        }
    }

    fn begin_round(&mut self, planner: &Planner, now: Now) {
        self.rest_until = now.moment + ROUND;
        let (expired, next_expiry) = history::expire(self.journal.stored(), planner, now);
        let mut writes = self.journal.writes();
        writes.extend(self.status_writes(planner, now));
        writes.extend(expired.into_iter().map(Write::DeleteRecord));
        self.due = next_expiry;

        self.retries.retain(|name, _| writes.iter().any(|write| write.object() == Some(name)));
        for write in writes {
            match write.object().and_then(|name| self.retries.get(name)) {
                Some(&(_, at)) if at > now.moment => self.due = Some(self.due.map_or(at, |due| due.min(at))),
                _ => self.queue.push_back(write),
            }
        }
        self.queue.append(&mut self.events);
    }

    fn status_writes(&mut self, planner: &Planner, now: Now) -> Vec<Write> {
        // Until the watch shows our last write, that write is what the cluster holds.
        self.statuses
            .retain(|uid, (_, before)| planner.policies().any(|it| it.uid == *uid && it.status == *before));
        let changed = planner.policies().filter_map(|policy| {
            let stored = self.statuses.get(&policy.uid).map_or(&policy.status, |(written, _)| written);
            let wanted = status::of(policy, stored, self.latest.as_ref()?, now)?;
            (wanted != *stored).then(|| Write::Status(Target::new(&policy.name, &policy.uid), wanted))
        });
        changed.collect()
    }
}

impl Write {
    /// The name under which the write is retried. Events are not retried, as the record has the same facts.
    fn object(&self) -> Option<&Name> {
        match self {
            Self::Status(object, _) | Self::DeleteRecord(object) => Some(&object.name),
            Self::Record(name, ..) => Some(name),
            Self::Event(..) => None,
        }
    }
}
