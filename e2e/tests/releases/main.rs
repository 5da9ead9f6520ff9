//! What a release offered and stored keeps working, on a real control plane.
//!
//! This is a test program of its own, so that building the first release starves no other cluster.

mod outputs;
mod rollback;

use anyhow::Result;
use lab::power::Devices;
use lab::{Lab, Workload, cases, releases};
use serde_json::json;

/// This is one test so that no cluster runs during the build. Each case starts its own.
#[tokio::test]
async fn the_first_release_is_honoured() -> Result<()> {
    let first_release = releases::first_release().await?;
    cases![
        outputs::still_have_their_keys(),
        rollback::upgrade_then_roll_back(&first_release),
        rollback::roll_back_then_upgrade(&first_release),
    ]
    .run()
    .await
    .map(drop)
}

const ON_A_TIMER: &str = "worker-1";
const FENCED: &str = "worker-2";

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
    let databases = [ON_A_TIMER, FENCED]
        .map(|node| Workload::stateful_set(node, 1).pod_spec(json!({"terminationGracePeriodSeconds": 1})));
    for database in &databases {
        lab.deploy(database.name(), &[database]).await?;
    }
    Ok(databases)
}
