//! A CSI attacher: it turns VolumeAttachments into entries in the ledger of disks.

use futures::{StreamExt, stream};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Disks, Machine};
use crate::View;
use crate::objects::{AttachmentExt, PodExt};

pub const DRIVER: &str = "disks.lab.test";
pub const ATTACHER_FINALIZER: &str = "external-attacher/disks-lab-test";
/// Once a workload of this name is deployed, the attacher works only while one of its pods is running.
pub const CSI_CONTROLLER: &str = "csi-controller";

const WORKERS: usize = 10;

pub(crate) struct Attacher {
    pub api: Api<VolumeAttachment>,
    pub view: View,
    pub disks: Disks,
    pub machines: Vec<Machine>,
}

impl Attacher {
    pub async fn run(self) {
        let mut view = self.view.clone();
        let mut lives_in_a_pod = false;
        loop {
            lives_in_a_pod |= !view.pods_of(CSI_CONTROLLER).is_empty();
            if !lives_in_a_pod || self.has_live_pod() {
                let attacher = &self;
                stream::iter(view.attachments())
                    .for_each_concurrent(WORKERS, |attachment| async move {
                        // A write that gets a conflict is retried by the next reconcile.
                        let _ = attacher.sync(&attachment).await;
                    })
                    .await;
            }
            view.next_round().await;
        }
    }

    fn has_live_pod(&self) -> bool {
        self.view.pods_of(CSI_CONTROLLER).iter().any(|pod| {
            let mut reachable = self.machines.iter().filter(|machine| machine.is_reachable());
            pod.phase() == "Running" && reachable.any(|machine| pod.node() == Some(machine.name()))
        })
    }

    /// An attachment without its finalizer is never detached, so removing the finalizer leaves the
    /// disk attached.
    async fn sync(&self, attachment: &VolumeAttachment) -> kube::Result<()> {
        let (disk, node) = (attachment.disk(), &attachment.spec.node_name);
        let is_deleted = attachment.metadata.deletion_timestamp.is_some();
        let is_guarded = attachment.finalizers().iter().any(|finalizer| finalizer == ATTACHER_FINALIZER);
        let has_failed = attachment.status.as_ref().is_some_and(|status| status.detach_error.is_some());
        match (is_deleted, is_guarded) {
            (false, false) => self.set_finalizers(attachment, &[ATTACHER_FINALIZER]).await,
            (false, true) if !attachment.is_attached() => {
                self.disks.attach(disk, node);
                self.set_status(attachment, json!({"attached": true})).await
            }
            (true, true) => match self.disks.detach(disk, node) {
                Ok(()) => self.set_finalizers(attachment, &[]).await,
                Err(_) if has_failed => Ok(()),
                Err(error) => self.set_status(attachment, json!({"detachError": {"message": error}})).await,
            },
            _ => Ok(()),
        }
    }

    async fn set_finalizers(&self, attachment: &VolumeAttachment, finalizers: &[&str]) -> kube::Result<()> {
        let patch =
            json!({"metadata": {"resourceVersion": attachment.resource_version(), "finalizers": finalizers}});
        self.api.patch(&attachment.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    async fn set_status(&self, attachment: &VolumeAttachment, status: Value) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": attachment.resource_version()}, "status": status});
        self.api.patch_status(&attachment.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}
