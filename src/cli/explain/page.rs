//! An explanation, laid out for people.

use std::io::{self, Write};

use super::Explanation;
use crate::api::{Availability, Mode, PodEntry, PodFate, RecordStatus, Time, VolumeFate};
use crate::cli::output::{BAD, BOLD, Line, PLAIN, Table, relative, style_of, word, wrapped};

const MAX_LISTED: usize = 15;
/// The width of the labels, with the gap after them.
const INDENT: usize = 10;

pub fn write(out: &mut dyn Write, explanation: &Explanation, subject: &str) -> io::Result<()> {
    let Explanation { pod, node, policy, phase, reason, rule, until, advice, message, record, .. } =
        explanation;
    let mut row = |style, label: &str, text: &str| wrapped(out, style, &format!("{label:INDENT$}"), text);
    if let Some((pod, record)) = pod.as_ref().zip(record.as_ref()) {
        row(
            BOLD,
            "Pod:",
            &pod.owner.as_ref().map_or(pod.name.clone(), |owner| format!("{} of {owner}", pod.name)),
        )?;
        row(style_of_pod(pod), "Fate:", &format!("{:?}. {}", pod.fate, outcome(record, pod)))?;
    } else if subject != node {
        row(BOLD, "Pod:", &format!("{subject}, which is on this node"))?;
    }
    row(BOLD, "Node:", node)?;
    row(PLAIN, "Policy:", policy.as_deref().unwrap_or("none"))?;
    if let Some(watchdog) = &explanation.watchdog {
        row(PLAIN, if watchdog.gate.is_some() { "Gate:" } else { "Watchdog:" }, &watchdog.sentence())?;
        if let Some(closures) = watchdog.closures() {
            row(PLAIN, "", &closures)?;
        }
    }
    if !explanation.proven.is_empty() {
        let when = |at: Option<Time>| at.map_or("never".to_owned(), relative);
        let methods = explanation.proven.iter().map(|it| format!("{} {}", it.method, when(it.at)));
        row(PLAIN, "Proven:", &Vec::from_iter(methods).join(", "))?;
    }
    if let Some((phase, reason)) = phase.zip(*reason) {
        row(style_of(phase), "Phase:", &format!("{phase:?} ({reason:?})"))?;
    }
    // A record's message may have a command in it, which is shown below.
    let prose =
        message.lines().filter(|line| !line.contains(": node-recovery ") && !line.contains(": kubectl "));
    row(PLAIN, "Why:", &Vec::from_iter(prose).join(" "))?;
    let held_by = record.as_ref().and_then(|it| it.held_by.as_ref());
    match (rule.as_deref(), held_by) {
        (Some(rule @ "spec.withoutProof"), _) | (Some(rule), None) => row(PLAIN, "Rule:", rule)?,
        (_, Some(pod)) => {
            row(PLAIN, "Rule:", &format!("spec.pods.requireProof, which selects the pod {pod}"))?
        }
        (None, None) => {}
    }
    if let Some(until) = until {
        row(PLAIN, "Until:", &format!("{} ({})", until.0, relative(*until)))?;
    }
    if let Some(advice) = advice {
        row(PLAIN, "Next:", &format!("{}:", advice.lead))?;
        Line::command(INDENT, &advice.command).write(out)?;
    }
    let Some(record) = record else { return Ok(()) };
    write_outage(out, record)?;
    if pod.is_none() { write_pods_and_volumes(out, record) } else { Ok(()) }
}

fn write_outage(out: &mut dyn Write, record: &RecordStatus) -> io::Result<()> {
    let title = if record.ended_at.is_some() { "Its last outage" } else { "This outage" };
    let facts = [
        record.silent_since.map(|since| format!("last heartbeat {}", relative(since))),
        Some(format!("due {}", relative(record.started_at))),
        record.evidence.map(|evidence| format!("evidence: {evidence:?}")),
        record.allowed_by.map(|rule| format!("allowed by: {rule:?}")),
        record.serving_of_stranded.as_ref().map(|counts| format!("serving: {counts}")),
        record.downtime.map(|downtime| format!("downtime: {downtime}")),
    ];
    writeln!(out)?;
    wrapped(out, BOLD, "", &format!("{title} ({})", Vec::from_iter(facts.into_iter().flatten()).join(", ")))?;
    if record.ended_at.is_some() && record.mode == Mode::Observe {
        wrapped(out, PLAIN, "", &record.message)?;
    }
    for warning in &record.warnings {
        wrapped(out, BAD, &format!("! {:?}: ", warning.reason), &warning.message)?;
    }
    for it in &record.overrides {
        let (user, reason) =
            (it.user.as_deref().unwrap_or("someone"), it.reason.as_deref().unwrap_or("no reason given"));
        wrapped(out, PLAIN, &format!("{:?} by ", it.action), &format!("{user}: {reason}"))?;
    }
    let mut timeline = Table::new(&["TIME (UTC)", "PHASE", "REASON"]);
    for step in &record.timeline {
        timeline.row(PLAIN, &[&step.time.0.strftime("%F %T%.3f"), &word(step.phase), &word(step.reason)]);
    }
    timeline.write(out)
}

fn write_pods_and_volumes(out: &mut dyn Write, record: &RecordStatus) -> io::Result<()> {
    let mut pods = Vec::from_iter(&record.pods);
    pods.sort_by_key(|pod| (style_of_pod(pod) != BAD, pod.availability.is_none()));
    write_fates(
        out,
        "POD",
        pods.into_iter().map(|it| (style_of_pod(it), &it.name, word(it.fate), outcome(record, it))),
    )?;
    let style = |fate| if fate == VolumeFate::DetachFailing { BAD } else { PLAIN };
    write_fates(
        out,
        "VOLUME",
        record.volumes.iter().map(|it| (style(it.fate), &it.name, word(it.fate), it.message.clone())),
    )
}

fn style_of_pod(pod: &PodEntry) -> anstyle::Style {
    let is_missing = pod.availability.map_or(pod.fate <= PodFate::Pinned, Availability::is_missing);
    if is_missing { BAD } else { PLAIN }
}

fn outcome(record: &RecordStatus, pod: &PodEntry) -> String {
    let node = pod.replacement.as_ref().and_then(|it| it.node.as_deref());
    match (pod.availability, pod.downtime.zip(node)) {
        (_, Some((downtime, node))) => format!("It came back on {node}, after {downtime}."),
        (Some(Availability::Down), _) => format!("Down. {}", record.cause(pod)),
        _ => pod.message.clone(),
    }
}

fn write_fates<'a>(
    out: &mut dyn Write,
    kind: &str,
    fates: impl ExactSizeIterator<Item = (anstyle::Style, &'a String, String, String)>,
) -> io::Result<()> {
    let count = fates.len();
    if count == 0 {
        return Ok(());
    }
    let mut table = Table::new(&[kind, "FATE", "NOTE"]);
    fates.take(MAX_LISTED).for_each(|(style, name, fate, note)| table.row(style, &[name, &fate, &note]));
    writeln!(out)?;
    table.write(out)?;
    match count.saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more, which -o yaml shows"),
    }
}
