//! Keeps one record for each recovery, across restarts and failed writes.

use std::collections::BTreeMap;

use super::entry::Entry;
use super::history::MAX_ENDED;
use super::{Notice, Write, follow};
use crate::api::{Phase, PodEntry, RecordSpec, RecordStatus, Time, Wait};
use crate::model::{Change, Name, Now, Record, Uid};
use crate::plan::{NodeReport, Planner, Target};

/// The most records for held nodes. In a storm, thousands would all say the same, and the policy's
/// status has the count.
const MAX_HELD: usize = 100;

#[derive(Default)]
pub struct Journal {
    /// Since when each node has been in trouble that has no record yet.
    noticed: BTreeMap<Uid, Time>,
    /// `None` while the watch of the records is not in sync.
    stored: Option<BTreeMap<Name, Record>>,
    /// By node.
    open: BTreeMap<Uid, Entry>,
    /// Records that have ended, but with a pod that is still followed, news to tell, or a change to store.
    ended: Vec<Entry>,
    /// For each ended record, what we last stored. The cache has no details of a final record to compare
    /// with.
    written: BTreeMap<Name, (RecordSpec, RecordStatus)>,
    /// Extra records of one recovery, which a change of leader can leave behind. They are deleted.
    duplicates: Vec<Target>,
}

impl Journal {
    pub fn observe(&mut self, change: Change<Record>) {
        match change {
            Change::Listed(records) => {
                self.stored = Some(BTreeMap::new());
                for record in records {
                    self.store(record);
                }
            }
            Change::Applied(record) => self.store(record),
            Change::Deleted(record) => self.forget(&record.name),
            Change::Lost(_) => self.stored = None,
        }
    }

    fn store(&mut self, record: Record) {
        let Some(stored) = &mut self.stored else {
            return;
        };
        if stored.get(&record.name).is_none_or(|known| known.version < record.version) {
            stored.insert(record.name.clone(), record);
        }
    }

    pub fn forget(&mut self, name: &Name) {
        if let Some(stored) = &mut self.stored {
            stored.remove(name);
        }
        self.ended.retain(|entry| entry.name != *name);
    }

    pub fn forget_unwritten(&mut self) {
        *self = Self { stored: self.stored.take(), ..Self::default() };
    }

    pub fn stored(&self) -> impl Iterator<Item = &Record> {
        self.stored.iter().flat_map(BTreeMap::values)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.ended.iter().chain(self.open.values())
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.ended.iter_mut().chain(self.open.values_mut())
    }

    /// Updates the records from the reports, whose details it takes, and returns what is new.
    pub fn note(&mut self, reports: &mut [NodeReport], planner: &Planner, now: Now) -> Vec<Notice> {
        self.adopt();
        let mut notices = Vec::new();
        let mut unreported = std::mem::take(&mut self.open);
        let mut held = unreported.values().filter(|entry| entry.status.phase == Phase::Held).count();
        let mut noticed = std::mem::take(&mut self.noticed);
        for report in reports {
            let noticed_at = noticed.remove(&report.uid);
            let mut earlier = unreported.remove(&report.uid);
            if let Some(mut entry) = earlier.take_if(|entry| entry.is_over(report)) {
                notices.extend(entry.end(planner, now));
                self.ended.push(entry);
            }
            let mut entry = match (earlier, report.status.phase) {
                (Some(entry), _) => entry,
                (None, phase) if phase == Phase::Waiting || phase == Phase::Held && held >= MAX_HELD => {
                    self.noticed.insert(report.uid.clone(), noticed_at.unwrap_or(Time(now.wall)));
                    continue;
                }
                (None, phase) => {
                    held += usize::from(phase == Phase::Held);
                    Entry::begin(report, noticed_at, now)
                }
            };
            if entry.status.stranded.is_none() {
                leave_out_replacements(report, unreported.values().chain(self.entries()));
            }
            notices.extend(entry.update(report, now));
            if let Some(silent_since) = report.silent_since
                && !entry.status.is_node_back()
            {
                follow::fail_again(&mut entry.status, silent_since);
            }
            self.open.insert(report.uid.clone(), entry);
        }
        for mut entry in unreported.into_values() {
            notices.extend(entry.end(planner, now));
            self.ended.push(entry);
        }
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
        notices
    }

    /// Carries on with the records that an earlier leader left.
    fn adopt(&mut self) {
        self.duplicates.clear();
        for record in self.stored.iter().flat_map(BTreeMap::values) {
            let Some((spec, status)) = record.content.as_ref().filter(|(_, it)| !Record::is_final(it)) else {
                continue;
            };
            if self.ended.iter().any(|entry| entry.name == record.name) {
                continue;
            }
            let resumed = || Entry::resume(record.name.clone(), spec.clone(), status.clone());
            if status.ended_at.is_some() {
                self.open.retain(|_, entry| entry.name != record.name);
                self.ended.push(resumed());
                continue;
            }
            let entry = self.open.entry(spec.node_uid.as_str().into()).or_insert_with(resumed);
            if entry.name == record.name {
                continue;
            }
            if self.stored.as_ref().is_some_and(|stored| stored.contains_key(&entry.name)) {
                self.duplicates.push(Target::new(&record.name, &record.uid));
            } else {
                *entry = resumed();
            }
        }
    }

    pub fn writes(&mut self) -> Vec<Write> {
        let Some(stored) = &self.stored else {
            return Vec::new();
        };
        let changed = self.entries().filter_map(|entry| {
            let (stored, content) = (stored.get(&entry.name), entry.content());
            let known = self.written.get(&entry.name).or(stored.and_then(|record| record.content.as_ref()));
            (known != Some(&content)).then(|| Write::Record(entry.name.clone(), Box::new(content)))
        });
        let changed = Vec::from_iter(changed);
        changed.into_iter().chain(self.duplicates.drain(..).map(Write::DeleteRecord)).collect()
    }

    pub fn note_written(&mut self, name: Name, content: (RecordSpec, RecordStatus)) {
        if content.1.ended_at.is_some() {
            self.written.insert(name, content);
        }
    }

    /// Lets go of the ended records that are stored as they will stay.
    pub fn drop_final(&mut self, has_news: impl Fn(&Entry) -> bool) {
        let is_stored = |entry: &Entry| self.written.get(&entry.name) == Some(&entry.content());
        self.ended.retain(|entry| !Record::is_final(&entry.status) || has_news(entry) || !is_stored(entry));
        self.written.retain(|name, _| self.ended.iter().any(|entry| entry.name == *name));
    }
}

/// In a rack loss, a replacement can be bound to the next dead node. That pod is followed only in the first
/// node's record.
fn leave_out_replacements<'a>(report: &mut NodeReport, others: impl Iterator<Item = &'a Entry>) {
    let never_started = |pod: &PodEntry| pod.wait().is_some_and(|wait| wait.reason == Wait::NEVER_STARTED);
    let Some(stranded) = report.stranded.take_if(|pods| pods.iter().any(never_started)) else { return };
    let followed = Vec::from_iter(others.flat_map(|entry| entry.status.pods_down()));
    let replaces = |new: &PodEntry, old: &PodEntry| {
        let claims =
            |pod: &PodEntry| pod.following.as_ref().map(|it| it.claims.clone()).filter(|it| !it.is_empty());
        new.name == old.name || new.owner == old.owner && claims(new).is_some() && claims(new) == claims(old)
    };
    let own =
        stranded.iter().filter(|pod| !never_started(pod) || !followed.iter().any(|old| replaces(pod, old)));
    report.stranded = Some(own.cloned().collect());
}
