//! Nodes that run and are broken, which a person or `hungAfter` has fenced.

use anyhow::Result;
use lab::power::Devices;
use lab::wait::until;
use lab::{Lab, Setup, cases};
use serde_json::json;

use super::{drills, fenced_by, is_left_alone, moves_on_evidence, prepare, with};

#[tokio::test]
async fn a_running_node_is_fenced_on_request_when_it_hangs_or_for_a_drill() -> Result<()> {
    let lab = Lab::start(Setup { spares: 2, ..Setup::workers(10) }).await?;
    let devices = Devices::start(&lab).await?;
    let operator = lab.start_operator().await?;
    cases![
        a_person_fences_a_node_whose_kubelet_lives(&lab, &devices, "worker-1"),
        a_hung_node_needs_nobody(&lab, &devices, "worker-2"),
        a_fence_that_cannot_work_is_refused(&lab, &devices, "worker-3"),
        drills::a_drill_waits_for_a_budget_and_proves_the_method(&lab, &devices, &operator, "worker-4"),
        drills::a_live_drill_measures_the_downtime(&lab, &devices, "worker-5"),
        drills::a_device_that_does_not_switch_fails_and_is_distrusted(&lab, &devices, "worker-6"),
        drills::an_interrupted_drain_is_undone(&lab, &devices, "worker-7"),
        drills::the_operator_undoes_the_drain_of_a_killed_command(&lab, &devices, "worker-8"),
        drills::a_node_that_is_off_at_the_interruption_returns(&lab, &devices, "worker-9"),
        a_request_ends_with_its_boot(&lab, &devices, "worker-10"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_person_fences_a_node_whose_kubelet_lives(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    lab.machine(node)?.stop_runtime();
    lab.until_reason(node, "Held", "KubeletAlive").await?;
    let explained = lab.run(&format!("explain node/{node}")).await?;
    explained.shows(0, &["the machine is running", &format!("node-recovery fence {node}")]);
    assert!(!explained.stdout.contains("node-recovery confirm"));

    lab.run_typing(&format!("fence {node}"), "no\n").await?.shows(1, &["cuts its power"]);
    is_left_alone(lab, node, &db).await?;
    lab.run(&format!("fence node/{node} --yes --reason runtime")).await?.shows(0, &["has been asked"]);
    moves_on_evidence(lab, node, &db, "Redfish").await?;
    lab.until_released(node).await?;
    assert_eq!(devices.power_offs(node), 1);
    Ok(())
}

async fn a_hung_node_needs_nobody(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let settings = with(fenced_by(devices.redfish()), json!({"fencing": {"hungAfter": "10s"}}));
    let db = prepare(lab, node, settings).await?;
    lab.machine(node)?.stop_runtime();
    is_left_alone(lab, node, &db).await?;
    moves_on_evidence(lab, node, &db, "Redfish").await?;
    lab.until_released(node).await.map(drop)
}

async fn a_fence_that_cannot_work_is_refused(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let only_reads = with(devices.redfish(), json!({"redfish": {"powerOff": false}}));
    let db = prepare(lab, node, fenced_by(only_reads)).await?;
    for command in ["fence", "drill"] {
        let refusal = lab.run(&format!("{command} {node} --yes")).await?;
        refusal.shows(1, &["nothing was changed", "no fence method of its policy"]);
    }
    is_left_alone(lab, node, &db).await
}

/// The device ignores the order, and the machine then reboots by itself.
async fn a_request_ends_with_its_boot(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    devices.inject(node, lab::power::Fault::StaysOn);
    lab.run(&format!("fence {node} --yes")).await?.shows(0, &["has been asked"]);
    until("the device has the order", || devices.power_offs(node) > 0).await?;

    let machine = lab.machine(node)?;
    machine.power_off();
    machine.power_on();
    until("the request and the recovery have ended", || {
        !drills::has_request(lab, node) && lab.is_unmarked(node)
    })
    .await?;
    let orders = devices.power_offs(node);
    devices.repair(node);
    is_left_alone(lab, node, &db).await?;
    assert!(machine.is_powered() && devices.power_offs(node) == orders);
    Ok(())
}
