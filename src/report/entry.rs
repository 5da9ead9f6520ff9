//! One open record, and how each report changes it.

use std::collections::BTreeMap;

use super::{Notice, Topic};
use crate::{
    api::{
        Phase, PodEntry, PodFate, Reason, RecordSpec, RecordStatus, Time, TimelineEntry, VolumeEntry,
        VolumeFate,
    },
    model::{Name, Now, digest},
    plan::{Details, History, NodeReport, Planner, PodReport, Status, Target, VolumeReport},
};

const MAX_TIMELINE: usize = 30;
const MAX_LISTED: usize = 150;
const MAX_WARNINGS: usize = 10;

pub struct Entry {
    pub name: Name,
    pub spec: RecordSpec,
    pub status: RecordStatus,
    /// They are merged into the status only before a write, because plans come far more often.
    details: Option<Details>,
}

impl Entry {
    pub fn begin(report: &NodeReport, now: Now) -> Self {
        let node: String = report.name.chars().take(200).collect();
        let suffix = digest(&format!("{} {}", report.uid, now.wall), 4);
        let name = format!("{}-{suffix}", node.trim_end_matches(['.', '-']));
        let spec = RecordSpec {
            node_name: report.name.to_string(),
            node_uid: report.uid.to_string(),
            policy_name: report.policy.to_string(),
        };
        let status = RecordStatus {
            phase: Phase::Waiting,
            reason: report.status.reason,
            message: String::new(),
            mode: report.mode,
            evidence: None,
            waiting_until: None,
            started_at: Time(now.wall),
            ended_at: None,
            timeline: Vec::new(),
            pods: Vec::new(),
            volumes: Vec::new(),
            warnings: Vec::new(),
        };
        Self::resume(name.into(), spec, status)
    }

    pub fn resume(name: Name, spec: RecordSpec, status: RecordStatus) -> Self {
        Self { name, spec, status, details: None }
    }

    pub fn update(&mut self, report: &mut NodeReport, now: Now) -> Vec<Notice> {
        self.spec.policy_name = report.policy.to_string();
        self.status.mode = report.mode;
        self.status.evidence = report.evidence.or(self.status.evidence);
        self.status.waiting_until = report.status.until.map(|until| Time::in_seconds(now.wall_at(until)));
        self.details = report.details.take().or(self.details.take());

        // A record has no Waiting phase. A grace period that starts over after the node was due is a hold.
        let phase = report.status.phase.max(Phase::Held);
        let mut notices = Vec::from_iter(self.enter(phase, report.status.reason, now));
        if let Some(error) = &report.error {
            self.status.message += &format!("\nThe last error: {error}");
        }
        for warning in &report.warnings {
            if !self.status.warnings.contains(warning) && self.status.warnings.len() < MAX_WARNINGS {
                self.status.warnings.push(warning.clone());
                notices.push(self.notice(true, Topic::Warned(warning.reason), &warning.message));
            }
        }
        notices
    }

    /// Whether the report is about a new outage. A node that is released before it is Ready goes
    /// straight into one.
    pub fn is_over(&self, report: &NodeReport) -> bool {
        self.status.phase >= Phase::OutOfService
            && !report.has_checkpoint
            && report.status.reason != Reason::ClaimUnreadable
    }

    /// Ends the record of a node that the planner no longer reports.
    pub fn end(&mut self, planner: &Planner, now: Now) -> Option<Notice> {
        // Evidence is recorded once the checkpoint is stored, and the taint follows at once or soon.
        let was_tainted = self.status.timeline.iter().any(|step| {
            step.phase >= Phase::Clearing
                && !matches!(step.reason, Reason::AwaitingEviction | Reason::Untainting)
                && self.status.evidence.is_some()
        });
        let history = History { was_tainted, was_releasing: self.status.phase == Phase::Releasing };
        let Status { phase, reason, .. } = planner.ending(&self.node(), history);
        self.status.ended_at = Some(Time(now.wall));
        self.status.waiting_until = None;
        self.enter(phase, reason, now)
    }

    fn enter(&mut self, phase: Phase, reason: Reason, now: Now) -> Option<Notice> {
        let status = &mut self.status;
        let before = (status.phase, status.reason);
        (status.phase, status.reason) = (phase, reason);
        status.message = reason.explain(&self.spec.node_name);
        if before == (phase, reason) {
            return None;
        }
        if status.timeline.len() >= MAX_TIMELINE {
            status.timeline.remove(MAX_TIMELINE / 2);
        }
        let time = Time(now.wall);
        status.timeline.push(TimelineEntry { time, phase, reason, message: status.message.clone() });
        let needs_a_person = phase == Phase::Held || reason.needs_a_person();
        let message = format!("{reason:?}: {}", status.message);
        (needs_a_person || before.0 != phase)
            .then(|| self.notice(needs_a_person, Topic::Entered(phase), &message))
    }

    fn node(&self) -> Target {
        Target { name: self.spec.node_name.as_str().into(), uid: self.spec.node_uid.as_str().into() }
    }

    fn notice(&self, warning: bool, topic: Topic, message: &str) -> Notice {
        let policy = self.spec.policy_name.as_str().into();
        Notice { node: self.node(), policy, warning, topic, message: message.to_owned() }
    }

    pub fn absorb_details(&mut self) {
        if let Some(details) = self.details.take() {
            merge_pods(&mut self.status.pods, details.pods);
            merge_volumes(&mut self.status.volumes, details.volumes);
        }
    }
}

/// The record remembers more than a restarted planner does, such as who deleted a pod.
fn merge_pods(entries: &mut Vec<PodEntry>, reports: Vec<PodReport>) {
    use PodFate::{Deleted, ForceDeleted, Gone, KeptByFinalizer, LateArrival, Skipped};
    let outlasts_a_skip = |fate| matches!(fate, LateArrival | Deleted | ForceDeleted | KeptByFinalizer);
    let mut known: BTreeMap<_, _> = entries.drain(..).map(|entry| (entry.uid.clone(), entry)).collect();
    for report in reports {
        let earlier = known.remove(&*report.uid);
        entries.push(match (earlier, report.fate) {
            (Some(earlier), Gone) => gone(earlier),
            (Some(earlier), Skipped) if outlasts_a_skip(earlier.fate) => earlier,
            _ => PodEntry {
                name: report.name.to_string(),
                uid: report.uid.to_string(),
                fate: report.fate,
                message: report.note.into_owned(),
            },
        });
    }
    entries.extend(known.into_values().map(gone));
    entries.sort_by(|a, b| (a.fate, &a.name, &a.uid).cmp(&(b.fate, &b.name, &b.uid)));
    entries.truncate(MAX_LISTED);

    fn gone(entry: PodEntry) -> PodEntry {
        let fate = match entry.fate {
            ForceDeleted | KeptByFinalizer => ForceDeleted,
            Deleted => return entry,
            _ => Gone,
        };
        PodEntry { fate, message: String::new(), ..entry }
    }
}

fn merge_volumes(entries: &mut Vec<VolumeEntry>, reports: Vec<VolumeReport>) {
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
