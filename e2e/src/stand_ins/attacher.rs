//! A CSI attacher: it turns VolumeAttachments into entries in the ledger of disks.
//!
//! Its pace is that of Kubernetes' external-attacher. Ten workers take attachments from one queue,
//! in order. An attach and a detach are two requests each, and all share one rate limit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::{Disks, Machine, Throttle};
use crate::View;
use crate::objects::{AttachmentExt, PodExt};

/// The attacher serves all of these. By default a disk poses as one of a driver on the built-in list.
pub const DRIVER: &str = "ebs.csi.aws.com";
/// The operator knows nothing of this one. It is the only driver of the real nodes.
pub const UNLISTED_DRIVER: &str = "disks.lab.test";
/// The operator knows that this one does not fence.
pub const LONGHORN: &str = "driver.longhorn.io";
pub const CEPH: &str = "rook-ceph.rbd.csi.ceph.com";
pub(crate) const DRIVERS: [&str; 4] = [DRIVER, UNLISTED_DRIVER, LONGHORN, CEPH];
pub const ATTACHER_FINALIZER: &str = "external-attacher/disks-lab-test";
/// Once a workload of this name is deployed, the attacher works only while one of its pods is running.
pub const CSI_CONTROLLER: &str = "csi-controller";

const WORKERS: usize = 10;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub(crate) struct Attacher {
    pub api: Api<VolumeAttachment>,
    pub throttle: Throttle,
    pub view: View,
    pub disks: Disks,
    pub machines: Vec<Machine>,
    pub lives_in_a_pod: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Attach,
    Detach,
}

impl Attacher {
    pub async fn run(self) {
        let workers = Semaphore::new(WORKERS);
        let (mut queue, mut queued) = (FuturesUnordered::new(), BTreeSet::new());
        let mut view = self.view.clone();
        loop {
            let mut waiting = if self.is_running() { view.attachments() } else { Vec::new() };
            waiting.retain(|it| Task::of(it).is_some() && queued.insert(it.name_any()));
            waiting.sort_by_cached_key(|it| it.resource_version()?.parse::<u64>().ok());
            queue.extend(waiting.iter().map(|it| self.work_on(it.name_any(), &workers)));
            let mut next_round = std::pin::pin!(view.next_round());
            loop {
                tokio::select! {
                    () = &mut next_round => break,
                    Some(done) = queue.next() => queued.remove(&done),
                };
            }
        }
    }

    fn is_running(&self) -> bool {
        let pods = self.view.pods_of(CSI_CONTROLLER);
        let lives_in_a_pod =
            self.lives_in_a_pod.fetch_or(!pods.is_empty(), Ordering::Relaxed) || !pods.is_empty();
        !lives_in_a_pod
            || pods.iter().any(|pod| {
                let mut reachable = self.machines.iter().filter(|machine| machine.is_reachable());
                pod.phase() == "Running" && reachable.any(|machine| pod.node() == Some(machine.name()))
            })
    }

    /// Returns the attachment's name when nothing is left to do for it, or the attacher has died.
    async fn work_on(&self, name: String, workers: &Semaphore) -> String {
        let mut retry_after = FIRST_RETRY;
        loop {
            let worker = workers.acquire().await;
            let Some((task, attachment)) = self.task_for(&name).filter(|_| self.is_running()) else {
                return name;
            };
            let outcome = match task {
                Task::Attach => self.attach(&attachment).await,
                Task::Detach => self.detach(&attachment).await,
            };
            drop(worker);
            if outcome.is_ok() {
                // The view may be behind our own writes, and the task must not be done twice.
                let is_seen = || self.task_for(&name).is_none_or(|(next, _)| next != task);
                let _ = timeout(FIRST_RETRY, self.view.when(is_seen)).await;
                return name;
            }
            sleep(retry_after).await;
            retry_after = LONGEST_RETRY.min(retry_after * 2);
        }
    }

    fn task_for(&self, name: &str) -> Option<(Task, Arc<VolumeAttachment>)> {
        let attachment = self.view.attachment_named(name)?;
        Some((Task::of(&attachment)?, attachment))
    }

    async fn attach(&self, attachment: &VolumeAttachment) -> Result<()> {
        if !has_finalizer(attachment) {
            self.set_finalizers(attachment, &[ATTACHER_FINALIZER]).await?;
        }
        self.disks.attach(attachment.disk(), &attachment.spec.node_name);
        self.set_status(attachment, json!({"attached": true})).await
    }

    async fn detach(&self, attachment: &VolumeAttachment) -> Result<()> {
        if let Err(error) = self.unpublish(attachment).await {
            let status = json!({"detachError": {"message": error.to_string(), "time": Timestamp::now()}});
            self.set_status(attachment, status).await?;
            return Err(error);
        }
        self.set_finalizers(attachment, &[]).await?;
        // The attachment is gone by now, but the real attacher spends this request all the same.
        let _ = self.set_status(attachment, json!({"attached": false})).await;
        Ok(())
    }

    /// What the CSI driver does for a detach.
    async fn unpublish(&self, attachment: &VolumeAttachment) -> Result<()> {
        if let Some(node) = self.view.node(&attachment.spec.node_name) {
            self.disks.fence(&node).await?;
        }
        self.disks.detach(attachment.disk(), &attachment.spec.node_name)
    }

    async fn set_finalizers(&self, attachment: &VolumeAttachment, finalizers: &[&str]) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
        self.throttle.wait().await;
        self.api.patch(&attachment.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn set_status(&self, attachment: &VolumeAttachment, status: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"status": status}));
        self.throttle.wait().await;
        self.api.patch_status(&attachment.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }
}

impl Task {
    /// An attachment without its finalizer is never detached, so removing the finalizer leaves the
    /// disk attached.
    fn of(attachment: &VolumeAttachment) -> Option<Self> {
        match attachment.metadata.deletion_timestamp {
            None => (!attachment.is_attached()).then_some(Self::Attach),
            Some(_) => has_finalizer(attachment).then_some(Self::Detach),
        }
    }
}

fn has_finalizer(attachment: &VolumeAttachment) -> bool {
    attachment.finalizers().iter().any(|finalizer| finalizer == ATTACHER_FINALIZER)
}
