//! A StatefulSet or a Deployment: each of its pods in a line, and those in trouble in full.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;

use super::subject::{Kind, Workload};
use super::{Explanation, Reports, find_pod, is_in_trouble, page};
use crate::api::{Availability, PodEntry};
use crate::cli::output::{BAD, BOLD, PLAIN, Table, wrapped};
use crate::client::Cluster;

/// The others are only named in the table.
const MAX_EXPLAINED: usize = 3;

#[derive(Serialize)]
pub struct Summary {
    kind: Kind,
    /// `namespace/name`
    name: String,
    pods: Vec<PodLine>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodLine {
    name: String,
    node: Option<String>,
    /// The pod's node is in trouble, or the pod has yet to serve again after an outage.
    in_trouble: bool,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Explanation>,
}

pub async fn summarise(cluster: &Cluster, reports: &Reports, workload: &Workload) -> anyhow::Result<Summary> {
    let Workload { kind, namespace, name } = workload;
    let plural = format!("{kind:?}s").to_lowercase();
    let present = cluster.pods_of(&plural, namespace, name).await?;
    let present =
        present.with_context(|| format!("there is no {kind:?} {name:?} in the namespace {namespace:?}"))?;

    let mut pods = BTreeMap::new();
    for pod in present {
        let node = pod.node.map(|it| it.to_string());
        let in_trouble =
            node.as_ref().is_some_and(|it| is_in_trouble(it, &reports.policies, &reports.records));
        let downtime = find_pod(&reports.records, &pod.name)
            .and_then(|(spec, _, it)| Some((it.downtime?, &spec.node_name)));
        let message = match (in_trouble, pod.is_ready, downtime) {
            (true, ..) => "Its node is in trouble.".to_owned(),
            (_, true, Some((downtime, failed))) => {
                format!("Ready. It was down for {downtime} when {failed} failed.")
            }
            (_, true, None) => "Ready.".to_owned(),
            (_, false, _) => format!("Not Ready. {}", pod.wait.map(|it| it.message).unwrap_or_default()),
        };
        pods.insert(pod.name.to_string(), PodLine { node, in_trouble, message, ..PodLine::default() });
    }
    for (_, status) in &reports.records {
        for pod in
            status.pods.iter().filter(|it| it.availability == Some(Availability::Down) && workload.owns(it))
        {
            let line = pods.entry(pod.name.clone()).or_default();
            (line.in_trouble, line.message) = (true, format!("Down. {}", status.cause(pod)));
        }
    }
    let mut pods = Vec::from_iter(pods.into_iter().map(|(name, line)| PodLine { name, ..line }));
    for pod in pods.iter_mut().filter(|pod| pod.in_trouble).take(MAX_EXPLAINED) {
        pod.explanation = Some(reports.of_pod(cluster, &pod.name).await?);
    }
    Ok(Summary { kind: *kind, name: format!("{namespace}/{name}"), pods })
}

impl Workload {
    /// A Deployment names each ReplicaSet after itself and a hash.
    fn owns(&self, pod: &PodEntry) -> bool {
        let owner = pod.owner.as_ref().and_then(|owner| owner.split_once('/'));
        pod.is_in(&self.namespace)
            && match (self.kind, owner) {
                (Kind::StatefulSet, Some(("StatefulSet", name))) => name == self.name,
                (Kind::Deployment, Some(("ReplicaSet", name))) => {
                    name.rsplit_once('-').is_some_and(|(it, _)| it == self.name)
                }
                _ => false,
            }
    }
}

pub fn write(out: &mut dyn Write, Summary { kind, name, pods }: &Summary) -> io::Result<()> {
    let troubled = pods.iter().filter(|pod| pod.in_trouble).count();
    wrapped(
        out,
        BOLD,
        "",
        &format!("{kind:?} {name}. Pods: {}, in a node's outage: {troubled}.", pods.len()),
    )?;
    if pods.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&["POD", "NODE", "STATE"]);
    for pod in pods {
        table.row(
            if pod.in_trouble { BAD } else { PLAIN },
            &[&pod.name, &pod.node.as_deref().unwrap_or("-"), &pod.message],
        );
    }
    table.write(out)?;
    for (pod, explanation) in pods.iter().filter_map(|pod| Some((pod, pod.explanation.as_ref()?))) {
        writeln!(out)?;
        page::write(out, explanation, &pod.name)?;
    }
    Ok(())
}
