//! Spaces out the logins that a device refuses, as a BMC locks the account after a few.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::FenceError;
use super::memory::Key;

/// Some BMCs now and then refuse a login that is right, so one that has worked gets these retries. Only the
/// leader makes them, so that two replicas together stay below five refusals, at which many BMCs lock.
const RETRIES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
/// For how long a login that has worked is taken to work still.
const WORKS_FOR: Duration = Duration::from_secs(60);
/// A request that hangs keeps the other nodes waiting for at most this long: if the login has worked, and if not.
const LONGEST_TURNS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
/// After this many turns that hang, a request goes ahead, or dead devices would hold up a live one.
pub const MAX_OVERDUE_TURNS: usize = 3;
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
    lockout: Lockout,
    /// The one node's login that has drawn all the refusals.
    only_refused: Option<Key>,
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

    /// Gives up on a request that hangs, so that the next one can take its turn.
    pub fn pass_turn_on(&mut self, overdue: &Arc<Mutex<()>>) {
        if Arc::ptr_eq(&self.turn, overdue) {
            self.turn = Arc::default();
        }
    }

    /// Refusals of one node alone may be due to its own BMC behind a proxy, so the leader lets another try.
    pub fn wait(&self, login: Key, is_leading: bool, now: Instant) -> Result<Duration, FenceError> {
        if is_leading && self.only_refused.is_some_and(|refused| refused != login) {
            return Ok(Duration::ZERO);
        }
        self.lockout.wait(is_leading, now)
    }

    pub fn note_refusal(&mut self, login: Key, error: FenceError, now: Instant) {
        let is_the_only = self.lockout.refusal.is_none() || self.only_refused == Some(login);
        self.only_refused = is_the_only.then_some(login);
        self.lockout.note_refusal(error, now);
    }

    pub fn note_success(&mut self, now: Instant) {
        self.lockout.note_success();
        (self.worked_at, self.only_refused) = (Some(now), None);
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
    fn one_nodes_refusals_hold_back_no_other_until_a_second_is_refused() {
        let (now, mut account) = (Instant::now(), Account::default());
        account.note_success(now);
        (0..3).for_each(|_| account.note_refusal(1, FenceError::LoginRefused(401), now));
        assert!(account.wait(1, true, now).is_err() && account.wait(2, true, now) == Ok(Duration::ZERO));
        account.note_refusal(2, FenceError::LoginRefused(401), now);
        assert!(account.wait(3, true, now).is_err());
    }

    #[test]
    fn only_the_leader_retries_soon_and_only_a_login_that_has_worked() {
        assert_eq!(tries(false, 0), [0, 900]);
        assert_eq!(tries(true, u64::MAX), [0, 900]);
        assert_eq!(tries(true, 0), [0, 2, 62, 962]);
        assert_eq!(tries(true, 100), [0, 100, 160, 1060]);
    }
}
