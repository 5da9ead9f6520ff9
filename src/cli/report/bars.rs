//! Each workload's downtime as a bar, split into its stages, in a Mermaid chart that GitHub and GitLab draw.

use std::io::{self, Write};
use std::time::Duration;

use crate::api::{Phase, PodEntry, RecordStatus, Time};

/// A chart with more rows cannot be read, and Mermaid refuses a very long one.
const MAX_BARS: usize = 40;
/// Each stage's name, and the tag that gives it a colour of its own.
const STAGES: [(&str, &str); 4] =
    [("detection", "done, "), ("proof", "crit, "), ("detach", "active, "), ("start", "")];

/// About this many labels fit side by side. Mermaid would write that of a shorter stage over its neighbours.
const LABELS_ACROSS: u32 = 8;
/// A zero-width space, since a task must have a name.
const NO_LABEL: &str = "\u{200b}";

pub struct Bar<'a> {
    pod: &'a str,
    /// When each stage began, and when the last one ended.
    marks: [Time; STAGES.len() + 1],
    serves: bool,
}

impl<'a> Bar<'a> {
    /// `until` is where the bar of a pod that is still down ends.
    pub fn of(status: &RecordStatus, pod: &'a PodEntry, until: Time) -> Self {
        let ready_at = pod.downtime.and(pod.replacement.as_ref()).and_then(|it| it.ready_at);
        let (began, ended) = (status.down_since(pod), ready_at.unwrap_or(until));
        let steps = || status.timeline.iter().filter(|step| step.time >= began);
        let first_in =
            |phases: &[Phase]| steps().find(|step| phases.contains(&step.phase)).map(|step| step.time);
        let cleared = first_in(&[Phase::OutOfService, Phase::Retired]);
        let proven = first_in(&[Phase::Clearing]).or(cleared);
        // A pod that was never moved starts again once its node is back.
        let back = first_in(&[Phase::Releasing, Phase::Cancelled]);
        let marks = [
            Some(began),
            status.noticed_at.filter(|at| *at >= began).or(steps().next().map(|step| step.time)),
            proven.or(back),
            cleared.or(back),
            Some(ended),
        ];
        let mut latest = began;
        let marks = marks.map(|mark| {
            latest = mark.unwrap_or(ended).min(ended).max(latest);
            latest
        });
        Self { pod: &pod.name, marks, serves: ready_at.is_some() }
    }

    /// How long each stage took, in seconds with one decimal.
    pub fn lengths(&self) -> impl Iterator<Item = String> {
        self.marks.windows(2).map(|ends| format!("{:.1}s", ends[1].since(ends[0]).as_secs_f64()))
    }
}

pub fn write(out: &mut dyn Write, bars: &[Bar]) -> io::Result<()> {
    let marks = || bars.iter().take(MAX_BARS).flat_map(|bar| bar.marks);
    let Some((first, last)) = marks().min().zip(marks().max()) else { return Ok(()) };
    let span = last.since(first);
    writeln!(out, "\n```mermaid")?;
    writeln!(out, r#"%%{{init: {{"gantt": {{"displayMode": "compact", "leftPadding": 200}}}}}}%%"#)?;
    writeln!(out, "gantt\n  dateFormat YYYY-MM-DD HH:mm:ss.SSS\n  axisFormat %H:%M:%S\n  todayMarker off")?;
    writeln!(out, "  tickInterval {}", tick_interval(span))?;
    for bar in bars.iter().take(MAX_BARS) {
        // Anyone who may edit a record could otherwise write Mermaid's own syntax here.
        let name = bar.pod.replace(|it: char| !it.is_ascii_alphanumeric() && !"./-".contains(it), "_");
        writeln!(out, "  section {name}{}", if bar.serves { "" } else { " (down)" })?;
        for ((stage, tag), ends) in
            STAGES.into_iter().zip(bar.marks.windows(2)).filter(|(_, ends)| ends[0] < ends[1])
        {
            let [from, to] = [ends[0], ends[1]].map(|time| time.0.strftime("%F %T%.3f").to_string());
            let label = if ends[1].since(ends[0]) >= span / LABELS_ACROSS { stage } else { NO_LABEL };
            writeln!(out, "    {label} :{tag}{from}, {to}")?;
        }
    }
    writeln!(out, "```")?;
    if bars.len() > MAX_BARS {
        writeln!(out, "\nThe chart has the {MAX_BARS} longest of {} bars.", bars.len())?;
    }
    Ok(())
}

/// Mermaid's own ticks are so close that their times overlap.
fn tick_interval(span: Duration) -> String {
    let units = [("second", 1), ("minute", 60), ("hour", 3600)];
    let mut steps = units.into_iter().flat_map(|unit| [1, 2, 5, 10, 15, 30].map(|count| (count, unit)));
    let step =
        steps.find(|(count, (_, seconds))| Duration::from_secs(count * seconds) * LABELS_ACROSS >= span);
    step.map_or("1week".to_owned(), |(count, (unit, _))| format!("{count}{unit}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn at(second: u8) -> String {
        format!("2027-01-02T03:04:{second:02}Z")
    }

    fn lengths(steps: &[(u8, &str)], ready_at: Option<u8>) -> String {
        let timeline = steps.iter().map(|(second, phase)| json!({"time": at(*second), "phase": phase, "reason": "Cleared", "message": ""}));
        let status = RecordStatus {
            silent_since: from_value(json!(at(0))).unwrap(),
            timeline: from_value(timeline.collect()).unwrap(),
            ..RecordStatus::default()
        };
        let mut pod = json!({"name": "shop/db-0", "uid": "u", "fate": "ForceDeleted"});
        if let Some(second) = ready_at {
            (pod["downtime"], pod["replacement"]) =
                (json!("1s"), json!({"name": "shop/db-0", "readyAt": at(second)}));
        }
        let (pod, until) = (from_value(pod).unwrap(), from_value(json!(at(59))).unwrap());
        Vec::from_iter(Bar::of(&status, &pod, until).lengths()).join(" ")
    }

    #[test]
    fn the_stages_add_up_to_the_downtime_whichever_of_them_were_reached() {
        let usual = [(10, "Fencing"), (14, "Clearing"), (17, "OutOfService")];
        assert_eq!(lengths(&usual, Some(19)), "10.0s 4.0s 3.0s 2.0s");
        assert_eq!(lengths(&usual, Some(16)), "10.0s 4.0s 2.0s 0.0s");
        assert_eq!(lengths(&usual, None), "10.0s 4.0s 3.0s 42.0s");
        assert_eq!(lengths(&[(10, "Held")], None), "10.0s 49.0s 0.0s 0.0s");
        assert_eq!(lengths(&[(10, "Held"), (30, "Cancelled")], Some(35)), "10.0s 20.0s 0.0s 5.0s");
    }
}
