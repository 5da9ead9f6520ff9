//! One record that may still change, and how each report changes it.

mod ending;
mod fates;

use std::collections::BTreeMap;

pub use self::ending::what_enforce_would_have_done;
use super::{Notice, Topic};
use crate::api::{
    Availability, Override, Phase, PodEntry, Reason, RecordSpec, RecordStatus, Time, TimelineEntry, Warning,
};
use crate::model::{Moment, Name, Now, digest};
use crate::plan::{Details, NodeReport, Planner, Status, Target};

const MAX_TIMELINE: usize = 30;
const MAX_WARNINGS: usize = 10;
const MAX_OVERRIDES: usize = 10;
const LEFT_OFF: &str = "The node is cleared. The operator ordered its machine off, and will not switch it on. \
                        Switch it on when it is safe to, and the taint then comes off as usual.";

pub struct Entry {
    pub name: Name,
    pub spec: RecordSpec,
    /// A pod's message is only the note on its fate here. [`Self::content`] adds what it waits for.
    pub status: RecordStatus,
    /// For each pod that is down, by its UID.
    pub trails: BTreeMap<String, Trail>,
    /// The details are merged into the status only before a write, because plans come far more often.
    details: Option<Details>,
}

/// What is remembered of one pod's lookups. A new leader starts these afresh.
#[derive(Default)]
pub struct Trail {
    pub began: Option<Moment>,
    /// When the latest lookup ended.
    pub last: Option<Moment>,
    /// How many lookups in a row have found no replacement.
    pub misses: usize,
    /// How many other pods of the pod's owner the latest list had.
    pub siblings: usize,
    /// The pods of its StatefulSet that must be Ready before it is made again, and the first that was not.
    pub pods_before: Vec<String>,
    pub waits_for: Option<String>,
    /// When the replacement was last seen not to be Ready.
    pub down_at: Option<Time>,
}

impl Entry {
    pub fn begin(report: &NodeReport, noticed_at: Option<Time>, now: Now) -> Self {
        let node: String = report.name.chars().take(200).collect();
        let suffix = digest(format!("{} {}", report.uid, now.wall), 4);
        let name = format!("{}-{suffix}", node.trim_end_matches(['.', '-']));
        let spec = RecordSpec {
            node_name: report.name.to_string(),
            node_uid: report.uid.to_string(),
            policy_name: report.policy.to_string(),
            zone: report.zone.as_ref().map(Name::to_string),
        };
        let status = RecordStatus {
            reason: report.status.reason,
            mode: report.mode,
            noticed_at,
            started_at: Time(now.wall),
            ..RecordStatus::default()
        };
        Self::resume(name.into(), spec, status)
    }

    pub fn resume(name: Name, spec: RecordSpec, mut status: RecordStatus) -> Self {
        for pod in &mut status.pods {
            if let Some(note) = pod.wait().and_then(|wait| pod.message.strip_suffix(&wait.message)) {
                pod.message = note.trim_end().to_owned();
            }
        }
        Self { name, spec, status, trails: BTreeMap::new(), details: None }
    }

    /// The record as it should be stored.
    pub fn content(&self) -> (RecordSpec, RecordStatus) {
        let mut status = self.status.clone();
        for pod in &mut status.pods {
            if let Some(wait) = pod.wait() {
                pod.message = format!("{} {}", pod.message, wait.message).trim_start().to_owned();
            }
        }
        (self.spec.clone(), status)
    }

    pub fn update(&mut self, report: &mut NodeReport, now: Now) -> Vec<Notice> {
        self.spec.policy_name = report.policy.to_string();
        self.note_stranded(report);
        let status = &mut self.status;
        (status.mode, status.left_off) = (report.mode, report.left_off);
        // A node is often uncordoned as soon as it is back, which does not make an incident of its maintenance.
        let is_back = report.status.phase == Phase::Releasing && !report.status.reason.needs_a_person();
        status.maintenance =
            report.is_maintenance || status.maintenance && is_back && report.warnings.is_empty();
        status.evidence = report.evidence.or(status.evidence);
        status.allowed_by = report.allowed_by.or(status.allowed_by);
        status.detail = report.detail.as_deref().cloned();
        status.waiting_until = report.status.until.map(|until| Time::in_seconds(now.wall_at(until)));
        status.held_by = report.held_by.as_ref().map(Name::to_string);
        status.tainted_at = status.tainted_at.or(report.is_tainted.then_some(Time(now.wall)));
        report.overrides.iter().for_each(|it| self.note_override(it, now));
        self.details = report.details.take().or(self.details.take());

        // A record has no Waiting phase. A grace period that starts over after the node was due is a hold.
        let phase = report.status.phase.max(Phase::Held);
        let mut notices = Vec::from_iter(self.enter(phase, report.status.reason, now));
        if report.left_off {
            self.status.message = LEFT_OFF.to_owned();
        }
        if let Some(error) = &report.error {
            self.status.message += &format!("\nThe last error: {error}");
        }
        notices.extend(report.warnings.iter().filter_map(|warning| self.warn(warning)));
        notices
    }

    /// The stranded pods, and the start of their downtime, are fixed once they are known.
    fn note_stranded(&mut self, report: &NodeReport) {
        let status = &mut self.status;
        // The first release, which follows no pods, has begun to clear the node, so some pods may be gone.
        let is_too_late =
            status.evidence.is_some() && !status.pods.is_empty() && status.silent_since.is_none();
        if status.stranded.is_some() || is_too_late {
            return;
        }
        status.silent_since = report.silent_since.or(status.silent_since);
        let Some(stranded) = &report.stranded else { return };
        let followed = stranded.iter().take(fates::MAX_FOLLOWED);
        status.pods.retain(|listed| followed.clone().all(|pod| pod.uid != listed.uid));
        status
            .pods
            .extend(followed.map(|pod| PodEntry { availability: Some(Availability::Down), ..pod.clone() }));
        status.stranded = Some(stranded.len());
    }

    fn note_override(&mut self, new: &Override, now: Now) {
        let overrides = &mut self.status.overrides;
        let is_known = |it: &Override| *it == Override { time: new.time.or(it.time), ..new.clone() };
        if !overrides.iter().any(is_known) && overrides.len() < MAX_OVERRIDES {
            overrides.push(Override { time: new.time.or(Some(Time(now.wall))), ..new.clone() });
        }
    }

    /// Adds the warning, unless the record has it already.
    pub fn warn(&mut self, warning: &Warning) -> Option<Notice> {
        let warnings = &mut self.status.warnings;
        // The first of each kind always fits, since alerts and notifications depend on it.
        let fits = warnings.len() < MAX_WARNINGS || warnings.iter().all(|it| it.reason != warning.reason);
        if warnings.contains(warning) || !fits {
            return None;
        }
        warnings.push(warning.clone());
        Some(self.notice(true, Topic::Warned(warning.reason), &warning.message))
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
        self.absorb_details();
        let Status { phase, reason, .. } = planner.ending(&self.node(), ending::history(&self.status));
        let status = &mut self.status;
        (status.ended_at, status.waiting_until) = (Some(Time(now.wall)), None);
        (status.held_by, status.detail, status.left_off) = (None, None, false);
        let notice = self.enter(phase, reason, now);
        ending::settle(&mut self.status);
        notice
    }

    fn enter(&mut self, phase: Phase, reason: Reason, now: Now) -> Option<Notice> {
        let status = &mut self.status;
        let before = (status.phase, status.reason);
        (status.phase, status.reason) = (phase, reason);
        status.message = reason.explain(status.detail.as_ref(), &self.spec.node_name, &self.spec.policy_name);
        if before == (phase, reason) {
            return None;
        }
        if status.timeline.len() >= MAX_TIMELINE {
            status.timeline.remove(MAX_TIMELINE / 2);
        }
        let time = Time(now.wall);
        status.timeline.push(TimelineEntry { time, phase, reason, message: status.message.clone() });
        let needs_a_person = !status.maintenance && (phase == Phase::Held || reason.needs_a_person());
        let message = format!("{reason:?}: {}", status.message);
        (needs_a_person || before.0 != phase)
            .then(|| self.notice(needs_a_person, Topic::Entered(phase), &message))
    }

    pub fn node(&self) -> Target {
        Target { name: self.spec.node_name.as_str().into(), uid: self.spec.node_uid.as_str().into() }
    }

    pub fn notice(&self, warning: bool, topic: Topic, message: &str) -> Notice {
        let policy = self.spec.policy_name.as_str().into();
        Notice { node: self.node(), policy, warning, topic, message: message.to_owned(), owner: None }
    }

    pub fn absorb_details(&mut self) {
        if let Some(details) = self.details.take() {
            fates::merge_pods(&mut self.status.pods, details.pods, self.status.mode);
            fates::merge_volumes(&mut self.status.volumes, details.volumes);
            ending::note_what_enforce_would_delete(&mut self.status);
        }
    }
}
