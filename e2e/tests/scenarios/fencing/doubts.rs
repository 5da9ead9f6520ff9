//! Devices that must not be believed, and machines that must not be switched off.

use anyhow::Result;
use lab::operator::Launch;
use lab::power::{Devices, Fault};
use lab::wait::{throughout, until};
use lab::{Lab, Setup, Workload, cases};
use serde_json::json;

use super::{fenced_by, is_left_alone, moves_on_evidence, prepare, until_the_policy_reports, with};
use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";

#[tokio::test]
async fn a_method_that_was_caught_lying_is_still_distrusted_after_a_restart() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let start = || lab.start_operator_with(Launch { flags: &["--leader-elect=false"], ..Launch::default() });
    let devices = Devices::start(&lab).await?;
    devices.inject(NODE, Fault::SaysOff);
    let operator = start().await?;
    let db = prepare(&lab, NODE, with(fenced_by(devices.http()), json!({"gracePeriod": "1h"}))).await?;
    until_the_policy_reports(&lab, NODE, "it said Off").await?;

    lab.machine(NODE)?.disconnect();
    drop(operator);
    let _operator = start().await?;
    until("the node is not Ready", || !lab.view.is_ready(NODE)).await?;
    is_left_alone(&lab, NODE, &db).await?;

    // The documented step, once the device is repaired.
    devices.repair(NODE);
    lab.control_plane.kubectl(&["annotate", "node", NODE, "noderecovery.dev/distrusted-"]).await?;
    until("the method is trusted again", || lab.view.policy(NODE).is("FencingReady")).await?;
    lab.machine(NODE)?.power_off();
    moves_on_evidence(&lab, NODE, &db, "Http").await?;
    lab.finish()
}

#[tokio::test]
async fn a_uuid_that_machines_share_gives_no_power_off_and_no_proof() -> Result<()> {
    let lab = Lab::start(Setup::workers(4)).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    cases![
        a_firmware_default_uuid_is_not_trusted(&lab, &devices, ["worker-1", "worker-2"]),
        a_cloned_uuid_is_not_trusted(&lab, &devices, ["worker-3", "worker-4"]),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_firmware_default_uuid_is_not_trusted(
    lab: &Lab,
    devices: &Devices,
    nodes: [&str; 2],
) -> Result<()> {
    let uuid = "03000200-0400-0500-0006-000700080009";
    swapped_bmcs_with_one_uuid(lab, devices, nodes, uuid, "placeholder").await
}

async fn a_cloned_uuid_is_not_trusted(lab: &Lab, devices: &Devices, nodes: [&str; 2]) -> Result<()> {
    let uuid = "4c4c4544-0042-3510-8052-b4c04f4b4e32";
    swapped_bmcs_with_one_uuid(lab, devices, nodes, uuid, "the same systemUUID").await
}

async fn swapped_bmcs_with_one_uuid(
    lab: &Lab,
    devices: &Devices,
    [cut_off, healthy]: [&str; 2],
    uuid: &str,
    cause: &str,
) -> Result<()> {
    for node in [cut_off, healthy] {
        devices.report_uuid(node, uuid);
        let status = json!({"status": {"nodeInfo": {"systemUUID": uuid}}}).to_string();
        lab.control_plane
            .kubectl(&["patch", "node", node, "--subresource=status", "--patch", &status])
            .await?;
    }
    let swapped = json!({cut_off: devices.bmc_url(healthy), healthy: devices.bmc_url(cut_off)});
    let db =
        prepare(lab, cut_off, fenced_by(with(devices.redfish(), json!({"redfish": {"nodes": swapped}}))))
            .await?;
    until_the_policy_reports(lab, cut_off, cause).await?;

    lab.machine(cut_off)?.disconnect();
    lab.until_reason(cut_off, "Held", "NoProof").await?;
    // This machine's BMC now reports Off, which must not count as proof for the node that still runs.
    lab.machine(healthy)?.power_off();
    throughout(A_WHILE, "the node has no checkpoint or taint", || lab.is_unmarked(cut_off)).await?;
    is_left_alone(lab, cut_off, &db).await?;
    assert_eq!([cut_off, healthy].map(|node| devices.power_offs(node)), [0, 0]);
    Ok(())
}

#[tokio::test]
async fn the_node_that_makes_etcds_quorum_is_not_switched_off() -> Result<()> {
    let (off, cut_off) = ("worker-1", "worker-2");
    let lab = Lab::start(Setup::workers(2)).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    let policy = |suspend| quick_policy(with(fenced_by(devices.redfish()), json!({"suspend": suspend})));
    let db = Workload::stateful_set("db", 1);
    lab.deploy(cut_off, &[&db]).await?;
    lab.machine(off)?.power_off();
    lab.machine(cut_off)?.disconnect();

    let members = [cut_off, off, "spare-1", "spare-2"];
    for roles in [&["control-plane"; 4][..], &["etcd"; 3], &["arbiter", "master", "master"]] {
        lab.apply_policy("default", policy(true)).await?;
        lab.until_reason(cut_off, "Held", "Suspended").await?;
        for (index, node) in members.iter().enumerate() {
            let mut labels = json!({});
            for role in ["control-plane", "master", "etcd", "arbiter"] {
                labels[format!("node-role.kubernetes.io/{role}")] =
                    json!((roles.get(index) == Some(&role)).then_some(""));
            }
            lab.cluster.patch_node(node, json!({"metadata": {"labels": labels}})).await?;
        }
        lab.apply_policy("default", policy(false)).await?;
        let record =
            lab.until_record(cut_off, "is no longer Suspended", |it| it.reason() != "Suspended").await?;
        assert_eq!(record.reason(), "ControlPlaneAtRisk", "with the roles {roles:?}");
        throughout(A_WHILE, "nothing is switched off", || devices.power_offs(cut_off) == 0).await?;
    }

    lab.machine(off)?.power_on();
    moves_on_evidence(&lab, cut_off, &db, "Redfish").await?;
    assert_eq!(devices.power_offs(cut_off), 1);
    lab.finish()
}
