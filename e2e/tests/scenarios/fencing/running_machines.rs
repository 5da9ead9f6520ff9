//! A sign that a running machine can give is no proof.

use anyhow::Result;
use lab::power::Devices;
use lab::{Lab, Setup, Workload, cases};
use serde_json::json;

use super::witnesses::{boot_id, confirm, shut_down_in};
use super::{
    fenced_by, is_left_alone, moves_on_evidence, prepare, until_held_because, until_the_policy_reports, with,
};
use crate::quick_policy_for;

#[tokio::test]
async fn neither_a_person_nor_the_timer_nor_a_doubtful_cloud_overrules_a_running_machine() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    cases![
        a_confirmation_against_on_is_refused_and_proves_nothing(&lab, &devices, "worker-1"),
        removing_the_fencing_does_not_forget_an_answer_of_on(&lab, &devices, "worker-2"),
        the_shutdown_taint_of_a_suspended_vm_is_no_proof(&lab, "worker-3"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_confirmation_against_on_is_refused_and_proves_nothing(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    let db = is_cut_off_and_said_to_run(lab, devices, node).await?;
    let refusal = lab.run(&format!("confirm {node} --yes")).await?;
    refusal.shows(1, &["nothing was changed", "The redfish method says that the machine is on"]);
    confirm(lab, node, &boot_id(lab, node)?).await?;
    is_left_alone(lab, node, &db).await
}

async fn removing_the_fencing_does_not_forget_an_answer_of_on(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    let db = is_cut_off_and_said_to_run(lab, devices, node).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({}))).await?;
    until_held_because(lab, node, "the timer does not apply").await?;
    is_left_alone(lab, node, &db).await?;
    lab.machine(node)?.power_off();
    lab.run(&format!("confirm {node} --yes")).await?.shows(0, &["Confirmed."]);
    moves_on_evidence(lab, node, &db, "Confirmed").await
}

async fn the_shutdown_taint_of_a_suspended_vm_is_no_proof(lab: &Lab, node: &str) -> Result<()> {
    let db = prepare(lab, node, fenced_by(json!({"cloudShutdownTaint": {}}))).await?;
    lab.machine(node)?.disconnect();
    shut_down_in(lab, node, "vsphere://4c4c4544").await?;
    until_the_policy_reports(lab, node, "suspended VM").await?;
    until_held_because(lab, node, "suspended VM").await?;
    is_left_alone(lab, node, &db).await
}

async fn is_cut_off_and_said_to_run(lab: &Lab, devices: &Devices, node: &str) -> Result<Workload> {
    let db = prepare(lab, node, fenced_by(with(devices.redfish(), json!({"redfish": {"powerOff": false}}))))
        .await?;
    lab.machine(node)?.disconnect();
    until_held_because(lab, node, "says that the machine is on").await?;
    Ok(db)
}
