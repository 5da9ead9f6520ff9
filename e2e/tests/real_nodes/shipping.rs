//! What users get: the image and the packaged chart.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use kube::ResourceExt;
use lab::chart::{self, NAMESPACE};
use lab::real::{Enclosure, RealLab, products};
use lab::wait::until;

use crate::{database_on, timer_policy, until_handed_over};

/// With Helm 3, as the other scenarios have Helm 4.
#[test]
fn an_upgrade_in_the_middle_of_a_recovery_and_an_uninstall() -> Result<()> {
    Enclosure::default().with("LAB_HELM", "3").run(async || {
        let lab = RealLab::start().await?;
        check_the_image()?;
        let node = lab.other_worker().await?;
        lab.apply_policy("default", timer_policy()).await?;
        let db = database_on(&lab, &node).await?;

        // Keeps the recovery in Clearing for as long as the upgrade takes.
        lab.disks.fail_detach("disk-db-0", "the array is busy");
        lab.machine(&node)?.power_off();
        let record = lab.until_reason(&node, "Clearing", "DetachFailing").await?;
        let old: Vec<_> = lab.replicas().iter().map(|pod| pod.uid()).collect();
        lab.helm("upgrade", &["--reset-then-reuse-values", "--set", "log.format=text"]).await?;
        until("the old replicas are gone", || lab.replicas().iter().all(|pod| !old.contains(&pod.uid())))
            .await?;
        assert_eq!(lab.view.out_of_service(&node), ["nodeshutdown:NoSchedule"]);

        lab.disks.fix_detach("disk-db-0");
        until_handed_over(&lab, &node, &db).await?;
        lab.until_phase(&node, "OutOfService").await?;
        lab.machine(&node)?.power_on();
        assert_eq!(lab.until_released(&node).await?.name, record.name);

        // Check this now, because Helm deletes the roles while the replicas still run.
        lab.ensure_nothing_refused()?;
        chart::uninstall(&lab.control_plane).await?;
        until("the replicas are gone", || lab.replicas().is_empty()).await?;
        let crds = products::source().join("crds");
        let plane = &lab.control_plane;
        plane
            .kubectl(&[
                "delete",
                "--timeout=120s",
                "--ignore-not-found",
                "--filename",
                &crds.to_string_lossy(),
            ])
            .await?;
        plane.kubectl(&["delete", "--timeout=120s", "namespace", NAMESPACE]).await?;
        assert!(lab.machines().iter().all(|machine| lab.is_unmarked(machine.name())));
        lab.ensure_no_harm()?;
        lab.close();
        Ok(())
    })
}

/// Asks the kernel, not the pod's spec, how the replicas run.
fn check_the_image() -> Result<()> {
    let size = fs::metadata(products::image("node-recovery")?)?.len();
    println!("The image has {size} bytes.");
    let agent = fs::metadata(products::shipped_binary()?.with_file_name("node-recovery-agent"))?.len();
    assert!(size - agent < 20_000_000 && agent < 6_000_000, "the agent has {agent} of them");

    let mut replicas: Vec<_> = fs::read_dir("/proc")?.flatten().map(|process| process.path()).collect();
    replicas.retain(|it| fs::read_to_string(it.join("comm")).is_ok_and(|name| name == "node-recovery\n"));
    assert_eq!(replicas.len(), 2);
    for process in replicas {
        assert_eq!(fs::metadata(&process)?.uid(), 65532);
        let refusal = fs::write(process.join("root/tmp/file"), "").expect_err("the root is writable");
        assert_eq!(refusal.kind(), std::io::ErrorKind::ReadOnlyFilesystem);
    }
    Ok(())
}
