//! How fast Kubernetes notices a dead node.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// How long a node may miss heartbeats before it turns Unknown. `None` means Kubernetes' default.
    pub node_monitor_grace: Option<Duration>,
    pub node_monitor_period: Duration,
    pub lease_duration: Duration,
    pub lease_renewal: Duration,
}

impl Timings {
    /// These are short, but safe on a busy machine: a node must miss nine heartbeats in a row to
    /// turn NotReady.
    pub const FAST: Self = Self {
        node_monitor_grace: Some(Duration::from_secs(10)),
        node_monitor_period: Duration::from_secs(1),
        lease_duration: Duration::from_secs(10),
        lease_renewal: Duration::from_secs(1),
    };

    /// Kubernetes' defaults.
    pub const STOCK: Self = Self {
        node_monitor_grace: None,
        node_monitor_period: Duration::from_secs(5),
        lease_duration: Duration::from_secs(40),
        lease_renewal: Duration::from_secs(10),
    };
}
