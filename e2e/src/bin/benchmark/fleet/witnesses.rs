//! What thousands of armed nodes cost the operator, and each of their witnesses.
//!
//! The benchmark writes the agents' statuses, and nothing answers at their addresses. So the operator also
//! holds an error for every node, and checks them as often as it ever does.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use lab::agents::LOOPBACK;
use lab::reports::text;
use lab::wait::poll;
use lab::{Port, chart};
use serde_json::{Value, json};
use tokio::time::{Duration, sleep};

use super::cluster::{Fleet, each};
use super::heartbeat::Heartbeat;
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

const KEY_ID: &str = "0123456789abcdef";
const ZONES: usize = 3;

pub async fn measure(has_gates: bool) -> Result<Vec<Row>> {
    let mut fleet = Fleet::start().await?;
    chart::enable_agents(&fleet.plane, json!({})).await?;
    fleet.flags = &["--agents"];
    let unused = Port::reserve()?;
    let address = SocketAddr::new(LOOPBACK, unused.address().port());

    fleet.grow_to(500, 0).await?;
    let (_, small_load) = arm_all(&fleet, address, has_gates).await?;
    fleet.grow_to(5_000, 0).await?;
    let (peak_mib, load) = arm_all(&fleet, address, has_gates).await?;
    let rows =
        Rows::of(if has_gates { "5,000 nodes with a gate each" } else { "5,000 nodes with a watchdog each" })
            .with("Peak memory", Unit::Mebibytes, Sample::of(&[peak_mib], |it| *it), Against::Limit(60.0))
            .with(
                "Nodes that the busiest witness has",
                Unit::Count,
                Sample::count(load),
                Against::beside("500 nodes", Sample::count(small_load)),
            )
            .with("The same", Unit::Count, Sample::count(load), Against::Limit(10.0));
    Ok(Vec::from_iter(rows))
}

/// Returns the operator's peak of memory, and the load of the busiest witness.
async fn arm_all(fleet: &Fleet, address: SocketAddr, has_gates: bool) -> Result<(f64, usize)> {
    each(0..fleet.machines.len(), async |index| {
        let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": format!("zone-{}", index % ZONES)}}});
        fleet.cluster.patch_node(fleet.machines[index].name(), zone).await
    })
    .await?;
    let heartbeat = Heartbeat::of(fleet, &fleet.machines);
    let armed = heartbeat.during(async {
        let method = if has_gates { "gate" } else { "watchdog" };
        let mut operator =
            fleet.start_operator(json!({"fencing": {"methods": [{method: {}}]}}), None).await?;
        let made = until_all(fleet, "every node has a NodeWatchdog", |_| true).await?;
        write_statuses(fleet, &made, |_| json!({"reason": "Starting", "address": address, "keyID": KEY_ID}))
            .await?;
        let assigned =
            until_all(fleet, "every node has five witnesses", |spec| spec["witnesses"][4].is_object())
                .await?;
        write_statuses(fleet, &assigned, |spec| armed_status(spec, address)).await?;
        // Two turns of the operator's watches.
        sleep(Duration::from_secs(40)).await;
        let peak_mib = operator.usage()?.peak_mib;
        operator.terminate().await?;
        Ok((peak_mib, until_all(fleet, "they are listed", |_| true).await?))
    });
    let (peak_mib, objects) = armed.await?;
    let mut loads = BTreeMap::<_, usize>::new();
    for witness in objects.iter().filter_map(|it| it.data["spec"]["witnesses"].as_array()).flatten() {
        *loads.entry(text(&witness["node"])).or_default() += 1;
    }
    Ok((peak_mib, loads.into_values().max().context("there are no witnesses")?))
}

fn armed_status(spec: &Value, address: SocketAddr) -> Value {
    let stopped =
        ["TCP from port 5432", "TCP to 10.0.0.5:3300", "TCP to 10.0.0.6:6800", "UDP to 10.0.0.7:4789"];
    json!({
        "gate": spec["gate"].is_object().then(|| json!({"closures": 2, "longestClosure": "4s", "stopped": stopped})),
        "armed": true, "reason": "Armed", "message": "The node resets itself if it is cut off.",
        "address": address, "keyID": KEY_ID, "driver": "iTCO_wdt",
        "deviceTimeout": "5s", "shutdownTimeout": "2m",
        "permitDuration": "25s", "witnesses": spec["witnesses"], "writes": 3,
    })
}

async fn write_statuses(
    fleet: &Fleet,
    objects: &[DynamicObject],
    status: impl Fn(&Value) -> Value,
) -> Result<()> {
    let (api, boots) = (
        fleet.cluster.watchdogs(),
        BTreeMap::from_iter(fleet.machines.iter().map(|it| (it.name(), it.system_uuid()))),
    );
    each(0..objects.len(), async |index| {
        let (name, mut status) = (objects[index].name_any(), status(&objects[index].data["spec"]));
        status["bootID"] = json!(boots[&*name]);
        api.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
        Ok(())
    })
    .await
}

async fn until_all(fleet: &Fleet, what: &str, test: impl Fn(&Value) -> bool) -> Result<Vec<DynamicObject>> {
    poll(what, async || {
        // Listing them all is costly, and would slow the operator's writes.
        sleep(Duration::from_secs(5)).await;
        let objects = fleet.cluster.watchdogs().list(&Default::default()).await?.items;
        Ok(Some(objects)
            .filter(|all| all.len() == fleet.machines.len() && all.iter().all(|it| test(&it.data["spec"]))))
    })
    .await
}
