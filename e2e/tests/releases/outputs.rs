//! The JSON of the commands, the metrics and the stored objects, against what the first release gave.
//!
//! To capture a release, run this with `NODE_RECOVERY_BIN` set to it and `CAPTURE` to a folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use lab::power::{Devices, Fault};
use lab::wait::until;
use lab::{Lab, Operator, Setup, chart};
use serde_json::{Value, json};

use crate::{FENCED, ON_A_TIMER, prepare};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released/0.1.0");

pub async fn still_have_their_keys() -> Result<()> {
    let lab = Lab::start(Setup::workers(2)).await?;
    let devices = Devices::start(&lab).await?;
    let operator = lab.start_operator().await?;
    let databases = prepare(&lab, &devices).await?;
    let command = async |line: &str| lab.run(&format!("{line} -o json")).await?.json();
    let stored = async |kind: &str| {
        let listed = lab.control_plane.kubectl(&["get", kind, "-o", "json"]).await?;
        anyhow::Ok(serde_json::from_str::<Value>(&listed)?["items"].take())
    };
    let fenced_node = || {
        json!(
            lab.view
                .node(FENCED)
                .map(|node| json!({"metadata": without_managers(&node.metadata), "spec": node.spec}))
        )
    };

    check("preflight", command("preflight").await?)?;
    check("validate", command(&format!("validate {FIXTURES}/risky-policy.yaml")).await?)?;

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
    the_first_releases_values_and_objects_are_accepted(&lab).await?;
    lab.finish()
}

async fn the_first_releases_values_and_objects_are_accepted(lab: &Lab) -> Result<()> {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/node-recovery");
    let values = format!("{FIXTURES}/values.yaml");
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

    for mut object in ["policies", "records"]
        .into_iter()
        .map(fixture)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flat_map(items)
    {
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

fn check(name: &str, output: Value) -> Result<()> {
    if let Some(folder) = env::var_os("CAPTURE") {
        return Ok(fs::write(
            Path::new(&folder).join(format!("{name}.json")),
            format!("{output:#}\n").replace(FIXTURES, "."),
        )?);
    }
    let lost = Vec::from_iter(keys(&fixture(name)?, "").difference(&keys(&output, "")).cloned());
    let lost = Vec::from_iter(lost.iter().filter(|key| !key.contains(".labels.lab.test/")));
    ensure!(lost.is_empty(), "{name} has lost {lost:?}: {output:#}");
    Ok(())
}

fn fixture(name: &str) -> Result<Value> {
    let text = fs::read_to_string(format!("{FIXTURES}/{name}.json")).context(name.to_owned())?;
    Ok(serde_json::from_str(&text)?)
}

fn items(list: Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

fn without_managers(metadata: &kube::api::ObjectMeta) -> kube::api::ObjectMeta {
    kube::api::ObjectMeta { managed_fields: None, ..metadata.clone() }
}

/// The path of every value, with its type.
fn keys(value: &Value, path: &str) -> BTreeSet<String> {
    let kind = match value {
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().flat_map(|(name, field)| keys(field, &format!("{path}.{name}"))).collect();
        }
        Value::Array(items) => {
            return items
                .iter()
                .flat_map(|item| keys(item, &format!("{path}[]")))
                .chain([path.to_owned()])
                .collect();
        }
        Value::Object(_) | Value::Null => return [path.to_owned()].into(),
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    [path.to_owned(), format!("{path}: {kind}")].into()
}
