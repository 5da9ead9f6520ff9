//! The metrics, and the chart's alerts and dashboard, against a real Prometheus.

mod alerts;

use anyhow::{Context, Result, ensure};
use lab::operator::{Launch, Operator};
use lab::power::Devices;
use lab::prometheus::Prometheus;
use lab::proxy::Fault;
use lab::reports::text;
use lab::sandbox::Sandbox;
use lab::wait::poll;
use lab::{Lab, Proxy, Setup, Workload, cases, programs};
use serde_json::{Value, json};

use crate::{quick_policy, quick_policy_for};

const FENCED: &str = "worker-1";
const CUT_OFF: &str = "worker-2";
/// This node goes down only to cause a storm.
const BYSTANDER: &str = "worker-3";

const LEFT_OFF: &str = "worker-4";

/// Other scenarios check these alerts: one needs agents, and the other a controller manager that has stopped.
pub const GATE_CLOSED: &str = "NodeRecoveryGateClosed";
pub const NODE_OVERLOOKED: &str = "NodeRecoveryNodeOverlooked";

const RELEASES: &str = r#"sum(node_recovery_recoveries_total{outcome="Released"})"#;
const OUT_OF_SERVICE_PHASES: &str =
    r#"sum(node_recovery_phase_duration_seconds_count{phase="OutOfService"})"#;
const FORCE_DELETES: &str = r#"sum(node_recovery_pod_actions_total{action="ForceDelete"})"#;
const WRITE_ERRORS: &str = r#"sum(node_recovery_api_errors_total{call="Write"})"#;
const REPLICAS_THAT_PROBED_OFF: &str =
    r#"count(node_recovery_fence_calls_total{method="Http", action="Probe", result="Off"} > 0)"#;
const NOT_REBOOTED: &str = r#"sum(node_recovery_warnings_total{reason="NotRebooted"})"#;
const ATTACHED_TWICE: &str = r#"sum(node_recovery_warnings_total{reason="AttachedTwice"})"#;
const COUNTERS: [&str; 7] = [
    RELEASES,
    OUT_OF_SERVICE_PHASES,
    FORCE_DELETES,
    WRITE_ERRORS,
    REPLICAS_THAT_PROBED_OFF,
    NOT_REBOOTED,
    ATTACHED_TWICE,
];

/// What one case adds to the [`COUNTERS`]. No metric names a node, so only the totals can be checked.
type Counts = Vec<(&'static str, u32)>;

#[tokio::test]
async fn every_dashboard_and_alert_query_finds_what_prometheus_scraped_from_a_recovery() -> Result<()> {
    let lab = Lab::start(Setup::workers(4)).await?;
    let sandbox = &lab.control_plane.sandbox;
    let alerts = alerts(sandbox, "heldSeconds=1,stuckSeconds=1")?;
    let proxy = Proxy::start(&lab.control_plane).await?;
    let leader = lab.start_operator_with(Launch { server: Some(proxy.url()), ..Launch::default() }).await?;
    let devices = Devices::start(&lab).await?;
    let fenced = json!({
        "fencing": {"probeAfter": "2s", "methods": [devices.http()]},
        "volumes": {"deleteAttachmentsAfter": "2s"},
    });
    lab.apply_policy("fenced", quick_policy_for(FENCED, fenced)).await?;
    lab.apply_policy("timer", quick_policy(json!({"limits": {"maxUnhealthy": 1}}))).await?;
    let standby = lab.start_operator().await?;

    let stuck = Workload::stateful_set("stuck", 1);
    let db = Workload::stateful_set("db", 2).pod_spec(json!({"terminationGracePeriodSeconds": 1}));
    let (targets, on_fenced, on_cut_off) = ([leader.address(), standby.address()], [&stuck], [&db]);
    let (prometheus, (), ()) = tokio::try_join!(
        Prometheus::start(sandbox, &targets),
        lab.deploy(FENCED, &on_fenced),
        lab.deploy(CUT_OFF, &on_cut_off),
    )?;
    prometheus.until("sum(node_recovery_governed_nodes) == 9").await?;
    prometheus.until("count(node_recovery_warnings_total == 0) == 14").await?;
    for alert in &alerts {
        let found = prometheus.now(text(&alert["expr"])).await?;
        ensure!(found.is_empty(), "{} finds {found:?} in a healthy cluster", alert["alert"]);
    }

    let counts = cases![
        a_fenced_node_keeps_a_volume(&lab, &prometheus),
        a_node_is_held_and_returns_without_a_reboot(&lab, &prometheus, &proxy, &db),
        a_node_has_no_fence_method(&lab, &prometheus, &devices),
        a_node_has_no_watchdog_agent(&lab, &prometheus),
        a_database_is_unprotected(&lab, &prometheus),
        a_machine_is_left_off_and_its_pod_stays_down(&lab, &prometheus, &devices),
    ]
    .run()
    .await?;
    // These sum over both replicas, so they also show that the standby counts nothing twice.
    prometheus.until("sum(node_recovery_leader) == 1").await?;
    for counter in COUNTERS {
        let added = counts.iter().flatten().flatten().filter(|(query, _)| *query == counter);
        let total: u32 = added.map(|(_, count)| count).sum();
        prometheus.until(&format!("({counter} or vector(0)) == {total}")).await?;
    }
    prometheus.until("sum(node_recovery_nodes) == 0").await?;
    every_metric_is_documented_and_names_no_node_or_pod(&prometheus).await?;

    drop(standby);
    drop(proxy);
    prometheus.until(r#"node_recovery_api_errors_total{call="Watch"} > 0"#).await?;
    prometheus.until("node_recovery_ready == 0").await?;
    if counts.iter().any(Option::is_none) {
        println!("The dashboard and alert queries are not checked: they need the series of every case.");
        return lab.finish();
    }
    let of_alerts = alerts
        .iter()
        .filter(|alert| ![GATE_CLOSED, NODE_OVERLOOKED].contains(&text(&alert["alert"])))
        .map(|alert| text(&alert["expr"]).to_owned());
    for query in of_alerts.chain(dashboard_queries(sandbox)?) {
        poll(&format!("{query} has had a result"), async || Ok(prometheus.ever(&query).await?.pop())).await?;
    }
    lab.finish()
}

/// Returns a series that the alert's query finds.
pub async fn until_alert(lab: &Lab, operator: &Operator, name: &str) -> Result<Value> {
    let sandbox = &lab.control_plane.sandbox;
    let alerts = alerts(sandbox, "heldSeconds=1")?;
    let alert = alerts.iter().find(|it| it["alert"] == name).context("the chart has no such alert")?;
    let prometheus = Prometheus::start(sandbox, &[operator.address()]).await?;
    poll(&format!("{name} finds a series"), async || Ok(prometheus.now(text(&alert["expr"])).await?.pop()))
        .await
}

async fn a_database_is_unprotected(lab: &Lab, prometheus: &Prometheus) -> Result<Counts> {
    let node = "spare-5";
    lab.deploy(node, &[&Workload::stateful_set("exposed", 1).with_driver(lab::stand_ins::LONGHORN)]).await?;
    lab.apply_policy("exposed", quick_policy_for(node, json!({"priority": 2}))).await?;
    prometheus.until(r#"sum(node_recovery_unprotected{policy="exposed"}) == 1"#).await?;
    Ok(Vec::new())
}

async fn a_fenced_node_keeps_a_volume(lab: &Lab, prometheus: &Prometheus) -> Result<Counts> {
    lab.disks.fail_detach("disk-stuck-0", "the array is in maintenance");
    lab.machine(FENCED)?.power_off();
    prometheus.until(r#"sum(node_recovery_warned_nodes{reason="AttachedTwice"}) == 1"#).await?;
    prometheus.until(r#"node_recovery_longest_wait_seconds{reason="DetachFailing"} > 1"#).await?;
    lab.disks.fix_detach("disk-stuck-0");
    lab.until_phase(FENCED, "OutOfService").await?;
    lab.machine(FENCED)?.power_on();
    lab.until_released(FENCED).await?;
    Ok(vec![
        (RELEASES, 1),
        (OUT_OF_SERVICE_PHASES, 1),
        (FORCE_DELETES, 1),
        (REPLICAS_THAT_PROBED_OFF, 1),
        (ATTACHED_TWICE, 1),
    ])
}

async fn a_node_is_held_and_returns_without_a_reboot(
    lab: &Lab,
    prometheus: &Prometheus,
    proxy: &Proxy,
    db: &Workload,
) -> Result<Counts> {
    proxy.inject(Fault::Fail, 2, |call| call.deletes_pod("db"));
    lab.machine(CUT_OFF)?.disconnect();
    lab.machine(BYSTANDER)?.disconnect();
    prometheus.until(r#"sum(node_recovery_storm{policy="timer"}) == 1"#).await?;
    lab.apply_policy("timer", quick_policy_for(CUT_OFF, json!({"suspend": true}))).await?;
    prometheus.until(r#"sum(node_recovery_held_nodes{reason="Suspended"}) == 1"#).await?;
    prometheus.until(r#"node_recovery_longest_wait_seconds{reason="Suspended"} > 1"#).await?;
    lab.apply_policy("timer", quick_policy_for(CUT_OFF, json!({}))).await?;
    lab.until_moved(&[db]).await?;
    lab.until_phase(CUT_OFF, "OutOfService").await?;
    lab.machine(CUT_OFF)?.reconnect();
    lab.until_released(CUT_OFF).await?;
    Ok(vec![
        (RELEASES, 1),
        (OUT_OF_SERVICE_PHASES, 1),
        (FORCE_DELETES, 2),
        (WRITE_ERRORS, 2),
        (NOT_REBOOTED, 1),
    ])
}

async fn a_node_has_no_fence_method(lab: &Lab, prometheus: &Prometheus, devices: &Devices) -> Result<Counts> {
    let mut method = devices.http();
    method["nodeSelector"] = json!({"matchLabels": {"rack": "elsewhere"}});
    lab.apply_policy("bare", quick_policy_for("spare-1", json!({"fencing": {"methods": [method]}}))).await?;
    prometheus.until(r#"sum(node_recovery_fencing_failing_nodes{policy="bare"}) == 1"#).await?;
    Ok(Counts::new())
}

async fn a_node_has_no_watchdog_agent(lab: &Lab, prometheus: &Prometheus) -> Result<Counts> {
    lab.apply_policy(
        "edge",
        quick_policy_for("spare-2", json!({"fencing": {"methods": [{"watchdog": {}}]}})),
    )
    .await?;
    prometheus.until(r#"sum(node_recovery_unarmed_nodes{policy="edge"}) == 1"#).await?;
    Ok(Counts::new())
}

async fn a_machine_is_left_off_and_its_pod_stays_down(
    lab: &Lab,
    prometheus: &Prometheus,
    devices: &Devices,
) -> Result<Counts> {
    // Only its own node has the label that it needs.
    let picky = Workload::stateful_set("picky", 1).pod_spec(json!({"nodeSelector": {"disk": "fast"}}));
    lab.cluster.patch_node(LEFT_OFF, json!({"metadata": {"labels": {"disk": "fast"}}})).await?;
    lab.deploy(LEFT_OFF, &[&picky]).await?;
    let mut redfish = devices.redfish();
    redfish["redfish"]["powerOnAfter"] = json!(false);
    let settings = json!({
        "priority": 1,
        "fencing": {"probeAfter": "2s", "methods": [redfish]},
        "notify": [{"secretName": "missing"}],
    });
    lab.apply_policy("metal", quick_policy_for(LEFT_OFF, settings)).await?;
    lab.machine(LEFT_OFF)?.disconnect();
    let down =
        r#"workload="default/picky-0", reason="Unschedulable", message=~".*match Pod's node affinity.*""#;
    prometheus.until(&format!("node_recovery_workload_down_seconds{{{down}}} > 60")).await?;

    lab.run("pause metal").await?.shows(0, &["Paused"]);
    prometheus.until(r#"sum(node_recovery_paused{policy="metal"}) == 1"#).await?;
    lab.machine(LEFT_OFF)?.power_on();
    lab.machine(LEFT_OFF)?.reconnect();
    prometheus.until(r#"sum(node_recovery_downtime_seconds_count) > sum(node_recovery_downtime_seconds_bucket{le="60.0"})"#).await?;
    Ok(vec![(RELEASES, 1), (OUT_OF_SERVICE_PHASES, 1), (FORCE_DELETES, 1)])
}

async fn every_metric_is_documented_and_names_no_node_or_pod(prometheus: &Prometheus) -> Result<()> {
    let page = include_str!("../../../docs/operations.md");
    let (_, metrics) = page.split_once("\n## Metrics\n").context("the page lists no metrics")?;
    for series in prometheus.ever(r#"{__name__=~"node_recovery_.+", __name__!~".+_(sum|count)"}"#).await? {
        let labels = &series["metric"];
        let name = text(&labels["__name__"]).trim_start_matches("node_recovery_").trim_end_matches("_bucket");
        let is_listed = [format!("`{name}`"), format!("`{name}{{")].iter().any(|it| metrics.contains(it));
        ensure!(is_listed, "{name} is not in docs/operations.md");
        let names_one = ["worker-", "spare-", "db-", "stuck-"].map(|it| labels.to_string().contains(it));
        ensure!(
            !names_one.contains(&true) || name == "workload_down_seconds",
            "{labels} names a node or a pod"
        );
    }
    Ok(())
}

/// Returns the dashboard's queries, with Grafana's variables filled in.
fn dashboard_queries(sandbox: &Sandbox) -> Result<Vec<String>> {
    let config_map = render(sandbox, "metrics.yaml", "metrics.dashboard.enabled=true")?;
    let dashboard: Value = serde_json::from_str(text(&config_map["data"]["node-recovery.json"]))?;
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().context("the dashboard has no panels")? {
        for target in panel["targets"].as_array().context("a panel has no queries")? {
            queries.push(text(&target["expr"]).replace("$__rate_interval", "5s").replace("$__range", "6h"));
        }
    }
    Ok(queries)
}

/// The settings are those under `metrics.prometheusRule`.
fn alerts(sandbox: &Sandbox, settings: &str) -> Result<Vec<Value>> {
    let settings = ["enabled=true"].into_iter().chain(settings.split_terminator(','));
    let values: Vec<_> = settings.map(|setting| format!("metrics.prometheusRule.{setting}")).collect();
    let manifest = render(sandbox, "prometheusrule.yaml", &values.join(","))?;
    manifest["spec"]["groups"][0]["rules"].as_array().cloned().context("there are no rules")
}

fn render(sandbox: &Sandbox, template: &str, values: &str) -> Result<Value> {
    let output = sandbox
        .command(&programs::find_one("helm")?)
        .args(["template", concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/node-recovery")])
        .args(["--show-only", &format!("templates/{template}"), "--set", values])
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_saphyr::from_slice(&output.stdout)?)
}
