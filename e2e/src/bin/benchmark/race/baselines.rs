//! The baselines that the operator is compared with.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use lab::Lab;
use lab::objects::{NodeExt, OUT_OF_SERVICE};
use lab::sandbox::random_hex;
use serde_json::json;
use tokio::time::{Instant, sleep};

/// How often PodGC runs.
pub const POD_GC_PERIOD: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub enum Baseline {
    /// The NoSchedule taint and all force deletes at once, with no checks.
    Floor,
    /// The NoExecute taint alone, as Kubernetes' documentation has it.
    Upstream,
}

impl Baseline {
    pub async fn recover(self, lab: &Lab, node: &str) -> Result<()> {
        match self {
            Self::Upstream => set_out_of_service(lab, node, Some("NoExecute")).await,
            Self::Floor => {
                set_out_of_service(lab, node, Some("NoSchedule")).await?;
                let api = Api::<Pod>::default_namespaced(lab.cluster.client());
                try_join_all(lab.view.pods_on(node).iter().map(async |pod| {
                    let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
                    let forced = DeleteParams::background().grace_period(0).preconditions(this_pod);
                    api.delete(&pod.name_any(), &forced).await
                }))
                .await?;
                Ok(())
            }
        }
    }
}

/// This takes one request. Kubernetes puts back any taint of its own that this overwrites.
pub async fn set_out_of_service(lab: &Lab, name: &str, effect: Option<&str>) -> Result<()> {
    let node = lab.view.node(name).context("the node is gone")?;
    let others = node.taints().iter().filter(|taint| taint.key != OUT_OF_SERVICE).map(|taint| json!(taint));
    let ours = effect.map(|effect| json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": effect}));
    lab.cluster.patch_node(name, json!({"spec": {"taints": Vec::from_iter(others.chain(ours))}})).await
}

/// Points in PodGC's period: the first at random, the rest evenly spaced from it. A few
/// independent draws could all fall early or late, and their median would say little.
pub struct Phases {
    epoch: Instant,
    first: f64,
    rounds: usize,
}

impl Phases {
    pub fn new(rounds: usize) -> Self {
        let first = f64::from(u16::from_str_radix(&random_hex(2), 16).expect("it is hexadecimal")) / 65536.0;
        Self { epoch: Instant::now(), first, rounds }
    }

    pub async fn wait_for(&self, round: usize) {
        let wanted = self.first + round as f64 / self.rounds as f64;
        let present = self.epoch.elapsed().div_duration_f64(POD_GC_PERIOD);
        sleep(POD_GC_PERIOD.mul_f64((wanted - present).rem_euclid(1.0))).await;
    }
}
