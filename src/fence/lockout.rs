//! Spaces out the logins that a device refuses, as a BMC locks the account after a few.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::FenceError;

/// Some BMCs now and then refuse a login that is right, so one that has worked gets these retries. Only the
/// leader makes them, so that two replicas together stay below five refusals, at which many BMCs lock.
const RETRIES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
/// For how long a login that has worked is taken to work still.
const WORKS_FOR: Duration = Duration::from_secs(60);
/// A request that hangs keeps the other nodes waiting for at most this long: if the login has worked, and if not.
const LONGEST_TURNS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
const PAUSE: Duration = Duration::from_secs(15 * 60);

/// What a device has made of one set of credentials.
#[derive(Default)]
pub struct Lockout {
    has_worked: bool,
    refusal: Option<Box<Refusal>>,
}

/// One set of credentials at one address, which many nodes may share. While the device is not known to accept
/// them, their requests take turns, so that one refusal holds back the rest.
#[derive(Default)]
pub struct Account {
    pub lockout: Lockout,
    worked_at: Option<Instant>,
    turn: Arc<Mutex<()>>,
}

struct Refusal {
    error: FenceError,
    at: Instant,
    /// How many other refusals have come before this one since the last success.
    earlier: usize,
}

impl Lockout {
    /// How long a call must wait before it logs in. Unless that is only a moment, it fails with the last refusal.
    pub fn wait(&self, is_leading: bool, now: Instant) -> Result<Duration, FenceError> {
        let Some(refusal) = &self.refusal else { return Ok(Duration::ZERO) };
        let retry = if self.has_worked && is_leading { RETRIES.get(refusal.earlier) } else { None };
        let wait = (refusal.at + *retry.unwrap_or(&PAUSE)).saturating_duration_since(now);
        if wait <= RETRIES[0] { Ok(wait) } else { Err(refusal.error.clone()) }
    }

    pub fn note_success(&mut self) {
        *self = Self { has_worked: true, refusal: None };
    }

    pub fn note_refusal(&mut self, error: FenceError, now: Instant) {
        let earlier = self.refusal.as_ref().map_or(0, |last| last.earlier + 1);
        self.refusal = Some(Box::new(Refusal { error, at: now, earlier }));
    }
}

impl Account {
    /// The lock to hold during a request, and how long to wait for it. `None` if the login has just worked.
    pub fn turn(&self, now: Instant) -> Option<(Arc<Mutex<()>>, Duration)> {
        if self.lockout.refusal.is_none() && self.worked_at.is_some_and(|at| now < at + WORKS_FOR) {
            return None;
        }
        Some((self.turn.clone(), LONGEST_TURNS[usize::from(!self.lockout.has_worked)]))
    }

    /// The first refusal may be due to one node's URL, so the leader lets a second node try.
    pub fn wait(&self, is_leading: bool, now: Instant) -> Result<Duration, FenceError> {
        let is_first = self.lockout.refusal.as_ref().is_some_and(|it| it.earlier == 0);
        if is_first && is_leading && !self.lockout.has_worked {
            return Ok(Duration::ZERO);
        }
        self.lockout.wait(is_leading, now)
    }

    pub fn note_success(&mut self, now: Instant) {
        self.lockout.note_success();
        self.worked_at = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of half an hour in which a login is sent to a device that refuses it, if it is wanted in each.
    fn tries(has_worked: bool, leads_from: u64) -> Vec<u64> {
        let (start, mut lockout) = (Instant::now(), Lockout { has_worked, refusal: None });
        let is_sent = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            let is_time = lockout.wait(*second >= leads_from, now) == Ok(Duration::ZERO);
            is_time.then(|| lockout.note_refusal(FenceError::LoginRefused(401), now)).is_some()
        };
        (0..1800).filter(is_sent).collect()
    }

    #[test]
    fn only_the_leader_retries_soon_and_only_a_login_that_has_worked() {
        assert_eq!(tries(false, 0), [0, 900]);
        assert_eq!(tries(true, u64::MAX), [0, 900]);
        assert_eq!(tries(true, 0), [0, 2, 62, 962]);
        assert_eq!(tries(true, 100), [0, 100, 160, 1060]);
    }
}
