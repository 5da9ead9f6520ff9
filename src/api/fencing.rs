//! The `fencing` part of a policy. The comments on fields are what `kubectl explain` shows.

mod http;
mod job;
mod redfish;
mod settings;
mod template;
mod watchdog;

use std::{ops::Deref, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::settings::{MethodSettings, Passive};
pub use self::{
    http::HttpSpec,
    job::JobSpec,
    redfish::RedfishSpec,
    settings::{Device, Risk},
    template::fill_in,
    watchdog::WatchdogSpec,
};
use super::{Evidence, GoDuration, Problem, Selector};

const MAX_METHODS: usize = 8;
const BAD_METHOD: &str =
    "must have exactly one of cloudShutdownTaint, nodeDeleted, redfish, http, job and watchdog";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FencingSpec {
    /// Once the node's Lease has not been renewed for this long, the operator starts read-only checks for proof that the machine is off. Proof starts the recovery at once, even while the Node still says Ready.
    pub probe_after: GoDuration,
    /// The most machines that the operator may have powered off and that are not back yet.
    #[schemars(range(min = 0))]
    pub max_powered_off: i32,
    /// Recover the node without proof this long after its grace period ends, because a power cut also takes down the BMC. This never applies while a fence method is untried or still running, after a method has answered On, to a node with a requireProof pod, or while limits.maxUnhealthy is exceeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_after: Option<GoDuration>,
    /// The ways to prove that a machine is off, tried in order. With none, only a person's confirmation is proof.
    #[schemars(length(max = MAX_METHODS))]
    pub methods: Vec<MethodSpec>,
}

impl FencingSpec {
    pub const USUAL_PROBE_AFTER: GoDuration = GoDuration::seconds(15);

    pub(super) fn check(&self) -> Result<(), Problem> {
        Problem::unless(self.max_powered_off >= 0, "maxPoweredOff", "must be at least 0")?;
        Problem::if_longer(self.methods.len(), MAX_METHODS, "methods")?;
        let mut methods = self.methods.iter().enumerate();
        methods.try_for_each(|(index, method)| method.check(&format!("methods[{index}]")))
    }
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
    "rule": "[has(self.cloudShutdownTaint), has(self.nodeDeleted), has(self.redfish), has(self.http), has(self.job), has(self.watchdog)].exists_one(it, it)",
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
    /// Let a node that is cut off reset itself, so that after a known time it is not running. Needs the chart's agent.enabled.
    watchdog: Option<Arc<WatchdogSpec>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoSettings {}

/// The one fence method that a [`MethodSpec`] sets.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    CloudShutdownTaint,
    NodeDeleted,
    Redfish(Arc<RedfishSpec>),
    Http(Arc<HttpSpec>),
    Job(Arc<JobSpec>),
    Watchdog(Arc<WatchdogSpec>),
}

impl Method {
    /// The evidence of the methods that the operator calls, as opposed to the passive ones.
    pub const ASKED: [Evidence; 4] = [Evidence::Redfish, Evidence::Http, Evidence::Job, Evidence::Watchdog];
}

impl Deref for Method {
    type Target = dyn MethodSettings;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::CloudShutdownTaint => &Passive(Evidence::CloudShutdownTaint),
            Self::NodeDeleted => &Passive(Evidence::NodeDeleted),
            Self::Redfish(spec) => &**spec,
            Self::Http(spec) => &**spec,
            Self::Job(spec) => &**spec,
            Self::Watchdog(spec) => &**spec,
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
            self.watchdog.clone().map(Method::Watchdog),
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

fn yes() -> bool {
    true
}
