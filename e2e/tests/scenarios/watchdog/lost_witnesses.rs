//! Witnesses that restart, fail or do not answer, mostly while the API server is away too.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Port, Setup};
use serde_json::json;

use super::{LONG_ENOUGH_TO_RESET, armed, nothing_resets_for, until_fencing_ready_says, until_proven};

/// The isolation timeout, less the second or so that the docs allow.
const EARLIEST_RESET: Duration = Duration::from_millis(8700);

#[tokio::test]
async fn agents_restart_with_no_api_server_and_a_second_loss_soon_after_the_first_is_proven() -> Result<()> {
    let mut lab = Lab::start(Setup::workers(1)).await?;
    let (agents, _operator) = armed(&lab).await?;
    lab.control_plane.power_off();
    for node in ["worker-1", "spare-1"] {
        agents.on(node)?.hold_starts(true);
        agents.on(node)?.kill();
        nothing_resets_for(&lab, Duration::from_secs(1)).await?;
        agents.on(node)?.hold_starts(false);
        nothing_resets_for(&lab, LONG_ENOUGH_TO_RESET).await?;
    }
    lab.control_plane.power_cycle().await?;

    let cut_off_at = Instant::now();
    agents.on("worker-1")?.isolate(true)?;
    until("the node that is cut off is reset", || !lab.reset_nodes().is_empty()).await?;
    assert!(cut_off_at.elapsed() >= EARLIEST_RESET, "{:?}", cut_off_at.elapsed());
    until_proven(&lab, "worker-1").await?;
    throughout(Duration::from_secs(5), "no other node is reset", || lab.reset_nodes() == ["worker-1"])
        .await?;
    lab.machine("spare-1")?.power_off();
    until_proven(&lab, "spare-1").await?;
    assert_eq!(lab.reset_nodes(), ["worker-1"]);
    // An API server that has just started refuses requests until it has read its roles.
    lab.close();
    Ok(())
}

#[tokio::test]
async fn the_loss_of_a_zone_and_the_api_server_resets_no_survivor_and_the_zone_is_recovered() -> Result<()> {
    let mut lab = Lab::start(Setup { spares: 6, ..Setup::workers(3) }).await?;
    for (index, machine) in lab.machines().iter().enumerate() {
        let labels = json!({"topology.kubernetes.io/zone": format!("zone-{}", index / 3)});
        lab.cluster.patch_node(machine.name(), json!({"metadata": {"labels": labels}})).await?;
    }
    let (_agents, _operator) = armed(&lab).await?;
    let zone = lab.machines()[..3].to_vec();
    zone.iter().for_each(|machine| machine.power_off());
    lab.control_plane.power_off();
    nothing_resets_for(&lab, Duration::from_secs(30)).await?;
    lab.control_plane.power_cycle().await?;
    for machine in zone {
        until_proven(&lab, machine.name()).await?;
    }
    assert_eq!(lab.reset_nodes(), [""; 0]);
    lab.close();
    Ok(())
}

#[tokio::test]
async fn a_deaf_witness_is_dropped_and_named_and_so_is_a_webhook_that_fails_closed() -> Result<()> {
    const DEAF: &str = "spare-1";
    let mut lab = Lab::start(Setup { spares: 1, ..Setup::workers(3) }).await?;
    let (agents, _operator) = armed(&lab).await?;
    a_webhook_is_named(&lab).await?;

    agents.on(DEAF)?.drop_udp(true)?;
    until_fencing_ready_says(&lab, &format!("The witness {DEAF} does not answer worker-1 and 2 more"))
        .await?;
    for node in ["worker-1", "worker-2", "worker-3"] {
        poll("the deaf witness is out of use", async || {
            let status = lab.until_arming(node, "Armed").await?.status;
            Ok((!status["witnesses"].to_string().contains(DEAF)).then_some(()))
        })
        .await?;
    }
    until("its own device is stopped", || lab.watchdog(DEAF).is_ok_and(|it| !it.is_running())).await?;

    lab.machine("worker-1")?.power_off();
    lab.control_plane.power_off();
    nothing_resets_for(&lab, LONG_ENOUGH_TO_RESET).await?;
    lab.close();
    Ok(())
}

async fn a_webhook_is_named(lab: &Lab) -> Result<()> {
    let nobody_listens = Port::reserve()?;
    let webhook = json!({
        "name": "policy.example.com",
        "rules": [{"apiGroups": ["noderecovery.dev"], "apiVersions": ["*"], "operations": ["*"], "resources": ["nodewatchdogs/*"]}],
        "clientConfig": {"url": format!("https://{}", nobody_listens.address())},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let manifest =
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "policy"}, "webhooks": [webhook]});
    lab.cluster.apply(manifest).await?;
    until_fencing_ready_says(lab, "The admission webhook policy.example.com fails closed").await?;
    lab.control_plane.kubectl(&["delete", kind, "policy"]).await.map(drop)
}
