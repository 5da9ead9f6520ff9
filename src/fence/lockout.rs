//! Spaces out the logins that a device refuses, as a BMC locks the account after a few.

use std::time::{Duration, Instant};

use super::FenceError;

/// Some BMCs now and then refuse a login that is right, so one that has worked gets these retries.
const RETRIES: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(60), Duration::from_secs(300)];
const PAUSE: Duration = Duration::from_secs(15 * 60);

/// What a device has made of one set of credentials.
#[derive(Default)]
pub struct Lockout {
    retries: &'static [Duration],
    refusal: Option<Box<(FenceError, Instant)>>,
}

impl Lockout {
    /// How long a call must wait before it logs in. Unless that is only a moment, it fails with the last refusal.
    pub fn wait(&self, now: Instant) -> Result<Duration, FenceError> {
        let Some((refusal, until)) = self.refusal.as_deref() else { return Ok(Duration::ZERO) };
        Some(until.saturating_duration_since(now))
            .filter(|wait| *wait <= RETRIES[0])
            .ok_or_else(|| refusal.clone())
    }

    pub fn note_success(&mut self) {
        *self = Self { retries: &RETRIES, refusal: None };
    }

    pub fn note_refusal(&mut self, refusal: FenceError, now: Instant) {
        let wait = self.retries.split_off_first().copied().unwrap_or(PAUSE);
        self.refusal = Some(Box::new((refusal, now + wait)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of an hour in which a login is sent to a device that refuses it, if it is wanted in each.
    fn tries(mut lockout: Lockout) -> Vec<u64> {
        let start = Instant::now();
        let is_sent = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            let is_time = lockout.wait(now) == Ok(Duration::ZERO);
            is_time.then(|| lockout.note_refusal(FenceError::LoginRefused(401), now)).is_some()
        };
        (0..3600).filter(is_sent).collect()
    }

    #[test]
    fn only_a_login_that_has_worked_is_retried_soon_and_never_three_times_in_a_minute() {
        assert_eq!(tries(Lockout::default()), [0, 900, 1800, 2700]);
        let mut lockout = Lockout::default();
        lockout.note_success();
        assert_eq!(tries(lockout), [0, 2, 62, 362, 1262, 2162, 3062]);
    }
}
