//! Leader election on a Lease.
//!
//! Every write carries the resourceVersion, and the Lease's timestamps are never read. A standby
//! measures on its own monotonic clock how long the Lease has gone without a renewal.
//!
//! A gate gives proof within seconds, and the dead node may be the leader's. So while any node has a gate,
//! the leader takes a [`SHORT`] Lease. A standby never takes over on the gate's proof itself, because a leader
//! behind a closed gate still reaches the API server.
//!
//! No library does this safely. kube-lease-manager renews without a resourceVersion, compares another machine's
//! timestamp with its own clock, and keeps leading while it cannot reach the API server. kube-leader-election
//! and kubert need older versions of kube.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::client::{ApiError, Cluster};

pub(super) const NAME: &str = "node-recovery";
const USUAL: Pace = Pace {
    lease_seconds: 12,
    term: Duration::from_secs(8),
    renew_every: Duration::from_secs(2),
    check_every: Duration::from_millis(900),
};
const SHORT: Pace = Pace {
    lease_seconds: 4,
    term: Duration::from_secs(3),
    renew_every: Duration::from_secs(1),
    check_every: Duration::from_millis(400),
};
/// After a slower renewal, the leader could not keep a short term going.
const PROMPT: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
struct Pace {
    /// A standby takes over once the Lease has been unchanged for this long.
    lease_seconds: u16,
    /// A leader may write for this long after it sent a renewal. This is shorter than the Lease's
    /// duration, so that its requests have time to end before a standby takes over.
    term: Duration,
    renew_every: Duration,
    check_every: Duration,
}

/// Says until when this replica may write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    None,
    Until(Instant),
    /// Leader election is turned off.
    Unlimited,
}

pub struct Election {
    cluster: Cluster,
    leases: Request,
    identity: String,
    /// The Lease as it was last read or written, and the time at which it last changed.
    seen: Option<(Option<Lease>, Instant)>,
}

impl Term {
    pub fn is_running(self) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => Instant::now() < end,
            Self::Unlimited => true,
        }
    }
}

impl Election {
    /// Give the election a `Cluster` of its own, so that a renewal never waits behind other calls.
    pub fn new(cluster: Cluster, namespace: &str, identity: String) -> Self {
        Self { cluster, leases: Request::new(Lease::url_path(&(), Some(namespace))), identity, seen: None }
    }

    pub async fn campaign(&mut self, term: &watch::Sender<Term>, has_gates: impl Fn() -> bool) -> Infallible {
        let mut last_error = None;
        let (mut just_renewed, mut is_prompt) = (false, true);
        loop {
            let (began, pace) = (Instant::now(), if has_gates() && is_prompt { SHORT } else { USUAL });
            // The renewal may be stored although no answer comes, so a longer term must be cut first.
            if matches!(*term.borrow(), Term::Until(end) if end > began + pace.term) {
                term.send_replace(Term::Until(began + pace.term));
            }
            let result = self.acquire_or_renew(just_renewed, pace).await;
            (just_renewed, is_prompt) = (result == Ok(true), began.elapsed() < PROMPT);
            let pause = match result {
                Ok(true) => {
                    term.send_replace(Term::Until(began + pace.term));
                    last_error = None;
                    pace.renew_every
                }
                Ok(false) => {
                    term.send_if_modified(|term| std::mem::replace(term, Term::None) != Term::None);
                    self.time_left().min(pace.check_every)
                }
                Err(error) => {
                    // The watches already report an unreachable server, and a conflict is only a lost race.
                    if error.code().is_some_and(|code| code != 409) && last_error.as_ref() != Some(&error) {
                        tracing::error!(%error, "cannot use the leader Lease");
                    }
                    let pause = error.retry_after().unwrap_or(pace.check_every);
                    last_error = Some(error);
                    pause
                }
            };
            sleep(pause).await;
        }
    }

    /// Releases the Lease, so that a standby takes over at once. Call it only after the last write.
    pub async fn resign(&mut self) -> Result<(), ApiError> {
        if self.own_lease().is_none() {
            return Ok(());
        }
        self.read().await?;
        if let Some(mut lease) = self.own_lease().cloned() {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(lease).await?;
        }
        Ok(())
    }

    /// Returns whether this replica has just acquired or renewed the Lease.
    async fn acquire_or_renew(&mut self, just_renewed: bool, pace: Pace) -> Result<bool, ApiError> {
        if !just_renewed {
            self.read().await?;
        }
        let Some((lease, _)) = self.seen.as_ref().filter(|_| self.time_left().is_zero()) else {
            return Ok(false);
        };
        let mut lease = lease.clone().unwrap_or_default();
        lease.metadata.name = Some(NAME.to_owned());
        let now = Some(MicroTime(jiff::Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            *spec = LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                acquire_time: now.clone(),
                lease_transitions: Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1))),
                ..LeaseSpec::default()
            };
        }
        spec.lease_duration_seconds = Some(pace.lease_seconds.into());
        spec.renew_time = now;
        self.write(lease).await?;
        Ok(true)
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease = self.cluster.get(&self.leases, NAME, DEADLINE).await?.map(|reply| reply.body);
        match &self.seen {
            Some((seen, _)) if *seen == lease => {}
            // Deleting another replica's Lease does not end its term, so wait for the term to run out.
            Some((Some(seen), _)) if lease.is_none() && self.own_lease().is_none() => {
                let spec = seen.spec.clone();
                if seen.metadata.resource_version.is_some() {
                    self.seen = Some((Some(Lease { spec, ..Lease::default() }), Instant::now()));
                }
            }
            _ => self.seen = Some((lease, Instant::now())),
        }
        Ok(())
    }

    async fn write(&mut self, lease: Lease) -> Result<(), ApiError> {
        let body = json!(lease).to_string().into();
        let request = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(NAME, &PostParams::default(), body),
            None => self.leases.create(&PostParams::default(), body),
        };
        self.seen = Some((Some(self.cluster.exchange(request, DEADLINE).await?.body), Instant::now()));
        Ok(())
    }

    /// Until the Lease may be taken.
    fn time_left(&self) -> Duration {
        let Some((lease, since)) = &self.seen else { return Duration::MAX };
        wait_for(lease.as_ref(), &self.identity).saturating_sub(since.elapsed())
    }

    fn own_lease(&self) -> Option<&Lease> {
        let lease = self.seen.as_ref()?.0.as_ref();
        lease.filter(|lease| holder(lease) == Some(&self.identity))
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// For how long the Lease must be unchanged before it may be taken. No leader states less than a short Lease.
fn wait_for(lease: Option<&Lease>, identity: &str) -> Duration {
    if lease.and_then(holder).is_none_or(|holder| holder == identity) {
        return Duration::ZERO;
    }
    let stated = lease.and_then(|lease| lease.spec.as_ref()?.lease_duration_seconds?.try_into().ok());
    Duration::from_secs(stated.filter(|it| *it >= SHORT.lease_seconds).unwrap_or(USUAL.lease_seconds).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_when_free_ours_or_silent_for_its_duration() {
        for (holder, duration, unchanged_for, taken) in [
            (json!(null), 12, 0, true),
            (json!("me"), 12, 0, true),
            (json!("other"), 12, 11, false),
            (json!("other"), 12, 12, true),
            (json!("other"), 60, 59, false),
            (json!("other"), -1, 11, false),
            (json!("other"), 4, 3, false),
            (json!("other"), 4, 4, true),
            (json!("other"), 1, 4, false),
        ] {
            // The renewal looks ancient, as it would from a machine with a wrong clock.
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": "2001-01-01T00:00:00.000000Z"});
            let lease = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(wait_for(Some(&lease), "me") <= Duration::from_secs(unchanged_for), taken, "{spec}");
        }
    }
}
