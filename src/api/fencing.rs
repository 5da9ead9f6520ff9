//! The `fencing` part of a policy. The comments on fields are what `kubectl explain` shows.

mod addresses;
mod gate;
mod http;
mod job;
mod method;
mod passive;
mod power_on;
mod proxmox;
mod redfish;
mod settings;
mod template;
mod timeout;
mod watchdog;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::addresses::Caution;
pub use self::gate::GateSpec;
pub use self::http::{Authentication, CREDENTIALS, HttpMethod, HttpRead, HttpSpec, HttpSwitch};
pub use self::job::JobSpec;
pub(crate) use self::method::with_called_methods;
pub use self::method::{Evidence, Method, MethodSpec, NoSettings};
pub use self::power_on::PowerOnAfter;
pub use self::proxmox::{ProxmoxSpec, VmChoice};
pub use self::redfish::RedfishSpec;
use self::settings::{Abilities, MethodSettings};
pub use self::settings::{Connection, Device, SelfFence};
pub use self::template::fill_in;
pub use self::timeout::Timeout;
pub use self::watchdog::WatchdogSpec;
use super::{GoDuration, Problem};

const MAX_METHODS: usize = 8;

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FencingSpec {
    /// Once the node's Lease has not been renewed for this long, the operator starts read-only checks for proof that the machine is off. Proof starts the recovery at once, even while the Node still says Ready.
    #[default(Self::USUAL_PROBE_AFTER)]
    pub probe_after: GoDuration,
    /// The most machines that the operator may have powered off and that are not back yet.
    #[schemars(range(min = 0))]
    #[default(2)]
    pub max_powered_off: i32,
    /// Recover the node without proof this long after its grace period ends, because a power cut also takes down the BMC. This never applies while a fence method is untried or still running, after a method has answered On, to a node with a requireProof pod, or while limits.maxUnhealthy is exceeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_after: Option<GoDuration>,
    /// Fence a node that is known to run once it has been not Ready for this long: its kubelet is alive, or is silent while its agent answers for the same boot. Unlike gracePeriod, this need not outlast a reboot. The default is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hung_after: Option<GoDuration>,
    /// The ways to prove that a machine is off, tried in order. With none, only a person's confirmation is proof.
    #[schemars(length(max = MAX_METHODS))]
    pub methods: Vec<MethodSpec>,
}

impl FencingSpec {
    pub(crate) const USUAL_PROBE_AFTER: GoDuration = GoDuration::seconds(15);

    pub(super) fn check(&self) -> Result<(), Problem> {
        Problem::unless(self.max_powered_off >= 0, "maxPoweredOff", "must be at least 0")?;
        Problem::if_longer(self.methods.len(), MAX_METHODS, "methods")?;
        let mut methods = self.methods.iter().enumerate();
        methods.try_for_each(|(index, method)| method.check(&format!("methods[{index}]")))
    }
}

/// The `aws` of `aws:///eu-west-1a/i-0123`. It is empty for a Node with no provider.
fn provider_of(provider_id: &str) -> &str {
    provider_id.split_once("://").map_or("", |(provider, _)| provider)
}

fn yes() -> bool {
    true
}

/// A field that is left out while it has its default gets no default in the CRD either.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
