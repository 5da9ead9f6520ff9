//! Runs seeded histories on all cores. `HISTORIES` sets how many, `FIRST_SEED` where they start, and
//! `SEED` replays one.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

/// The run goes on after a failure, to show which rules are broken, and stops at this many.
const MAX_FAILURES: usize = 200;

pub struct Seeds {
    pub first: u64,
    pub count: u64,
}

impl Seeds {
    pub fn from_environment(default_count: u64) -> Self {
        let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
        match setting("SEED") {
            Some(first) => Self { first, count: 1 },
            None => Self {
                first: setting("FIRST_SEED").unwrap_or(0),
                count: setting("HISTORIES").unwrap_or(default_count),
            },
        }
    }

    /// Each thread has a tally of its own. A history fails by a panic whose first line is the broken rule.
    pub fn run_all<T: Send>(
        &self,
        test: &str,
        new_tally: fn() -> T,
        run: impl Fn(&mut T, u64) + Sync,
    ) -> Vec<T> {
        let (next, failures) = (AtomicU64::new(self.first), Mutex::new(Vec::new()));
        let run_some = || {
            let mut tally = new_tally();
            while let seed = next.fetch_add(1, Ordering::Relaxed)
                && seed < self.first + self.count
                && failures.lock().unwrap().len() < MAX_FAILURES
            {
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| run(&mut tally, seed))) {
                    let rule = panic.downcast_ref::<String>().and_then(|message| message.lines().next());
                    failures.lock().unwrap().push((rule.unwrap_or("a panic").to_owned(), seed));
                }
            }
            tally
        };
        let tallies = thread::scope(|scope| {
            let cores = thread::available_parallelism().unwrap().get();
            let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(run_some)));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });

        let mut seeds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        failures
            .into_inner()
            .unwrap()
            .into_iter()
            .for_each(|(rule, seed)| seeds.entry(rule).or_default().push(seed));
        seeds.iter().for_each(|(rule, seeds)| println!("broken: {rule}, by the seeds {seeds:?}"));
        assert!(seeds.is_empty(), "replay one with: SEED=N cargo test --lib {test}");
        tallies
    }
}
