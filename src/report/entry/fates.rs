//! Merges what a plan says of each pod and volume into what the record says already.

use std::collections::BTreeMap;

use crate::api::{Availability, Mode, PodEntry, PodFate, VolumeEntry, VolumeFate};
use crate::plan::{PodReport, VolumeReport};

/// With these limits a record stays well below the 1.5 MiB that etcd allows.
pub const MAX_FOLLOWED: usize = 1000;
pub const MAX_LISTED: usize = 150;

/// The record remembers more than a restarted planner does, such as who deleted a pod.
pub fn merge_pods(entries: &mut Vec<PodEntry>, reports: Vec<PodReport>, mode: Mode) {
    use PodFate::{Deleted, ForceDeleted, Gone, KeptByFinalizer, LateArrival, Pending, Skipped};
    let outlasts_a_skip = |fate| matches!(fate, LateArrival | Deleted | ForceDeleted | KeptByFinalizer);
    let mut known: BTreeMap<_, _> = entries.drain(..).map(|entry| (entry.uid.clone(), entry)).collect();
    for PodReport { name, uid, fate, note } in reports {
        let earlier = known.remove(&*uid);
        let note =
            if (fate, mode) == (Pending, Mode::Observe) { "Enforce would delete it.".into() } else { note };
        entries.push(match (earlier, fate) {
            (Some(earlier), Gone) => gone(earlier),
            // Keep the entry, because its message already says what became of the replacement.
            (Some(earlier), _) if earlier.fate == fate && earlier.availability > Some(Availability::Down) => {
                earlier
            }
            (Some(earlier), Skipped) if outlasts_a_skip(earlier.fate) => earlier,
            (earlier, _) => {
                let new = || PodEntry { name: name.to_string(), uid: uid.to_string(), ..PodEntry::default() };
                PodEntry { fate, message: note.into_owned(), ..earlier.unwrap_or_else(new) }
            }
        });
    }
    entries.extend(known.into_values().map(gone));
    entries.sort_by(|a, b| (a.fate, &a.name, &a.uid).cmp(&(b.fate, &b.name, &b.uid)));
    let mut others = 0..;
    entries.retain(|pod| pod.availability.is_some() || others.next() < Some(MAX_LISTED));
}

pub fn gone(entry: PodEntry) -> PodEntry {
    use PodFate::*;
    let (fate, message) = match entry.fate {
        ForceDeleted | Deleted | Gone => return entry,
        KeptByFinalizer => (ForceDeleted, String::new()),
        Skipped | Pinned | LateArrival => {
            let later = "The operator left it on the node, and Kubernetes or someone else removed it later.";
            (Gone, format!("{later} {}", entry.message))
        }
        DeleteFailed | AwaitingEviction | LeftToCollector | Pending => (Gone, String::new()),
    };
    PodEntry { fate, message, ..entry }
}

pub fn merge_volumes(entries: &mut Vec<VolumeEntry>, reports: Vec<VolumeReport>) {
    // An attachment that is no longer reported has gone.
    let past = entries.drain(..).map(|entry| match entry.fate {
        VolumeFate::AttachmentDeleted => (entry.name, (entry.fate, String::new())),
        _ => (entry.name, (VolumeFate::Detached, String::new())),
    });
    let mut merged: BTreeMap<_, _> = past.collect();
    for report in reports {
        let entry = merged.entry(report.name.to_string()).or_insert((VolumeFate::Detached, String::new()));
        if report.fate < entry.0 {
            *entry = (report.fate, report.note.into_owned());
        }
    }
    entries.extend(merged.into_iter().map(|(name, (fate, message))| VolumeEntry { name, fate, message }));
    entries.sort_by_key(|entry| entry.fate);
    entries.truncate(MAX_LISTED);
}
