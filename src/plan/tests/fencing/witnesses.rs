//! Which agents are made a node's witnesses, and what `FencingReady` says of them.

use super::*;
use crate::api::Arming;
use crate::simulation::CONTROL_PLANE;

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
fn no_zone_has_too_many_witnesses_and_control_plane_nodes_last() {
    let zones = ["a", "b", "c"].repeat(5);
    let mut world = with_zones(&zones, 3);
    for node in 0..zones.len() {
        let from = |zone| witnesses(&world, node).iter().filter(|it| zones[**it] == zone).count();
        let mut counts = ["a", "b", "c"].map(from);
        counts.sort_unstable();
        assert_eq!(counts, [1, 2, 2], "node {node}");
    }
    assert_eq!(fencing_ready(&mut world).0, "True");
    let loads = loads(&world);
    assert!(loads[..3] == [0; 3] && loads[3..].iter().all(|load| (5..=8).contains(load)), "{loads:?}");
}

#[test]
fn no_preference_makes_one_agent_the_witness_of_the_whole_cluster() {
    let world = with_zones(&["a"; 40], 39);
    assert_eq!(loads(&world).into_iter().max(), Some(10));
    assert!((0..40).all(|node| witnesses(&world, node).len() == 5));
}

#[test]
fn a_witness_is_replaced_only_when_it_stays_away_and_the_others_are_kept() {
    let mut world = with_zones(&["a"; 9], 0);
    // So it is never proven off.
    world.inflict(Cordon(0, true));
    world.run_for(seconds(5));
    let all = |world: &World| Vec::from_iter((1..9).map(|node| witnesses(world, node)));
    let before = all(&world);
    world.inflict(PowerCut(0));
    world.run_for(seconds(25));
    assert_eq!(all(&world), before);
    world.run_for(seconds(25));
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

#[test]
fn a_witness_that_is_proven_off_is_replaced_at_once() {
    let mut world = with_zones(&["a"; 9], 0);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.watchdog(0).spec.proven_off);
    world.run_for(seconds(5));
    assert!((1..9).map(|node| witnesses(&world, node)).all(|list| list.len() == 5 && !list.contains(&0)));
}

#[test]
fn without_labels_no_five_neighbours_by_name_hold_the_witnesses_of_a_node() {
    let mut world = World::new(40, fencing(json!([watchdog()])));
    world.run_for(seconds(30));
    for node in 0..40 {
        let position = |witness| {
            world.api.watchdogs.values().filter(|it| it.node < world.watchdog(witness).node).count()
        };
        let positions = Vec::from_iter(witnesses(&world, node).into_iter().map(position));
        assert!(positions.windows(3).all(|three| three[2] - three[0] >= 5), "{node}: {positions:?}");
    }
}

#[test]
fn fencing_ready_names_the_one_failure_that_would_do_harm() {
    let zone = |name| format!("the nodes with topology.kubernetes.io/zone={name}");
    for (zones, expected) in [
        (&["a", "a"][..], "Losing node-1 and the API server would reset node-0.".to_owned()),
        (&["a", "a", "a", "b"], format!("Losing {} and the API server would reset node-3.", zone("a"))),
        (&["a", "a", "b", "b"], format!("Losing {} would leave node-0 and 1 more without proof.", zone("a"))),
    ] {
        let (status, message) = fencing_ready(&mut with_zones(zones, 0));
        assert!(status == "False" && message.contains(&expected), "{zones:?}: {message}");
    }
    for zones in [&["a"; 3][..], &["a", "b", "c"], &["a", "b", "c"].repeat(2), &["a", "b", "c"].repeat(3)] {
        assert_eq!(fencing_ready(&mut with_zones(zones, 0)).0, "True", "{zones:?}");
    }
}

#[test]
fn a_webhook_in_the_way_of_the_agents_is_named_while_it_exists() {
    let mut world = with_zones(&["a"; 4], 0);
    for (exists, expected) in [(true, "False"), (false, "True")] {
        world.inflict(WebhookOnAgents(exists));
        world.run_for(seconds(10));
        let (status, message) = fencing_ready(&mut world);
        assert_eq!((status.as_str(), message.contains("webhook policy.example.com")), (expected, exists));
    }
}

#[test]
fn a_zone_that_is_proven_off_is_not_blamed_on_a_firewall() {
    let mut world = World::new(9, fencing(json!([{"gate": {}}])));
    for (node, zone) in ["a", "b", "c"].repeat(3).into_iter().enumerate() {
        world.edit_node(node, |it| it.labels = Labels::from_iter([(keys::ZONE, zone)]));
    }
    world.run_for(seconds(30));
    let zone = [0, 3, 6];
    zone.into_iter().for_each(|node| world.inflict(PowerCut(node)));
    world.run_until(|world| zone.iter().all(|node| world.is_tainted(*node)));
    for _ in 0..60 {
        let (_, message) = fencing_ready(&mut world);
        assert!(!message.contains("does not answer the operator"), "{message}");
    }
}
