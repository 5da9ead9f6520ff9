//! The `fencing` part of a policy. The comments on fields are what `kubectl explain` shows.

mod http;
mod job;
mod redfish;
mod settings;
mod template;

use std::{ops::Deref, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::settings::{MethodSettings, Sign};
pub use self::{
    http::HttpSpec,
    job::JobSpec,
    redfish::RedfishSpec,
    settings::{Device, Risk},
    template::fill_in,
};
use super::{Evidence, GoDuration, Problem, Selector};

const MAX_METHODS: usize = 8;
const BAD_METHOD: &str = "must have exactly one of cloudShutdownTaint, nodeDeleted, redfish, http and job";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FencingSpec {
    /// Once the node's Lease has been silent this long, look for proof, read-only. Proof starts the recovery at once, even while the Node still says Ready.
    pub probe_after: GoDuration,
    /// How many machines may be switched off by the operator and not back yet.
    #[schemars(range(min = 0))]
    pub max_powered_off: i32,
    /// Go on without proof this long after the grace period, as a power cut takes the BMC too. Never while a method is untried or under way, after an answer of On, for a requireProof pod, or in a storm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_after: Option<GoDuration>,
    /// Ways to get proof, tried in order. With none, only a person's confirmation counts.
    #[schemars(length(max = MAX_METHODS))]
    pub methods: Vec<MethodSpec>,
}

impl FencingSpec {
    pub const USUAL_PROBE_AFTER: GoDuration = GoDuration::seconds(15);
}

impl Default for FencingSpec {
    fn default() -> Self {
        Self {
            probe_after: Self::USUAL_PROBE_AFTER,
            max_powered_off: 2,
            fallback_after: None,
            methods: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.cloudShutdownTaint), has(self.nodeDeleted), has(self.redfish), has(self.http), has(self.job)].exists_one(it, it)",
    "message": BAD_METHOD,
}]))]
pub struct MethodSpec {
    /// The nodes that this method is for. Empty selects all of the policy's.
    #[serde(default)]
    pub node_selector: Selector,
    /// The cloud controller's taint node.cloudprovider.kubernetes.io/shutdown on a silent node is proof.
    cloud_shutdown_taint: Option<NoSettings>,
    /// The deletion of a silent node's Node object is proof, as clouds do that for a reclaimed instance.
    node_deleted: Option<NoSettings>,
    /// Ask the machine's BMC.
    redfish: Option<Arc<RedfishSpec>>,
    /// Ask a small service in front of a PDU, UPS or hypervisor.
    http: Option<Arc<HttpSpec>>,
    /// Run a fence agent. Exit code 0 means that the node is off.
    job: Option<Arc<JobSpec>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoSettings {}

/// A method, whichever it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    CloudShutdownTaint,
    NodeDeleted,
    Redfish(Arc<RedfishSpec>),
    Http(Arc<HttpSpec>),
    Job(Arc<JobSpec>),
}

impl Method {
    /// The evidence of the methods that have somebody to ask.
    pub const ASKED: [Evidence; 3] = [Evidence::Redfish, Evidence::Http, Evidence::Job];
}

impl Deref for Method {
    type Target = dyn MethodSettings;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::CloudShutdownTaint => &Sign(Evidence::CloudShutdownTaint),
            Self::NodeDeleted => &Sign(Evidence::NodeDeleted),
            Self::Redfish(spec) => &**spec,
            Self::Http(spec) => &**spec,
            Self::Job(spec) => &**spec,
        }
    }
}

impl MethodSpec {
    /// `None` unless exactly one is given.
    pub fn method(&self) -> Option<Method> {
        let mut given = [
            self.cloud_shutdown_taint.as_ref().map(|_| Method::CloudShutdownTaint),
            self.node_deleted.as_ref().map(|_| Method::NodeDeleted),
            self.redfish.clone().map(Method::Redfish),
            self.http.clone().map(Method::Http),
            self.job.clone().map(Method::Job),
        ]
        .into_iter()
        .flatten();
        given.next().filter(|_| given.next().is_none())
    }

    fn check(&self, field: &str) -> Result<(), Problem> {
        self.node_selector.check().map_err(|it| it.under(&format!("{field}.nodeSelector")))?;
        match self.method() {
            Some(method) => method.check().map_err(|it| it.under(field)),
            None => Problem::unless(false, field, BAD_METHOD),
        }
    }
}

impl FencingSpec {
    pub(super) fn check(&self) -> Result<(), Problem> {
        Problem::unless(self.max_powered_off >= 0, "maxPoweredOff", "must be at least 0")?;
        Problem::if_longer(self.methods.len(), MAX_METHODS, "methods")?;
        let mut methods = self.methods.iter().enumerate();
        methods.try_for_each(|(index, method)| method.check(&format!("methods[{index}]")))
    }
}

fn yes() -> bool {
    true
}
