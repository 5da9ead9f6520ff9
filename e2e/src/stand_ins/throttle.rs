//! A client's rate limit, as client-go applies it: a token bucket whose callers are served in order.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::timings::RateLimit;

pub(crate) struct Throttle {
    interval: Duration,
    burst: u32,
    /// When the bucket will be full again, if nobody else takes a token.
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(RateLimit { qps, burst }: RateLimit) -> Self {
        Self { interval: Duration::from_secs(1) / qps, burst, full_at: Mutex::new(Instant::now()) }
    }

    pub async fn wait(&self) {
        let now = Instant::now();
        sleep_until(now + self.take_token(now)).await;
    }

    /// Returns how long the caller must wait for it.
    fn take_token(&self, now: Instant) -> Duration {
        let mut full_at = self.full_at.lock().unwrap();
        *full_at = full_at.max(now) + self.interval;
        (*full_at - now).saturating_sub(self.interval * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_the_rest_at_the_rate_however_long_it_was_idle() {
        let throttle = Throttle::new(RateLimit { qps: 5, burst: 3 });
        for idle in [0, 60] {
            let now = Instant::now() + Duration::from_secs(idle);
            assert_eq!([(); 5].map(|()| throttle.take_token(now).as_millis()), [0, 0, 0, 200, 400]);
        }
    }
}
