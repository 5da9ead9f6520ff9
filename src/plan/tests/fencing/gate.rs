//! The `gate` method, with the real agents.

use super::*;
use crate::simulation::CONTROL_PLANE;

fn gate() -> Value {
    json!({"gate": {"isolationTimeout": "3s"}})
}

fn armed(nodes: usize, spec: Value) -> World {
    let mut world = World::new(nodes, spec);
    world.add_pod_on(Storage::Replicated, "db", 0, |_| {});
    until_armed(world)
}

fn only_gate() -> Value {
    json!({"fencing": {"methods": [gate()]}})
}

fn is_ordered(world: &World, node: usize) -> bool {
    world.watchdog(node).spec.reset_boot_id.is_some()
}

#[test]
fn the_taint_follows_the_closing_of_the_gate_and_waits_for_no_lease() {
    for fault in [PowerCut(0), Partition(0)] {
        let mut world = armed(4, only_gate());
        world.inflict(fault);
        let took = world.run_until(|world| world.is_tainted(0));
        assert!((seconds(3)..seconds(5)).contains(&took), "{took:?}");
        world.run_to(0, OutOfService, Cleared);
        assert_eq!((world.record(0).evidence, world.resets(0)), (Some(Evidence::Gate), 0));
    }
}

#[test]
fn nothing_is_cleared_until_the_order_is_stored_and_the_gate_opens_if_it_never_is() {
    let mut world = armed(4, only_gate());
    [RefuseWatchdogSpecs(true), Partition(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(100));
    assert!(world.is_gate_closed(0) && !world.is_tainted(0));

    world.inflict(Reconnect(0));
    world.run_until(|world| !world.is_gate_closed(0));
    assert_eq!((world.resets(0), world.node_of("db")), (0, Some(0)));
}

#[test]
fn a_node_that_writes_just_before_the_order_arrives_is_not_ordered() {
    let mut world = armed(4, only_gate());
    world.inflict(PartitionUntilTheOrder(0));
    world.run_until(|world| world.is_gate_closed(0));
    world.run_for(seconds(60));
    assert!(!world.is_gate_closed(0) && !is_ordered(&world, 0) && world.resets(0) == 0);
    assert_eq!(force_deletes(&world), NOTHING);
}

#[test]
fn after_the_whole_network_was_away_no_node_is_ordered_though_some_return_later() {
    let mut world = armed(4, only_gate());
    (0..4).for_each(|node| world.inflict(Partition(node)));
    world.run_for(seconds(60));
    (1..4).for_each(|node| world.inflict(Reconnect(node)));
    world.run_for(seconds(7));
    world.inflict(Reconnect(0));
    world.run_for(seconds(60));
    assert!((0..4).all(|node| !world.is_gate_closed(node) && world.resets(node) == 0));
    assert_eq!(force_deletes(&world), NOTHING);
}

#[test]
fn a_node_that_has_lost_only_its_agent_gets_the_grace_period() {
    let mut world = armed(4, only_gate());
    world.inflict(AgentIsDown(0, true));
    assert!(world.run_to(0, Held, GateClosed) < seconds(5));
    assert!(world.run_until(|world| is_ordered(world, 0)) > seconds(15));
    world.run_to(0, OutOfService, Cleared);

    world.inflict(AgentIsDown(0, false));
    world.run_until(|world| !world.is_tainted(0));
    assert_eq!(world.resets(0), 1);
}

#[test]
fn a_volume_that_is_neither_cut_off_nor_fenced_holds_the_node() {
    for (storage, is_moved) in
        [(Storage::Nfs, true), (Storage::CloudDisk, true), (Storage::MultiAttach, false)]
    {
        let mut world = armed(4, only_gate());
        world.add_pod_on(storage, "other", 0, |_| {});
        world.inflict(Partition(0));
        world.run_for(seconds(100));
        assert_eq!((is_ordered(&world, 0), world.is_tainted(0)), (is_moved, is_moved), "{storage:?}");
        assert_eq!(world.record(0).message.contains("shop/other"), !is_moved, "{storage:?}");
    }
}

#[test]
fn a_volume_on_the_network_holds_the_node_if_it_is_mounted_over_rdma() {
    let mut world = armed(4, only_gate());
    world.add_pod_on(Storage::Nfs, "other", 0, |_| {});
    world.api.volumes.last_mut().unwrap().uses_rdma = true;
    world.inflict(Partition(0));
    world.run_for(seconds(100));
    assert!(!is_ordered(&world, 0) && !world.is_tainted(0));
    assert!(world.record(0).message.contains("mounted over RDMA"), "{}", world.record(0).message);
}

#[test]
fn a_deployments_shared_volume_must_be_cut_off_only_if_its_pod_requires_proof() {
    for requires_proof in [false, true] {
        let selector = if requires_proof { json!({}) } else { Value::Null };
        let mut world = armed(4, with(only_gate(), "pods.requireProof", selector));
        world.add_pod_on(Storage::MultiAttach, "other", 0, owned_by("ReplicaSet", "apps"));
        world.inflict(Partition(0));
        world.run_for(seconds(100));
        assert_eq!(is_ordered(&world, 0), !requires_proof);
    }
}

#[test]
fn a_node_has_a_gate_or_a_watchdog_whichever_is_first() {
    for (methods, evidence) in
        [(json!([gate(), watchdog()]), Evidence::Gate), (json!([watchdog(), gate()]), Evidence::Watchdog)]
    {
        let mut world = after_power_cut(armed(4, fencing(methods)));
        assert_eq!(world.record(0).evidence, Some(evidence));
    }
}

#[test]
fn a_member_of_the_control_plane_waits_closed_while_its_reboot_would_cost_the_quorum() {
    let mut world = World::new(8, only_gate());
    (0..3).for_each(|node| world.label(node, CONTROL_PLANE));
    let mut world = until_armed(world);
    world.inflict(PowerCut(1));
    world.run_for(seconds(60));
    world.inflict(Partition(0));
    world.run_until(|world| is_ordered(world, 0));
    world.inflict(Reconnect(0));
    world.run_for(seconds(400));
    assert!(world.is_gate_closed(0) && world.is_tainted(0) && world.resets(0) == 0);

    world.inflict(PowerOn(1));
    world.run_until(|world| world.resets(0) == 1 && !world.is_tainted(0));
}

#[test]
fn nothing_is_written_at_rest() {
    let mut world = armed(4, only_gate());
    let before = (world.writes().len(), world.api.watchdogs.clone());
    world.run_for(seconds(600));
    assert_eq!((world.writes().len(), world.api.watchdogs.clone()), before);
}

#[test]
fn fencing_is_not_ready_under_enforce_until_every_gate_is_armed() {
    let mut world = World::new(4, with(only_gate(), "mode", json!("Observe")));
    world.run_for(seconds(30));
    assert_eq!(fencing_ready(&mut world).0, "True");
    world.inflict(SetMode(Mode::Enforce));
    world.run_until(|world| {
        let policy = &world.api.policies["default"];
        let ready = policy.status.condition("FencingReady").unwrap();
        ready.observed_generation == policy.generation && ready.status == "True"
    });
    assert!((0..4).all(|node| world.is_armed(node)));
}

#[test]
fn a_cordoned_node_that_is_switched_off_is_no_fencing_problem() {
    let mut world = armed(6, only_gate());
    world.inflict(Cordon(5, true));
    world.run_for(seconds(10));
    world.inflict(PowerCut(5));
    world.run_for(seconds(300));
    assert_eq!(fencing_ready(&mut world).0, "True");
}
