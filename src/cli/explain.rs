//! `explain`: shows the state of one node, pod or workload, its latest record, and the command to run next.

mod page;
mod subject;
mod workload;

use anyhow::{Context, bail};
use serde::Serialize;

use self::subject::Subject;
use super::node_names;
use super::operator::Operator;
use super::output::{Line, Output};
use super::watchdogs::WatchdogLine;
use crate::api::{
    Advice, Availability, Detail, Phase, PodEntry, Reason, RecordSpec, RecordStatus, Time, is_domain,
};
use crate::client::{ApiError, Cluster, Connection};
use crate::model::{LookupResult, MethodId, Name, Node, Policy, Query};

/// Show what happened to one node, pod or workload, what it is waiting for, and what to do next
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  node-recovery explain worker-3
  node-recovery explain shop/db-0
  node-recovery explain sts/db -n shop
  node-recovery explain worker-3 -o yaml")]
pub struct Explain {
    /// NODE, NAMESPACE/POD, or as for kubectl: node/NAME, pod/NAME, sts/NAME or deploy/NAME
    #[arg(add = node_names::completer())]
    subject: String,
    /// The name, if the subject is only a kind
    name: Option<String>,
    /// The namespace of the pod or workload [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    /// Only if a pod was asked about, and a record lists it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<PodEntry>,
    node: String,
    policy: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watchdog: Option<WatchdogLine>,
    /// When each fence method that can stop the machine last passed a drill on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    proven: Vec<Proven>,
    /// The phase and the four fields after it are `None` while the node is not in trouble.
    phase: Option<Phase>,
    reason: Option<Reason>,
    rule: Option<String>,
    until: Option<Time>,
    next_command: Option<String>,
    #[serde(skip)]
    advice: Option<Advice>,
    message: String,
    /// The record of the current recovery, or else of the last one.
    record: Option<RecordStatus>,
}

#[derive(Serialize)]
struct Proven {
    method: &'static str,
    at: Option<Time>,
}

/// What the operator has reported.
struct Reports {
    policies: Vec<Policy>,
    /// The latest last.
    records: Vec<(RecordSpec, RecordStatus)>,
}

type Records = [(RecordSpec, RecordStatus)];

impl Explain {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let config = connection.config().await?;
        let subject = Subject::parse(
            &self.subject,
            self.name.as_deref(),
            self.namespace.as_deref(),
            &config.default_namespace,
        )?;
        let cluster = Cluster::new(config)?;
        let (warned, policies, records) = tokio::join!(
            Operator::warn_if_down(&cluster, self.output.is_for_people()),
            cluster.policies(),
            cluster.records()
        );
        let (_, mut reports) = (warned?, Reports { policies: policies?, records: records? });
        reports.records.sort_by_key(|(_, status)| (status.ended_at.is_none(), status.started_at));

        let explained = self.explain(&cluster, &reports, &subject).await;
        // A namespace may have the name of a kind.
        if explained.is_err()
            && self.namespace.is_none()
            && self.subject.contains('/')
            && let Ok(explanation) = reports.of_pod(&cluster, &self.subject).await
        {
            return self.output.print(&explanation, |out| page::write(out, &explanation, &self.subject));
        }
        explained
    }

    async fn explain(&self, cluster: &Cluster, reports: &Reports, subject: &Subject) -> anyhow::Result<()> {
        let (explanation, name) = match subject {
            Subject::Node(name) => (reports.of_node(cluster, name.clone(), None).await?, name),
            Subject::Pod(name) => (reports.of_pod(cluster, name).await?, name),
            Subject::Workload(workload) => {
                let summary = workload::summarise(cluster, reports, workload).await?;
                return self.output.print(&summary, |out| workload::write(out, &summary));
            }
        };
        self.output.print(&explanation, |out| page::write(out, &explanation, name))
    }
}

impl Reports {
    /// `name` is `namespace/name`.
    async fn of_pod(&self, cluster: &Cluster, name: &str) -> anyhow::Result<Explanation> {
        let (namespace, pod) = name.split_once('/').unwrap_or_default();
        let node = node_of(cluster, namespace, pod).await;
        let troubled = node.as_ref().ok().filter(|node| is_in_trouble(node, &self.policies, &self.records));
        // An outage that is over for this pod must not hide that its present node is in trouble.
        let found = find_pod(&self.records, name).filter(|(spec, _, pod)| {
            pod.availability == Some(Availability::Down)
                || troubled.is_none_or(|node| *node == spec.node_name)
        });
        match found {
            Some((spec, status, pod)) => {
                let of_node = self.of_node(cluster, spec.node_name.clone(), Some(status)).await?;
                Ok(Explanation { pod: Some(pod.clone()), ..of_node })
            }
            None => self.of_node(cluster, node?, None).await,
        }
    }

    /// With no record given, the node's latest is shown.
    async fn of_node(
        &self,
        cluster: &Cluster,
        name: String,
        record: Option<&RecordStatus>,
    ) -> anyhow::Result<Explanation> {
        let record = record.or(self
            .records
            .iter()
            .rfind(|(spec, _)| spec.node_name == name)
            .map(|(_, status)| status));
        let node = match cluster.node(&name).await {
            Err(ApiError::NoNode(_)) if record.is_some() => None,
            node => Some(node?),
        };
        let watchdog = if let Some(node) = &node { WatchdogLine::of(cluster, node).await? } else { None };
        Ok(Explanation { watchdog, ..Explanation::of_node(name, node.as_ref(), &self.policies, record) })
    }
}

fn is_in_trouble(node: &str, policies: &[Policy], records: &Records) -> bool {
    policies.iter().flat_map(|policy| &policy.status.nodes).any(|listed| listed.name == node)
        || records.iter().any(|(spec, status)| spec.node_name == node && status.ended_at.is_none())
}

/// The latest record that has this pod, or names it as a replacement. A pod that is followed comes
/// before a later arrival of the same name.
fn find_pod<'a>(
    records: &'a Records,
    name: &str,
) -> Option<(&'a RecordSpec, &'a RecordStatus, &'a PodEntry)> {
    let is_it =
        |pod: &PodEntry| pod.name == name || pod.replacement.as_ref().is_some_and(|it| it.name == name);
    let pods =
        records.iter().flat_map(|(spec, status)| status.pods.iter().map(move |pod| (spec, status, pod)));
    pods.filter(|(.., pod)| is_it(pod))
        .max_by_key(|(_, status, pod)| (pod.availability.is_some(), status.started_at))
}

async fn node_of(cluster: &Cluster, namespace: &str, name: &str) -> anyhow::Result<String> {
    if is_domain(namespace)
        && is_domain(name)
        && let LookupResult::Pods(pods) =
            cluster.look_up(namespace, &Query::PodNamed(name.to_owned())).await?
        && let Some(pod) = pods.first()
    {
        let node = pod.node.as_ref().map(Name::to_string);
        return node.with_context(|| format!("{} is on no node, and no record lists it", pod.name));
    }
    bail!("there is no pod {name:?} in the namespace {namespace:?}, and no record lists it")
}

impl Explanation {
    fn of_node(
        name: String,
        node: Option<&Node>,
        policies: &[Policy],
        record: Option<&RecordStatus>,
    ) -> Self {
        let policy = node.and_then(|node| Policy::governing(policies, node));
        let open = record.filter(|record| record.ended_at.is_none());
        let listed = policy.and_then(|policy| policy.status.nodes.iter().find(|it| it.name == name));
        let state = open
            .map(|it| (it.phase, it.reason, it.waiting_until))
            .or(listed.map(|it| (it.phase, it.reason, it.until)));
        let reason = state.map(|(_, reason, _)| reason);
        let detail = open.map_or(listed.and_then(|it| it.detail.as_ref()), |record| record.detail.as_ref());
        let message = match (open, reason, node, policy) {
            (Some(record), ..) => &record.message,
            (_, Some(reason), ..) => &reason.meaning_with(detail),
            (_, _, None, _) => "The Node no longer exists.",
            (.., None) => "No policy selects this node, so it would not be recovered.",
            (_, _, Some(node), _) if node.is_ready() => "The node is Ready, and no recovery is under way.",
            _ => {
                "The node is not Ready, and the operator has not reported on it. Unless the node has only just joined, check that the operator runs."
            }
        };
        let advice = reason.and_then(|reason| advice(reason, detail, &name, policy));
        Self {
            pod: None,
            watchdog: None,
            proven: node.zip(policy).map(|(node, policy)| proven(node, policy)).unwrap_or_default(),
            phase: state.map(|(phase, ..)| phase),
            reason,
            rule: detail
                .and_then(|it| it.rule.as_deref())
                .or(reason.and_then(Reason::rule))
                .map(str::to_owned),
            until: state.and_then(|(.., until)| until),
            next_command: advice.as_ref().map(|it| Line::command(0, &it.command).text),
            advice,
            policy: policy.map(|policy| policy.name.clone()),
            message: message.to_owned(),
            record: record.cloned(),
            node: name,
        }
    }
}

fn proven(node: &Node, policy: &Policy) -> Vec<Proven> {
    let methods = policy.methods_for(node).filter(|method| method.abilities().powers_off);
    methods.map(|it| Proven { method: it.key(), at: MethodId::of(&it, node).proven_at(node) }).collect()
}

/// `resume` does not help a policy that is suspended in its spec, which needs an edit as Observe does.
pub fn advice(
    reason: Reason,
    detail: Option<&Detail>,
    nodes: &str,
    policy: Option<&Policy>,
) -> Option<Advice> {
    let needs_an_edit = reason == Reason::Suspended && policy.is_some_and(|policy| policy.spec.suspend);
    let reason = if needs_an_edit { Reason::ObserveMode } else { reason };
    reason.advice(detail, nodes, policy.map_or("POLICY", |policy| &policy.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resume_is_offered_only_where_it_would_help() {
        let mut policy = Policy { name: "metal".into(), paused: Some("upgrade".into()), ..Policy::default() };
        let offer = |policy: &Policy| advice(Reason::Suspended, None, "n1", Some(policy)).unwrap().command;
        assert!(offer(&policy).ends_with(" resume metal"));
        policy.spec.suspend = true;
        assert!(offer(&policy).starts_with("kubectl edit nrp metal"));
    }
}
