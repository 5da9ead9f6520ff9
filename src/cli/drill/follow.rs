//! Follows the operator through a drill, by the Node and its record.

use std::time::{Duration, Instant};

use super::steps::{Steps, seconds};
use crate::api::{Method, Phase, Reason, RecordStatus, keys};
use crate::client::{ApiError, Cluster};
use crate::model::{MethodId, Node};

/// A hold can be a passing one, as while the operator lists the node's pods.
const GIVE_UP_WHEN_HELD_FOR: Duration = Duration::from_secs(10);

const FENCE: &str = "Order the fence";
const PROOF: &str = "Get proof";
const CLEAR: &str = "Clear the node";
const RETURN: &str = "Boot again";
const RELEASE: &str = "Release the node";

/// Each has a sentence or two that say more.
pub enum Verdict {
    Passed(String),
    Failed(String),
}

struct Follower<'a> {
    /// The Node as it was before the drill.
    before: &'a Node,
    id: MethodId,
    is_live: bool,
    held_since: Option<Instant>,
    last_error: Option<String>,
}

pub async fn until_the_end(
    cluster: &Cluster,
    before: &Node,
    method: &Method,
    is_live: bool,
    steps: &mut Steps,
) -> anyhow::Result<Verdict> {
    let mut follower =
        Follower { before, id: MethodId::of(method, before), is_live, held_since: None, last_error: None };
    let mut own_record = None;
    loop {
        match tokio::try_join!(cluster.node(&before.name), cluster.records_of(&before.name)) {
            Ok((node, records)) => {
                let is_open = |it: &(_, RecordStatus)| it.1.ended_at.is_none();
                let open = records.iter().rfind(|record| record.content.as_ref().is_some_and(is_open));
                own_record = own_record.or(open.map(|record| record.name.clone()));
                let own = records.into_iter().find(|record| Some(&record.name) == own_record.as_ref());
                let record = own.and_then(|record| record.content).map(|(_, status)| status);
                if let Some(verdict) = follower.take(&node, record.as_ref(), steps)? {
                    return Ok(verdict);
                }
            }
            Err(error @ ApiError::NoNode(_)) => return Err(error.into()),
            // The drilled node may have run the API server that we were talking to.
            Err(error) => steps.waits(&format!("Cannot see the node: {error}"))?,
        }
        steps.pause().await?;
    }
}

impl Follower<'_> {
    fn take(
        &mut self,
        node: &Node,
        record: Option<&RecordStatus>,
        steps: &mut Steps,
    ) -> anyhow::Result<Option<Verdict>> {
        self.note_steps(node, record, steps)?;
        if let Some(why) = self.failure(node, record, steps) {
            let error = self.last_error.as_ref().map(|error| format!("The last error: {error}. "));
            return Ok(Some(Verdict::Failed(error.unwrap_or_default() + &why)));
        }
        if let Some(record) = record.filter(|it| it.ended_at.is_none()) {
            if let Some((_, error)) = record.message.split_once("The last error: ") {
                self.last_error = Some(error.trim_end_matches('.').to_owned());
            }
            if record.phase == Phase::Held || record.reason.needs_a_person() || record.left_off {
                steps.waits(&record.message)?;
            }
        }

        let awaits_a_person = record.is_some_and(|it| it.reason == Reason::ManualRelease)
            && node.checkpoint().is_some_and(|it| it.drill.is_none());
        if !steps.has_done(RELEASE) && !awaits_a_person {
            return Ok(None);
        }
        if let Some(record) = record.filter(|_| self.is_live) {
            if record.pods_down().count() > record.pods_overdue().count() {
                steps.waits("Waiting for the stateful pods to serve again.")?;
                return Ok(None);
            }
            steps.downtimes = downtimes(record);
        }
        Ok(Some(match (self.id.proven_at(node) != self.id.proven_at(self.before), steps.has_done(PROOF)) {
            (true, true) => Verdict::Passed(
                "It stopped the machine, the operator got proof, and the node came back.".to_owned(),
            ),
            (true, false) => Verdict::Passed(
                "It stopped the machine, which was back before any pod had to move.".to_owned(),
            ),
            (false, _) => {
                Verdict::Failed("The node has rebooted, but the method never showed it to be off.".to_owned())
            }
        }))
    }

    fn note_steps(
        &self,
        node: &Node,
        record: Option<&RecordStatus>,
        steps: &mut Steps,
    ) -> std::io::Result<()> {
        let has_rebooted = node.boot_id != self.before.boot_id;
        if has_rebooted || node.checkpoint().is_some_and(|it| it.power_off.is_some()) {
            steps.end(FENCE, "The operator is stopping the machine.")?;
        }
        if let Some(evidence) =
            node.checkpoint().and_then(|it| it.proof()).or(record.and_then(|it| it.evidence))
        {
            steps.end(PROOF, &format!("Proof: {}", evidence.meaning()))?;
        }
        if record.is_some_and(|it| it.reached(Phase::OutOfService).is_some()) {
            steps.end(CLEAR, "The node is tainted and cleared.")?;
        }
        if has_rebooted {
            steps.end(RETURN, "The node is back, with a new boot ID.")?;
        }
        if has_rebooted && node.checkpoint().is_none() && node.request.is_none() && node.is_ready() {
            steps.end(RELEASE, "The node is uncordoned, and back in service.")?;
        }
        Ok(())
    }

    fn failure(&mut self, node: &Node, record: Option<&RecordStatus>, steps: &Steps) -> Option<String> {
        if self.id.entry_in(node.distrusted.as_ref()).is_some() {
            let what = match steps.has_done(RETURN) {
                true => {
                    "It stopped the machine and never said Off, so it is now distrusted. Check what it reads."
                }
                false => "The kubelet ran on, so the method is now distrusted. Check what it has switched.",
            };
            return Some(format!(
                "{what} Once it is repaired, run: kubectl annotate node {} {}-",
                node.name,
                keys::DISTRUSTED
            ));
        }
        if node.request.is_none() && node.checkpoint().is_none() && !steps.has_done(RETURN) {
            return Some("The request has ended, and the machine was not stopped.".to_owned());
        }
        let hold = record.filter(|it| it.phase == Phase::Held && !steps.has_done(FENCE));
        self.held_since = hold.and(self.held_since.or(Some(Instant::now())));
        let hold =
            hold.filter(|_| self.held_since.is_some_and(|since| since.elapsed() >= GIVE_UP_WHEN_HELD_FOR))?;
        Some(format!("The operator does not fence the node ({:?}). {}", hold.reason, hold.reason.meaning()))
    }
}

/// The record counts from the last heartbeat, but here it is known when the machine was stopped.
fn downtimes(record: &RecordStatus) -> Vec<(String, String)> {
    let stopped = record.timeline.iter().find(|step| step.reason == Reason::PoweringOff);
    let stopped_at = stopped.map_or(record.started_at, |step| step.time);
    let stateful = record.pods.iter().filter(|pod| pod.availability.is_some());
    let downtime = |pod: &crate::api::PodEntry| match pod.downtime.and(pod.replacement.as_ref()) {
        Some(it) => format!(
            "{}, now on {}",
            seconds(it.ready_at.unwrap_or_default().since(stopped_at)),
            it.node.as_deref().unwrap_or("?")
        ),
        None => format!("Not serving. {}", record.cause(pod)),
    };
    stateful.map(|pod| (pod.name.clone(), downtime(pod))).collect()
}
