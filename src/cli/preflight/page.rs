//! The forecast for people: problems first, and whatever many nodes have in common only once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::Style;

use super::Findings;
use crate::api::{Evidence, GoDuration};
use crate::cli::output::{BAD, BOLD, GOOD, PLAIN, Table, WARN, word, wrapped};
use crate::forecast::{
    Fate, Fencing, Forecast, NodeForecast, Outlook, PodForecast, Remark, RemarkKind, is_by_choice, list,
};

/// One thing to be said, and all that it is said of.
#[derive(Default)]
struct Entry {
    /// Workloads, or the subjects of a remark.
    subjects: BTreeSet<String>,
    pods: BTreeSet<String>,
    nodes: BTreeSet<String>,
}

/// The entries by heading and text. Remarks come in the order of their kinds, the gravest first.
type Entries = BTreeMap<(Option<RemarkKind>, String, String), Entry>;

pub fn write(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    for note in &findings.notes {
        wrapped(out, WARN, "", &format!("{:?}: {}", note.reason, note.message()))?;
        writeln!(out)?;
    }
    let (mut down, mut others, mut warnings, mut notes) = Default::default();
    for failure in &findings.failures {
        for node in &failure.nodes {
            for pod in node.pods.iter().filter(|pod| needs_attention(pod)) {
                add_pod(if is_at_risk(pod) { &mut down } else { &mut others }, node, pod);
            }
        }
        failure.warnings.iter().for_each(|remark| add_remark(&mut warnings, failure, remark));
        failure.notes.iter().for_each(|remark| add_remark(&mut notes, failure, remark));
    }
    add_slowest_attacher(&mut notes, &findings.failures);
    write_section(out, BAD, "STATEFUL PODS THAT WOULD OR MIGHT STAY DOWN", down)?;
    write_section(out, WARN, "WARNINGS", warnings)?;
    write_section(out, WARN, "OTHER PODS THAT WOULD NOT BE MOVED", others)?;
    write_section(out, PLAIN, "NOTES", notes)?;
    write_times(out, &findings.failures)?;
    write_conclusion(out, findings)
}

fn needs_attention(pod: &PodForecast) -> bool {
    match pod.fate {
        Fate::Moved => false,
        Fate::Held => pod.stateful,
        Fate::Stays | Fate::LeftToKubernetes => pod.stateful || pod.excluded,
        _ => true,
    }
}

fn is_at_risk(pod: &PodForecast) -> bool {
    pod.stateful && pod.stays_down_once_enforced
}

fn add(entries: &mut Entries, heading: String, text: String) -> &mut Entry {
    entries.entry((None, heading, text)).or_default()
}

/// Each stateful workload has an entry of its own, unless it is its node that is held. Other workloads share
/// an entry for each cause, as some storage systems run a workload on every node.
fn add_pod(entries: &mut Entries, node: &NodeForecast, pod: &PodForecast) {
    let PodForecast { workload, fate, message, remedy, .. } = pod;
    let is_meant_to_stay = !pod.stateful && matches!(fate, Fate::Pinned | Fate::LandsOnDeadNode);
    let text = if remedy.is_empty() || is_meant_to_stay {
        message.clone()
    } else {
        format!("{message}\nRemedy: {remedy}")
    };
    let entry = if pod.stateful && *fate != Fate::Held {
        let entry = add(entries, format!("{} {}: {fate:?}", workload.name, workload.kind), text);
        entry.pods.insert(pod.name.rsplit('/').next().unwrap_or_default().to_owned());
        entry
    } else {
        let entry = add(entries, word(fate), text);
        entry.subjects.insert(workload.name.clone());
        entry
    };
    entry.nodes.insert(node.name.to_string());
}

fn add_remark(entries: &mut Entries, failure: &Forecast, remark: &Remark) {
    let entry = entries.entry((Some(remark.reason), word(remark.reason), remark.text.clone())).or_default();
    entry.subjects.extend(remark.subjects.iter().cloned());
    entry.nodes.extend(failure.nodes.iter().map(|node| node.name.to_string()));
}

fn add_slowest_attacher(notes: &mut Entries, failures: &[Forecast]) {
    let slow = failures.iter().filter_map(|failure| Some((failure, failure.slow_attacher.as_ref()?)));
    let Some((failure, slow)) = slow.max_by_key(|(_, slow)| slow.raising_saves) else { return };
    let (driver, limit) = (&slow.driver, slow.requests_per_second);
    let finding = match &slow.pod {
        Some(pod) => format!("The CSI attacher in {pod} may make {limit} requests a second."),
        None => {
            format!("No attacher of {driver} was found. By default one may make {limit} requests a second.")
        }
    };
    let text = format!(
        "{finding} With --kube-api-qps=200 --kube-api-burst=400, the last pod would serve about {} sooner.",
        slow.raising_saves
    );
    add(notes, "SlowAttacher".to_owned(), text)
        .nodes
        .extend(failure.nodes.iter().map(|it| it.name.to_string()));
}

fn write_section(out: &mut dyn Write, style: Style, title: &str, entries: Entries) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    writeln!(out, "{BOLD}{title}{BOLD:#}")?;
    for ((_, heading, text), Entry { subjects, pods, nodes }) in entries {
        let pods = if pods.is_empty() { String::new() } else { format!("{} on ", list(&pods)) };
        wrapped(out, style, "! ", &format!("{heading} ({pods}{})", list(&nodes)))?;
        let text = if subjects.is_empty() { text } else { format!("{}: {text}", list(&subjects)) };
        text.lines().try_for_each(|paragraph| wrapped(out, PLAIN, "  ", paragraph))?;
    }
    writeln!(out)
}

/// One row for all the nodes that fare alike, with the longest of their times.
fn write_times(out: &mut dyn Write, failures: &[Forecast]) -> io::Result<()> {
    let mut groups = BTreeMap::<_, Vec<&NodeForecast>>::new();
    for node in failures.iter().flat_map(|failure| &failure.nodes) {
        let without_device = node.without_device.map(|it| describe(it, None));
        let key = (describe(node.outlook, None), without_device, &node.policy);
        groups.entry(key).or_default().push(node);
    }
    let has_devices = groups.values().flatten().any(|node| node.without_device.is_some());
    let nodes = if failures.len() > 1 { "EACH NODE IN TURN" } else { "NODES" };
    let mut table = match has_devices {
        true => Table::new(&[nodes, "POLICY", "SERVING AGAIN", "IF THE FENCE DEVICE DIES TOO"]),
        false => Table::new(&[nodes, "POLICY", "SERVING AGAIN"]),
    };
    for group in groups.values() {
        let Some((first, rest)) = group.split_first() else { continue };
        let names = if rest.is_empty() {
            first.name.to_string()
        } else {
            format!("{} and {} more", first.name, rest.len())
        };
        let cell = |outlook: fn(&NodeForecast) -> Option<Outlook>| {
            let longest = group.iter().filter_map(|node| outlook(node)?.recovery_time).max();
            outlook(first).map_or("-".to_owned(), |it| describe(it, longest))
        };
        let (answering, dead) = (cell(|node| Some(node.outlook)), cell(|node| node.without_device));
        let cells: [&dyn std::fmt::Display; 4] =
            [&names, &first.policy.as_deref().unwrap_or("-"), &answering, &dead];
        table.row(
            if first.outlook.held.is_some() { WARN } else { PLAIN },
            &cells[..3 + usize::from(has_devices)],
        );
    }
    table.write(out)
}

fn describe(outlook: Outlook, time: Option<GoDuration>) -> String {
    let time = time.map_or(String::new(), |time| format!("in about {time}"));
    match (outlook.evidence, outlook.held) {
        (Some(_), _) if outlook.recovery_time.is_none() => "No (ControlPlaneLost)".to_owned(),
        (Some(Evidence::Assumed), held) => format!("{time}, on a timer{}", marker(held.is_some())),
        (Some(evidence), held) => format!("{time}, by {evidence:?}{}", marker(held.is_some())),
        (None, held) => format!("Held ({:?})", held.unwrap_or_default()),
    }
}

/// Marks a time that holds only once the policy acts.
fn marker(is_held: bool) -> &'static str {
    if is_held { " *" } else { "" }
}

fn write_conclusion(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let nodes = || findings.failures.iter().flat_map(|failure| &failure.nodes);
    let outlooks = || nodes().flat_map(|node| [Some(node.outlook), node.without_device]).flatten();
    writeln!(out)?;
    let chosen_hold = outlooks().filter_map(|it| it.held).find(|reason| is_by_choice(*reason));
    if let Some(reason) = chosen_hold {
        let text = format!(
            "{reason:?}: the policy moves nothing now. This page shows what would happen once it acts."
        );
        wrapped(out, WARN, "* ", &text)?;
    }
    if outlooks().any(|it| it.evidence == Some(Evidence::Assumed)) {
        wrapped(out, PLAIN, "", "A timer only assumes that the node is off. Fencing gives proof.")?;
    }
    if nodes().any(|node| node.fencing == Fencing::Unchecked) {
        wrapped(
            out,
            PLAIN,
            "",
            "The operator has not checked every fence method. Those are assumed to work.",
        )?;
    }
    let warnings = || findings.failures.iter().flat_map(|failure| &failure.warnings);
    let warns_of = |kinds: &[RemarkKind]| warnings().any(|it| kinds.contains(&it.reason));
    let could_stall = warns_of(&[
        RemarkKind::OnlyWebhook,
        RemarkKind::OnlyClusterDns,
        RemarkKind::OnlyOperator,
        RemarkKind::Preempts,
    ]);
    let (style, text) = match nodes().flat_map(|node| &node.pods).filter(|pod| is_at_risk(pod)).count() {
        0 if findings.operator_down => (BAD, "None of this would happen until the operator runs again."),
        0 if could_stall => {
            (WARN, "Every stateful pod would come back, unless one of the warnings stops it.")
        }
        0 if warns_of(&[RemarkKind::HeldWithoutDevice]) => {
            (WARN, "Every stateful pod would come back, but only if the fence device answers.")
        }
        0 => (GOOD, "Every stateful pod would come back."),
        pods => (BAD, &*format!("Stateful pods that would or might stay down: {pods}")),
    };
    match chosen_hold {
        Some(_) if findings.stateful_pods_down > 0 => {
            wrapped(out, style, "Once the policy acts: ", text)?;
            let text = format!("Stateful pods that would stay down: {}", findings.stateful_pods_down);
            wrapped(out, BAD, "Until then: ", &text)
        }
        _ => wrapped(out, style, "", text),
    }
}
