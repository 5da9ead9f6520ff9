//! Which agents are made a node's witnesses.

use super::*;
use crate::{api::Arming, simulation::CONTROL_PLANE};

fn with_zones(zones: &[&str], control_plane: usize) -> World {
    let mut world = World::new(zones.len(), fencing(json!([watchdog()])));
    for (node, zone) in zones.iter().enumerate() {
        let role = (node < control_plane).then_some((CONTROL_PLANE, ""));
        world.edit_node(node, |it| {
            it.labels = Labels::from_iter([(keys::ZONE, *zone)].into_iter().chain(role))
        });
    }
    world.run_for(seconds(30));
    world
}

fn witnesses(world: &World, node: usize) -> Vec<usize> {
    world.watchdog(node).status.witnesses.iter().map(|it| it.node["node-".len()..].parse().unwrap()).collect()
}

fn loads(world: &World) -> Vec<usize> {
    let nodes = 0..world.machines.len();
    nodes
        .clone()
        .map(|witness| nodes.clone().filter(|it| witnesses(world, *it).contains(&witness)).count())
        .collect()
}

#[test]
fn other_zones_come_first_and_evenly_and_control_plane_nodes_last() {
    let zones = ["a", "b", "c"].repeat(5);
    let world = with_zones(&zones, 3);
    for node in 0..zones.len() {
        let from = |zone| witnesses(&world, node).iter().filter(|it| zones[**it] == zone).count();
        let mut counts = ["a", "b", "c"].map(from);
        counts.sort_unstable();
        assert_eq!((counts, from(zones[node])), ([0, 2, 3], 0), "node {node}");
    }
    let loads = loads(&world);
    assert!(loads[..3] == [0; 3] && loads[3..].iter().all(|load| (5..=8).contains(load)), "{loads:?}");
}

#[test]
fn no_preference_makes_one_agent_the_witness_of_the_whole_cluster() {
    let mut zones = ["a"; 40];
    zones[0] = "b";
    let world = with_zones(&zones, 0);
    assert_eq!(loads(&world).into_iter().max(), Some(10));
    assert!((0..40).all(|node| witnesses(&world, node).len() == 5));
}

#[test]
fn a_witness_is_replaced_only_when_it_stays_away_and_the_others_are_kept() {
    let mut world = with_zones(&["a"; 9], 0);
    let all = |world: &World| Vec::from_iter((1..9).map(|node| witnesses(world, node)));
    let before = all(&world);
    world.inflict(PowerCut(0));
    world.run_for(seconds(50));
    assert_eq!(all(&world), before);
    world.run_for(seconds(50));
    for (before, after) in before.iter().zip(all(&world)) {
        assert!(
            after.len() == 5 && before.iter().all(|it| after.contains(it) == (*it != 0)),
            "{before:?} {after:?}"
        );
    }
}

#[test]
fn a_dead_witness_is_dropped_even_if_there_is_no_other() {
    let mut world = with_zones(&["a"; 4], 1);
    world.inflict(PowerCut(3));
    world.run_for(seconds(100));
    assert_eq!(witnesses(&world, 1), [0, 2]);
    world.inflict(PowerCut(2));
    world.run_for(seconds(100));
    assert_eq!(world.watchdog(1).status.reason, Arming::TooFewWitnesses);
}

#[test]
fn a_node_is_not_armed_if_the_loss_of_one_other_machine_would_reset_it() {
    use Arming::{Armed, TooFewWitnesses};
    for (nodes, control_plane, expected) in [
        (1, 0, &[TooFewWitnesses][..]),
        (2, 0, &[Armed, Armed]),
        (2, 1, &[Armed, TooFewWitnesses]),
        (2, 2, &[TooFewWitnesses, TooFewWitnesses]),
        (3, 1, &[Armed; 3]),
    ] {
        let world = with_zones(&["a"; 3][..nodes], control_plane);
        let reasons = Vec::from_iter((0..nodes).map(|node| world.watchdog(node).status.reason));
        assert_eq!(reasons, expected, "{control_plane} of {nodes}");
    }
}
