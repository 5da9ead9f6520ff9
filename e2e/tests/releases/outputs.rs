//! The JSON of the commands, the metrics and the stored objects, against what each release gave.

use std::fs;

use anyhow::{Result, ensure};
use lab::power::{Devices, Fault};
use lab::stand_ins::{DRIVER, UNLISTED_DRIVER};
use lab::wait::until;
use lab::{Lab, Operator, Setup, Workload, chart};
use serde_json::{Value, json};

use crate::fixtures::{self, RELEASES, check, keys, without_managers};

const ON_A_TIMER: &str = "worker-1";
const FENCED: &str = "worker-2";

#[tokio::test]
async fn every_output_still_has_its_keys() -> Result<()> {
    let lab = Lab::start(Setup::workers(2)).await?;
    let devices = Devices::start(&lab).await?;
    let operator = lab.start_operator().await?;
    let databases = prepare(&lab, &devices).await?;
    let command = async |line: &str| lab.run(&format!("{line} -o json")).await?.json();
    let stored = async |kind: &str| fixtures::stored(&lab, kind).await;
    let fenced_node = || {
        json!(
            lab.view
                .node(FENCED)
                .map(|node| json!({"metadata": without_managers(&node.metadata), "spec": node.spec}))
        )
    };

    check("preflight", command("preflight").await?)?;
    check("validate", command(&format!("validate {}/risky-policy.yaml", RELEASES[0])).await?)?;

    devices.inject(FENCED, Fault::StaysOn);
    lab.disks.fail_detach(&format!("disk-{FENCED}-0"), "the array is offline");
    lab.machine(FENCED)?.disconnect();
    lab.machine(ON_A_TIMER)?.disconnect();
    until("a power-off is ordered", || devices.power_offs(FENCED) > 0).await?;
    check("node-fencing", fenced_node())?;

    lab.machine(FENCED)?.power_off();
    lab.until_record(FENCED, "warns", |record| record.warns("AttachedTwice")).await?;
    lab.until_moved(&databases.each_ref()).await?;
    lab.machine(ON_A_TIMER)?.reconnect();
    lab.until_released(ON_A_TIMER).await?;
    until("the policies have caught up", || {
        lab.view.policy(FENCED).node(FENCED)["reason"] == "DetachFailing"
            && lab.view.policy(ON_A_TIMER).node(ON_A_TIMER).is_null()
    })
    .await?;
    check("node-clearing", fenced_node())?;
    check("records", stored("noderecoveries").await?)?;
    check("policies", stored("noderecoverypolicies").await?)?;
    check("status", command("status").await?)?;
    check("explain", command(&format!("explain {FENCED}")).await?)?;
    check("metrics", metrics(&operator).await?)?;

    drop(operator);
    for release in RELEASES {
        its_values_and_objects_are_accepted(&lab, release).await?;
    }
    lab.finish()
}

/// A policy and a database for each of the two nodes, which use only what the first release had.
async fn prepare(lab: &Lab, devices: &Devices) -> Result<[Workload; 2]> {
    let mut redfish = devices.redfish();
    redfish["redfish"]["powerOnAfter"] = json!(true);
    let fencing = json!({"probeAfter": "2s", "fallbackAfter": "1h", "methods": [redfish]});
    for (node, fencing) in [(ON_A_TIMER, None), (FENCED, Some(fencing))] {
        let selector = json!({"matchLabels": {"kubernetes.io/hostname": node}});
        let mut spec = json!({"nodeSelector": selector, "gracePeriod": "3s", "release": {"stableFor": "2s"}});
        fencing.into_iter().for_each(|fencing| spec["fencing"] = fencing);
        lab.apply_policy(node, spec).await?;
    }
    // The second driver gives `preflight` a note.
    let databases = [(ON_A_TIMER, DRIVER), (FENCED, UNLISTED_DRIVER)].map(|(node, driver)| {
        Workload::stateful_set(node, 1)
            .with_driver(driver)
            .pod_spec(json!({"terminationGracePeriodSeconds": 1}))
    });
    for database in &databases {
        lab.deploy(database.name(), &[database]).await?;
    }
    Ok(databases)
}

async fn its_values_and_objects_are_accepted(lab: &Lab, release: &str) -> Result<()> {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/node-recovery");
    let values = format!("{release}/values.yaml");
    let upgrade = [
        "upgrade",
        chart::RELEASE,
        chart,
        "--namespace",
        chart::NAMESPACE,
        "--dry-run=server",
        "--values",
        &values,
    ];
    lab.control_plane.helm(&upgrade).await?;
    let keys_of = |file: &str| anyhow::Ok(keys(&serde_saphyr::from_str(&fs::read_to_string(file)?)?, ""));
    let lost =
        Vec::from_iter(keys_of(&values)?.difference(&keys_of(&format!("{chart}/values.yaml"))?).cloned());
    ensure!(lost.is_empty(), "the chart has lost these values: {lost:?}");

    let [policies, records] = [fixtures::read(release, "policies")?, fixtures::read(release, "records")?];
    for mut object in fixtures::items(&policies).iter().chain(fixtures::items(&records)).cloned() {
        object["metadata"] =
            json!({"name": format!("again-{}", lab::reports::text(&object["metadata"]["name"]))});
        let stored = lab.cluster.apply(object.clone()).await?;
        let part = if object["kind"] == "NodeRecovery" { "status" } else { "spec" };
        let lost = Vec::from_iter(keys(&object[part], "").difference(&keys(&stored.data[part], "")).cloned());
        ensure!(lost.is_empty(), "the CRD prunes {lost:?}");
    }
    Ok(())
}

/// Each metric's name, with its type and its labels. One with no series has only its type.
async fn metrics(operator: &Operator) -> Result<Value> {
    let mut metrics = json!({});
    for line in operator.metrics().await?.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            metrics[name][kind] = json!(true);
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            for (label, _) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                metrics[name][label] = json!(true);
            }
        }
    }
    Ok(metrics)
}
