//! Connections to the API server that are reset, or die without being closed.
//!
//! Leader election is off, because losing the Lease would stop the operator and hide what is tested.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::operator::Launch;
use lab::proxy::Call;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Operator, Proxy, Setup, Workload};
use serde_json::json;
use tokio::time::sleep;

use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";
/// This ends before the operator can notice that its connections are dead.
const GRACE_PERIOD: Duration = Duration::from_secs(15);

#[tokio::test]
async fn a_node_that_returns_behind_a_dead_watch_is_left_alone() -> Result<()> {
    let (lab, proxy, mut operator, _) = an_outage_in_its_grace_period().await?;
    proxy.silence_open_connections();
    let silenced = Instant::now();
    lab.machine(NODE)?.reconnect();

    // New connections work, so the operator may be unready too briefly for a probe to see it.
    let lists_anew =
        |call: &Call| call.arrived > silenced && call.resource == "nodes" && call.name.is_empty();
    poll("the operator notices", async || {
        Ok((!proxy.calls(lists_anew).is_empty() || operator.probe("/readyz").await? == 503).then_some(()))
    })
    .await?;

    until("the operator sees the node back", || lab.view.policy("default").node(NODE).is_null()).await?;
    operator.until_ready().await?;
    eprintln!("the operator saw the node again after {:.1?}", silenced.elapsed());
    let interventions = lab.control_plane.audit().interventions()?;
    assert!(interventions.is_empty(), "{interventions:#?}");
    lab.finish()
}

#[tokio::test]
async fn a_silent_api_server_fails_readiness_but_not_liveness_and_restarts_the_grace_period() -> Result<()> {
    let (lab, proxy, operator, db) = an_outage_in_its_grace_period().await?;
    proxy.silence_all_connections();
    let silenced = Instant::now();
    poll("the operator is unready", async || {
        assert_eq!(operator.probe("/healthz").await?, 200);
        Ok((operator.probe("/readyz").await? == 503).then_some(()))
    })
    .await?;
    eprintln!("noticed after {:.1?}", silenced.elapsed());
    throughout(A_WHILE, "the node is untouched", || lab.is_unmarked(NODE)).await?;
    assert_eq!([operator.probe("/healthz").await?, operator.probe("/readyz").await?], [200, 503]);

    let restored = Instant::now();
    proxy.serve_new_connections();
    lab.until_moved(&[&db]).await?;
    let first_read = proxy.calls(|call| call.arrived > restored && call.resource == "nodes")[0].arrived;
    let waited = proxy.calls(|call| call.patches_node(NODE))[0].arrived.duration_since(first_read);
    assert!(waited >= GRACE_PERIOD, "acted {waited:?} after it could see again");
    assert_eq!(operator.probe("/readyz").await?, 200);
    lab.finish()
}

#[tokio::test]
async fn a_node_is_recovered_though_no_grace_period_passes_without_a_reset_connection() -> Result<()> {
    let (lab, proxy, operator, db) = an_outage_in_its_grace_period().await?;
    let mut resets = 0;
    let keep_resetting = async {
        for resource in ["nodes", "leases", "noderecoverypolicies"].into_iter().cycle() {
            proxy.reset_watch_of(resource);
            resets += 1;
            sleep(Duration::from_secs(10)).await;
        }
    };
    tokio::select! {
        () = keep_resetting => {}
        tainted = until("the node is tainted", || !lab.is_unmarked(NODE)) => tainted?,
    }
    assert!(resets >= 2, "one must come at the start of the grace period, and one within it");
    let counted = format!(r#"api_errors_total{{call="Watch"}} {resets}"#);
    poll("every reset is noticed", async || Ok(operator.metrics().await?.contains(&counted).then_some(())))
        .await?;
    lab.until_moved(&[&db]).await?;
    lab.finish()
}

async fn an_outage_in_its_grace_period() -> Result<(Lab, Proxy, Operator, Workload)> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let proxy = Proxy::start(&lab.control_plane).await?;
    let launch = Launch { flags: &["--leader-elect=false"], server: Some(proxy.url()), ..Launch::default() };
    let operator = lab.start_operator_with(launch).await?;
    lab.apply_policy("default", quick_policy(json!({"gracePeriod": format!("{GRACE_PERIOD:?}")}))).await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(NODE, &[&db]).await?;
    lab.machine(NODE)?.disconnect();
    until("the grace period runs", || lab.view.policy("default").node(NODE)["until"].is_string()).await?;
    Ok((lab, proxy, operator, db))
}
