//! Turns plans into policy status, records, events and notifications. Like the planner it does no I/O, and the
//! planner knows nothing of it: a report that cannot be written never holds up a recovery.

mod entry;
mod follow;
mod history;
mod journal;
mod notify;
mod protection;
mod status;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use derive_more::Display;

pub use self::entry::what_enforce_would_have_done;
pub use self::follow::Lookup;
use self::journal::Journal;
#[cfg(test)]
pub use self::notify::Message;
use self::notify::{Batches, Sinks};
pub use self::notify::{Post, PostFailure};
use self::protection::Protection;
pub use self::protection::{Listed, Listing, Page};
use crate::api::{Condition, GoDuration, Phase, PolicyStatus, RecordSpec, RecordStatus, WarningReason};
use crate::model::{Backoff, Change, LookupResult, Moment, Name, Now, Owner, Record, Uid};
use crate::plan::{Failure, Planner, Report, Target};

/// The shortest time between two rounds of writes, so that changes in quick succession share one write.
const ROUND: Duration = Duration::from_millis(250);
const RETRIES: Backoff = Backoff { first: ROUND, longest: Duration::from_secs(8) };
const MAX_QUEUED_EVENTS: usize = 200;
const MAX_QUEUED_LOOKUPS: usize = 20;

/// A condition, without its timestamps: type, status, reason and message.
type ConditionDraft = (&'static str, &'static str, &'static str, String);

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Status(Target, PolicyStatus),
    Record(Name, Box<(RecordSpec, RecordStatus)>),
    DeleteRecord(Target),
    Event(Subject, Notice),
    /// The Event on a policy whose condition `Protected` has turned False, with its message.
    Unprotected(Target, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Node(Target),
    Policy(Target),
    /// A pod's controller, in this namespace.
    Owner(Name, Owner),
}

impl Subject {
    pub fn namespace(&self) -> Option<&str> {
        if let Self::Owner(namespace, _) = self { Some(namespace) } else { None }
    }
}

/// Something that happened to a node or to one of its pods, for its events and the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub node: Target,
    pub policy: Name,
    pub warning: bool,
    pub topic: Topic,
    pub message: String,
    /// If the notice is about a pod: its namespace and its controller.
    pub owner: Option<(Name, Owner)>,
}

/// A topic is displayed as the `reason` of an Event.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Topic {
    #[display("{_0:?}")]
    Entered(Phase),
    #[display("{_0:?}")]
    Warned(WarningReason),
    /// A stateful pod serves again, after this downtime.
    #[display("ServingAgain")]
    Served(GoDuration),
    StillDown,
}

#[derive(Default)]
pub struct Reporter {
    journal: Journal,
    latest: Option<Report>,
    /// For each policy: the status that we last wrote, and the status that the cache had at that time.
    statuses: BTreeMap<Uid, (PolicyStatus, PolicyStatus)>,
    queue: VecDeque<Write>,
    events: VecDeque<Write>,
    notices: Vec<Notice>,
    lookups: VecDeque<Lookup>,
    is_looking: bool,
    next_lookup_at: Moment,
    batches: Batches,
    pub sinks: Sinks,
    pub protection: Protection,
    /// The policies for which [`Write::Unprotected`] has been queued, and that are still not protected.
    unprotected: BTreeSet<Uid>,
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

    pub fn note(&mut self, mut report: Report, planner: &Planner, now: Now) {
        let notices = self.journal.note(&mut report.nodes, planner, now);
        self.announce(notices, planner);
        self.protection.schedule(&report, planner, now.moment);
        self.latest = Some(report);
        self.due = Some(now.moment);
    }

    /// What has happened since the last call, for the log and the metrics.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn announce(&mut self, notices: Vec<Notice>, planner: &Planner) {
        for notice in &notices {
            let policy = planner.policies().find(|policy| policy.name == notice.policy);
            let policy = policy.map(|policy| Subject::Policy(Target::new(&policy.name, &policy.uid)));
            let subjects = match notice.topic {
                Topic::Entered(_) | Topic::Warned(_) => [Some(Subject::Node(notice.node.clone())), policy],
                Topic::Served(_) | Topic::StillDown => {
                    [notice.owner.clone().map(|(namespace, owner)| Subject::Owner(namespace, owner)), None]
                }
            };
            self.events.extend(subjects.into_iter().flatten().map(|it| Write::Event(it, notice.clone())));
        }
        self.events.truncate(MAX_QUEUED_EVENTS);
        self.notices.extend(notices);
    }

    /// The records that may still change.
    pub fn records(&self) -> impl Iterator<Item = &RecordStatus> {
        self.journal.entries().map(|entry| &entry.status)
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
                if let Some(record) = stored {
                    self.observe(Change::Applied(record));
                }
                match write {
                    Write::DeleteRecord(record) => self.journal.forget(&record.name),
                    Write::Status(policy, status) => self.remember(&policy, status, planner),
                    Write::Record(name, content) => self.journal.note_written(name, *content),
                    Write::Event(..) | Write::Unprotected(..) => {}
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
        let (next_lookup, next_message) = (self.follow_pods(planner, now), self.gather_news(planner, now));
        let (expired, next_expiry) = history::expire(self.journal.stored(), planner, now);
        let mut writes = self.journal.writes();
        writes.extend(self.status_writes(planner, now));
        writes.extend(expired.into_iter().map(Write::DeleteRecord));
        self.due = [next_expiry, next_lookup, next_message].into_iter().flatten().min();

        self.retries.retain(|name, _| writes.iter().any(|write| write.object() == Some(name)));
        for write in writes {
            match write.object().and_then(|name| self.retries.get(name)) {
                Some(&(_, at)) if at > now.moment => self.due = Some(self.due.map_or(at, |due| due.min(at))),
                _ => self.queue.push_back(write),
            }
        }
        self.queue.append(&mut self.events);
    }

    /// Returns when the next pod is to be looked for.
    fn follow_pods(&mut self, planner: &Planner, now: Now) -> Option<Moment> {
        let (mut lookups, mut notices) = (Vec::new(), Vec::new());
        let next = self.journal.entries_mut().filter_map(|entry| {
            entry.absorb_details();
            follow::advance(entry, now, &mut lookups, &mut notices)
        });
        let next = next.filter(|at| *at > now.moment).min();
        // The pod that has waited longest goes first.
        lookups.sort_by_key(|(due, _)| *due);
        self.lookups = lookups.into_iter().take(MAX_QUEUED_LOOKUPS).map(|(_, lookup)| lookup).collect();
        self.announce(notices, planner);
        next
    }

    /// Returns when the next message may be ready.
    fn gather_news(&mut self, planner: &Planner, now: Now) -> Option<Moment> {
        // Without the list of policies, every sink would seem gone, and its queue would be lost.
        if !planner.sees_policies() {
            return None;
        }
        let notifying = || planner.policies().filter(|policy| !policy.spec.notify.is_empty());
        let notifies = |name: &str| notifying().any(|policy| *policy.name == *name);
        self.sinks.follow(notifying());
        self.batches.keep_only(|policy| notifies(policy));
        self.journal.drop_final(|entry| notifies(&entry.spec.policy_name) && notify::has_news(&entry.status));
        let next = notifying().filter_map(|policy| {
            let mut own =
                Vec::from_iter(self.journal.entries_mut().filter(|it| *it.spec.policy_name == *policy.name));
            self.batches.advance(policy, &mut own, &mut self.sinks, now.moment)
        });
        next.min()
    }

    fn status_writes(&mut self, planner: &Planner, now: Now) -> Vec<Write> {
        // Until the watch shows our last write, that write is what the cluster holds.
        self.statuses
            .retain(|uid, (_, before)| planner.policies().any(|it| it.uid == *uid && it.status == *before));
        let Some(report) = &self.latest else { return Vec::new() };
        let (mut writes, announced) = (Vec::new(), std::mem::take(&mut self.unprotected));
        for policy in planner.policies() {
            let stored = self.statuses.get(&policy.uid).map_or(&policy.status, |(written, _)| written);
            let Some(wanted) =
                status::of(policy, stored, report, &self.sinks, &self.protection, planner, now)
            else {
                continue;
            };
            let target = Target::new(&policy.name, &policy.uid);
            if let Some(condition) = wanted.failing(Condition::PROTECTED) {
                if stored.failing(Condition::PROTECTED).is_none() && !announced.contains(&policy.uid) {
                    self.events.push_back(Write::Unprotected(target.clone(), condition.message.clone()));
                }
                self.unprotected.insert(policy.uid.clone());
            }
            if wanted != *stored {
                writes.push(Write::Status(target, wanted));
            }
        }
        writes
    }
}

/// Lookups, lists and posts run beside the writes, so that none of them can hold up another.
impl Reporter {
    pub fn lookup_at(&self) -> Option<Moment> {
        (!self.is_looking && !self.lookups.is_empty()).then_some(self.next_lookup_at)
    }

    pub fn next_lookup(&mut self, now: Moment) -> Option<Lookup> {
        let lookup = self.lookups.pop_front()?;
        (self.is_looking, self.next_lookup_at) = (true, now + follow::BETWEEN_LOOKUPS);
        Some(lookup)
    }

    pub fn lookup_finished(
        &mut self,
        lookup: &Lookup,
        result: Result<LookupResult, Failure>,
        planner: &Planner,
        now: Now,
    ) {
        (self.is_looking, self.due) = (false, Some(now.moment));
        // A round that began meanwhile has queued this lookup again.
        self.lookups.retain(|queued| queued.pod != lookup.pod);
        let taken = follow::replacements(self.journal.entries(), lookup);
        let Some(entry) = self.journal.entries_mut().find(|entry| entry.name == lookup.record) else {
            return;
        };
        match result {
            Ok(answer) => {
                let notices = follow::take_answer(entry, lookup, answer, &taken, planner, now);
                self.announce(notices, planner);
            }
            Err(Failure::Error { message, retry_after }) => {
                follow::lookup_failed(entry, lookup, &message, now);
                self.next_lookup_at = now.moment + retry_after.unwrap_or(follow::BETWEEN_LOOKUPS);
            }
            Err(_) => follow::lookup_failed(entry, lookup, "a conflict", now),
        }
    }

    pub fn listed(&mut self, result: Result<Page, Failure>, planner: &Planner, now: Moment) {
        if self.protection.listed(result, planner, now)
            && let Some(report) = &self.latest
        {
            self.protection.schedule(report, planner, now);
            self.due = Some(now);
        }
    }

    pub fn post_finished(&mut self, post: &Post, result: Result<(), PostFailure>, now: Moment) {
        self.sinks.finished(post, result, now);
        self.due = Some(now);
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[&str], show: fn(&str) -> String) -> String {
    const SHOWN: usize = 3;
    let shown = Vec::from_iter(names.iter().copied().take(SHOWN).map(show)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

impl Write {
    /// The name under which the write is retried. Events are not retried, as the record has the same facts.
    fn object(&self) -> Option<&Name> {
        match self {
            Self::Status(object, _) | Self::DeleteRecord(object) => Some(&object.name),
            Self::Record(name, ..) => Some(name),
            Self::Event(..) | Self::Unprotected(..) => None,
        }
    }
}
