//! A real API server and etcd, filled with nodes and pods that nothing runs.
//!
//! The controllers are stopped: at their rate limits they would take many minutes to process each
//! new node, and would then evict the pods of a storm.

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use lab::cluster::policy_manifest;
use lab::operator::Launch;
use lab::wait::poll;
use lab::{Cluster, ControlPlane, Machine, Operator, Report, Timings, chart};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::objects;

const POLICY: &str = "default";
const WRITERS: usize = 16;

pub struct Fleet {
    pub cluster: Cluster,
    pub machines: Vec<Machine>,
    pods: usize,
    /// For each operator that is started.
    pub flags: &'static [&'static str],
    pub plane: ControlPlane,
}

impl Fleet {
    pub async fn start() -> Result<Self> {
        lab::operator::binary().await?;
        let mut plane = ControlPlane::start(Timings::STOCK).await?;
        plane.stop_controllers();
        let cluster = Cluster::new(Client::try_from(plane.admin_config().await?)?);
        chart::install(&plane, &cluster).await?;
        Ok(Self { cluster, machines: Vec::new(), pods: 0, flags: &[], plane })
    }

    pub async fn grow_to(&mut self, nodes: usize, pods: usize) -> Result<()> {
        eprintln!("growing to {nodes} nodes and {pods} pods");
        let known = self.machines.len();
        self.machines.extend((known..nodes).map(|index| Machine::new(format!("node-{index}"))));
        each(known..nodes, async |index| self.add_node(&self.machines[index], Timings::STOCK).await).await?;
        each(self.pods..pods, async |index| self.add_pod(&format!("db{index}"), self.host_of(index)).await)
            .await?;
        self.pods = pods;
        let request = http::Request::get("/api/v1/nodes/node-0").body(Vec::new())?;
        eprintln!("a Node has {} bytes", self.cluster.client().request_text(request).await?.len());
        Ok(())
    }

    /// For the first so many pods.
    pub async fn add_volumes(&self, volumes: usize) -> Result<()> {
        eprintln!("adding {volumes} volumes");
        let api = Api::<PersistentVolume>::all(self.cluster.client());
        let attachments = Api::<VolumeAttachment>::all(self.cluster.client());
        each(0..volumes, async |index| {
            let (name, bound) = (objects::volume_name(index), json!({"status": {"phase": "Bound"}}));
            create(&api, objects::volume(&name, &format!("db{index}"))).await?;
            api.patch_status(&name, &PatchParams::default(), &Patch::Merge(bound)).await?;
            create(&attachments, objects::attachment(&name, self.host_of(index))).await
        })
        .await
    }

    pub async fn add_node(&self, machine: &Machine, timings: Timings) -> Result<()> {
        create(&self.nodes(), objects::node(machine)).await?;
        create(&self.leases(), objects::lease(machine.name(), timings.lease_duration)).await
    }

    pub async fn add_pod(&self, owner: &str, node: &str) -> Result<()> {
        create(&self.pods(), objects::pod(owner, node)).await
    }

    /// `Unknown` is what the node lifecycle controller would write for a node without heartbeats.
    pub async fn post_readiness(&self, node: &str, status: &str) -> Result<()> {
        let patch =
            Patch::Strategic(json!({"status": {"conditions": [objects::condition("Ready", status)]}}));
        self.nodes().patch_status(node, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    /// Returns once the operator has reported on the policy, and so leads and sees every node.
    pub async fn start_operator(&self, policy: Value, server: Option<String>) -> Result<Operator> {
        self.cluster.policies().delete_collection(&Default::default(), &Default::default()).await?;
        self.cluster.apply(policy_manifest(POLICY, policy)).await?;
        let mut operator = Operator::launch(
            &self.plane,
            &self.cluster,
            Launch { flags: self.flags, server, ..Launch::default() },
        )
        .await?;
        operator.until_ready().await?;
        poll("the policy is Ready", async || Ok(self.policy().await?.is("Ready").then_some(()))).await?;
        Ok(operator)
    }

    pub async fn policy(&self) -> Result<Report> {
        Ok(Report::from(&self.cluster.policies().get(POLICY).await?))
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.cluster.client())
    }

    pub fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.cluster.client(), "kube-node-lease")
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.cluster.client())
    }

    fn host_of(&self, pod: usize) -> &str {
        self.machines[pod % self.machines.len()].name()
    }
}

pub async fn each(indices: Range<usize>, write: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(indices).map(Ok).try_for_each_concurrent(WRITERS, |index| write(index)).await
}

pub async fn create<K>(api: &Api<K>, manifest: Value) -> Result<()>
where
    K: Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    api.create(&PostParams::default(), &serde_json::from_value(manifest)?).await?;
    Ok(())
}
