//! An outage in which the operator has stored every kind of object and annotation that it has.

use anyhow::Result;
use kube::ResourceExt;
use lab::agents::LOOPBACK;
use lab::operator::Launch;
use lab::power::{Devices, Fault};
use lab::proxy::{self, ALWAYS, Proxy};
use lab::wait::until;
use lab::{Agents, Lab, Setup, Workload};
use serde_json::{Value, json};

use crate::fixtures::{LATEST, check_against, stored, without_managers};

/// It is tainted on the timer, and still has its pod.
pub const ON_A_TIMER: &str = "worker-1";
/// Its BMC has said On, and has been asked to power it off.
pub const FENCED: &str = "worker-2";
/// Its methods are distrusted. It is tainted on a person's word, and still has its pod.
pub const CONFIRMED: &str = "worker-3";
pub const NODES: [&str; 3] = [ON_A_TIMER, FENCED, CONFIRMED];

#[tokio::test]
async fn every_stored_object_still_has_its_keys() -> Result<()> {
    let lab = Lab::start(Setup::workers(NODES.len())).await?;
    let (devices, proxy) = (Devices::start(&lab).await?, Proxy::start(&lab.control_plane).await?);
    let _agents = Agents::start_on(&lab, &lab.machines()[NODES.len()..], LOOPBACK).await?;
    let _operator = lab
        .start_operator_with(Launch { flags: &["--agents"], server: Some(proxy.url()), ..Launch::default() })
        .await?;
    deploy_databases(&lab).await?;
    devices.inject(CONFIRMED, Fault::SaysOff);
    apply_policies(&lab, &devices).await?;
    let annotation = |node: &str, key: &str| {
        lab.view.node(node).and_then(|it| it.annotations().get(&format!("noderecovery.dev/{key}")).cloned())
    };
    until("both methods are distrusted", || {
        annotation(CONFIRMED, "distrusted").is_some_and(|it| it.contains(','))
    })
    .await?;
    lab.until_arming("spare-1", "Armed").await?;

    proxy.inject(proxy::Fault::Fail, ALWAYS, |call| call.deletes_pod("worker"));
    devices.inject(FENCED, Fault::StaysOn);
    lab.machine(ON_A_TIMER)?.power_off();
    lab.machine(FENCED)?.disconnect();
    lab.machine(CONFIRMED)?.power_off();
    lab.until_reason(CONFIRMED, "Held", "NoProof").await?;
    lab.run(&format!("confirm {CONFIRMED} --yes --reason unplugged")).await?.shows(0, &["Confirmed."]);
    for node in [ON_A_TIMER, CONFIRMED] {
        lab.until_pod_fate(node, &format!("{node}-0"), "DeleteFailed").await?;
    }
    lab.until_reason(FENCED, "Fencing", "PoweringOff").await?;
    until("the power-off and the answer of On are stored", || {
        ["fenced", "seen-on"].iter().all(|key| annotation(FENCED, key).is_some())
    })
    .await?;

    let nodes = NODES.map(|name| {
        let node = lab.view.node(name);
        node.map(|node| json!({"metadata": without_managers(&node.metadata), "spec": node.spec}))
    });
    let outage = json!({
        "nodes": nodes,
        "policies": stored(&lab, "noderecoverypolicies").await?,
        "records": stored(&lab, "noderecoveries").await?,
        "watchdogs": stored(&lab, "nodewatchdogs").await?,
    });
    check_against(&[LATEST], "outage", outage)?;
    lab.finish()
}

/// One for each of the [`NODES`], with its name.
pub async fn deploy_databases(lab: &Lab) -> Result<[Workload; 3]> {
    let databases = NODES
        .map(|node| Workload::stateful_set(node, 1).pod_spec(json!({"terminationGracePeriodSeconds": 1})));
    for database in &databases {
        lab.deploy(database.name(), &[database]).await?;
    }
    Ok(databases)
}

async fn apply_policies(lab: &Lab, devices: &Devices) -> Result<()> {
    let mut powers_on = devices.redfish();
    powers_on["redfish"]["powerOnAfter"] = json!(true);
    let watchdog = json!({"watchdog": {"isolationTimeout": "10s"}});
    for (node, fencing) in [
        (ON_A_TIMER, Value::Null),
        (FENCED, json!({"probeAfter": "2s", "fallbackAfter": "1h", "methods": [powers_on]})),
        (CONFIRMED, json!({"probeAfter": "2s", "methods": [devices.redfish(), devices.http()]})),
        ("spare-1", json!({"methods": [watchdog]})),
    ] {
        let selector = json!({"matchLabels": {"kubernetes.io/hostname": node}});
        let mut spec = json!({"nodeSelector": selector, "gracePeriod": "3s", "release": {"stableFor": "2s"}});
        if !fencing.is_null() {
            spec["fencing"] = fencing;
        }
        lab.apply_policy(node, spec).await?;
    }
    Ok(())
}
