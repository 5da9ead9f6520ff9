//! Volumes that Kubernetes does not detach by itself.

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::ResourceExt;
use lab::stand_ins::{ATTACHER_FINALIZER, CSI_CONTROLLER};
use lab::wait::{throughout, until};
use lab::{Lab, Setup, Workload, cases};
use serde_json::json;

use crate::obstacles::attach_behind_kubernetes_back;
use crate::{A_WHILE, assert_mentions, quick_policy};

const NODE: &str = "worker-1";
const DELAY_SECONDS: i64 = 8;
const DRIVER_ERROR: &str = "the array is in maintenance";

#[tokio::test]
async fn volumes_move_despite_a_dead_csi_controller_a_failing_detach_and_a_stray_attachment() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let _operator = lab.start_operator().await?;
    let volumes = json!({"deleteAttachmentsAfter": format!("{DELAY_SECONDS}s")});
    lab.apply_policy("default", quick_policy(json!({"volumes": volumes}))).await?;
    let controller = Workload::deployment(CSI_CONTROLLER);
    let (db, stuck) = (Workload::stateful_set("db", 1), Workload::stateful_set("stuck", 1));
    lab.deploy(NODE, &[&controller, &db, &stuck]).await?;
    attach_behind_kubernetes_back(&lab, "stray", NODE).await?;
    lab.disks.fail_detach("disk-stuck-0", DRIVER_ERROR);

    lab.machine(NODE)?.power_off();
    // No disk can move until the operator has got the only CSI controller off the dead node too.
    lab.until_moved(&[&controller, &db]).await?;
    cases![
        a_failing_detach_is_reported_and_never_forced(&lab, "disk-stuck-0"),
        a_stray_attachment_is_deleted_after_the_delay(&lab, "stray"),
    ]
    .run()
    .await?;

    lab.disks.fix_detach("disk-stuck-0");
    lab.until_moved(&[&stuck]).await?;
    lab.until_phase(NODE, "OutOfService").await?;
    lab.finish()
}

async fn a_failing_detach_is_reported_and_never_forced(lab: &Lab, disk: &str) -> Result<()> {
    let entry = lab.until_volume_fate(NODE, disk, "DetachFailing").await?;
    assert_mentions(&entry["message"], DRIVER_ERROR);
    until("Kubernetes attaches the disk to a second node", || lab.disks.holders(disk).len() == 2).await?;
    lab.until_record(NODE, "warns of the second attachment", |record| record.warns("AttachedTwice")).await?;
    throughout(A_WHILE * 2, "the attacher's finalizer stays", || {
        lab.view
            .attachment(disk, NODE)
            .is_some_and(|attachment| attachment.finalizers() == [ATTACHER_FINALIZER])
    })
    .await
}

async fn a_stray_attachment_is_deleted_after_the_delay(lab: &Lab, disk: &str) -> Result<()> {
    lab.until_volume_fate(NODE, disk, "AttachmentDeleted").await?;
    until("the stray attachment is gone", || lab.view.attachment(disk, NODE).is_none()).await?;
    throughout(A_WHILE, "it is not recreated", || lab.view.attachment(disk, NODE).is_none()).await?;
    assert!(lab.disks.holders(disk).is_empty());

    let writes = lab.control_plane.audit().writes()?;
    let first = |resource: &str, name: &str| -> Result<Timestamp> {
        let write = writes.iter().find(|write| write.resource == resource && write.name == name);
        Ok(write.with_context(|| format!("no write to {resource} {name}"))?.received)
    };
    let waited = first("volumeattachments", disk)?.duration_since(first("nodes", NODE)?);
    assert!(waited.as_secs() >= DELAY_SECONDS, "deleted {waited:#} after the taint");
    Ok(())
}
