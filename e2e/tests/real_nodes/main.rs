//! The shipped image and chart on real kubelets. These need root: see `docs/architecture.md`.

mod armed_nodes;
mod binaries;
mod ceph;
mod gate;
mod ipv6;
mod kernel_driver;
mod manual;
mod partitions;
mod power_cuts;
mod requests;
mod shipping;

use std::time::Duration;

use anyhow::Result;
use lab::real::{RealLab, RedfishBmc, SPARE, writer};
use lab::wait::until;
use lab::{Lab, Workload};
use serde_json::{Value, json};

fn quick_policy() -> Value {
    json!({"gracePeriod": "3s", "release": {"stableFor": "3s"}})
}

/// The real nodes' driver does not fence, so only this policy moves their volumes with no proof.
fn timer_policy() -> Value {
    let mut policy = quick_policy();
    policy["withoutProof"] = json!("Always");
    policy
}

/// Helm's flags for agents that use the lab's watchdog devices. The operator's namespace stays restricted.
const WITH_AGENTS: [&str; 2] = [
    "--set",
    "agent.enabled=true,agent.namespace=kube-system,agent.device=/var/lib/watchdog/device,agent.shutdownTimeout=10s",
];
const ISOLATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The policy with the watchdog as its fence method.
fn with_watchdog(mut policy: Value) -> Value {
    policy["fencing"] =
        json!({"methods": [{"watchdog": {"isolationTimeout": format!("{ISOLATION_TIMEOUT:?}")}}]});
    policy
}

async fn arm(lab: &Lab, policy: Value) -> Result<()> {
    lab.apply_policy("default", with_watchdog(policy)).await?;
    lab.until_all_are_armed().await?;
    until("the witnesses are known to answer", || lab.view.policy("default").is("FencingReady")).await
}

/// Applies the policy with a Redfish BMC as its fence method.
async fn fence_with_bmc(lab: &RealLab, policy: Value) -> Result<RedfishBmc> {
    let bmc = RedfishBmc::start(lab).await?;
    fence_with(lab, policy, bmc.method()).await?;
    Ok(bmc)
}

async fn fence_with(lab: &RealLab, mut policy: Value, method: Value) -> Result<()> {
    policy["fencing"] = json!({"methods": [method]});
    lab.apply_policy("default", policy).await?;
    until("the method is known to work", || lab.view.policy("default").is("FencingReady")).await
}

/// Starts `db`, and waits until each of its pods has written to its volume.
async fn write_on(lab: &RealLab, node: &str, db: &Workload) -> Result<()> {
    lab.deploy(node, &[db]).await?;
    for pod in pods(db) {
        lab.ledger(&pod).until_written_by(node).await?;
    }
    Ok(())
}

async fn database_on(lab: &RealLab, node: &str) -> Result<Workload> {
    let db = writer("db", 2);
    write_on(lab, node, &db).await?;
    Ok(db)
}

/// Waits until the spare writes to every volume, and checks that it never shared one.
async fn until_handed_over(lab: &RealLab, node: &str, db: &Workload) -> Result<()> {
    lab.until_moved(&[db]).await?;
    for pod in pods(db) {
        let ledger = lab.ledger(&pod);
        ledger.until_written_by(SPARE).await?;
        println!("{pod} was down for {:.1?}", ledger.handover(node, SPARE)?);
    }
    Ok(())
}

fn pods(workload: &Workload) -> impl Iterator<Item = String> {
    (0..workload.replicas()).map(|ordinal| format!("{}-{ordinal}", workload.name()))
}
