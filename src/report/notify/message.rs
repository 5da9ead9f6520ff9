//! The body of one notification.
//!
//! Our own words in `text` use no markup. All other text goes into inline code, which Slack, Mattermost and
//! Rocket.Chat all have, and loses the characters that one of them acts on even there.

use std::collections::BTreeMap;

use serde::Serialize;

use super::News;
use crate::api::{
    Availability, Condition, Evidence, NotifyEvent, Phase, PodEntry, Reason, RecordStatus, Wait,
    WarningReason,
};
use crate::model::Policy;
use crate::report::entry::Entry;
use crate::report::some_of;

/// Mattermost splits a longer text, and may do so inside a code span.
const MAX_TEXT: usize = 3500;
const MAX_SPAN: usize = 700;
const MAX_WORKLOADS: usize = 500;
const MAX_DETAILS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Message {
    pub text: String,
    /// Asks Slack not to turn names into links.
    pub(super) parse: &'static str,
    pub event: NotifyEvent,
    pub(super) policy: String,
    pub nodes: Vec<String>,
    /// The stateful pods that the event is about, as `namespace/name`.
    pub workloads: Vec<String>,
    /// The command to run next.
    pub next: String,
}

type Telling<'a> = (&'a Entry, Vec<News>);

impl Message {
    pub(super) fn about_lost_ones(policy: &str) -> Self {
        let next = "node-recovery status".to_owned();
        Self {
            text: format!("Earlier notifications could not be delivered here.\n{}", last_line(policy, &next)),
            parse: "none",
            event: NotifyEvent::NeedsAction,
            policy: policy.to_owned(),
            nodes: Vec::new(),
            workloads: Vec::new(),
            next,
        }
    }

    pub(super) fn new(event: NotifyEvent, policy: &Policy, telling: &[Telling]) -> Self {
        let entries = Vec::from_iter(telling.iter().map(|(entry, _)| *entry));
        let is_concerned = |pod: &&PodEntry| match event {
            NotifyEvent::Recovering => pod.availability.is_some(),
            NotifyEvent::Recovered => pod.availability == Some(Availability::Serving),
            NotifyEvent::NeedsAction | NotifyEvent::Released => {
                pod.availability.is_some_and(Availability::is_missing)
            }
        };
        let mut pods =
            Vec::from_iter(entries.iter().flat_map(|entry| &entry.status.pods).filter(is_concerned));
        pods.sort_by_key(|pod| &pod.name);
        let nodes = names(&entries);
        let lines = match event {
            NotifyEvent::Recovering => recovering(&entries, &pods),
            NotifyEvent::Recovered => recovered(&entries, &pods),
            NotifyEvent::NeedsAction => [needs_action(telling, policy), still_down(&entries)].concat(),
            NotifyEvent::Released => [released(&entries), still_down(&entries)].concat(),
        };
        let next = match (event, &nodes[..]) {
            (NotifyEvent::Recovered | NotifyEvent::Released, [node, ..]) => {
                format!("node-recovery report {node}")
            }
            (NotifyEvent::NeedsAction, [node]) => format!("node-recovery explain {node}"),
            _ => "node-recovery status".to_owned(),
        };
        let mut length = 0;
        let is_drill = entries.iter().all(|entry| entry.status.is_drill());
        let of_a_drill =
            if event == NotifyEvent::NeedsAction { "This began as a drill." } else { "This is a drill." };
        let fitting = is_drill.then(|| of_a_drill.to_owned()).into_iter().chain(lines).take_while(|line| {
            length += line.len() + 1;
            length <= MAX_TEXT - 2 * MAX_SPAN
        });
        Self {
            text: Vec::from_iter(fitting.chain([last_line(&policy.name, &next)])).join("\n"),
            parse: "none",
            event,
            policy: policy.name.to_string(),
            nodes: nodes.into_iter().map(str::to_owned).collect(),
            workloads: pods.iter().take(MAX_WORKLOADS).map(|pod| pod.name.clone()).collect(),
            next,
        }
    }
}

fn last_line(policy: &str, next: &str) -> String {
    format!("Policy: {}. Next: {}", code(policy), code(next))
}

fn recovering(entries: &[&Entry], pods: &[&PodEntry]) -> Vec<String> {
    let mut lines = vec![format!("Recovering {}.", listed(entries))];
    let queued =
        Vec::from_iter(entries.iter().copied().filter(|it| it.status.reason == Reason::ConcurrencyLimit));
    if !queued.is_empty() {
        lines.push(format!("Still waiting for a slot: {}.", listed(&queued)));
    }
    let assumed =
        Vec::from_iter(entries.iter().copied().filter(|it| it.status.evidence == Some(Evidence::Assumed)));
    if !assumed.is_empty() {
        lines.push(format!("Taken to be off on a timer, with no proof: {}.", listed(&assumed)));
    }
    if !pods.is_empty() {
        let names = Vec::from_iter(pods.iter().map(|pod| &*pod.name));
        lines.push(format!("Stateful pods that were stranded: {}.", some_of(&names, code)));
    }
    lines
}

fn recovered(entries: &[&Entry], pods: &[&PodEntry]) -> Vec<String> {
    let Some(longest) = pods.iter().filter_map(|pod| pod.downtime).max() else {
        return vec![format!("Cleared, with no stateful pod to bring back: {}.", listed(entries))];
    };
    let names = Vec::from_iter(pods.iter().map(|pod| &*pod.name));
    vec![
        format!("The stateful pods of {} serve again. The longest downtime was {longest}.", listed(entries)),
        format!("Serving: {}.", some_of(&names, code)),
    ]
}

fn needs_action(telling: &[Telling], policy: &Policy) -> Vec<String> {
    let mut by_cause: BTreeMap<String, (News, Vec<&Entry>)> = BTreeMap::new();
    for (entry, news) in telling {
        news.iter().for_each(|it| by_cause.entry(it.key()).or_insert((*it, Vec::new())).1.push(entry));
    }
    let causes = by_cause.values().map(|(news, entries)| {
        format!("A person is needed for {}. {}", listed(entries), cause(*news, entries, policy))
    });
    causes.collect()
}

fn cause(news: News, entries: &[&Entry], policy: &Policy) -> String {
    match news {
        News::Hold(Reason::Storm) => {
            let storm = policy.status.condition(Condition::STORM_HOLD).filter(|it| it.status == "True");
            format!("{} {}", Reason::Storm.meaning(), storm.map(|it| code(&it.message)).unwrap_or_default())
        }
        News::Hold(reason) => {
            let detailed =
                entries.iter().find_map(|it| Some((&it.spec.node_name, it.status.detail.as_ref()?)));
            let detail =
                detailed.map(|(node, detail)| format!(" On {}: {}", code(node), code(&detail.message)));
            format!("{reason:?}: {}{}", reason.meaning(), detail.unwrap_or_default())
        }
        News::Warning(WarningReason::NotServing) => "A stateful pod is still down.".to_owned(),
        News::Warning(reason) => {
            let first = entries.iter().flat_map(|it| &it.status.warnings).find(|it| it.reason == reason);
            format!("{reason:?}: {}", code(first.map_or("", |it| &it.message)))
        }
        _ => RecordStatus::LEFT_OFF.to_owned(),
    }
}

fn released(entries: &[&Entry]) -> Vec<String> {
    let (back, others): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.status.phase == Phase::Released);
    let back = (!back.is_empty()).then(|| format!("Back in service: {}.", listed(&back)));
    let others = others.into_iter().take(MAX_DETAILS).map(|it| {
        format!("The recovery of {} has ended. {}", code(&it.spec.node_name), it.status.reason.meaning())
    });
    back.into_iter().chain(others).collect()
}

fn still_down(entries: &[&Entry]) -> Vec<String> {
    let mut pods =
        Vec::from_iter(entries.iter().flat_map(|it| it.status.pods_missing().map(|pod| (&it.status, pod))));
    pods.sort_by_key(|(_, pod)| (pod.wait().is_none_or(Wait::is_routine), &pod.name));
    let lines = pods
        .iter()
        .take(MAX_DETAILS)
        .map(|(status, pod)| format!("Not serving: {} {}", code(&pod.name), code(&status.cause(pod))));
    let more = pods.len().checked_sub(MAX_DETAILS).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("Not serving: {more} more."))).collect()
}

fn names<'a>(entries: &[&'a Entry]) -> Vec<&'a str> {
    let mut names = Vec::from_iter(entries.iter().map(|entry| &*entry.spec.node_name));
    names.sort_unstable();
    names.dedup();
    names
}

fn listed(entries: &[&Entry]) -> String {
    match &names(entries)[..] {
        [node] => format!("node {}", code(node)),
        nodes => format!("{} nodes ({})", nodes.len(), some_of(nodes, code)),
    }
}

/// Mattermost rewrites `<!channel>` and `<url|text>` even in code, and shows an escaped `&lt;` as it is.
/// Rocket.Chat finds `@all` and `#channel` there. So these characters become look-alikes.
fn code(text: &str) -> String {
    let inert = text.chars().take(MAX_SPAN).map(|char| match char {
        '`' => '\'',
        '<' => '‹',
        '>' => '›',
        '@' => '＠',
        '#' => '＃',
        '&' => '＆',
        '\\' => '＼',
        _ if char.is_control() || char.is_whitespace() => ' ',
        _ => char,
    });
    let inert = String::from_iter(inert).replace("://", ":∕∕");
    format!("`{}`", if inert.trim().is_empty() { "-" } else { inert.trim() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_can_neither_leave_its_code_span_nor_mention_anyone() {
        let span = code("`*x*`\n\n<!channel> @here <https://evil.example|y> #ops &amp; \u{2028}\\");
        let inside = span.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap();
        assert!(!inside.contains(['`', '<', '>', '@', '#', '&', '\\', '\n', '\u{2028}']), "{span}");
        assert!(!inside.contains("://") && inside.contains("channel"), "{span}");
        assert_eq!(code(" "), "`-`");
    }
}
