//! The trait through which the rest of the program uses a fence method without knowing which one it is.

use std::time::Duration;

use serde_json::Value;

use super::addresses::{Addresses, Caution};
use crate::api::{GoDuration, Problem};

/// What controls one machine's power. Two nodes may share an address if their targets differ.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device {
    /// The service to call, such as a BMC.
    pub address: Box<str>,
    /// The machine, among those that the service controls.
    pub target: Box<str>,
}

/// What a method can do with its present settings.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// The proof appears in the cluster by itself, so there is nothing to call.
    pub is_passive: bool,
    /// The method can say Off only by switching the machine off.
    pub only_switches: bool,
    pub powers_off: bool,
    pub powers_on: bool,
    /// A machine that the method has switched off starts again by itself.
    pub only_resets: bool,
    /// Each call checks that the device has the Node's system UUID.
    pub verifies_identity: bool,
    /// A power-off keeps running after its call is dropped, and so has to be cancelled.
    pub outlives_its_call: bool,
    /// How much longer than a BMC the method may take to show that the machine is off.
    pub extra_time_to_power_off: Duration,
    /// `None` for a method that has no URLs.
    pub connection: Option<Connection>,
}

/// How a method calls its device over HTTP.
#[derive(Clone, Copy)]
pub struct Connection {
    /// The time limit for each request.
    pub timeout: Duration,
    pub accepts_any_certificate: bool,
}

/// The settings that every kind of self-fence has.
#[derive(Clone, Copy)]
pub struct SelfFence<'a> {
    pub isolation_timeout: GoDuration,
    pub topology_keys: &'a [String],
}

impl Device {
    /// The device whose target is the URL's path.
    pub(super) fn at(url: &str) -> Self {
        let url = url.trim_end_matches('/');
        let (address, target) = url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at));
        Self { address: address.into(), target: target.into() }
    }
}

pub trait MethodSettings {
    fn abilities(&self) -> Abilities;

    /// `None` for a method that has no fields `url` and `nodes`.
    fn addresses(&self) -> Option<Addresses<'_>> {
        None
    }

    fn covers(&self, node: &str) -> bool {
        self.addresses().is_none_or(|addresses| addresses.covers(node))
    }

    /// Where the method is called for this node. The URLs come from the policy alone, because a kubelet can
    /// edit its own Node.
    fn urls(&self, node: &str) -> Vec<String> {
        Vec::from_iter(self.addresses().and_then(|addresses| addresses.of(node)))
    }

    /// The device that controls this node's power.
    fn device(&self, node: &str) -> Option<Device> {
        self.urls(node).first().map(|url| Device::at(url))
    }

    /// What the method's requests switch, if a mistake in the policy can make that differ from what it reads.
    fn switched_devices(&self, _node: &str) -> Vec<Device> {
        Vec::new()
    }

    /// All that the method reads or switches for this node. No other node may have one of these.
    fn devices(&self, node: &str) -> Vec<Device> {
        self.device(node).into_iter().chain(self.switched_devices(node)).collect()
    }

    /// The method's settings for one node, which are compared to notice an edit. Their digest is stored
    /// on the Node, so a setting that a later release adds must not change this value while it has its
    /// default.
    fn settings_for(&self, _node: &str) -> Value {
        Value::Null
    }

    /// Makes the same checks as the CRD's rules. Field paths are relative to the method's key.
    fn check(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// `None` unless the node's own agent is what fences the node.
    fn self_fence(&self) -> Option<SelfFence<'_>> {
        None
    }

    /// Why the method gives no proof for a Node with this provider ID: a running machine could give the same
    /// sign.
    fn doubt_about(&self, _provider_id: &str) -> Option<&'static str> {
        None
    }

    /// The settings that `validate` warns about.
    fn risks(&self) -> Vec<Caution> {
        Vec::new()
    }
}
