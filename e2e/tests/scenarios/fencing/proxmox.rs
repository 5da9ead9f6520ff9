//! Virtual machines in each state that Proxmox VE can have them in.

use anyhow::Result;
use lab::power::Proxmox;
use lab::wait::until;
use lab::{Lab, Setup, Workload, cases};
use serde_json::{Value, json};

use super::{
    fenced_by, is_left_alone, moves_on_evidence, no_credential_is_shown, prepare, until_held_because,
    until_the_policy_reports, with,
};

#[tokio::test]
async fn only_a_vm_that_is_stopped_for_good_is_proof() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    let pve = Proxmox::start(&lab, "127.0.0.1").await?;
    let operator = lab.start_operator().await?;
    cases![
        a_paused_vm_that_has_migrated_is_stopped_and_started_again(&lab, &pve, "worker-1"),
        a_hibernated_vm_is_held(&lab, &pve, "worker-2"),
        a_vm_is_stopped_once_its_backup_has_ended(&lab, &pve, "worker-3"),
        a_crashed_vm_that_ha_would_restart_is_stopped_through_ha(&lab, &pve, "worker-4"),
        a_vm_on_a_dead_host_is_held(&lab, &pve, "worker-5"),
        a_token_that_may_not_stop_the_vm_shows_before_any_outage(&lab, &pve, "worker-6"),
    ]
    .run()
    .await?;
    no_credential_is_shown(&lab, &operator)?;
    lab.finish()
}

async fn checked(lab: &Lab, node: &str, method: Value) -> Result<Workload> {
    let db = prepare(lab, node, fenced_by(method)).await?;
    until("the VM has passed its check", || lab.view.policy(node).is("FencingReady")).await?;
    Ok(db)
}

async fn a_paused_vm_that_has_migrated_is_stopped_and_started_again(
    lab: &Lab,
    pve: &Proxmox,
    node: &str,
) -> Result<()> {
    let db = checked(lab, node, with(pve.method(), json!({"proxmox": {"powerOnAfter": true}}))).await?;
    pve.change(node, json!({"node": "pve-other", "qmpstatus": "paused"})).await?;
    let machine = lab.machine(node)?;
    machine.disconnect();
    moves_on_evidence(lab, node, &db, "Proxmox").await?;
    assert_eq!(pve.devices.power_offs(node), 1);
    until("the VM runs again", || machine.is_powered()).await
}

async fn a_hibernated_vm_is_held(lab: &Lab, pve: &Proxmox, node: &str) -> Result<()> {
    let db = checked(lab, node, pve.method()).await?;
    pve.change(node, json!({"lock": "suspended", "status": "stopped"})).await?;
    until_held_because(lab, node, "is hibernated").await?;
    is_left_alone(lab, node, &db).await
}

async fn a_vm_is_stopped_once_its_backup_has_ended(lab: &Lab, pve: &Proxmox, node: &str) -> Result<()> {
    pve.change(node, json!({"lock": "backup"})).await?;
    let db = checked(lab, node, pve.method()).await?;
    lab.machine(node)?.disconnect();
    until_held_because(lab, node, "has the lock backup").await?;
    is_left_alone(lab, node, &db).await?;
    pve.change(node, json!({"lock": null})).await?;
    moves_on_evidence(lab, node, &db, "Proxmox").await
}

async fn a_crashed_vm_that_ha_would_restart_is_stopped_through_ha(
    lab: &Lab,
    pve: &Proxmox,
    node: &str,
) -> Result<()> {
    pve.change(node, json!({"ha_state": "started"})).await?;
    let db = checked(lab, node, pve.method()).await?;
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Fencing", "PoweringOff").await?;
    moves_on_evidence(lab, node, &db, "Proxmox").await
}

async fn a_vm_on_a_dead_host_is_held(lab: &Lab, pve: &Proxmox, node: &str) -> Result<()> {
    let db = checked(lab, node, pve.method()).await?;
    pve.change(node, json!({"online": false})).await?;
    lab.machine(node)?.power_off();
    until_held_because(lab, node, "does not answer, so the VM's state is unknown").await?;
    is_left_alone(lab, node, &db).await
}

async fn a_token_that_may_not_stop_the_vm_shows_before_any_outage(
    lab: &Lab,
    pve: &Proxmox,
    node: &str,
) -> Result<()> {
    pve.change(node, json!({"may_stop": false})).await?;
    let db = prepare(lab, node, fenced_by(pve.method())).await?;
    until_the_policy_reports(lab, node, "the token may not stop VM").await?;
    // It still reads, so a person's stop is proof.
    lab.machine(node)?.power_off();
    moves_on_evidence(lab, node, &db, "Proxmox").await
}
