//! Keeps one record for each recovery, across restarts and failed writes.

use std::collections::BTreeMap;

use super::{Notice, Write, entry::Entry, history::MAX_ENDED};
use crate::{
    api::Phase,
    model::{Name, Now, Record, Uid},
    plan::{Change, NodeReport, Planner, Target},
};

/// The most records for held nodes. In a storm, thousands would all say the same, and the policy's
/// status has the count.
const MAX_HELD: usize = 100;

#[derive(Default)]
pub struct Journal {
    /// `None` while the watch of the records is not in sync.
    stored: Option<BTreeMap<Name, Record>>,
    /// By node.
    open: BTreeMap<Uid, Entry>,
    /// Ended, but not yet stored as such.
    ended: Vec<Entry>,
    /// Extra records of one recovery, which a change of leader can leave behind. They are deleted.
    duplicates: Vec<Target>,
}

impl Journal {
    pub fn observe(&mut self, change: Change<Record>) {
        match change {
            Change::Listed(records) => {
                self.stored = Some(BTreeMap::new());
                records.into_iter().for_each(|record| self.store(record));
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
        if has_ended(&record) {
            self.ended.retain(|entry| entry.name != record.name);
        }
        if stored.get(&record.name).is_none_or(|known| known.version < record.version) {
            stored.insert(record.name.clone(), record);
        }
    }

    pub fn forget(&mut self, name: &Name) {
        self.stored.iter_mut().for_each(|stored| drop(stored.remove(name)));
    }

    pub fn forget_unwritten(&mut self) {
        *self = Self { stored: self.stored.take(), ..Self::default() };
    }

    pub fn stored(&self) -> impl Iterator<Item = &Record> {
        self.stored.iter().flat_map(BTreeMap::values)
    }

    /// Updates the records from the reports, whose details it takes, and returns what is new.
    pub fn note(&mut self, reports: &mut [NodeReport], planner: &Planner, now: Now) -> Vec<Notice> {
        self.adopt();
        let mut notices = Vec::new();
        let mut unreported = std::mem::take(&mut self.open);
        let mut held = unreported.values().filter(|entry| entry.status.phase == Phase::Held).count();
        for report in reports {
            let mut earlier = unreported.remove(&report.uid);
            if let Some(mut entry) = earlier.take_if(|entry| entry.is_over(report)) {
                notices.extend(entry.end(planner, now));
                self.ended.push(entry);
            }
            let mut entry = match (earlier, report.status.phase) {
                (Some(entry), _) => entry,
                (None, Phase::Waiting) => continue,
                (None, Phase::Held) if held >= MAX_HELD => continue,
                (None, phase) => {
                    held += usize::from(phase == Phase::Held);
                    Entry::begin(report, now)
                }
            };
            notices.extend(entry.update(report, now));
            self.open.insert(report.uid.clone(), entry);
        }
        for mut entry in unreported.into_values() {
            notices.extend(entry.end(planner, now));
            self.ended.push(entry);
        }
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
        notices
    }

    /// Carries on with the open records that an earlier leader left.
    fn adopt(&mut self) {
        self.duplicates.clear();
        for record in self.stored.iter().flat_map(BTreeMap::values) {
            let Some((spec, status)) = record.content.as_ref().filter(|_| !has_ended(record)) else {
                continue;
            };
            if self.ended.iter().any(|entry| entry.name == record.name) {
                continue;
            }
            let resumed = || Entry::resume(record.name.clone(), spec.clone(), status.clone());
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
        let changed = self.ended.iter_mut().chain(self.open.values_mut()).filter_map(|entry| {
            entry.absorb_details();
            let (stored, content) = (stored.get(&entry.name), (entry.spec.clone(), entry.status.clone()));
            let is_stored = stored.is_some_and(|record| record.content.as_ref() == Some(&content));
            let unknown = stored.map(|record| record.unknown.clone()).unwrap_or_default();
            (!is_stored).then(|| Write::Record(entry.name.clone(), Box::new(content), unknown))
        });
        changed.chain(self.duplicates.drain(..).map(Write::DeleteRecord)).collect()
    }
}

fn has_ended(record: &Record) -> bool {
    record.content.as_ref().is_some_and(|(_, status)| status.ended_at.is_some())
}
