//! The steps that scenarios are written in. None of them depends on how the nodes are run.

use anyhow::Result;
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::cluster::policy_manifest;
use crate::objects::{CHECKPOINT, PodExt};
use crate::reports::text;
use crate::sandbox::random_hex;
use crate::wait::{until, wait_for};
use crate::{Lab, Report, Workload};

impl Lab {
    /// Applies a policy, and waits until the operator has put it in force.
    pub async fn apply_policy(&self, name: &str, spec: Value) -> Result<()> {
        let applied = self.cluster.apply(policy_manifest(name, spec)).await?;
        until(&format!("policy {name} is Ready"), || {
            let policy = self.view.policy(name);
            policy.is("Ready") && policy.status["observedGeneration"].as_i64() == applied.metadata.generation
        })
        .await
    }

    /// Starts workloads on one node, and waits until they are Ready. From then on they may also run
    /// on the spares, but never on another worker, which may be about to fail.
    pub async fn deploy(&self, home: &str, workloads: &[&Workload]) -> Result<()> {
        let pass = json!({format!("lab.test/pass-{}", random_hex(4)): "true"});
        let admit =
            async |node: &str| self.cluster.patch_node(node, json!({"metadata": {"labels": pass}})).await;
        admit(home).await?;
        try_join_all(workloads.iter().map(async |&workload| {
            self.apply_in_order(&workload.clone().pod_spec(json!({"nodeSelector": pass})).manifests())
                .await?;
            self.until_running_on(home, workload).await
        }))
        .await?;
        for spare in self.view.nodes().iter().map(|node| node.name_any()).filter(|name| is_spare(name)) {
            admit(&spare).await?;
        }
        Ok(())
    }

    /// Applies each workload only once the claims before it are bound. If a pod is created before its
    /// claim is bound, the scheduler can miss the binding and not retry for minutes.
    pub async fn apply_in_order(&self, manifests: &[Value]) -> Result<()> {
        let mut claims = Vec::new();
        for manifest in manifests {
            if !text(&manifest["kind"]).starts_with("PersistentVolume") {
                until("the claims are bound", || {
                    claims.iter().all(|claim: &String| self.view.is_bound(claim))
                })
                .await?;
            }
            let applied = self.cluster.apply(manifest.clone()).await?;
            claims.extend((manifest["kind"] == "PersistentVolumeClaim").then(|| applied.name_any()));
        }
        Ok(())
    }

    pub async fn until_running_on(&self, node: &str, workload: &Workload) -> Result<()> {
        until(&format!("{} is Ready on {node}", workload.name()), || self.runs(workload, |at| at == node))
            .await
    }

    /// Waits until every pod of the workloads is Ready on a spare.
    pub async fn until_moved(&self, workloads: &[&Workload]) -> Result<()> {
        for workload in workloads {
            until(&format!("{} is Ready on the spares", workload.name()), || self.runs(workload, is_spare))
                .await?;
        }
        Ok(())
    }

    /// Waits until a node's newest record passes a test.
    pub async fn until_record(
        &self,
        node: &str,
        what: &str,
        test: impl Fn(&Report) -> bool,
    ) -> Result<Report> {
        wait_for(&format!("the record of {node} {what}"), || self.view.record(node).filter(&test)).await
    }

    pub async fn until_phase(&self, node: &str, phase: &str) -> Result<Report> {
        self.until_record(node, &format!("is {phase}"), |record| record.phase() == phase).await
    }

    pub async fn until_reason(&self, node: &str, phase: &str, reason: &str) -> Result<Report> {
        let what = format!("is {phase} for the reason {reason}");
        self.until_record(node, &what, |record| record.phase() == phase && record.reason() == reason).await
    }

    /// Waits until the record says that all its stateful pods serve again.
    pub async fn until_served(&self, node: &str) -> Result<Report> {
        self.until_record(node, "has a downtime", |record| record.status["downtime"].is_string()).await
    }

    /// Waits until the record gives a pod this fate, and returns its entry.
    pub async fn until_pod_fate(&self, node: &str, pod: &str, fate: &str) -> Result<Value> {
        let what = format!("says that {pod} is {fate}");
        Ok(self.until_record(node, &what, |record| record.pod(pod)["fate"] == fate).await?.pod(pod).clone())
    }

    /// Waits until the record gives a volume this fate, and returns its entry.
    pub async fn until_volume_fate(&self, node: &str, disk: &str, fate: &str) -> Result<Value> {
        let what = format!("says that {disk} is {fate}");
        Ok(self
            .until_record(node, &what, |record| record.volume(disk)["fate"] == fate)
            .await?
            .volume(disk)
            .clone())
    }

    /// Waits until the record is Released, and our taint and checkpoint are off the Node.
    pub async fn until_released(&self, node: &str) -> Result<Report> {
        let record = self.until_phase(node, "Released").await?;
        until(&format!("{node} has neither our taint nor our annotation"), || self.is_unmarked(node)).await?;
        Ok(record)
    }

    /// The node has no out-of-service taint, and no checkpoint annotation.
    pub fn is_unmarked(&self, node: &str) -> bool {
        let has_checkpoint =
            self.view.node(node).is_some_and(|node| node.annotations().contains_key(CHECKPOINT));
        !has_checkpoint && self.view.out_of_service(node).is_empty()
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.view
            .node(node)
            .is_some_and(|node| node.spec.as_ref().is_some_and(|it| it.unschedulable == Some(true)))
    }

    fn runs(&self, workload: &Workload, is_wanted_node: impl Fn(&str) -> bool) -> bool {
        let pods = self.view.pods_of(workload.name());
        pods.iter().filter(|pod| pod.is_ready() && pod.node().is_some_and(&is_wanted_node)).count()
            == workload.replicas()
    }
}

fn is_spare(node: &str) -> bool {
    node.starts_with("spare-")
}
