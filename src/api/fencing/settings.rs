//! The trait through which the rest of the program uses a fence method without knowing which one it is.

use std::time::Duration;

use serde_json::Value;

use crate::api::{GoDuration, Problem};

/// A warning for `validate`: whether it applies, the field that it is about, and its message.
pub type Risk = (bool, &'static str, &'static str);

/// What controls one machine's power. Two nodes may share an address if their targets differ.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device {
    /// The service to call, such as a BMC.
    pub address: Box<str>,
    /// The machine, among those that the service controls.
    pub target: Box<str>,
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
    /// Where the method is called for this node. They come from the policy alone, because a kubelet can
    /// edit its own Node.
    fn urls(&self, _node: &str) -> Vec<String> {
        Vec::new()
    }

    /// `None` for a method that has no URLs.
    fn connection(&self) -> Option<Connection> {
        None
    }

    /// The device that controls this node's power.
    fn device(&self, node: &str) -> Option<Device> {
        self.urls(node).first().map(|url| Device::at(url))
    }

    /// What its requests switch, if a mistake in the policy can make that differ from what it reads.
    fn switched_devices(&self, _node: &str) -> Vec<Device> {
        Vec::new()
    }

    /// All that it reads or switches for this node. No other node may have one of these.
    fn devices(&self, node: &str) -> Vec<Device> {
        self.device(node).into_iter().chain(self.switched_devices(node)).collect()
    }

    fn powers_off(&self) -> bool {
        false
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

    /// Whether its proof appears in the cluster by itself, so that there is nothing to call.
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

    /// `None` unless the node's own agent is what fences the node.
    fn self_fence(&self) -> Option<SelfFence<'_>> {
        None
    }

    /// Whether a machine that it has switched off starts again by itself.
    fn only_resets(&self) -> bool {
        false
    }

    /// How much longer than a BMC it may take to show that the machine is off.
    fn extra_time_to_power_off(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether a power-off keeps running after its call is dropped, and so has to be cancelled.
    fn outlives_its_call(&self) -> bool {
        false
    }

    /// Why it gives no proof for a Node with this provider ID: a running machine could give the same sign.
    fn doubt_about(&self, _provider_id: &str) -> Option<&'static str> {
        None
    }

    /// The settings that `validate` warns about.
    fn risks(&self) -> Vec<Risk> {
        Vec::new()
    }
}
