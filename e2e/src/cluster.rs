//! What an administrator does to the cluster.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::api::events::v1::Event;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::reports::{policy_resource, record_resource};
use crate::wait::poll;

#[derive(Clone)]
pub struct Cluster {
    client: Client,
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Creates or updates any object. A namespaced one must name its namespace.
    pub async fn apply(&self, manifest: Value) -> Result<DynamicObject> {
        let object: DynamicObject = serde_json::from_value(manifest)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("the manifest has no kind")?)?;
        let name = object.metadata.name.as_deref().context("the manifest has no name")?;
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match &object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        };
        api.patch(name, &PatchParams::apply("lab").force(), &Patch::Apply(&object))
            .await
            .with_context(|| format!("cannot apply {} {name}", kind.kind))
    }

    pub fn policies(&self) -> Api<DynamicObject> {
        Api::all_with(self.client(), &policy_resource())
    }

    pub fn records(&self) -> Api<DynamicObject> {
        Api::all_with(self.client(), &record_resource())
    }

    pub async fn patch_node(&self, name: &str, patch: Value) -> Result<()> {
        self.nodes().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub async fn taint(&self, name: &str, taint: Value) -> Result<()> {
        let taint: Taint = serde_json::from_value(taint)?;
        self.edit_taints(name, |taints| taints.push(taint.clone())).await
    }

    pub async fn untaint(&self, name: &str, key: &str) -> Result<()> {
        self.edit_taints(name, |taints| taints.retain(|taint| taint.key != key)).await
    }

    /// Retries on a conflict, so that a taint that another controller adds meanwhile is not lost.
    async fn edit_taints(&self, name: &str, edit: impl Fn(&mut Vec<Taint>)) -> Result<()> {
        poll(&format!("{name} accepts its new taints"), async || {
            let mut node = self.nodes().get(name).await?;
            edit(node.spec.get_or_insert_default().taints.get_or_insert_default());
            match self.nodes().replace(name, &Default::default(), &node).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(None),
                written => Ok(written.map(|_| Some(()))?),
            }
        })
        .await
    }

    /// The Events that the operator has published about an object.
    pub async fn operator_events(&self, kind: &str, name: &str) -> Result<Vec<Event>> {
        let about = ListParams::default().fields(&format!("regarding.kind={kind},regarding.name={name}"));
        let mut events = Api::<Event>::all(self.client()).list(&about).await?.items;
        events.retain(|event| {
            event.reporting_controller.as_ref().is_some_and(|by| by.replace('-', "").contains("noderecovery"))
        });
        Ok(events)
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client())
    }
}

pub fn policy_manifest(name: &str, spec: Value) -> Value {
    let resource = policy_resource();
    json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}, "spec": spec})
}
