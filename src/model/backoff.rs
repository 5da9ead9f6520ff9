//! How long to wait after a failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// After this many doublings every delay has reached its longest.
const MOST_DOUBLINGS: usize = 16;

/// Doubling, jittered delays.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The delay after so many earlier failures in a row. The seed keeps a simulated run repeatable.
    pub fn delay(self, failures: usize, seed: i64) -> Duration {
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(self.first)
            .with_max_delay(self.longest)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(seed.unsigned_abs())
            .build();
        delays.nth(failures.min(MOST_DOUBLINGS)).unwrap_or(self.longest)
    }
}
