//! Switching machines off and on.

use super::*;

#[test]
fn a_cut_off_node_is_powered_off_cleared_and_powered_on_whenever_the_operator_crashes() {
    let clean = [
        "annotate",
        "claim_to_fence",
        "power_off",
        "claim_and_taint",
        "force_delete_pod db",
        "power_on",
        "amend_claim",
        "withdraw_annotation",
        "release",
    ];
    for crash_after in 0..clean.len() - 1 {
        let mut world = cluster(fencing(json!([redfish()])));
        world.inflict(Partition(0));
        if crash_after > 0 {
            world.run_until(|world| world.writes().len() >= crash_after);
            world.inflict(Crash);
        }
        world.run_until(|world| !world.machines[0].powered || world.is_serving("db"));
        world.inflict(Reconnect(0));
        world.run_until(|world| world.is_serving("db") && world.node(0).checkpoint().is_none());
        assert!(world.machines[0].powered && !world.is_tainted(0));
        // If the BMC says On before the kubelet has booted, that is stored too.
        let mut writes = world.writes();
        writes.dedup_by(|next, last| next == last && next == "amend_claim");
        assert!(crash_after > 0 || writes == clean, "{writes:?}");
    }
}

#[test]
fn only_what_we_powered_off_is_powered_on_and_not_twice_in_an_hour() {
    let spec = fencing(json!([with(redfish(), "redfish.powerOnAfter", json!(true))]));
    let mut world = after_power_cut(cluster(spec));
    for (round, (rest, powered_on)) in
        [(0, false), (0, true), (100, false), (3700, true)].into_iter().enumerate()
    {
        if round > 0 {
            world.run_for(seconds(rest));
            world.add_database(&format!("db-{round}"), 0);
            world.inflict(Partition(0));
            world.run_to(0, OutOfService, Cleared);
        }
        world.run_for(seconds(30));
        assert_eq!(world.machines[0].powered, powered_on, "round {round}");
        world.inflict(Reconnect(0));
        world.inflict(PowerOn(0));
        world.run_until(|world| world.status(0).is_none());
    }
}

#[test]
fn a_bmc_that_stays_on_gives_no_proof_and_no_fallback_and_the_next_method_gets_its_turn() {
    for (methods, recovers) in [(json!([redfish()]), false), (json!([redfish(), job()]), true)] {
        let mut world = cluster(with(fencing(methods), "fencing.fallbackAfter", json!("10s")));
        world.inflict(SetBmc(0, Bmc::StaysOn));
        world.inflict(Partition(0));
        world.run_to(0, Fencing, PoweringOff);
        world.run_for(seconds(90));
        assert_eq!(world.is_serving("db"), recovers);
        if !recovers {
            let record = world.record(0);
            assert!(record.reason == NoProof && record.message.contains("still on"), "{record:?}");
            world.inflict(SetBmc(0, Bmc::Unreachable));
            world.inflict(Crash);
            world.run_for(seconds(200));
            assert!(!world.is_tainted(0));
        }
    }
}

#[test]
fn some_machines_are_never_powered_off() {
    let control_plane = |world: &mut World, node| {
        world.edit_node(node, |it| it.labels = Labels::from_iter([(keys::API_SERVER_ROLES[0], "")]))
    };
    for reason in [Cordoned, NothingStranded, ControlPlaneAtRisk, NoProof, Suspended, ObserveMode] {
        let method = with(redfish(), "redfish.powerOff", json!(reason != NoProof));
        let mut world = World::new(4, fencing(json!([method])));
        world.add_database("db", usize::from(reason == NothingStranded));
        match reason {
            Cordoned => world.edit_node(0, |node| node.cordoned = true),
            ControlPlaneAtRisk => {
                (0..3).for_each(|node| control_plane(&mut world, node));
                world.inflict(RuntimeWorks(1, false));
            }
            Suspended => world.inflict(Suspend(true)),
            ObserveMode => world.inflict(SetMode(Mode::Observe)),
            _ => {}
        }
        world.inflict(Partition(0));
        world.run_for(seconds(1800));
        assert_eq!(world.status(0), Some((Held, reason)));
        // The answer of On is stored, unless the policy only observes.
        assert_eq!(world.writes(), if reason == ObserveMode { &[][..] } else { &["annotate"] });
    }
}

#[test]
fn no_more_than_max_powered_off_machines_are_switched_off_even_across_a_restart() {
    let mut world = World::new(12, with(fencing(json!([left_off()])), "fencing.maxPoweredOff", json!(3)));
    for node in 0..5 {
        world.add_database(&format!("db-{node}"), node);
        world.inflict(Partition(node));
    }
    for _ in 0..2 {
        world.run_for(seconds(100));
        assert_eq!(world.machines.iter().filter(|machine| !machine.powered).count(), 3);
        assert_eq!((0..5).filter(|node| world.status(*node) == Some((Held, PowerOffLimit))).count(), 2);
        world.inflict(Crash);
    }
}

#[test]
fn in_a_storm_nothing_is_powered_off_but_a_node_with_proof_passes() {
    let mut world = cluster(with(fencing(json!([redfish()])), "limits.maxUnhealthy", json!(1)));
    world.add_database("cut-off", 1);
    (0..3).for_each(|node| world.inflict(Partition(node)));
    world.run_to(1, Held, Storm);
    world.inflict(PowerCut(0));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(7));
    assert!(world.machines[1].powered);
}

#[test]
fn a_job_is_cancelled_by_a_heartbeat_even_by_a_new_leader_or_with_a_dead_watch() {
    for fault in [AddStandby, Crash, KillWatch(Watch::Leases)] {
        let mut world = cluster(fencing(json!([job()])));
        world.inflict(Partition(0));
        world.run_until(|world| world.has_fence_job(0));
        world.inflict(fault.clone());
        world.inflict(Reconnect(0));
        world.run_for(seconds(100));
        assert!(world.machines[0].powered, "{fault:?}");
        assert_eq!(world.record(0).phase, Cancelled);
    }
}

#[test]
fn a_job_is_cancelled_when_its_node_is_deleted() {
    let mut world = cluster(fencing(json!([job()])));
    world.inflict(Partition(0));
    world.run_until(|world| world.has_fence_job(0));
    world.inflict(DeleteNode(0));
    world.run_for(seconds(30));
    assert!(world.machines[0].powered);
}

#[test]
fn a_machine_that_a_person_switched_off_after_we_failed_to_stays_off() {
    let mut world = cluster(fencing(json!([with(redfish(), "redfish.powerOnAfter", json!(true))])));
    world.inflict(SetBmc(0, Bmc::StaysOn));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.run_for(seconds(10));
    let mut world = after_power_cut(world);
    world.run_for(seconds(60));
    assert!(!world.machines[0].powered);
}

#[test]
fn a_running_job_is_adopted_by_a_process_that_leads_from_its_first_plan() {
    for methods in [json!([job()]), json!([redfish(), job()])] {
        let mut world = cluster(with(fencing(methods), "limits.maxConcurrent", json!(1)));
        world.inflict(SetBmc(0, Bmc::Hangs));
        world.inflict(Partition(0));
        world.run_until(|world| world.has_fence_job(0));
        world.run_for(seconds(3));
        world.inflict(Restart);
        world.run_until(|world| world.is_serving("db"));
        assert_eq!(
            (world.machines[0].devices.jobs_made.len(), world.record(0).evidence),
            (1, Some(Evidence::Job))
        );
    }
}

#[test]
fn an_earlier_intent_does_not_let_a_node_past_a_lower_limit() {
    let mut world = cluster(fencing(json!([job()])));
    world.inflict(SetAgent(0, Bmc::Unreachable));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.edit_policy(|policy| policy.spec.fencing.as_mut().unwrap().max_powered_off = 0);
    world.inflict(SetAgent(0, Bmc::Works));
    world.run_for(seconds(200));
    assert_eq!((world.status(0), world.machines[0].powered), (Some((Held, PowerOffLimit)), true));
}

#[test]
fn a_machine_is_powered_on_by_the_method_that_switched_it_off() {
    let methods = [(redfish(), "redfish.powerOnAfter"), (http(), "http.powerOnAfter")];
    let mut world = cluster(fencing(json!(methods.map(|(method, field)| with(method, field, json!(true))))));
    world.inflict(SetBmc(0, Bmc::Unreachable));
    world.inflict(Partition(0));
    world.run_until(|world| !world.machines[0].powered);
    world.run_for(seconds(60));
    assert!(world.machines[0].powered, "{:?}", world.writes());
}
