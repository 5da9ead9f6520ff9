//! Nodes that are cut off from the control plane while their containers run on.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::power::{PASSWORD, USERNAME, secret};
use lab::real::{Enclosure, HUB, IpmiBmc, ProxmoxHost, RealLab, SHORT_TIMINGS, SPARE, writer, writes_on};
use lab::wait::until;
use lab::workload::merge;
use serde_json::{Value, json};

use crate::{
    database_on, fence_with, fence_with_bmc, quick_policy, timer_policy, until_handed_over, write_on,
};

const IPMI_EXAMPLE: &str = include_str!("../../../examples/fence-ipmilan.yaml");

#[test]
fn an_https_bmc_switches_the_node_off_before_its_pods_move() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        let node = lab.other_worker().await?;
        let bmc = fence_with_bmc(&lab, quick_policy()).await?;

        partition_is_fenced(&lab, &node, "Redfish").await?;
        assert_eq!(bmc.devices.power_offs(&node), 1);
        lab.finish()
    })
}

#[test]
fn proxmox_stops_the_vm_before_its_pods_move() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        let node = lab.other_worker().await?;
        let host = ProxmoxHost::start(&lab).await?;
        fence_with(&lab, quick_policy(), host.proxmox.method()).await?;

        partition_is_fenced(&lab, &node, "Proxmox").await?;
        assert_eq!(host.proxmox.devices.power_offs(&node), 1);
        lab.finish()
    })
}

#[test]
fn the_example_job_runs_fence_ipmilan() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery", "fence-agents"], SHORT_TIMINGS).await?;
        lab.install().await?;
        let node = lab.other_worker().await?;
        let bmc = IpmiBmc::start(&lab, &node).await?;
        let [mut template, policy]: [Value; 2] =
            serde_saphyr::from_multiple(IPMI_EXAMPLE)?.try_into().expect("a template and a policy");
        let pod = &mut template["template"]["spec"];
        merge(
            &mut pod["containers"][0],
            json!({"image": "lab.test/fence-agents", "imagePullPolicy": "Never"}),
        );
        pod["hostAliases"] = json!([{"ip": HUB, "hostnames": [format!("{node}-bmc.example.com")]}]);
        lab.cluster.apply(template).await?;
        lab.cluster.apply(secret("ipmi", json!({"username": USERNAME, "password": PASSWORD}))).await?;
        let mut spec = quick_policy();
        spec["fencing"] = json!({"methods": [policy["spec"]["fencing"]["methods"][1]]});
        lab.apply_policy("default", spec).await?;

        partition_is_fenced(&lab, &node, "Job").await?;
        assert!(bmc.devices.power_offs(&node) > 0);
        lab.finish()
    })
}

#[test]
fn a_timer_alone_lets_two_nodes_write_and_holds_the_taint_until_one_stops() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        let node = lab.other_worker().await?;
        lab.apply_policy("default", timer_policy()).await?;
        // Far longer than `stableFor`, so that the two waits can be told apart.
        let time_to_stop = Duration::from_secs(15);
        let db = writer("db", 1).pod_spec(json!({"terminationGracePeriodSeconds": time_to_stop.as_secs()}));
        write_on(&lab, &node, &db).await?;

        lab.machine(&node)?.disconnect();
        lab.until_moved(&[&db]).await?;
        let ledger = lab.ledger("db-0");
        ledger.until_written_by(SPARE).await?;
        assert!(
            ledger.handover(&node, SPARE).is_err() && ledger.writers().len() > 3,
            "{:?}",
            ledger.writers()
        );
        lab.until_phase(&node, "OutOfService").await?;
        assert!(writes_on(&node));

        let returned = Instant::now();
        lab.machine(&node)?.reconnect();
        lab.until_reason(&node, "Releasing", "OldProcesses").await?;
        let is_untainted = || lab.view.out_of_service(&node).is_empty();
        until("the old process or the taint is gone", || !writes_on(&node) || is_untainted()).await?;
        assert!(!writes_on(&node), "the taint was removed while the old process still wrote");
        println!("The old process ended {:.1?} after the partition.", returned.elapsed());
        until("the taint is removed", is_untainted).await?;
        assert!(returned.elapsed() >= time_to_stop, "released after {:?}", returned.elapsed());
        let record = lab.until_released(&node).await?;
        assert!(record.warns("NotRebooted") && record.status["evidence"] == "Assumed", "{record}");
        lab.finish()
    })
}

async fn partition_is_fenced(lab: &RealLab, node: &str, evidence: &str) -> Result<()> {
    let db = database_on(lab, node).await?;
    let machine = lab.machine(node)?;

    machine.disconnect();
    until("the node is tainted", || !lab.view.out_of_service(node).is_empty()).await?;
    assert!(!machine.is_powered(), "the node was tainted while it had power");
    until_handed_over(lab, node, &db).await?;
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!(record.status["evidence"], evidence, "{record}");
    Ok(())
}
