//! Nodes that are fenced before they are due: by `fence`, by `drill` and under `hungAfter`.

use super::*;
use crate::simulation::CONTROL_PLANE;

fn gate() -> Value {
    json!({"gate": {"isolationTimeout": "3s"}})
}

/// With a grace period that no test waits out.
fn patient(methods: Value) -> Value {
    with(fencing(methods), "gracePeriod", json!("1h"))
}

fn hung_after_30s(methods: Value) -> Value {
    with(patient(methods), "fencing.hungAfter", json!("30s"))
}

fn drill(node: usize) -> crate::simulation::Fault {
    Drill { node, drains: true }
}

fn power_offs(world: &World) -> usize {
    world.writes().iter().filter(|write| *write == "power_off").count()
}

fn is_at_rest(world: &World) -> bool {
    let node = world.node(0);
    world.machines[0].powered && !node.cordoned && node.request.is_none() && node.checkpoint().is_none()
}

#[test]
fn a_request_stops_a_healthy_node_once_and_its_pods_move_on_proof() {
    for (method, evidence) in [(redfish(), Evidence::Redfish), (job(), Evidence::Job)] {
        let mut world = cluster(patient(json!([method])));
        world.inflict(Fence(0));
        world.run_until(|world| world.is_tainted(0));
        assert!(!world.machines[0].powered && world.node(0).request.is_none());
        world.run_until(|world| world.node_of("db") != Some(0) && world.is_serving("db"));
        world.inflict(PowerOn(0));
        world.run_until(is_at_rest);
        let record = world.record(0);
        assert_eq!((record.evidence, record.overrides.len(), world.resets(0)), (Some(evidence), 1, 1));
    }
}

#[test]
fn a_method_that_says_off_and_switches_nothing_moves_no_pod() {
    let mut world = cluster(patient(json!([redfish()])));
    [SetBmc(0, Bmc::StaysOn), Fence(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_until(|world| power_offs(world) == 1);
    world.inflict(SetBmc(0, Bmc::SaysOff));
    world.run_for(seconds(100));
    assert!(!world.is_tainted(0) && world.node(0).distrusted.is_some());
}

#[test]
fn a_request_for_an_earlier_boot_or_from_a_kubelet_does_nothing() {
    let mut world = cluster(patient(json!([redfish()])));
    [ForgeRequest(1), Pause(true), Fence(0), PowerCut(0), PowerOn(0)]
        .into_iter()
        .for_each(|it| world.inflict(it));
    world.run_for(seconds(10));
    world.inflict(Pause(false));
    world.run_for(seconds(100));
    assert!(is_at_rest(&world) && power_offs(&world) == 0);
}

#[test]
fn a_request_that_is_held_lapses() {
    let mut world = cluster(patient(json!([redfish()])));
    [Pause(true), Fence(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_to(0, Held, Suspended);
    world.run_for(seconds(601));
    world.inflict(Pause(false));
    world.run_for(seconds(100));
    assert!(is_at_rest(&world) && power_offs(&world) == 0);
}

#[test]
fn members_of_the_control_plane_that_are_fenced_together_take_turns() {
    let mut world = cluster(patient(json!([redfish()])));
    (0..3).for_each(|node| world.label(node, CONTROL_PLANE));
    world.run_for(seconds(10));
    (0..3).for_each(|node| world.inflict(Fence(node)));
    world.run_until(|world| {
        assert!((0..3).filter(|node| world.machines[*node].is_heard()).count() >= 2);
        assert!((0..3).filter(|node| world.node(*node).checkpoint().is_some()).count() <= 1);
        (0..3).all(|node| world.resets(node) == 1)
    });
}

#[test]
fn a_storm_holds_a_drill_and_a_hung_node_but_not_a_request() {
    for (fault, is_fenced) in [(Fence(0), true), (drill(0), false), (RuntimeWorks(0, false), false)] {
        let mut world = cluster(hung_after_30s(json!([redfish()])));
        (1..4).for_each(|node| world.inflict(RuntimeWorks(node, false)));
        world.run_for(seconds(10));
        world.inflict(fault);
        world.run_for(seconds(100));
        assert_eq!(power_offs(&world), usize::from(is_fenced));
    }
}

#[test]
fn a_node_that_runs_and_is_broken_is_fenced_after_hung_after_and_else_fence_is_advised() {
    for (fault, methods) in [
        (RuntimeWorks(0, false), json!([redfish()])),
        (KubeletDies(0), json!([gate()])),
        (KubeletDies(0), json!([redfish(), watchdog()])),
    ] {
        for spec in [patient(methods.clone()), hung_after_30s(methods.clone())] {
            let is_set = spec.to_string().contains("hungAfter");
            let mut world = cluster(spec);
            world.run_for(seconds(30));
            world.inflict(fault.clone());
            world.run_until(|world| !world.node(0).is_ready());
            world.run_for(seconds(25));
            let detail = world.policy_status("default").nodes[0].detail.clone().unwrap();
            let advice = GracePeriod.advice(Some(&detail), "node-0", "default").unwrap();
            assert!(detail.message.contains("machine is running"), "{detail:?}");
            assert_eq!((&*advice.command, power_offs(&world)), ("node-recovery fence node-0", 0));
            world.run_for(seconds(12));
            assert_eq!(power_offs(&world), usize::from(is_set), "{methods}");
        }
    }
}

#[test]
fn a_machine_that_boots_slowly_is_not_hung() {
    let mut world = cluster(hung_after_30s(json!([redfish()])));
    world.inflict(Partition(0));
    world.run_for(seconds(300));
    assert_eq!(power_offs(&world), 0);
}

#[test]
fn a_drill_that_is_passed_is_stored_until_the_method_is_edited() {
    for method in [redfish(), gate(), watchdog()] {
        let mut world = cluster(patient(json!([method])));
        world.run_for(seconds(30));
        assert_eq!(world.policy_status("default").never_proven[0].nodes, 4);
        for boots in 1..3 {
            world.inflict(drill(0));
            world.run_until(|world| world.resets(0) == boots && is_at_rest(world));
            world.run_for(seconds(30));
        }
        assert_eq!(world.policy_status("default").never_proven[0].nodes, 3, "{method}");
        let edited = method
            .to_string()
            .replace("\"3s", "\"4s")
            .replace("10s", "11s")
            .replace("Systems/1", "Systems/2");
        world.add_policy("default", patient(json!([serde_json::from_str::<Value>(&edited).unwrap()])));
        assert_eq!(world.policy_status("default").never_proven[0].nodes, 4, "{method}");
    }
}

#[test]
fn a_method_that_does_not_switch_fails_its_drill_and_no_answer_restores_it() {
    let mut world = cluster(patient(json!([redfish()])));
    [SetBmc(0, Bmc::StaysOn), drill(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_until(|world| world.node(0).distrusted.is_some());
    world.inflict(Restart);
    world.run_for(seconds(300));
    assert!(is_at_rest(&world) && power_offs(&world) == 1 && world.node(0).proven.is_none());
    assert!(fencing_ready(&mut world).1.contains("failed a drill"));
    world.inflict(RemoveDistrust(0));
    world.run_for(seconds(20));
    assert_eq!(fencing_ready(&mut world).0, "True");
}

#[test]
fn a_drill_that_ends_at_any_moment_leaves_its_node_on_and_uncordoned() {
    for (millis, restarts) in (0..12_000).step_by(250).flat_map(|millis| [(millis, false), (millis, true)]) {
        let mut world = cluster(patient(json!([redfish()])));
        world.inflict(drill(0));
        world.run_for(std::time::Duration::from_millis(millis));
        world.inflict(InterruptDrill(0));
        if restarts {
            world.inflict(Restart);
        }
        world.run_for(seconds(150));
        assert!(is_at_rest(&world), "after {millis} ms");
    }
    let mut world = cluster(patient(json!([redfish()])));
    world.inflict(DrillDiesInDrain(0));
    world.run_for(seconds(62));
    assert!(is_at_rest(&world) && power_offs(&world) == 0);
}

#[test]
fn a_method_that_never_says_off_fails_its_drill_and_powers_the_machine_on_again() {
    for restarts in [false, true] {
        let mut world = cluster(patient(json!([redfish()])));
        [SetBmc(0, Bmc::SaysOn), drill(0)].into_iter().for_each(|fault| world.inflict(fault));
        world.run_until(|world| !world.machines[0].powered);
        if restarts {
            [InterruptDrill(0), Restart].into_iter().for_each(|fault| world.inflict(fault));
        }
        world.run_for(seconds(200));
        assert!(is_at_rest(&world) && power_offs(&world) == 1 && world.node(0).proven.is_none());
        assert!(restarts || world.node(0).distrusted.is_some());
    }
}

#[test]
fn an_old_request_is_not_obeyed_by_a_new_operator() {
    let mut world = cluster(patient(json!([redfish()])));
    world.inflict(Pause(true));
    world.inflict(Fence(0));
    for _ in 0..8 {
        world.run_for(seconds(500));
        world.inflict(Restart);
    }
    world.inflict(Pause(false));
    world.run_for(seconds(60));
    assert!(is_at_rest(&world) && power_offs(&world) == 0);
}

#[test]
fn a_node_that_hangs_again_after_its_reset_is_left_to_a_person() {
    let mut world = cluster(hung_after_30s(json!([watchdog()])));
    world.run_for(seconds(30));
    world.inflict(Pause(false));
    for _ in 0..60 {
        world.inflict(RuntimeWorks(0, false));
        world.run_for(seconds(10));
    }
    assert_eq!(world.resets(0), 1);
}

#[test]
fn fence_is_not_advised_under_a_policy_that_only_observes() {
    let mut world = cluster(with(hung_after_30s(json!([redfish()])), "mode", json!("Observe")));
    world.inflict(RuntimeWorks(0, false));
    world.run_for(seconds(25));
    let detail = world.policy_status("default").nodes[0].detail.clone().unwrap();
    assert!(!detail.can_be_fenced && detail.message.contains("cannot be fenced while"), "{detail:?}");
}
