//! Random histories: a period of faults, after which every recovery must finish.
//!
//! `HISTORIES` sets how many are run, `FIRST_SEED` where they start, and `SEED` replays one.

use std::{
    collections::BTreeMap,
    env,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use super::{
    Bmc, Fault, World,
    coverage::Coverage,
    draw::{self, one_in, pick},
    seconds,
};

const HISTORIES_BY_DEFAULT: u64 = 3000;
/// The run goes on after a failure, to show which rules are broken, and stops at this many.
const MAX_FAILURES: usize = 200;

#[test]
fn random_histories_keep_every_rule_and_converge() {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    if let Some(seed) = setting("SEED") {
        println!("policies: {}", serde_json::json!(draw::world(seed).reached.specs));
        run(seed);
        return;
    }
    let count = setting("HISTORIES").unwrap_or(HISTORIES_BY_DEFAULT);
    let first = setting("FIRST_SEED").unwrap_or(0);
    let (next, with_deletes, failures) = (AtomicU64::new(first), AtomicU64::new(0), Mutex::new(Vec::new()));
    let digest = AtomicU64::new(0);
    let run_some = || {
        let mut coverage = Coverage::new();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < first + count
            && failures.lock().unwrap().len() < MAX_FAILURES
        {
            match catch_unwind(|| run(seed)) {
                Ok(world) => {
                    coverage.count(&world);
                    digest.fetch_xor(world.digest.value(), Ordering::Relaxed);
                    with_deletes
                        .fetch_add(u64::from(!world.ledger.force_deleted.is_empty()), Ordering::Relaxed);
                }
                Err(panic) => {
                    let rule = panic.downcast_ref::<String>().and_then(|message| message.lines().next());
                    failures.lock().unwrap().push((rule.unwrap_or("a panic").to_owned(), seed));
                }
            }
        }
        coverage
    };
    let coverage = thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(run_some)),
        );
        threads.into_iter().map(|thread| thread.join().unwrap()).fold(Coverage::new(), Coverage::add)
    });

    let mut seeds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    failures
        .into_inner()
        .unwrap()
        .into_iter()
        .for_each(|(rule, seed)| seeds.entry(rule).or_default().push(seed));
    seeds.iter().for_each(|(rule, seeds)| println!("broken: {rule}, by the seeds {seeds:?}"));
    assert!(seeds.is_empty(), "replay one with: SEED=N cargo test --bin node-recovery random_histories");

    let with_deletes = with_deletes.into_inner();
    println!("{coverage}{count} histories, {with_deletes} with force deletes, no violation");
    println!("digest of all actions and reports: {:016x}", digest.into_inner());
    assert!(with_deletes >= count / 4, "too few histories get as far as a recovery to prove much");
    assert_eq!(coverage.never_reached(), [""; 0], "no history reached these");
}

#[test]
fn a_seed_always_gives_the_same_history() {
    assert!((0..20).all(|seed| run(seed).actions == run(seed).actions));
}

fn run(seed: u64) -> World {
    let mut world = draw::world(seed);
    world.trouble.flaky_network = world.random.bool();
    if one_in(8, &mut world.random) {
        // A new process checks every device, and has the time to catch this one lying.
        let lie = pick([Bmc::SaysOff, Bmc::SaysOff, Bmc::SaysOffOnce], &mut world.random);
        let liar = pick([Fault::SetBmc(0, lie), Fault::SetPdu(0, lie)], &mut world.random);
        [liar, Fault::Restart].into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(40));
    }
    if one_in(30, &mut world.random) {
        // A missing Lease is ambiguous only if the kubelet last posted Ready=False.
        world.inflict(Fault::RuntimeWorks(0, false));
        world.run_for(seconds(5));
        [Fault::Partition(0), Fault::DeleteLease(0)].into_iter().for_each(|fault| world.inflict(fault));
    }
    for node in 0..pick([1, 1, 2, 3], &mut world.random) {
        draw::outage(node, &mut world.random).into_iter().for_each(|fault| world.inflict(fault));
    }
    for _ in 0..world.random.usize(2..14) {
        // Half of the faults come right after an action, because that is where the narrow races are.
        let (writes, pause) = (world.actions.len(), Duration::from_millis(world.random.u64(..30_000)));
        let strikes_early = world.random.bool();
        world.run_while(pause, |world| !strikes_early || world.actions.len() == writes);
        let fault = draw::fault(world.machines.len(), &mut world.random);
        world.inflict(fault);
    }
    world.converge();
    world
}
