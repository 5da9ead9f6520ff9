//! Random histories: a period of faults, after which every recovery must finish.
//!
//! The run prints how many histories reached each phase, reason and policy field, and fails if one was never
//! reached. A long run needs `--config profile.test.package.node-recovery.opt-level=3`.

use std::time::Duration;

use super::coverage::Coverage;
use super::draw::{self, one_in, pick};
use super::seeds::Seeds;
use super::{Bmc, Fault, World, seconds};

const HISTORIES_BY_DEFAULT: u64 = 3000;

#[test]
fn random_histories_keep_every_rule_and_converge() {
    let seeds @ Seeds { first, count } = Seeds::from_environment(HISTORIES_BY_DEFAULT);
    if count == 1 {
        println!("policies: {}", serde_json::json!(draw::world(first).reached.specs));
        run(first);
        return;
    }
    let new_tally = || (Coverage::new(), 0, 0);
    let tallies = seeds.run_all("random_histories", new_tally, |(coverage, digest, with_deletes), seed| {
        let world = run(seed);
        coverage.count(&world);
        *digest ^= world.digest.value();
        *with_deletes += u64::from(!world.ledger.force_deleted.is_empty());
    });
    let (coverage, digest, with_deletes) =
        tallies.into_iter().fold(new_tally(), |all, it| (all.0.add(it.0), all.1 ^ it.1, all.2 + it.2));

    println!("{coverage}{count} histories, {with_deletes} with force deletes, no violation");
    println!("digest of all actions and reports: {digest:016x}");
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
    if world.has_agents {
        let time_to_arm = seconds(world.random.u64(..20));
        world.run_for(time_to_arm);
    }
    if one_in(8, &mut world.random) {
        // A new process checks every device, and has the time to catch this one lying.
        let lie = pick([Bmc::SaysOff, Bmc::SaysOff, Bmc::SaysOffOnce], &mut world.random);
        let liar = pick([Fault::SetBmc(0, lie), Fault::SetPdu(0, lie)], &mut world.random);
        [liar, Fault::Restart].into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(40));
    }
    if one_in(20, &mut world.random) {
        let broken = [Fault::SetBmc(0, Bmc::StaysOn), Fault::SetPdu(0, Bmc::StaysOn)];
        broken.into_iter().chain([Fault::Drill { node: 0, drains: true }]).for_each(|it| world.inflict(it));
        world.run_for(seconds(70));
    }
    if one_in(30, &mut world.random) {
        // A missing Lease is ambiguous only if the kubelet last posted Ready=False.
        world.inflict(Fault::RuntimeWorks(0, false));
        world.run_for(seconds(5));
        [Fault::Partition(0), Fault::DeleteLease(0)].into_iter().for_each(|fault| world.inflict(fault));
    }
    for node in 0..pick([1, 1, 2, 3], &mut world.random) {
        let has_gate = world.machines[node].agent.host.gate.is_some();
        draw::outage(node, has_gate, &mut world.random).into_iter().for_each(|fault| world.inflict(fault));
    }
    for _ in 0..world.random.usize(2..14) {
        // Half of the faults come right after an action, because that is where the narrow races are.
        let (writes, pause) = (world.actions.len(), Duration::from_millis(world.random.u64(..30_000)));
        let strikes_early = world.random.bool();
        world.run_while(pause, |world| !strikes_early || world.actions.len() == writes);
        let fault = draw::fault(world.machines.len(), &mut world.random);
        world.inflict(fault);
    }
    if seed.is_multiple_of(40) {
        // A recovery ends under someone else's taint only if that comes late, and stays until the node is back.
        [Fault::AdminTaints(0, true), Fault::PowerOn(0)].into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(60));
    }
    world.converge();
    world
}
