//! Plays each cell of the manual's grid of failures, under default settings, and holds it to its words.

use std::time::Duration;

use super::*;
use crate::model::{Moment, Readiness};

const PAGE: &str = include_str!("../../../../docs/safety.md");
const GRACE_PERIOD: Duration = seconds(120);
/// Kubernetes evicts pods by itself after five minutes.
const OUTAGE: Duration = seconds(280);
/// The failure falls anywhere between two heartbeats.
const LEEWAY: Duration = seconds(3);
const NODES: usize = 4;

/// What became of the database, and of its machine.
#[derive(Debug)]
struct Outcome {
    /// These two count from the failure.
    due: Duration,
    tainted: Option<Duration>,
    is_held: bool,
    /// How many machines were stopped during the outage, and whether this one was stopped on its return.
    stopped: usize,
    is_stopped_on_return: bool,
}

#[test]
fn each_failure_does_what_the_grid_says() {
    let (_, grid) = PAGE.split_once("\n| Failure | Timer | Gate | Watchdog | BMC |\n").unwrap();
    let rows = Vec::from_iter(grid.lines().skip(1).take_while(|line| !line.is_empty()));
    assert_eq!(rows.len(), 6);
    for row in rows {
        let cells = Vec::from_iter(row.trim_matches('|').split('|').map(str::trim));
        let methods = [None, Some(json!({"gate": {}})), Some(json!({"watchdog": {}})), Some(redfish())];
        assert_eq!(cells.len(), 1 + methods.len(), "{row}");
        let failure = cells[0].trim_end_matches('‡');
        for (method, cell) in methods.iter().zip(&cells[1..]) {
            check(failure, cell, &play(ready(method, Storage::Replicated), failure));
            if cell.ends_with('*') {
                check(failure, "moved when due", &play(ready(method, Storage::CloudDisk), failure));
            }
            if cell.ends_with('†') {
                let mut world = ready(method, Storage::Replicated);
                world.inflict(SetBmc(0, Bmc::Unreachable));
                check(failure, "held", &play(world, failure));
            }
        }
    }
}

fn check(failure: &str, cell: &str, outcome: &Outcome) {
    let cell = cell.to_lowercase();
    let context = format!("{failure}: the grid says \"{cell}\", but it is {outcome:?}");
    let says = |words: &[&str]| words.iter().any(|it| cell.contains(it));

    let wait = cell.split(' ').find_map(|word| word.parse().ok()).map_or(Duration::ZERO, seconds);
    let start = if says(&["when due"]) { outcome.due } else { Duration::ZERO };
    match outcome.tainted {
        Some(tainted) => assert!(says(&["moved"]) && tainted.abs_diff(start + wait) <= LEEWAY, "{context}"),
        None => assert!(says(&["nothing moves"]) || says(&["held"]) && outcome.is_held, "{context}"),
    }

    assert_eq!(outcome.is_stopped_on_return, says(&["on its return"]), "{context}");
    let stopped = if says(&["every node"]) {
        NODES
    } else {
        usize::from(says(&["reset", "reboot", "switched off"]) && !says(&["on its return"]))
    };
    assert_eq!(outcome.stopped, stopped, "{context}");
}

fn ready(method: &Option<Value>, storage: Storage) -> World {
    let mut spec = json!({"gracePeriod": format!("{GRACE_PERIOD:?}")});
    if let Some(method) = method {
        spec["fencing"] = json!({"methods": [method]});
    }
    let mut world = World::new(NODES, spec);
    world.add_pod_on(storage, "db", 0, |_| {});
    world.run_for(seconds(60));
    world
}

fn play(mut world: World, failure: &str) -> Outcome {
    let failed = world.now;
    inflict(&mut world, failure);
    let (mut not_ready, mut tainted): (Option<Moment>, Option<Moment>) = (None, None);
    world.run_until(|world| {
        not_ready = not_ready.or((world.node(0).ready != Readiness::True).then_some(world.now));
        tainted = tainted.or(world.is_tainted(0).then_some(world.now));
        world.now >= failed + OUTAGE
    });
    assert_eq!(world.node_of("db") != Some(0) && world.is_serving("db"), tainted.is_some(), "{failure}");
    let is_held = world.status(0).is_some_and(|(phase, _)| phase == Held);
    let stopped = (0..NODES).filter(|node| world.resets(*node) > 0).count();

    let boot = world.resets(0);
    // A machine with no power and a hung kernel do not come back by themselves.
    if !["Power cut", "Hung kernel"].contains(&failure) {
        if failure == "Paused VM" {
            world.resume(0, world.now.since(failed));
        }
        (0..NODES).for_each(|node| world.inflict(Reconnect(node)));
        world.run_for(seconds(60));
        assert!(world.is_serving("db") && (world.node_of("db") == Some(0)) == tainted.is_none(), "{failure}");
    }
    Outcome {
        due: not_ready.expect("Kubernetes notices the failure").since(failed) + GRACE_PERIOD,
        tainted: tainted.map(|at| at.since(failed)),
        is_held,
        stopped,
        is_stopped_on_return: world.resets(0) > boot,
    }
}

fn inflict(world: &mut World, failure: &str) {
    match failure {
        "Power cut" => world.inflict(PowerCut(0)),
        "Cable pulled" => world.inflict(Partition(0)),
        "Hung kernel" => {
            world.inflict(Partition(0));
            world.machines[0].agent.host.kill_agent(world.now);
        }
        "Paused VM" => world.pause(0),
        "Dead kubelet" => world.inflict(KubeletDies(0)),
        "Every node's switch is away" => (0..NODES).for_each(|node| world.inflict(Partition(node))),
        _ => panic!("the grid has a failure that this test cannot play: {failure}"),
    }
}
