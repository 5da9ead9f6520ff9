//! How long a recovery takes: the wait until the operator acts and the storage lets go, and then Kubernetes' rate limits.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::census::Census;
use super::storage::{attachers_of, blocklists};
use crate::api::{Evidence, GoDuration, Method};
use crate::model::drivers::LONGHORN;
use crate::model::{Name, Policy, RateLimit, ScheduledPod, Volume, Watchdog};
use crate::self_fencing::mechanism::gate::time_to_close;
use crate::self_fencing::mechanism::watchdog::{DEVICE_TIMEOUT, slowest, time_to_reset};

/// Kubernetes' default, from 1.32 on, for calling a silent node not Ready.
const NOT_READY_AFTER: Duration = Duration::from_secs(50);
/// Ceph drops a silent client's watch on an image after this long. Until then, its driver mounts that nowhere else.
const CEPH_WATCH_TIMEOUT: Duration = Duration::from_secs(30);
/// Kubernetes' controllers, at their default rate limits, move about this many pods a second.
const PODS_PER_SECOND: f64 = 7.0;
/// The attacher makes this many requests to detach a volume and attach it again.
const REQUESTS_PER_VOLUME: f64 = 4.0;
/// A smaller gain is not worth a change to the driver.
const WORTH_SAVING: Duration = Duration::from_secs(4);

pub struct Pace {
    /// From the power cut until the storage would give every volume to another node.
    storage_wait: Duration,
    /// From the first delete until the last pod serves.
    moving_time: Duration,
    pub slow_attacher: Option<SlowAttacher>,
}

/// The attacher whose rate limit sets the pace.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SlowAttacher {
    pub driver: Name,
    /// `None` if no attacher's pod was found, so that its limit is taken to be the default.
    pub pod: Option<Name>,
    pub requests_per_second: f64,
    /// How much sooner the pods would serve if no attacher's limit held them up.
    pub raising_saves: GoDuration,
}

impl Pace {
    pub fn of(census: &Census, moved: &[&ScheduledPod]) -> Self {
        // For each driver: how many volumes move, and one of them.
        let mut volumes = BTreeMap::<&Name, (usize, &Volume)>::new();
        for info in moved.iter().flat_map(|pod| census.attached_volumes(pod)) {
            volumes.entry(&info.volume.driver).or_insert((0, &info.volume)).0 += 1;
        }
        // The replicas of an attacher take turns as the leader, so the slowest counts.
        let attachers = volumes.iter().flat_map(|(driver, (volumes, _))| {
            let found = attachers_of(census, driver);
            let stock = found.is_empty().then_some((None, RateLimit::OF_A_STOCK_ATTACHER));
            let limits = found.into_iter().map(|(pod, attacher)| (Some(pod), attacher.limit)).chain(stock);
            limits.map(move |(pod, limit)| (time_to_reattach(*volumes, limit), *driver, pod, limit))
        });
        let slowest = attachers.max_by_key(|(time, ..)| *time);

        let unhindered = whole_seconds(moved.len() as f64 / PODS_PER_SECOND);
        let slow_attacher = slowest.filter(|(time, ..)| *time >= unhindered + WORTH_SAVING);
        Self {
            storage_wait: volumes
                .values()
                .map(|(_, volume)| storage_wait(census, volume))
                .max()
                .unwrap_or_default(),
            moving_time: Duration::from_secs(1)
                + slowest.map_or(unhindered, |(time, ..)| time.max(unhindered)),
            slow_attacher: slow_attacher.map(|(time, driver, pod, limit)| SlowAttacher {
                driver: driver.clone(),
                pod: pod.cloned(),
                requests_per_second: limit.per_second,
                raising_saves: GoDuration(time - unhindered),
            }),
        }
    }

    /// From the power cut until the last pod serves.
    pub fn time_to_serve(
        &self,
        policy: &Policy,
        evidence: Evidence,
        watchdog: Option<&Watchdog>,
    ) -> GoDuration {
        GoDuration(time_to_act(policy, evidence, watchdog).max(self.storage_wait) + self.moving_time)
    }
}

fn storage_wait(census: &Census, volume: &Volume) -> Duration {
    if &*volume.driver == LONGHORN {
        // Longhorn ignores the taint, and goes by the Node's condition.
        NOT_READY_AFTER
    } else if volume.driver.ends_with("rbd.csi.ceph.com") && !blocklists(census, volume) {
        CEPH_WATCH_TIMEOUT
    } else {
        Duration::ZERO
    }
}

fn time_to_reattach(volumes: usize, limit: RateLimit) -> Duration {
    whole_seconds((volumes as f64 * REQUESTS_PER_VOLUME - limit.burst) / limit.per_second)
}

/// Rounds up. The cast keeps the result in range, whatever a flag has said.
fn whole_seconds(seconds: f64) -> Duration {
    Duration::from_secs((seconds.ceil() as u32).into())
}

pub fn time_to_act(policy: &Policy, evidence: Evidence, watchdog: Option<&Watchdog>) -> Duration {
    let due = NOT_READY_AFTER + policy.spec.grace_period.0;
    let Some(fencing) = &policy.spec.fencing else { return due };
    let mut methods = fencing.methods.iter().filter_map(|it| it.method());
    match (evidence, methods.find(|method| method.evidence() == evidence)) {
        (_, Some(Method::Watchdog(spec))) => {
            let status = watchdog.map(|it| &it.status);
            let timeout = status.and_then(|it| it.device_timeout).map_or(DEVICE_TIMEOUT, |it| it.0);
            let permit = spec.isolation_timeout.0.saturating_sub(timeout);
            let slowest = slowest(status.and_then(|it| it.driver.as_deref()), timeout);
            GoDuration::measured(time_to_reset(permit, slowest).max(fencing.probe_after.0)).0
        }
        (_, Some(Method::Gate(spec))) => GoDuration::measured(time_to_close(spec.isolation_timeout.0)).0,
        (Evidence::Assumed, _) => due + fencing.fallback_after.map_or(Duration::ZERO, |after| after.0),
        (Evidence::CloudShutdownTaint, _) => NOT_READY_AFTER,
        (Evidence::NodeDeleted, _) => NOT_READY_AFTER + policy.spec.volumes.delete_attachments_after.0,
        (_, Some(method)) if method.abilities().only_switches => due,
        _ => fencing.probe_after.0,
    }
}
