//! The post-mortem as Markdown. Its tables are padded, so that it also reads well in a terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::bars::{self, Bar};
use super::{Incident, PostMortem, Record, ShortOutages, timeline};
use crate::api::{Availability, Mode, OverrideAction, PodEntry, RecordStatus, ShortOutage, Time};
use crate::cli::output::{PLAIN, word, word_or_dash, wrapped};
use crate::report::{some_of, what_enforce_would_have_done};

pub fn write(
    out: &mut dyn Write,
    PostMortem { since, until, incidents, short_outages }: &PostMortem,
) -> io::Result<()> {
    writeln!(out, "# Node outages from {} to {}", date(*since), date(*until))?;
    let about = "Times are in UTC. A workload's downtime runs from its node's last heartbeat until a \
                 replacement was Ready. The node may have worked for up to one Lease renewal after that heartbeat.";
    paragraph(out, if incidents.is_empty() { "No node was recovered or held in this time." } else { about })?;
    incidents.iter().try_for_each(|incident| write_incident(out, incident, *until))?;
    short_outages.iter().try_for_each(|outages| write_short_outages(out, outages))
}

fn write_incident(out: &mut dyn Write, incident: &Incident, until: Time) -> io::Result<()> {
    let Incident { silent_since, records, .. } = incident;
    let nodes = BTreeSet::from_iter(records.iter().map(|it| &*it.spec.node_name));
    let failed =
        if nodes.len() == 1 { escaped(&records[0].spec.node_name) } else { format!("{} nodes", nodes.len()) };
    let what = if records.iter().all(|it| it.status.is_drill()) { "drilled" } else { "failed" };
    writeln!(out, "\n## {}: {failed} {what}", date(*silent_since))?;
    list(out, "", summary(incident))?;
    list(out, "What needs attention", attention(incident))?;

    let rows = timeline::of(incident).into_iter().map(|row| {
        let (first, last) = (clock(row.first, *silent_since), clock(row.last, *silent_since));
        let time = if first == last { first } else { format!("{first} to {last}") };
        let which = match Vec::from_iter(row.nodes.iter().copied())[..] {
            _ if row.nodes == nodes && nodes.len() > 1 => format!("all {}", nodes.len()),
            [first, ref rest @ ..] if !rest.is_empty() => {
                format!("{} and {} more", escaped(first), rest.len())
            }
            ref only => escaped(&only.concat()),
        };
        vec![time, row.what, which]
    });
    writeln!(out, "\n### Timeline")?;
    let bar = |record: &Record, pod| Bar::of(&record.status, pod, record.status.ended_at.unwrap_or(until));
    let is_wanted = |pod: &PodEntry| pod.availability != Some(Availability::NotWanted);
    let wanted = stateful_pods(records).filter(|(_, pod)| is_wanted(pod));
    bars::write(out, &Vec::from_iter(wanted.map(|(record, pod)| bar(record, pod))))?;
    let served = stateful_pods(records).filter(|(_, pod)| pod.downtime.is_some());
    let stages = served.map(|(record, pod)| {
        Vec::from_iter([escaped(&pod.name)].into_iter().chain(bar(record, pod).lengths()))
    });
    table(out, "", &["Pod", "Detection", "Proof", "Detach", "Start"], stages)?;
    table(out, "", &["Time", "What", "Nodes"], rows)?;
    list(out, "Evidence", evidence(records))?;
    list(out, "Overrides", overrides(records))?;
    let observed = records.iter().filter(|it| it.status.mode == Mode::Observe);
    let observed = observed
        .map(|it| escaped(&format!("{}: {}", it.spec.node_name, what_enforce_would_have_done(&it.status))));
    list(out, "What would have been done", observed.collect())?;

    let rows = stateful_pods(records).map(|(record, pod)| {
        let now_on = pod.downtime.and(pod.replacement.as_ref()).and_then(|it| it.node.as_deref());
        let cells =
            [&pod.name, pod.owner.as_deref().unwrap_or("-"), &record.spec.node_name, now_on.unwrap_or("-")];
        let downtime = pod.downtime.map_or(word_or_dash(pod.availability), |it| it.to_string());
        cells.into_iter().map(escaped).chain([downtime]).collect()
    });
    table(out, "Workloads", &["Pod", "Owner", "Was on", "Came back on", "Downtime"], rows)?;
    let rows = records.iter().map(|Record { spec, status }| {
        let serving = status.serving_of_stranded.as_deref().unwrap_or("-");
        let cells =
            [&spec.node_name, spec.zone.as_deref().unwrap_or("-"), &spec.policy_name, serving].map(escaped);
        cells.into_iter().chain([word(status.phase), word(status.reason)]).collect()
    });
    table(out, "Nodes", &["Node", "Zone", "Policy", "Serving", "Phase", "Reason"], rows)
}

fn summary(Incident { ended_at, stranded, serving, downtime, records, .. }: &Incident) -> Vec<String> {
    let workloads = match downtime {
        Some(downtime) => {
            format!("{serving} of {stranded} stateful pods serve again. The longest downtime was {downtime}.")
        }
        None if *stranded > 0 => format!("{serving} of {stranded} stateful pods serve again."),
        None => "No stateful pod is known to have been stranded.".to_owned(),
    };
    let unlisted = records.iter().filter(|it| it.status.stranded.is_none()).map(|it| &*it.spec.node_name);
    let unlisted = Some(Vec::from_iter(unlisted)).filter(|nodes| !nodes.is_empty());
    let zones = BTreeSet::from_iter(records.iter().filter_map(|it| it.spec.zone.as_deref()));
    let end = ended_at
        .map_or("The incident is not over: not every node is back in service.".to_owned(), |at| {
            format!("The last recovery ended at {}.", date(at))
        });
    let lines = [
        Some(workloads),
        unlisted.map(|nodes| format!("The pods of {} were not followed.", some_of(&nodes, escaped))),
        (!zones.is_empty()).then(|| format!("Zones: {}.", some_of(&Vec::from_iter(zones), escaped))),
        Some(end),
    ];
    lines.into_iter().flatten().collect()
}

fn attention(Incident { records, .. }: &Incident) -> Vec<String> {
    let missing =
        stateful_pods(records).filter(|(_, pod)| pod.availability.is_some_and(Availability::is_missing));
    let missing = missing.map(|(it, pod)| {
        escaped(&format!("{} has not been seen to serve again. {}", pod.name, it.status.cause(pod)))
    });
    let held = by_text(records, |it| {
        it.status.reason.needs_a_person().then(|| it.status.reason.meaning_with(it.status.detail.as_ref()))
    });
    let left_off = by_text(records, |it| it.status.left_off.then(|| RecordStatus::LEFT_OFF.to_owned()));
    let warned = by_text(records, |it| {
        Vec::from_iter(it.status.warnings.iter().map(|it| format!("{:?}: {}", it.reason, it.message)))
    });
    missing.chain(held).chain(left_off).chain(warned).collect()
}

fn evidence(records: &[Record]) -> Vec<String> {
    by_text(records, |record| {
        [match record.status.evidence {
            Some(evidence) => match record.status.allowed_by {
                Some(rule) => format!("{evidence:?}. {} {}", evidence.meaning(), rule.meaning()),
                None => format!("{evidence:?}. {}", evidence.meaning()),
            },
            None if record.status.is_drill() && record.status.is_node_back() => {
                "None. This was a drill, and the node was back before its pods had to move.".to_owned()
            }
            None => "None. The operator did not take the machine to be off.".to_owned(),
        }]
    })
}

fn overrides(records: &[Record]) -> Vec<String> {
    by_text(records, |record| {
        Vec::from_iter(record.status.overrides.iter().map(|it| {
            let time = date(it.time.unwrap_or_default());
            let user = it.user.as_deref().unwrap_or("someone who did not use the command");
            let did = match it.action {
                OverrideAction::Confirm => format!("Confirmed as off at {time} by {user}"),
                OverrideAction::Release => format!("Released at {time} by {user}"),
                OverrideAction::Fence => format!("Fenced on request at {time} by {user}"),
                OverrideAction::Drill => format!("Drilled at {time} by {user}"),
                OverrideAction::Pause => "Held by a pause of the policy".to_owned(),
            };
            format!("{did}. Reason: {}", it.reason.as_deref().unwrap_or("none given"))
        }))
    })
}

fn write_short_outages(
    out: &mut dyn Write,
    ShortOutages { policy, grace_period, outages, is_cut_short, .. }: &ShortOutages,
) -> io::Result<()> {
    writeln!(out, "\n## Outages that ended inside the grace period of policy {}", escaped(policy))?;
    let Some(ShortOutage { lasted: longest, .. }) = outages.first() else {
        return paragraph(out, &format!("None. The grace period is {grace_period}."));
    };
    let count = format!("{}{}", if *is_cut_short { "at least " } else { "" }, outages.len());
    paragraph(
        out,
        &format!(
            "Nodes that were unreachable and came back by themselves: {count}. The longest outage took {longest} of \
         the grace period, which is {grace_period}. With a shorter grace period than {longest}, that node would have been due."
        ),
    )?;
    let rows = outages.iter().map(|it| vec![it.lasted.to_string(), escaped(&it.node), date(it.ended_at)]);
    table(out, "", &["Not Ready for", "Node", "Back at"], rows)
}

fn stateful_pods(records: &[Record]) -> impl Iterator<Item = (&Record, &PodEntry)> {
    let pods = records.iter().flat_map(|record| record.status.pods.iter().map(move |pod| (record, pod)));
    let mut pods = Vec::from_iter(pods.filter(|(_, pod)| pod.availability.is_some()));
    pods.sort_by_key(|(_, pod)| (pod.availability, std::cmp::Reverse(pod.downtime), &pod.name));
    pods.into_iter()
}

/// Each text once, after the nodes that it is true of.
fn by_text<T: IntoIterator<Item = String>>(records: &[Record], texts: impl Fn(&Record) -> T) -> Vec<String> {
    let mut nodes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for record in records {
        texts(record)
            .into_iter()
            .for_each(|text| nodes.entry(text).or_default().push(&record.spec.node_name));
    }
    nodes.into_iter().map(|(text, nodes)| escaped(&format!("{}: {text}", nodes.join(", ")))).collect()
}

fn paragraph(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out)?;
    wrapped(out, PLAIN, "", text)
}

/// Returns whether there is anything to put under the heading.
fn begin(out: &mut dyn Write, heading: &str, items: usize) -> io::Result<bool> {
    match heading {
        _ if items == 0 => return Ok(false),
        "" => writeln!(out)?,
        _ => writeln!(out, "\n### {heading}\n")?,
    }
    Ok(true)
}

fn list(out: &mut dyn Write, heading: &str, items: Vec<String>) -> io::Result<()> {
    begin(out, heading, items.len())?;
    items.iter().try_for_each(|item| wrapped(out, PLAIN, "- ", item))
}

fn table(
    out: &mut dyn Write,
    heading: &str,
    columns: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut rows = Vec::from_iter(rows);
    if !begin(out, heading, rows.len())? {
        return Ok(());
    }
    rows.insert(0, columns.iter().map(|it| (*it).to_owned()).collect());
    let widths = Vec::from_iter(
        (0..columns.len()).map(|at| rows.iter().map(|row| row[at].chars().count()).fold(3, usize::max)),
    );
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    rows.iter().try_for_each(|row| {
        let cells = Vec::from_iter(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")));
        writeln!(out, "| {} |", cells.join(" | "))
    })
}

/// Keeps text from the cluster from being read as markup. Any word may come to begin a line, where a
/// dash or a number could start a list.
fn escaped(text: &str) -> String {
    let words = text.split_whitespace().map(|word| {
        let starts_a_block =
            word != text && (word.chars().all(|it| "-+=".contains(it)) || matches!(word, "1." | "1)"));
        let mut escaped = String::new();
        for char in word.chars() {
            let is_markup = "\\`*_[]<>|#&~$".contains(char) || starts_a_block && char.is_ascii_punctuation();
            escaped.extend(is_markup.then_some('\\'));
            escaped.push(if char.is_control() { '?' } else { char });
        }
        escaped
    });
    Vec::from_iter(words).join(" ")
}

fn date(time: Time) -> String {
    time.0.strftime("%F %T").to_string()
}

/// The time of day, and its date too if that is not the day on which the incident began.
fn clock(time: Time, began: Time) -> String {
    let day = |time: Time| time.0.strftime("%F").to_string();
    if day(time) == day(began) { time.0.strftime("%T").to_string() } else { date(time) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_persons_reason_stays_text() {
        let typed = "PDU *2* | see [this](http://x)\n# and <b>`that`</b> - 1. \x1b[31m";
        assert_eq!(
            escaped(typed),
            r"PDU \*2\* \| see \[this\](http://x) \# and \<b\>\`that\`\</b\> \- 1\. ?\[31m"
        );
        assert_eq!(escaped("shop/db-0"), "shop/db-0");
    }
}
