//! How fast Kubernetes notices a dead node, and how fast it may move volumes.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// How long a node may miss heartbeats before it turns Unknown. `None` means Kubernetes' default.
    pub node_monitor_grace: Option<Duration>,
    pub node_monitor_period: Duration,
    pub lease_duration: Duration,
    pub lease_renewal: Duration,
    pub rate_limits: RateLimits,
}

/// Which programs have had `--kube-api-qps` and `--kube-api-burst` raised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RateLimits {
    Stock,
    AttacherRaised,
    /// The CSI attacher and the controller manager.
    BothRaised,
}

#[derive(Clone, Copy)]
pub(crate) struct RateLimit {
    pub qps: u32,
    pub burst: u32,
}

impl Timings {
    /// These are short, but safe on a busy machine: a node must miss nine heartbeats in a row to
    /// turn NotReady. The controller manager keeps its rate limit, because the races with its pod
    /// deletes depend on that.
    pub const FAST: Self = Self {
        node_monitor_grace: Some(Duration::from_secs(10)),
        node_monitor_period: Duration::from_secs(1),
        lease_duration: Duration::from_secs(10),
        lease_renewal: Duration::from_secs(1),
        rate_limits: RateLimits::AttacherRaised,
    };

    /// Kubernetes' defaults.
    pub const STOCK: Self = Self {
        node_monitor_grace: None,
        node_monitor_period: Duration::from_secs(5),
        lease_duration: Duration::from_secs(40),
        lease_renewal: Duration::from_secs(10),
        rate_limits: RateLimits::Stock,
    };
}

impl RateLimits {
    const RAISED: RateLimit = RateLimit { qps: 200, burst: 400 };

    pub(crate) fn of_attacher(self) -> RateLimit {
        if self == Self::Stock { RateLimit { qps: 5, burst: 10 } } else { Self::RAISED }
    }

    pub(crate) fn controller_manager_flags(self) -> Vec<String> {
        let RateLimit { qps, burst } = Self::RAISED;
        match self {
            Self::BothRaised => vec![format!("--kube-api-qps={qps}"), format!("--kube-api-burst={burst}")],
            Self::Stock | Self::AttacherRaised => Vec::new(),
        }
    }
}
