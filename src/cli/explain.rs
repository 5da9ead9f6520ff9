//! `explain`: shows the state of one node, its latest record, and the command to run next.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    Connection,
    output::{BAD, BOLD, Output, PLAIN, Table, relative, style_of, word, wrapped},
};
use crate::{
    api::{NodeRecovery, Phase, PodFate, Reason, RecordStatus, Time, VolumeFate, keys},
    cluster::{ApiError, Cluster},
    model::{Name, Policy, Record},
};

const MAX_LISTED: usize = 15;

/// Show what happened to one node, what it is waiting for, and what to do next
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  node-recovery explain worker-3\n  node-recovery explain worker-3 -o yaml"
)]
pub struct Explain {
    node: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    node: String,
    policy: Option<Name>,
    /// The phase and the three fields after it are `None` while the node is not in trouble.
    pub phase: Option<Phase>,
    pub reason: Option<Reason>,
    until: Option<Time>,
    next_command: Option<String>,
    pub message: String,
    /// The record of the current recovery, or else of the last one.
    pub record: Option<RecordStatus>,
}

impl Explain {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let explanation = Explanation::read(&connection.open().await?, &self.node).await?;
        self.output.print(&explanation, |out| explanation.write(out))
    }
}

impl Explanation {
    pub async fn read(cluster: &Cluster, name: &str) -> anyhow::Result<Self> {
        let (policies, records) = tokio::try_join!(cluster.policies(), cluster.list::<Record>())?;
        let own = records.iter().filter_map(|it| {
            Some((it.content.as_ref().filter(|(spec, _)| spec.node_name == name)?, &it.name))
        });
        let latest = own.max_by_key(|((_, status), _)| (status.ended_at.is_none(), status.started_at));
        let record: Option<NodeRecovery> = match latest {
            Some((_, record)) => Some(cluster.whole_record(record).await?),
            None => None,
        };
        let node = match cluster.node(name).await {
            Err(ApiError::NoNode(_)) if record.is_some() => None,
            node => Some(node?),
        };
        let selecting = policies.iter().filter(|it| node.as_ref().is_some_and(|node| it.selects(node)));
        let policy = selecting.min_by_key(|policy| policy.precedence());

        let record = record.and_then(|record| record.status);
        let open = record.as_ref().filter(|record| record.ended_at.is_none());
        let listed = policy.and_then(|policy| policy.status.nodes.iter().find(|it| it.name == name));
        let state = open
            .map(|it| (it.phase, it.reason, it.waiting_until))
            .or(listed.map(|it| (it.phase, it.reason, it.until)));
        let message = match (open, state, &node, policy) {
            (Some(record), ..) => record.message.clone(),
            (_, Some((_, reason, _)), ..) => reason.explain(name),
            (_, _, None, _) => "The Node no longer exists.".to_owned(),
            (.., None) => "No policy selects this node, so it would not be recovered.".to_owned(),
            (_, _, Some(node), _) if node.is_ready() => "The node is Ready, and no recovery is under way.".to_owned(),
            _ => "The node is not Ready, and the operator has not reported on it. Unless the node has only just joined, check that the operator runs.".to_owned(),
        };
        Ok(Self {
            node: name.to_owned(),
            phase: state.map(|(phase, ..)| phase),
            reason: state.map(|(_, reason, _)| reason),
            until: state.and_then(|(.., until)| until),
            next_command: state.and_then(|(_, reason, _)| next_command(reason, name, policy)),
            policy: policy.map(|policy| policy.name.clone()),
            message,
            record,
        })
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut head = Table::default();
        head.row(BOLD, &[&"Node:", &self.node]);
        head.row(PLAIN, &[&"Policy:", &self.policy.as_deref().unwrap_or("none")]);
        if let Some((phase, reason)) = self.phase.zip(self.reason) {
            head.row(style_of(phase), &[&"Phase:", &format!("{phase:?} ({reason:?})")]);
        }
        head.row(PLAIN, &[&"Why:", &self.message]);
        if let Some(until) = self.until {
            head.row(PLAIN, &[&"Until:", &format!("{} ({})", until.0, relative(until))]);
        }
        head.write(out)?;
        // The command is never wrapped, so that it can be copied.
        if let Some(command) = &self.next_command {
            writeln!(out, "Next:    {BOLD}{command}{BOLD:#}")?;
        }
        self.record.iter().try_for_each(|record| write_record(out, record))
    }
}

fn write_record(out: &mut dyn Write, record: &RecordStatus) -> io::Result<()> {
    let title = if record.ended_at.is_some() { "Its last outage" } else { "This outage" };
    let evidence = record.evidence.map_or_else(String::new, |evidence| format!(", evidence: {evidence:?}"));
    writeln!(out, "\n{title} (due {}{evidence})", relative(record.started_at))?;
    for warning in &record.warnings {
        wrapped(out, BAD, &format!("! {:?}: ", warning.reason), &warning.message)?;
    }
    let mut timeline = Table::new(&["TIME (UTC)", "PHASE", "REASON"]);
    for step in &record.timeline {
        timeline.row(PLAIN, &[&step.time.0.strftime("%F %T%.3f"), &word(step.phase), &word(step.reason)]);
    }
    timeline.write(out)?;

    let pods =
        record.pods.iter().map(|it| (it.fate <= PodFate::Pinned, &it.name, word(it.fate), &it.message));
    write_fates(out, "POD", pods)?;
    let is_stuck = |fate| fate == VolumeFate::DetachFailing;
    let volumes = record.volumes.iter().map(|it| (is_stuck(it.fate), &it.name, word(it.fate), &it.message));
    write_fates(out, "VOLUME", volumes)
}

fn write_fates<'a>(
    out: &mut dyn Write,
    kind: &str,
    fates: impl ExactSizeIterator<Item = (bool, &'a String, String, &'a String)>,
) -> io::Result<()> {
    let count = fates.len();
    if count == 0 {
        return Ok(());
    }
    let mut table = Table::new(&[kind, "FATE", "NOTE"]);
    for (is_stuck, name, fate, note) in fates.take(MAX_LISTED) {
        table.row(if is_stuck { BAD } else { PLAIN }, &[name, &fate, note]);
    }
    writeln!(out)?;
    table.write(out)?;
    match count.saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more, which -o yaml shows"),
    }
}

fn next_command(reason: Reason, node: &str, policy: Option<&Policy>) -> Option<String> {
    use Reason::*;
    let program = super::program_name();
    let suspended_in_spec = policy.is_some_and(|policy| policy.spec.suspend);
    let policy = policy.map_or("POLICY", |policy| &policy.name);
    Some(match reason {
        LeaseSilent | GracePeriod | Storm | ProofRequired | NoProof | Cordoned | ControlPlaneAtRisk
        | PowerOffLimit => {
            format!("{program} confirm {node}   # only if you know that it is off")
        }
        ManualRelease | RebootRequired | OldProcesses | Stabilizing | VolumesInUse => {
            format!("{program} release {node}")
        }
        Suspended if !suspended_in_spec => format!("{program} resume {policy}"),
        Suspended | ObserveMode | PolicyStalled | FinalizerBlocks | ConcurrencyLimit => {
            format!("kubectl edit nrp {policy}   # or in Git")
        }
        ClaimUnreadable => format!("kubectl taint node {node} {}-   # once it is safe", keys::OUT_OF_SERVICE),
        Excluded | ForeignTaint | KubeletAlive => format!("kubectl describe node {node}"),
        DetachFailing => format!("kubectl get volumeattachments | grep {node}"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resume_is_offered_only_where_it_would_help() {
        let mut policy = Policy { name: "metal".into(), paused: Some("upgrade".into()), ..Policy::default() };
        let offer = |policy: &Policy| next_command(Reason::Suspended, "n1", Some(policy)).unwrap();
        assert!(offer(&policy).ends_with(" resume metal"));
        policy.spec.suspend = true;
        assert!(offer(&policy).starts_with("kubectl edit nrp metal"));
    }
}
