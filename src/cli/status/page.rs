//! The screen of `status`, laid out for people: the outage and what needs them first, and what is going well last.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;

use super::fold::{self, Section};
use super::headline;
use super::screen::{NodeLine, PolicyLine, Screen};
use crate::api::{Condition, Phase, Reason, RecordStatus, Time, WarningReason};
use crate::cli::explain::advice;
use crate::cli::output::{
    BAD, BOLD, GOOD, Line, PLAIN, Table, WARN, WIDTH, age, relative, style_of, word, word_or_dash, wrap,
};
use crate::report::some_of;

/// For how long a warning still leads the screen, after its recovery has ended.
const WARNINGS_LEAD_FOR: Duration = Duration::from_secs(24 * 3600);

pub fn write(out: &mut dyn Write, screen: &Screen, all: bool) -> io::Result<()> {
    lines(screen, all).iter().try_for_each(|line| line.write(out))
}

fn lines(screen: &Screen, all: bool) -> Vec<Line> {
    let page = Page { screen, all };
    let sections = [
        page.operator_down(),
        headline::of(screen),
        page.needs_a_person(),
        page.workloads(),
        page.nodes(),
        page.weaknesses(),
        page.maintenance(),
        page.policies(),
        page.watchdogs(),
        page.recent(),
    ];
    if all { fold::unfolded(&sections) } else { fold::folded(&sections) }
}

struct Page<'a> {
    screen: &'a Screen,
    all: bool,
}

impl Page<'_> {
    fn operator_down(&self) -> Section {
        let Some(alarm) = &self.screen.operator_down else { return Section::default() };
        let unreported = Vec::from_iter(self.screen.unreported.iter().map(|name| &**name));
        let mut lines = wrap(BAD, "", alarm);
        if !unreported.is_empty() {
            lines.extend(wrap(BAD, "Not Ready, with no recovery: ", &self.listed(&unreported)));
        }
        Section { items: vec![lines], share: 1, ..Section::default() }
    }

    fn needs_a_person(&self) -> Section {
        let warned = &self.screen.warned;
        let is_recent =
            |it: &&NodeLine| it.since.is_some_and(|at| Time(Timestamp::now()).since(at) < WARNINGS_LEAD_FOR);
        let all = || self.troubled().chain(warned.iter().filter(is_recent));
        let held = groups(all().filter(|it| it.reason.needs_a_person()), |it| {
            (
                it.phase,
                it.reason,
                &it.policy,
                it.detail.as_ref().map(|it| (it.cannot_be_confirmed, it.can_be_fenced)).unwrap_or_default(),
            )
        });
        // The pods that are not serving have a section of their own.
        let warnings = all().flat_map(|node| node.warnings.iter().map(move |warning| (node, warning)));
        let warnings =
            groups(warnings.filter(|(_, it)| it.reason != WarningReason::NotServing), |(_, it)| {
                word(it.reason)
            });
        let warnings = warnings.into_iter().map(|group| {
            let (nodes, warning) = (Vec::from_iter(group.iter().map(|(node, _)| *node)), group[0].1);
            let lines =
                self.paragraph(&format!("{}: {:?}. {}", self.names(&nodes), warning.reason, warning.message));
            let ended = nodes.iter().find(|it| it.phase >= Phase::Released);
            let ack = ended.map(|it| Line::command(4, &format!("node-recovery ack {}", it.name)));
            lines.into_iter().chain(ack).collect()
        });
        let left_off = groups(self.troubled().filter(|it| it.left_off), |_| ()).into_iter().map(|nodes| {
            let (nodes, meaning) = (self.names(&nodes), RecordStatus::LEFT_OFF);
            self.paragraph(&format!("{nodes}: Left off. {meaning} Switch it on when that is safe."))
        });
        let alarms = self.alarms(|it| !self.is_outage() || !is_a_weakness(it));
        let items = held.iter().map(|nodes| self.hold(nodes)).chain(warnings).chain(left_off).chain(alarms);
        Section { heading: heading("NEEDS A PERSON"), items: items.collect(), share: 3 }
    }

    /// In an outage, what is wrong with a policy's means comes after the outage itself.
    fn weaknesses(&self) -> Section {
        Section {
            items: self.alarms(|it| self.is_outage() && is_a_weakness(it)),
            share: 1,
            ..Section::default()
        }
    }

    fn alarms(&self, is_wanted: impl Fn(&Condition) -> bool) -> Vec<Vec<Line>> {
        let conditions = self
            .screen
            .policies
            .iter()
            .flat_map(|policy| policy.status.conditions.iter().map(move |it| (policy, it)));
        let alarms = conditions.filter(|(_, it)| is_alarming(it) && is_wanted(it));
        alarms
            .map(|(policy, alarm)| self.paragraph(&format!("Policy {}: {}", policy.name, alarm.message)))
            .collect()
    }

    fn maintenance(&self) -> Section {
        let nodes = Vec::from_iter(self.screen.nodes.iter().filter(|it| it.maintenance));
        let line =
            (!nodes.is_empty()).then(|| wrap(PLAIN, "", &format!("In maintenance: {}", self.names(&nodes))));
        Section { items: Vec::from_iter(line), share: 1, ..Section::default() }
    }

    fn troubled(&self) -> impl Iterator<Item = &NodeLine> {
        self.screen.nodes.iter().filter(|it| !it.maintenance)
    }

    fn is_outage(&self) -> bool {
        self.troubled().next().is_some()
    }

    /// Nodes that wait for a person for one reason, with the command for all of them if it fits on a line.
    fn hold(&self, nodes: &[&NodeLine]) -> Vec<Line> {
        let NodeLine { name, phase, reason, detail, policy, .. } = nodes[0];
        let policy = self.screen.policies.iter().find(|it| *it.name == **policy).map(|it| &it.policy);
        let all_names = Vec::from_iter(nodes.iter().map(|it| &*it.name)).join(" ");
        let fits = |line: &Line| self.all || line.text.chars().count() <= WIDTH;
        let advice = advice(*reason, detail.as_ref(), &all_names, policy)
            .map(|it| (it.lead, Line::command(4, &it.command)));
        let (lead, command) = advice.filter(|(_, command)| fits(command)).unwrap_or_else(|| {
            ("For what to do", Line::command(4, &format!("node-recovery explain {name}")))
        });
        let meaning = match detail {
            Some(detail) if nodes.len() > 1 => format!("{} On {name}: {}", reason.meaning(), detail.message),
            _ => reason.meaning_with(detail.as_ref()),
        };
        let text = format!("{}: {phase:?} ({reason:?}). {meaning} {lead}:", self.names(nodes));
        wrap(BAD, "! ", &text).into_iter().chain([command]).collect()
    }

    fn workloads(&self) -> Section {
        let down = &self.screen.workloads_down;
        let mut table = Table::new(&[&format!("WORKLOADS DOWN: {}", down.len()), "FOR", "WHY"]);
        down.iter()
            .for_each(|it| table.row(WARN, &[&it.name, &it.since.map_or("?".to_owned(), age), &it.message]));
        let mut section = section_of(&table, 3);
        let unlisted = self.troubled().filter(|it| it.reason == Reason::Storm && it.stranded.is_none());
        let unlisted = Vec::from_iter(unlisted);
        if !unlisted.is_empty() {
            let text =
                format!("Not counted, as no pods are listed in a storm: those of {}", self.names(&unlisted));
            section.items.insert(0, wrap(WARN, "", &text));
        }
        if !self.all {
            section.items = section.items.into_iter().map(|lines| fold::at_most(2, lines)).collect();
        }
        section
    }

    fn nodes(&self) -> Section {
        if !self.is_outage() && self.screen.operator_down.is_none() {
            return Section {
                items: vec![wrap(GOOD, "", "No node is in trouble.")],
                share: 1,
                ..Section::default()
            };
        }
        let mut table = Table::new(&["ZONE", "NODES", "PHASE", "REASON", "EVIDENCE", "SERVING", "DUE"]);
        for nodes in self.rows() {
            let due =
                nodes.iter().filter_map(|it| it.since.or(it.until)).min().map_or("-".to_owned(), relative);
            let NodeLine { zone, phase, reason, evidence, .. } = nodes[0];
            let (zone, evidence) = (zone.as_deref().unwrap_or("-"), word_or_dash(*evidence));
            table.row(
                style_of(*phase),
                &[&zone, &first_of(&nodes), &word(phase), &word(reason), &evidence, &serving(&nodes), &due],
            );
        }
        section_of(&table, 3)
    }

    fn policies(&self) -> Section {
        let leader = match &self.screen.leader {
            Some(leader) => format!("Leader: {}, last seen {}", leader.identity, relative(leader.renewed_at)),
            None => "Leader: none found. The operator is down, or runs without an election.".to_owned(),
        };
        let lines = |policy| [wrap(PLAIN, "", &summary(policy)), never_proven(policy)].concat();
        let mut items = Vec::from_iter(self.screen.policies.iter().map(lines));
        if items.is_empty() {
            items.push(wrap(WARN, "", "There is no NodeRecoveryPolicy, so no node will be recovered."));
        }
        Section { heading: wrap(PLAIN, "", &leader), items, share: 1 }
    }

    fn watchdogs(&self) -> Section {
        let all = &self.screen.watchdogs;
        let armed = all.iter().filter(|it| it.armed).count();
        let isolated = all.iter().filter_map(|it| Some((it.longest_isolation?, &it.node))).max();
        let isolation = isolated.map(|(longest, node)| format!(" Longest isolation: {longest}, on {node}."));
        let closed = all.iter().filter_map(|it| Some((it.gate.as_ref()?.longest_closure?, &it.node))).max();
        let closure = closed.map(|(longest, node)| format!(" Longest closure: {longest}, on {node}."));
        let kinds = match all.iter().filter(|it| it.gate.is_some()).count() {
            0 => "Watchdogs",
            gates if gates == all.len() => "Gates",
            _ => "Gates and watchdogs",
        };
        let heading =
            format!("{kinds} armed: {armed} of {}.{}", all.len(), closure.or(isolation).unwrap_or_default());
        let items = groups(all.iter(), |it| (it.armed, it.reason.is_chosen(), &it.message)).into_iter().map(
            |group| {
                let (names, first) = (Vec::from_iter(group.iter().map(|it| &*it.node)), group[0]);
                let style = if first.armed || first.reason.is_chosen() { PLAIN } else { WARN };
                wrap(style, "  ", &format!("{}: {}", self.listed(&names), first.sentence()))
            },
        );
        Section { heading: wrap(PLAIN, "", &heading), items: items.collect(), share: 1 }
    }

    fn recent(&self) -> Section {
        let mut table =
            Table::new(&["RECENTLY", "PHASE", "REASON", "SERVING", "DOWNTIME", "ENDED", "WARNINGS"]);
        for node in &self.screen.recent {
            let downtime = node.downtime.map_or("-".to_owned(), |it| it.to_string());
            let warnings = Vec::from_iter(node.warnings.iter().map(|it| word(it.reason))).join(", ");
            let (style, ended) =
                (if warnings.is_empty() { PLAIN } else { BAD }, node.since.map(relative).unwrap_or_default());
            table.row(
                style,
                &[
                    &node.name,
                    &word(node.phase),
                    &word(node.reason),
                    &serving(&[node]),
                    &downtime,
                    &ended,
                    &warnings,
                ],
            );
        }
        section_of(&table, 0)
    }

    /// One row for the nodes of a zone that are in the same state. Nodes that need a person come first.
    fn rows(&self) -> Vec<Vec<&NodeLine>> {
        groups(self.troubled(), |it| {
            let name = self.all.then_some(&it.name);
            (!it.reason.needs_a_person(), &it.zone, it.phase, it.reason, word(it.evidence), name)
        })
    }

    fn paragraph(&self, text: &str) -> Vec<Line> {
        fold::at_most(if self.all { usize::MAX } else { 3 }, wrap(BAD, "! ", text))
    }

    fn names(&self, nodes: &[&NodeLine]) -> String {
        self.listed(&Vec::from_iter(nodes.iter().map(|it| &*it.name)))
    }

    fn listed(&self, names: &[&str]) -> String {
        if self.all { names.join(", ") } else { some_of(names, str::to_owned) }
    }
}

/// No group is empty.
fn groups<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    items.for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values().collect()
}

fn heading(text: &str) -> Vec<Line> {
    wrap(BOLD, "", text)
}

fn section_of(table: &Table, share: usize) -> Section {
    let mut rows = table.lines().into_iter();
    Section { heading: rows.next().unwrap_or_default(), items: rows.collect(), share }
}

fn first_of(nodes: &[&NodeLine]) -> String {
    match nodes {
        [first, rest @ ..] if !rest.is_empty() => format!("{} +{}", first.name, rest.len()),
        _ => nodes.iter().map(|it| &*it.name).collect(),
    }
}

fn serving(nodes: &[&NodeLine]) -> String {
    let counts = nodes.iter().map(|it| it.serving.zip(it.stranded));
    let sums = counts
        .reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.saturating_add(b.0), a.1.saturating_add(b.1))))
        .flatten();
    sums.map_or("-".to_owned(), |(serving, stranded)| format!("{serving}/{stranded}"))
}

fn summary(PolicyLine { name, generation, status, .. }: &PolicyLine) -> String {
    let ready =
        if status.observed_generation == *generation { status.condition(Condition::READY) } else { None };
    let state = ready.map_or("NotSeenYet", |it| &it.reason);
    let fencing = status.condition(Condition::FENCING_READY).map_or("none", |it| &it.reason);
    let [nodes, unhealthy, recovering] =
        [status.governed_nodes, status.unhealthy_nodes, status.recovering_nodes].map(word_or_dash);
    format!(
        "Policy {name}: {state}. Nodes: {nodes}, not Ready: {unhealthy}, recovering: {recovering}. Fencing: {fencing}."
    )
}

fn never_proven(PolicyLine { status, .. }: &PolicyLine) -> Vec<Line> {
    let Some(first) = status.never_proven.first() else { return Vec::new() };
    let nodes = |count| if count == 1 { "node" } else { "nodes" };
    let methods = Vec::from_iter(
        status.never_proven.iter().map(|it| format!("{} on {} {}", it.method, it.nodes, nodes(it.nodes))),
    );
    let text = format!(
        "Never proven: {}. Begin with: {} drill {}",
        methods.join(", "),
        crate::cli::program_name(),
        first.first_node
    );
    wrap(PLAIN, "  ", &text)
}

fn is_a_weakness(condition: &Condition) -> bool {
    [Condition::PROTECTED, Condition::FENCING_READY, Condition::NOTIFY_READY].contains(&&*condition.r#type)
}

fn is_alarming(condition: &Condition) -> bool {
    let alarms = [
        (Condition::STALLED, "True"),
        (Condition::STORM_HOLD, "True"),
        (Condition::PROTECTED, "False"),
        (Condition::FENCING_READY, "False"),
        (Condition::NOTIFY_READY, "False"),
    ];
    alarms.contains(&(&condition.r#type, &condition.status)) || condition.reason == "Paused"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{RecordSpec, RecordStatus};
    use crate::model::WholeRecord;

    fn record(node: usize, phase: &str, reason: &str, wait: Option<&str>) -> (RecordSpec, RecordStatus) {
        let name = format!("ip-10-0-{node:03}-117.eu-central-1.compute.internal");
        let spec = json!({"nodeName": name, "nodeUID": name, "policyName": "default", "zone": format!("eu-{}", node % 5)});
        let pods = wait.map(|wait| {
            let following = json!({"wait": {"reason": "Unschedulable", "message": wait}});
            json!({"name": format!("shop/db-{node}"), "uid": "u", "fate": "ForceDeleted", "availability": "Down", "following": following})
        });
        let status = json!({
            "phase": phase, "reason": reason, "message": "", "mode": "Enforce", "startedAt": "2026-01-02T03:04:05Z",
            "pods": Vec::from_iter(pods), "leftOff": node.is_multiple_of(7),
        });
        (serde_json::from_value(spec).unwrap(), serde_json::from_value(status).unwrap())
    }

    #[test]
    fn a_large_outage_fits_the_screen_and_begins_with_what_has_failed() {
        let no_room = "0/60 nodes are available: 20 node(s) had untolerated taint. ".repeat(6);
        let mut records =
            Vec::from_iter((0..60).map(|node| record(node, "OutOfService", "Cleared", Some(&no_room))));
        records.push(record(999, "Held", "NoProof", None));
        let whole = |content: &(_, _)| WholeRecord {
            name: "r".into(),
            content: Some(content.clone()),
            acknowledged: String::new(),
        };
        let screen = Screen::of(Vec::new(), &Vec::from_iter(records.iter().map(whole)));

        let folded =
            Vec::from_iter(lines(&screen, false).into_iter().map(|line| line.text.trim_end().to_owned()));
        assert!(folded.len() <= 23 && folded.iter().all(|line| line.chars().count() <= 100), "{folded:#?}");
        assert!(folded[0].starts_with("OUTAGE  61 nodes: ip-10-0-000-117"), "{folded:#?}");
        assert!(
            folded.iter().any(|line| line.starts_with("! ip-10-0-999-117") && line.contains("NoProof")),
            "{folded:#?}"
        );
        assert!(
            folded.iter().any(|line| line.trim().starts_with("node-recovery confirm ip-10-0-999")),
            "{folded:#?}"
        );
        assert!(folded.iter().any(|line| line.starts_with("WORKLOADS DOWN: 60")), "{folded:#?}");

        let unfolded =
            Vec::from_iter(lines(&screen, true).into_iter().map(|line| line.text.trim_end().to_owned()));
        assert!(unfolded.iter().all(|line| line.chars().count() <= 100), "{unfolded:#?}");
        let all = unfolded.concat();
        assert!(
            records.iter().all(|(spec, _)| all.contains(&spec.node_name)) && !all.contains("more, which")
        );
    }
}
