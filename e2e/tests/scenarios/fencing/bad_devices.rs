//! Devices and settings that give no proof, next to one that does.

use anyhow::Result;
use lab::{
    Lab, Setup, cases,
    power::{Devices, Fault, PASSWORD, USERNAME, secret},
    wait::{until, wait_for},
};
use serde_json::json;

use super::{
    fenced_by, is_left_alone, moves_on_evidence, no_credential_is_shown, prepare, until_held_because,
    until_the_policy_reports, with,
};
use crate::quick_policy_for;

#[tokio::test]
async fn a_bad_device_or_secret_is_reported_is_never_proof_and_hinders_no_other_node() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    let devices = Devices::start(&lab).await?;
    let operator = lab.start_operator().await?;
    cases![
        a_bmc_that_stays_on_holds_its_node(&lab, &devices, "worker-1"),
        another_machines_bmc_shows_before_any_outage(&lab, &devices, "worker-2"),
        a_secret_is_missed_by_name_and_rotated_with_no_restart(&lab, &devices, "worker-3"),
        a_cut_off_node_is_powered_off_over_http(&lab, &devices, "worker-4"),
        a_hanging_bmc_delays_no_other_node(&lab, &devices, "worker-5", "worker-6"),
    ]
    .run()
    .await?;
    no_credential_is_shown(&lab, &operator)?;
    lab.finish()
}

async fn a_bmc_that_stays_on_holds_its_node(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    devices.inject(node, Fault::StaysOn);
    lab.machine(node)?.disconnect();
    until("the BMC has accepted a power-off", || devices.power_offs(node) > 0).await?;
    lab.until_reason(node, "Held", "NoProof").await?;
    is_left_alone(lab, node, &db).await
}

async fn another_machines_bmc_shows_before_any_outage(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    let (other, cause) = ("spare-1", "another machine's");
    let method = with(devices.redfish(), json!({"redfish": {"nodes": {node: devices.bmc_url(other)}}}));
    let db = prepare(lab, node, fenced_by(method)).await?;
    until_the_policy_reports(lab, node, cause).await?;

    lab.machine(node)?.disconnect();
    until_held_because(lab, node, cause).await?;
    is_left_alone(lab, node, &db).await?;
    assert_eq!(devices.power_offs(other), 0);
    Ok(())
}

async fn a_secret_is_missed_by_name_and_rotated_with_no_restart(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    let name = format!("bmc-{node}");
    let store =
        |password| lab.cluster.apply(secret(&name, json!({"username": USERNAME, "password": password})));
    let method = with(devices.redfish(), json!({"redfish": {"secretName": "bmc-{node}"}}));
    let db = prepare(lab, node, fenced_by(method)).await?;
    until_the_policy_reports(lab, node, &format!("the Secret {name} does not exist")).await?;
    store(format!("{PASSWORD}-of-old")).await?;
    until_the_policy_reports(lab, node, "the login was refused").await?;
    store(PASSWORD.to_owned()).await?;
    until("the new password works", || lab.view.policy(node).is("FencingReady")).await?;

    // The recovery also writes the Events that the scenario searches for credentials.
    lab.machine(node)?.power_off();
    moves_on_evidence(lab, node, &db, "Redfish").await
}

async fn a_cut_off_node_is_powered_off_over_http(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    // The scenario then searches for the password in these queries too.
    let read = json!({"path": "?password={password}", "pointer": "/power", "whenOn": "On", "whenOff": "Off"});
    let switch_off = json!({"path": format!("?password={PASSWORD}"), "body": r#"{"power": "Off"}"#});
    let method = with(devices.http(), json!({"http": {"read": read, "switchOff": switch_off}}));
    let db = prepare(lab, node, fenced_by(method)).await?;
    lab.machine(node)?.disconnect();
    moves_on_evidence(lab, node, &db, "Http").await?;
    assert_eq!((lab.machine(node)?.is_powered(), devices.power_offs(node)), (false, 1));
    Ok(())
}

async fn a_hanging_bmc_delays_no_other_node(
    lab: &Lab,
    devices: &Devices,
    node: &str,
    other: &str,
) -> Result<()> {
    let with_timeout = |timeout| fenced_by(with(devices.redfish(), json!({"redfish": {"timeout": timeout}})));
    // The lab waits for nothing this long, so the other node can move only while the call hangs.
    let stuck = prepare(lab, node, with_timeout("5m")).await?;
    let db = prepare(lab, other, fenced_by(devices.redfish())).await?;
    until("both BMCs work", || [node, other].iter().all(|it| lab.view.policy(it).is("FencingReady"))).await?;
    devices.inject(node, Fault::Hangs);
    lab.machine(node)?.power_off();
    wait_for("a call hangs", || devices.hung_since(node)).await?;

    lab.machine(other)?.power_off();
    moves_on_evidence(lab, other, &db, "Redfish").await?;
    lab.apply_policy(node, quick_policy_for(node, with_timeout("2s"))).await?;
    until_held_because(lab, node, "no answer in 2s").await?;
    is_left_alone(lab, node, &stuck).await
}
