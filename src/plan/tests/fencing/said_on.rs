//! Nothing that a running machine can give is proof, and an answer of On stops the timer.

use super::*;
use crate::simulation::DOUBTFUL_CLOUD;

/// The first node is cut off, and its BMC, which may not switch it, says On.
fn said_to_run(other_methods: &[Value]) -> World {
    let reads_only = with(redfish(), "redfish.powerOff", json!(false));
    let mut world = cluster(fencing(json!([&[reads_only], other_methods].concat())));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world
}

fn stays_held(world: &mut World) {
    world.run_for(seconds(200));
    assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, NoProof)), false));
}

#[test]
fn a_confirmation_proves_nothing_while_a_method_says_on_even_to_a_new_leader() {
    for restarts in [false, true] {
        let mut world = said_to_run(&[]);
        assert!(world.record(0).detail.is_some_and(|it| it.cannot_be_confirmed));
        world.edit_node(0, |node| node.confirmed_off = Some(node.boot_id.clone()));
        restarts.then(|| world.inflict(Restart));
        stays_held(&mut world);
    }
}

#[test]
fn a_shutdown_taint_proves_nothing_while_a_method_says_on() {
    let mut world = said_to_run(&[json!({"cloudShutdownTaint": {}})]);
    world.add_cloud_taint(0);
    stays_held(&mut world);
}

#[test]
fn the_timer_waits_for_a_confirmation_when_fencing_is_removed_after_an_answer_of_on() {
    let mut world = said_to_run(&[]);
    world.inflict(RemoveFencing);
    stays_held(&mut world);
    world.inflict(Restart);
    stays_held(&mut world);
    [PowerCut(0), Confirm(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_until(|world| world.is_serving("db"));
}

#[test]
fn a_heartbeat_ends_an_answer_of_on() {
    let mut world = said_to_run(&[]);
    [RemoveFencing, Reconnect(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(30));
    assert!(after_power_cut(world).is_tainted(0));
}

#[test]
fn a_doubtful_shutdown_taint_is_no_proof_and_the_fallback_still_applies() {
    let mut world =
        cluster(with(fencing(json!([{"cloudShutdownTaint": {}}])), "fencing.fallbackAfter", json!("5m")));
    world.set_provider_id(0, DOUBTFUL_CLOUD);
    [Partition(0), CloudTaints(0)].into_iter().for_each(|fault| world.inflict(fault));
    stays_held(&mut world);
    assert!(format!("{:?}", world.record(0)).contains("suspended VM"));
    world.run_to(0, OutOfService, Cleared);
    assert_eq!(world.record(0).evidence, Some(Evidence::Assumed));
}

/// The invariants fail this test if the delete is not abandoned.
#[test]
fn a_delete_that_is_under_way_is_abandoned_when_an_answer_of_on_voids_the_proof() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.inflict(RefuseDeletes { on: Some(0), slowly: true });
    world.inflict(Partition(0));
    world.run_until(|world| !force_deletes(world).is_empty());
    world.inflict(PowerOn(0));
    world.run_until(|world| world.status(0).is_some_and(|(phase, _)| phase == Fencing));
}

/// The heartbeats that the watch has missed came before the answer, although they are seen after it.
#[test]
fn an_answer_of_on_outlasts_a_heartbeat_of_unknown_age() {
    let mut world = cluster(fencing(json!([with(redfish(), "redfish.powerOff", json!(false))])));
    world.inflict(KillWatch(crate::plan::Watch::Leases));
    world.run_for(seconds(4));
    world.inflict(Partition(0));
    world.run_until(|world| world.node(0).seen_on.is_some());
    world.inflict(RemoveFencing);
    stays_held(&mut world);
}

#[test]
fn a_deleted_node_proves_nothing_after_an_answer_of_on() {
    let mut world = said_to_run(&[json!({"nodeDeleted": {}})]);
    world.inflict(SetBmc(0, crate::simulation::Bmc::Unreachable));
    world.run_for(seconds(30));
    world.inflict(DeleteNode(0));
    world.run_for(seconds(30));
    assert_eq!((world.status(0), force_deletes(&world).len()), (Some((Held, NoProof)), 0));
}
