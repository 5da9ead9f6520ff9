//! The list of fence methods, and the types that are made from it.

use std::ops::Deref;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MethodSettings;
use super::passive::{CloudShutdownTaint, NodeDeleted};
use crate::api::{Problem, Selector};

/// The one list of the methods that the operator calls, which it hands to the macro `$expand`. An entry
/// has the method's key in a policy, the name of its evidence, its settings, and what its proof means.
macro_rules! with_called_methods {
    ($expand:ident) => {
        $expand! {
            /// Ask the machine's BMC.
            redfish: Redfish(RedfishSpec) = "The BMC said that the machine was off.",
            /// Ask Proxmox VE about the node's virtual machine.
            proxmox: Proxmox(ProxmoxSpec) = "Proxmox VE said that the virtual machine was stopped.",
            /// Ask a smart plug, a PDU, a KVM or a service of your own.
            http: Http(HttpSpec) = "The power service said that the machine was off.",
            /// Run a fence agent. Exit code 0 means that the node is off.
            job: Job(JobSpec) = "The fence Job switched the machine off.",
            /// Let a node that is cut off reset itself, so that after a known time it is not running. Needs the chart's agent.enabled.
            watchdog: Watchdog(WatchdogSpec) =
                "The node was unreachable for so long that it was off, or its watchdog had reset it.",
            /// Let the kernel of a node that is cut off stop its traffic, so that after a known time it cannot write. Needs the chart's agent.enabled, and Linux 6.6.
            gate: Gate(GateSpec) =
                "The node's gate had closed for good, so it was off or cut off from its storage and clients.",
        }
    };
}
pub(crate) use with_called_methods;

macro_rules! declare_types {
    ($($(#[$doc:meta])* $key:ident: $name:ident($settings:ident) = $meaning:literal,)*) => {
        const KEYS: &[&str] = &["cloudShutdownTaint", "nodeDeleted", $(stringify!($key)),*];

        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        #[schemars(extend("x-kubernetes-validations" = [{"rule": one_key_rule(), "message": one_key_message()}]))]
        #[non_exhaustive]
        pub struct MethodSpec {
            /// The nodes that this method is for. Empty selects all of the policy's.
            #[serde(default)]
            pub node_selector: Selector,
            /// The cloud controller's taint node.cloudprovider.kubernetes.io/shutdown on a silent node is proof, on the providers that set it only for a machine that is off.
            pub cloud_shutdown_taint: Option<NoSettings>,
            /// The deletion of a silent node's Node object is proof, as clouds do that for a reclaimed instance. It moves only the volumes that withoutProof allows to move.
            pub node_deleted: Option<NoSettings>,
            $($(#[$doc])* pub $key: Option<Arc<super::$settings>>,)*
        }

        /// The one fence method that a [`MethodSpec`] sets.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Method {
            CloudShutdownTaint,
            NodeDeleted,
            $($name(Arc<super::$settings>),)*
        }

        /// Why the operator takes a machine to be off.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Evidence {
            Assumed,
            Confirmed,
            CloudShutdownTaint,
            NodeDeleted,
            $($name,)*
        }

        impl MethodSpec {
            /// `None` unless exactly one is given.
            pub(crate) fn method(&self) -> Option<Method> {
                let given = [
                    self.cloud_shutdown_taint.as_ref().map(|_| Method::CloudShutdownTaint),
                    self.node_deleted.as_ref().map(|_| Method::NodeDeleted),
                    $(self.$key.clone().map(Method::$name),)*
                ];
                let mut given = given.into_iter().flatten();
                if let (only, None) = (given.next(), given.next()) { only } else { None }
            }
        }

        impl Method {
            /// The evidence of the methods that the operator calls, as opposed to the passive ones.
            pub const ASKED: &[Evidence] = &[$(Evidence::$name),*];

            /// The method's key in a policy.
            pub fn key(&self) -> &'static str {
                match self {
                    Self::CloudShutdownTaint => "cloudShutdownTaint",
                    Self::NodeDeleted => "nodeDeleted",
                    $(Self::$name(_) => stringify!($key),)*
                }
            }

            pub fn evidence(&self) -> Evidence {
                match self {
                    Self::CloudShutdownTaint => Evidence::CloudShutdownTaint,
                    Self::NodeDeleted => Evidence::NodeDeleted,
                    $(Self::$name(_) => Evidence::$name,)*
                }
            }
        }

        impl Deref for Method {
            type Target = dyn MethodSettings;

            fn deref(&self) -> &Self::Target {
                match self {
                    Self::CloudShutdownTaint => &CloudShutdownTaint,
                    Self::NodeDeleted => &NodeDeleted,
                    $(Self::$name(settings) => &**settings,)*
                }
            }
        }

        impl Evidence {
            pub(crate) fn meaning(self) -> &'static str {
                match self {
                    Self::Assumed => "A timer ran out, and nothing proved that the machine was off.",
                    Self::Confirmed => "A person said that the machine was off.",
                    Self::CloudShutdownTaint => "The cloud provider said that the machine was shut down.",
                    Self::NodeDeleted => "The Node was deleted, and the machine stayed silent.",
                    $(Self::$name => $meaning,)*
                }
            }
        }
    };
}
with_called_methods!(declare_types);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NoSettings {}

impl Method {
    pub fn gate(&self) -> Option<&super::GateSpec> {
        if let Self::Gate(settings) = self { Some(settings) } else { None }
    }
}

impl MethodSpec {
    pub(crate) fn is_self_fence(&self) -> bool {
        self.method().is_some_and(|method| method.self_fence().is_some())
    }

    pub(super) fn check(&self, field: &str) -> Result<(), Problem> {
        self.node_selector.check().map_err(|it| it.under(&format!("{field}.nodeSelector")))?;
        match self.method() {
            Some(method) => method.check().map_err(|it| it.under(&format!("{field}.{}", method.key()))),
            None => Problem::unless(false, field, one_key_message()),
        }
    }
}

fn one_key_rule() -> String {
    let given = Vec::from_iter(KEYS.iter().map(|key| format!("has(self.{key})")));
    format!("[{}].exists_one(it, it)", given.join(", "))
}

fn one_key_message() -> String {
    format!("must have exactly one of these: {}", KEYS.join(", "))
}

impl Evidence {
    /// Whether the proof comes from the node's own agent, and so needs a stored reset order.
    pub(crate) fn is_self_fence(self) -> bool {
        matches!(self, Self::Watchdog | Self::Gate)
    }
}
