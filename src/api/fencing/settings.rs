//! All that the rest of the program knows of the differences between fence methods.

use serde_json::Value;

use crate::api::{Evidence, Problem};

/// Whether it applies, its field, and what to say.
pub type Risk = (bool, &'static str, &'static str);

/// What controls one machine's power. Two nodes may share an address if their targets differ.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    /// The service to call, such as a BMC.
    pub address: Box<str>,
    /// The machine, among those that the service controls.
    pub target: Box<str>,
}

pub trait MethodSettings {
    fn evidence(&self) -> Evidence;

    /// Where the method is called for this node. It comes from the policy alone, because a kubelet can
    /// edit its own Node.
    fn url(&self, node: &str) -> Option<String>;

    /// The device that controls this node's power. By default the URL's path is the target.
    fn device(&self, node: &str) -> Option<Device> {
        let url = self.url(node)?;
        let url = url.trim_end_matches('/');
        let (address, target) = url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at));
        Some(Device { address: address.into(), target: target.into() })
    }

    fn powers_off(&self) -> bool;

    /// Its settings as they apply to one node, by which an edit is noticed. Their digest is stored,
    /// so a setting that a release adds must leave this as it is while it has its default.
    fn settings_for(&self, node: &str) -> Value;

    /// What the schema's rules check. Fields are named from the method's own key on.
    fn check(&self) -> Result<(), Problem>;

    /// Whether its proof is to be seen in the cluster, with nobody to ask.
    fn is_passive(&self) -> bool {
        false
    }

    fn covers(&self, _node: &str) -> bool {
        true
    }

    /// Whether it can say Off without having switched the machine off.
    fn reads_power(&self) -> bool {
        true
    }

    /// Whether each call checks that the device has the Node's system UUID.
    fn verifies_identity(&self) -> bool {
        false
    }

    fn powers_on(&self) -> bool {
        false
    }

    /// Whether a power-off goes on by itself, and has to be called off.
    fn outlives_its_call(&self) -> bool {
        false
    }

    /// What `validate` warns of.
    fn risks(&self) -> Vec<Risk> {
        Vec::new()
    }
}

/// A sign that Kubernetes or the cloud leaves in the cluster.
pub struct Sign(pub Evidence);

impl MethodSettings for Sign {
    fn evidence(&self) -> Evidence {
        self.0
    }

    fn url(&self, _: &str) -> Option<String> {
        None
    }

    fn powers_off(&self) -> bool {
        false
    }

    fn settings_for(&self, _: &str) -> Value {
        Value::Null
    }

    fn check(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn is_passive(&self) -> bool {
        true
    }
}
