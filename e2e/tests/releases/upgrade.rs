//! Recoveries that the latest release began, restored from what it stored, and finished by this build.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use lab::cluster::policy_manifest;
use lab::objects::CHECKPOINT;
use lab::power::Devices;
use lab::reports::text;
use lab::wait::until;
use lab::{Lab, Setup};
use serde_json::{Value, json};

use crate::fixtures::{self, LATEST, items};
use crate::outage::{CONFIRMED, FENCED, NODES, ON_A_TIMER, deploy_databases};

const SEAL: &str = "noderecovery.node-restriction.kubernetes.io/seal";

#[tokio::test]
async fn a_recovery_that_the_latest_release_began_is_finished() -> Result<()> {
    let lab = Lab::start(Setup::workers(NODES.len())).await?;
    let devices = Devices::start(&lab).await?;
    let databases = deploy_databases(&lab).await?;
    lab.machine(ON_A_TIMER)?.power_off();
    lab.machine(FENCED)?.disconnect();
    lab.machine(CONFIRMED)?.power_off();
    let is_unreachable = |node: &str| {
        let taints = lab.view.node(node).and_then(|it| it.spec.clone()?.taints).unwrap_or_default();
        taints.iter().any(|taint| taint.key == "node.kubernetes.io/unreachable")
    };
    until("the nodes are unreachable", || NODES.into_iter().all(is_unreachable)).await?;
    let outage = fixtures::read(LATEST, "outage")?;
    for node in NODES {
        restore(&lab, &devices, &outage, node).await?;
    }

    let _operator = lab.start_operator().await?;
    lab.until_moved(&databases.each_ref()).await?;
    let fenced = lab.machine(FENCED)?;
    until("the machine is switched on again", || devices.power_offs(FENCED) > 0 && fenced.is_powered())
        .await?;
    fenced.reconnect();
    lab.machine(ON_A_TIMER)?.power_on();
    lab.machine(CONFIRMED)?.power_on();

    for (node, evidence) in [(ON_A_TIMER, "Assumed"), (FENCED, "Redfish"), (CONFIRMED, "Confirmed")] {
        let record = lab.until_released(node).await?;
        assert_eq!(record.name, stored_record(&outage, node)?["metadata"]["name"], "it began a new record");
        assert_eq!(record.status["evidence"], evidence, "{record}");
        assert_eq!(record.pod(&format!("{node}-0"))["fate"], "ForceDeleted", "{record}");
    }
    assert_eq!(lab.view.records().len(), NODES.len());
    lab.finish()
}

#[tokio::test]
async fn every_example_policy_of_the_latest_release_still_applies() -> Result<()> {
    let lab = Lab::start(Setup { workers: 0, spares: 0, ..Setup::workers(0) }).await?;
    let _operator = lab.start_operator().await?;
    let examples = format!("{LATEST}/examples");
    assert_eq!(lab.run(&format!("validate {examples}")).await?.code, Some(0));
    lab.control_plane.kubectl(&["apply", "--validate=strict", "--filename", &examples]).await?;
    let count = std::fs::read_dir(examples)?.count();
    until("every policy is Ready", || {
        lab.view.policies().iter().filter(|it| it.is("Ready")).count() == count
    })
    .await?;
    lab.finish()
}

/// Stores the node's policy, annotations, taint and record again, as if they had been about this cluster.
async fn restore(lab: &Lab, devices: &Devices, outage: &Value, name: &str) -> Result<()> {
    let named = |kind: &str| items(&outage[kind]).iter().find(|it| it["metadata"]["name"] == name);
    let (node, policy) = named("nodes").zip(named("policies")).context("the fixture lacks the node")?;
    let mut spec = policy["spec"].clone();
    for method in spec.pointer_mut("/fencing/methods").and_then(Value::as_array_mut).into_iter().flatten() {
        let (key, present) = if method["http"].is_object() {
            ("http", devices.http())
        } else {
            ("redfish", devices.redfish())
        };
        method[key]["url"] = present[key]["url"].clone();
    }
    let policy_uid = lab.cluster.apply(policy_manifest(name, spec)).await?.uid();

    let checkpoint: Value = serde_json::from_str(text(&node["metadata"]["annotations"][CHECKPOINT]))?;
    let mut record = stored_record(outage, name)?.clone();
    record["metadata"] = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    let lease = Api::<Lease>::namespaced(lab.cluster.client(), "kube-node-lease").get(name).await?;
    let pod = lab.view.pod(&format!("{name}-0")).context("the database is gone")?;
    let attachment = lab.view.attachment(&format!("disk-{name}-0"), name).context("its disk is detached")?;
    let stored_pod = &record["status"]["pods"][0];
    let identities = [
        (&checkpoint["node"], lab.view.node(name).and_then(|it| it.uid())),
        (&checkpoint["policyUid"], policy_uid),
        (&checkpoint["bootId"], Some(lab.machine(name)?.boot_id())),
        (&checkpoint["renewTime"], lease.spec.and_then(|it| it.renew_time).map(|it| it.0.to_string())),
        (&checkpoint["volumes"][0]["attachment"], attachment.uid()),
        (&stored_pod["uid"], pod.uid()),
        (&stored_pod["following"]["ownerUID"], pod.owner_references().first().map(|it| it.uid.clone())),
    ];
    let identities =
        BTreeMap::from_iter(identities.iter().filter_map(|(old, new)| old.as_str().zip(new.as_ref())));
    let translate = |stored: &Value| {
        let json = identities.iter().fold(stored.to_string(), |json, (old, new)| json.replace(old, new));
        serde_json::from_str::<Value>(&json)
    };

    let annotations = translate(&node["metadata"]["annotations"])?;
    let digest = ring::digest::digest(&ring::digest::SHA256, text(&annotations[CHECKPOINT]).as_bytes());
    let seal = String::from_iter(digest.as_ref()[..24].iter().map(|byte| format!("{byte:02x}")));
    lab.cluster
        .patch_node(name, json!({"metadata": {"annotations": annotations, "labels": {SEAL: seal}}}))
        .await?;
    for taint in items(&checkpoint["taints"]) {
        lab.cluster.taint(name, taint.clone()).await?;
    }
    lab.cluster.apply(translate(&record)?).await.map(drop)
}

fn stored_record<'a>(outage: &'a Value, node: &str) -> Result<&'a Value> {
    let found = items(&outage["records"]).iter().find(|record| record["spec"]["nodeName"] == node);
    found.context("the fixture lacks the record")
}
