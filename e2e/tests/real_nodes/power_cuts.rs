//! Nodes that lose power, under a policy with only a timer.

use anyhow::Result;
use kube::ResourceExt;
use lab::objects::{NodeExt, PodExt};
use lab::real::{Enclosure, RealLab, SPARE, writer, writes_on};
use lab::wait::until;

use crate::{database_on, timer_policy, until_handed_over, write_on};

#[test]
fn pods_move_and_the_node_returns_to_service() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        cut_and_restore(&lab, &lab.other_worker().await?).await?;
        lab.finish()
    })
}

#[test]
fn the_standby_recovers_the_node_of_the_leader() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        let leader = lab.leader().await?.name_any();
        cut_and_restore(&lab, &lab.leading_worker().await?).await?;
        assert_ne!(lab.leader().await?.name_any(), leader);
        lab.finish()
    })
}

#[test]
fn the_whole_cluster_loses_power_and_one_node_never_returns() -> Result<()> {
    Enclosure::default().run(async || {
        let mut lab = RealLab::start().await?;
        let (lost, survivor) = (lab.leading_worker().await?, lab.other_worker().await?);
        lab.apply_policy("default", timer_policy()).await?;
        let db = database_on(&lab, &lost).await?;
        write_on(&lab, &survivor, &writer("bystander", 1)).await?;
        let bystander = lab.view.pod("bystander-0").and_then(|pod| pod.uid());

        lab.machines().iter().for_each(|machine| machine.power_off());
        until("every writer is dead", || !writes_on(&lost) && !writes_on(&survivor)).await?;
        lab.control_plane.power_cycle().await?;
        for node in [&survivor, SPARE] {
            lab.machine(node)?.power_on();
        }

        until_handed_over(&lab, &lost, &db).await?;
        lab.until_phase(&lost, "OutOfService").await?;
        until("the bystander writes again where it was", || writes_on(&survivor)).await?;
        assert_eq!(lab.view.pod("bystander-0").and_then(|pod| pod.uid()), bystander);
        assert!(lab.is_unmarked(&survivor) && lab.is_unmarked(SPARE));
        lab.finish()
    })
}

async fn cut_and_restore(lab: &RealLab, node: &str) -> Result<()> {
    lab.apply_policy("default", timer_policy()).await?;
    let db = database_on(lab, node).await?;
    let volumes_in_use = || lab.view.node(node).map_or(0, |node| node.volumes_in_use().len());
    assert_eq!(volumes_in_use(), 2);

    lab.machine(node)?.power_off();
    until_handed_over(lab, node, &db).await?;
    lab.until_phase(node, "OutOfService").await?;
    assert_eq!(lab.view.out_of_service(node), ["nodeshutdown:NoSchedule"]);

    lab.machine(node)?.power_on();
    let record = lab.until_released(node).await?;
    assert!(!record.warns("NotRebooted"), "{record}");
    assert_eq!(volumes_in_use(), 0);
    until("the kubelet has cleaned up the old mounts", || {
        lab.csi_calls(node, "disk-db-0") == ["stage", "publish", "unpublish", "unstage"]
    })
    .await?;

    write_on(lab, node, &writer("newcomer", 1)).await?;
    until("both replicas are Ready", || lab.replicas().iter().filter(|pod| pod.is_ready()).count() == 2)
        .await?;
    // Check again, because the node's return must not have brought the old writers back.
    lab.ledger("db-0").handover(node, SPARE).map(drop)
}
