//! The settings of the `gate` method.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;

use super::watchdog::{MAX_KEYS, TOPOLOGY_KEY};
use super::{Abilities, Caution, MethodSettings, SelfFence};
use crate::api::text::DRIVER;
use crate::api::{GoDuration, Problem, keys};

const BAD_TIMEOUT: &str = "must be a duration with a unit, from 3s to 10m";
const USUAL_TIMEOUT: GoDuration = GoDuration::seconds(10);
const MAX_LIST: usize = 32;
/// SMB, NFS, iSCSI, Ceph's monitors, NVMe/TCP and NBD, and then IPsec, VXLAN, Geneve and WireGuard.
const STORAGE_AND_TUNNEL_PORTS: [u16; 14] =
    [445, 2049, 3260, 3300, 6789, 4420, 10809, 4500, 4789, 8472, 6081, 51820, 51821, 51871];

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GateSpec {
    /// A node's gate closes once the node has reached neither enough witnesses nor the API server for this long. From 3s to 10m.
    #[default(USUAL_TIMEOUT)]
    #[schemars(schema_with = "timeout_schema")]
    pub isolation_timeout: GoDuration,
    /// More ports on which the node's own processes get through a closed gate. The control plane's and the kubelet's always do.
    #[default(vec![22])]
    #[schemars(schema_with = "ports_schema")]
    pub keep_open: Vec<u16>,
    /// More drivers whose storage is reached only through the node's IP stack, beside the built-in list.
    #[schemars(length(max = MAX_LIST), transform = DRIVER.on_field())]
    pub drivers: Vec<String>,
    /// Once the grace period has ended, order the agent of a node that still runs to close its gate and reboot.
    #[default(true)]
    pub power_off: bool,
    /// The node labels that name failure domains. Witnesses are placed so that the loss of any one domain closes no healthy node's gate, and leaves no dead one without proof.
    #[default(vec![keys::ZONE.to_owned()])]
    #[schemars(length(max = MAX_KEYS), transform = TOPOLOGY_KEY.on_field())]
    pub topology_keys: Vec<String>,
}

fn timeout_schema(_: &mut SchemaGenerator) -> Schema {
    GoDuration::schema_between(["3s", "10m"], BAD_TIMEOUT)
}

fn ports_schema(_: &mut SchemaGenerator) -> Schema {
    let port = json!({"type": "integer", "minimum": 1, "maximum": u16::MAX});
    schemars::json_schema!({"type": "array", "maxItems": MAX_LIST, "items": port})
}

impl MethodSettings for GateSpec {
    fn abilities(&self) -> Abilities {
        Abilities {
            powers_off: self.power_off,
            only_resets: true,
            extra_time_to_power_off: self.isolation_timeout.0,
            ..Abilities::default()
        }
    }

    fn self_fence(&self) -> Option<SelfFence<'_>> {
        Some(SelfFence { isolation_timeout: self.isolation_timeout, topology_keys: &self.topology_keys })
    }

    fn settings_for(&self, _: &str) -> Value {
        json!([self.isolation_timeout, self.power_off])
    }

    fn check(&self) -> Result<(), Problem> {
        let is_in_range =
            (GoDuration::seconds(3)..=GoDuration::seconds(600)).contains(&self.isolation_timeout);
        Problem::unless(is_in_range, "isolationTimeout", BAD_TIMEOUT)?;
        Problem::if_longer(self.keep_open.len(), MAX_LIST, "keepOpen")?;
        Problem::unless(!self.keep_open.contains(&0), "keepOpen", "must be ports, from 1 to 65535")?;
        DRIVER.check_list(&self.drivers, MAX_LIST, "drivers")?;
        TOPOLOGY_KEY.check_list(&self.topology_keys, MAX_KEYS, "topologyKeys")
    }

    fn risks(&self) -> Vec<Caution> {
        vec![(
            self.keep_open.iter().any(|port| STORAGE_AND_TUNNEL_PORTS.contains(port)),
            "keepOpen",
            "storage or a tunnel uses one of these ports, so a node could write on through its closed gate",
        )]
    }
}
