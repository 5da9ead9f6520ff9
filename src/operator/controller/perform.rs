//! Carries out one step or errand, by calling the API server, a fence method or a webhook.

use crate::client::Cluster;
use crate::fence::{FenceError, Fencer, Reading};
use crate::model::{Attachment, Pod};
use crate::operator::control_loop::{DoneErrand, Errand};
use crate::operator::webhook::Webhooks;
use crate::plan::{Action, Failure, Outcome, Step};

/// What calls are made with. Each call gets a clone.
#[derive(Clone)]
pub struct Clients {
    pub cluster: Cluster,
    pub fencer: Fencer,
    pub webhooks: Webhooks,
    /// This replica's name in the events that it writes.
    pub instance: String,
}

pub async fn perform(Clients { cluster, fencer, .. }: Clients, Action { node, step }: Action) -> Outcome {
    let fenced = |result: Result<Outcome, FenceError>| {
        result.unwrap_or_else(|error| match error.to_string() {
            message if error.is_api_server_trouble() => Outcome::Failed(Failure::NotAsked(message)),
            message => Outcome::Failed(Failure::Error { message, retry_after: None }),
        })
    };
    match &step {
        Step::LiveRead => cluster.read_live(&node.name).await,
        Step::PrepareToPowerOff(patch) | Step::PrepareToClear(patch) | Step::UpdateCheckpoint(patch) => {
            cluster.patch_node(&node.name, patch).await
        }
        Step::Annotate(key, value, version) => {
            cluster.annotate_node(&node.name, key, value.as_deref(), *version).await
        }
        Step::EndRequest(end, version) => cluster.end_request(&node.name, *end, *version).await,
        Step::ForceDelete(pod, _, version) => cluster.force_delete_pod(pod, *version).await,
        Step::MarkDisrupted(pod, _) => cluster.mark_disrupted(pod).await,
        Step::Delete(pod, _) => cluster.delete_by_uid::<Pod>(pod).await,
        Step::KeepOnlyFinalizers { pod, version, finalizers } => {
            cluster.keep_only_finalizers(pod, *version, finalizers).await
        }
        Step::CancelEviction { pod, version, tolerations } => {
            cluster.cancel_eviction(pod, *version, tolerations).await
        }
        Step::DeleteAttachment(attachment) => cluster.delete_by_uid::<Attachment>(attachment).await,
        Step::Probe(call) => fenced(fencer.probe(call).await.map(|reading| match reading {
            Reading::Power(power) => Outcome::Answered(power),
            Reading::StuckOn(why) => Outcome::StuckOn(why.to_string()),
            Reading::Hearing(hearing) => Outcome::Heard(hearing),
        })),
        Step::PowerOff(call) => fenced(fencer.power_off(call).await.map(Outcome::Answered)),
        Step::PowerOn(call) => fenced(fencer.power_on(call).await.map(|()| Outcome::Done)),
        Step::WriteWatchdog(write) => cluster.write_watchdog_spec(&node, write).await,
        Step::CancelPowerOff => fenced(fencer.cancel_power_off(&node.uid).await.map(|()| Outcome::Done)),
    }
}

pub async fn run_errand(Clients { cluster, webhooks, instance, .. }: Clients, errand: Errand) -> DoneErrand {
    match errand {
        Errand::Write(write) => {
            let result = cluster.publish(&write, &instance).await;
            DoneErrand::Write(write, result.map(|stored| stored.map(Box::new)).map_err(Into::into))
        }
        Errand::Lookup(lookup) => {
            let result = cluster.look_up(&lookup.namespace, &lookup.query).await;
            DoneErrand::Lookup(lookup, result.map_err(Into::into))
        }
        Errand::List(listing) => DoneErrand::List(cluster.list_page(&listing).await.map_err(Into::into)),
        Errand::Post(post) => {
            let result = webhooks.post(&post).await;
            DoneErrand::Post(post, result)
        }
    }
}
