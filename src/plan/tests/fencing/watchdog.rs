//! The `watchdog` method, with the real agents.

use std::collections::BTreeSet;

use super::*;
use crate::api::{Arming, NodeWatchdogStatus};
use crate::plan::Step;
use crate::self_fencing::mechanism::watchdog::DeviceProblem;

fn armed(spec: Value) -> World {
    until_armed(cluster(spec))
}

fn only_watchdog() -> Value {
    fencing(json!([watchdog()]))
}

fn all_resets(world: &World) -> Vec<u64> {
    (0..world.machines.len()).map(|node| world.resets(node)).collect()
}

#[test]
fn a_power_cut_and_a_partition_are_both_proven_with_no_power_off() {
    for fault in [PowerCut(0), Partition(0)] {
        let mut world = armed(with(only_watchdog(), "gracePeriod", json!("2m")));
        world.inflict(fault);
        let took = world.run_to(0, OutOfService, Cleared);
        assert!((seconds(20)..seconds(24)).contains(&took), "{took:?}");
        let record = world.record(0);
        assert_eq!((record.evidence, record.left_off), (Some(Evidence::Watchdog), false));
        assert!(!world.writes().contains(&"power_off".to_owned()));
        assert_eq!(all_resets(&world)[1..], [0; 3]);
    }
}

#[test]
fn nothing_is_cleared_until_the_reset_order_is_stored() {
    let mut world = armed(only_watchdog());
    [RefuseWatchdogSpecs(true), PowerCut(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(200));
    assert!(!world.is_tainted(0));
    assert!(fencing_ready(&mut world).1.contains("order cannot be stored: nodewatchdogs is forbidden"));

    world.inflict(RefuseWatchdogSpecs(false));
    world.run_until(|world| world.is_tainted(0));
    assert!(world.watchdog(0).proves_off("0"));
}

#[test]
fn the_order_that_is_proof_stays_until_the_next_boot() {
    for fault in [Suspend(true), DeletePolicy, Restart, DeleteWatchdog(0)] {
        let mut world = armed(only_watchdog());
        world.inflict(PowerCut(0));
        world.run_to(0, OutOfService, Cleared);
        world.inflict(fault.clone());
        world.run_for(seconds(120));
        assert!(world.watchdog(0).proves_off("0"), "{fault:?}");
        world.inflict(PowerOn(0));
        world.run_until(|world| world.watchdog(0).spec.reset_boot_id.is_none());
    }
}

#[test]
fn a_status_write_from_the_same_boot_voids_the_proof_and_stops_the_deletes() {
    let mut world = armed(only_watchdog());
    world.inflict(RefuseDeletes { on: Some(0), slowly: false });
    world.inflict(PowerCut(0));
    let deletes = |world: &World| world.writes().iter().filter(|it| it.contains("delete_pod")).count();
    world.run_until(|world| deletes(world) > 0);
    let mut written = world.watchdog(0).clone();
    written.status.writes += 1;
    world.put_watchdog(written);
    world.run_for(seconds(2));

    let before = deletes(&world);
    world.run_for(seconds(15));
    assert_eq!(deletes(&world), before);
    // The agent is not heard again, so the proof comes anew.
    world.run_until(|world| deletes(world) > before);
}

#[test]
fn a_status_from_an_earlier_release_or_installation_is_no_proof() {
    let of_earlier_release: fn(&mut NodeWatchdogStatus) = |status| status.shutdown_timeout = None;
    let of_earlier_installation = |status: &mut NodeWatchdogStatus| status.key_id = Some("key-0".into());
    for (edit, words) in
        [(of_earlier_release, "Let the agents' upgrade finish"), (of_earlier_installation, "another key")]
    {
        let mut world = armed(only_watchdog());
        world.inflict(PowerCut(0));
        let mut earlier = world.watchdog(0).clone();
        edit(&mut earlier.status);
        world.put_watchdog(earlier);
        world.run_for(seconds(300));
        assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, NoProof)), false));
        assert!(world.record(0).message.contains(words));
    }
}

#[test]
fn intels_timer_gets_twice_its_timeout() {
    let mut world = armed(only_watchdog());
    world.inflict(PowerCut(0));
    let mut intel = world.watchdog(0).clone();
    intel.status.driver = Some("iTCO_wdt".into());
    world.put_watchdog(intel);
    let took = world.run_to(0, OutOfService, Cleared);
    assert!((seconds(36)..seconds(40)).contains(&took), "{took:?}");
}

#[test]
fn a_countdown_is_neither_a_hold_nor_cut_short_by_the_fallback() {
    let spec = with(fencing(json!([{"watchdog": {}}])), "fencing.fallbackAfter", json!("1s"));
    let mut world = armed(with(spec, "gracePeriod", json!("1s")));
    world.inflict(Partition(0));
    world.run_to(0, Fencing, ReadingPower);
    world.run_until(|world| world.status(0) != Some((Fencing, ReadingPower)));
    assert_eq!(world.record(0).evidence, Some(Evidence::Watchdog));
}

#[test]
fn a_bmc_that_says_off_need_not_wait_for_the_watchdog_before_it() {
    let mut world = armed(fencing(json!([{"watchdog": {}}, redfish()])));
    world.inflict(PowerCut(0));
    assert!(world.run_to(0, OutOfService, Cleared) < seconds(15));
    assert_eq!(world.record(0).evidence, Some(Evidence::Redfish));
}

#[test]
fn a_device_that_says_on_overrules_only_a_watchdog_after_it_and_stops_no_later_method() {
    let pdu = with(http(), "http.powerOff", json!(false));
    for (methods, evidence) in [
        (json!([watchdog(), pdu]), Some(Evidence::Watchdog)),
        (json!([pdu, watchdog(), job()]), Some(Evidence::Job)),
        (json!([pdu, watchdog()]), None),
    ] {
        let mut world = armed(with(fencing(methods), "gracePeriod", json!("1m")));
        world.inflict(Partition(0));
        world.run_for(seconds(200));
        let record = world.record(0);
        assert_eq!((record.evidence, world.is_tainted(0)), (evidence, evidence.is_some()));
        assert_eq!(record.message.contains("list the watchdog first"), evidence.is_none(), "{record:?}");
    }
}

#[test]
fn a_node_whose_kubelet_dies_is_ordered_to_reset_after_its_grace_period() {
    let mut world = armed(only_watchdog());
    world.inflict(KubeletDies(0));
    world.run_to(0, Waiting, GracePeriod);
    assert!(world.run_to(0, Fencing, PoweringOff) >= seconds(19));
    assert_eq!(world.resets(0), 0);
    world.run_to(0, OutOfService, Cleared);
    assert_eq!((world.record(0).evidence, world.resets(0)), (Some(Evidence::Watchdog), 1));

    world.inflict(Reconnect(0));
    world.run_until(|world| !world.is_tainted(0) && world.is_armed(0));
    assert_eq!((&world.watchdog(0).spec.reset_boot_id, world.resets(0)), (&None, 1));
}

#[test]
fn no_reset_is_ordered_if_the_method_only_reads_or_a_rule_forbids_it() {
    let reads_only = fencing(json!([{"watchdog": {"powerOff": false}}]));
    let none_allowed = with(only_watchdog(), "fencing.maxPoweredOff", json!(0));
    for (spec, reason) in [(reads_only, NoProof), (none_allowed, PowerOffLimit)] {
        let mut world = armed(with(spec, "fencing.fallbackAfter", json!("1s")));
        world.inflict(KubeletDies(0));
        world.run_for(seconds(300));
        assert_eq!((world.status(0), world.resets(0)), (Some((Held, reason)), 0));
    }
}

#[test]
fn a_node_that_is_not_armed_gets_no_order_and_no_fallback_while_its_agent_is_heard() {
    let spec = with(only_watchdog(), "fencing.fallbackAfter", json!("1s"));
    let mut world = cluster(spec);
    world.machines[0].agent.host.device_problem = Some(DeviceProblem::Busy);
    world.run_for(seconds(20));
    world.inflict(KubeletDies(0));
    world.run_for(seconds(200));
    assert_eq!((world.status(0), &world.watchdog(0).spec.reset_boot_id), (Some((Held, NoProof)), &None));
    assert!(world.record(0).message.contains("not armed (DeviceBusy)"));

    world.machines[0].agent.host.device_problem = None;
    world.run_to(0, OutOfService, Cleared);
    assert_eq!((world.record(0).evidence, world.record(0).left_off), (Some(Evidence::Watchdog), false));
}

#[test]
fn a_bmc_powers_off_a_node_whose_watchdog_is_not_armed() {
    let mut world = cluster(fencing(json!([watchdog(), left_off()])));
    world.machines[0].agent.host.device_problem = Some(DeviceProblem::Missing);
    world.run_for(seconds(20));
    world.inflict(KubeletDies(0));
    world.run_to(0, OutOfService, Cleared);
    assert_eq!((world.record(0).evidence, world.record(0).left_off), (Some(Evidence::Redfish), true));
}

#[test]
fn an_order_that_was_not_heard_is_taken_back_when_the_kubelet_returns() {
    let mut world = armed(only_watchdog());
    world.inflict(KubeletDies(0));
    world.run_until(|world| world.watchdog(0).spec.reset_boot_id.is_some());
    world.machines[0].agent.host.lose_power();
    world.machines[0].agent.host.device_problem = Some(DeviceProblem::Missing);
    world.inflict(Reconnect(0));
    assert!(world.run_until(|world| world.watchdog(0).spec.reset_boot_id.is_none()) < seconds(5));
}

#[test]
fn two_nodes_that_fail_together_are_proven_if_a_majority_of_their_witnesses_is_left() {
    for (nodes, status) in [(5, (OutOfService, Cleared)), (3, (Held, NoProof))] {
        let mut world = World::new(nodes, with(only_watchdog(), "limits.maxUnhealthy", json!("100%")));
        world.add_database("db", 0);
        let mut world = until_armed(world);
        [Partition(0), Partition(1)].into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(200));
        assert_eq!(world.status(0), Some(status), "{nodes}");
    }
}

#[test]
fn a_node_that_never_returns_from_a_site_wide_power_cut_is_proven_by_new_witnesses() {
    let mut world = armed(only_watchdog());
    (0..4).for_each(|node| world.inflict(PowerCut(node)));
    (1..4).for_each(|node| world.inflict(PowerOn(node)));
    world.inflict(Restart);
    assert!(world.run_to(0, OutOfService, Cleared) > seconds(21));
    assert_eq!(world.record(0).evidence, Some(Evidence::Watchdog));
}

#[test]
fn whatever_stops_the_operator_from_acting_also_disarms() {
    for (fault, reason) in [
        (SetMode(Mode::Observe), Arming::Observe),
        (Suspend(true), Arming::Suspended),
        (Pause(true), Arming::Suspended),
        (Cordon(0, true), Arming::Cordoned),
        (Exclude(0, true), Arming::Excluded),
        (DeletePolicy, Arming::NoMethod),
        (StallPolicy, Arming::NoMethod),
    ] {
        let mut world = armed(only_watchdog());
        world.inflict(fault);
        assert!(world.run_until(|world| world.watchdog(0).status.reason == reason) < seconds(3));
        world.run_for(seconds(30));
        assert!(reason == Arming::NoMethod || fencing_ready(&mut world).0 == "True", "{reason:?}");
        world.inflict(Partition(0));
        world.run_for(seconds(120));
        assert_eq!((world.resets(0), world.is_tainted(0)), (0, false), "{reason:?}");
    }
}

#[test]
fn fencing_ready_says_why_a_node_is_not_armed() {
    let mut world = armed(only_watchdog());
    assert_eq!(fencing_ready(&mut world).0, "True");
    world.inflict(Firewall(1, true));
    world.run_for(seconds(40));
    let (status, message) = fencing_ready(&mut world);
    assert!(
        status == "False" && message.contains("node-1") && message.contains("UDP port 9473"),
        "{message}"
    );
    world.inflict(Firewall(1, false));
    world.run_for(seconds(20));
    assert_eq!((fencing_ready(&mut world).0.as_str(), all_resets(&world)), ("True", vec![0; 4]));

    let mut world = cluster(with(only_watchdog(), "mode", json!("Observe")));
    world.machines[2].agent.host.device_problem = Some(DeviceProblem::Busy);
    world.run_for(seconds(30));
    assert!(
        fencing_ready(&mut world).1.contains("node-2: the node is not armed (DeviceBusy). Another program")
    );
}

#[test]
fn a_watchdog_that_has_left_its_node_running_is_distrusted_and_gives_no_proof() {
    let mut world = armed(only_watchdog());
    world.machines[0].agent.is_frozen = true;
    world.run_for(seconds(60));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.run_for(seconds(120));
    assert!(
        world.node(0).distrusted.as_ref().is_some_and(|it| it.starts_with("Watchdog:"))
            && !world.is_tainted(0)
    );
}

#[test]
fn nothing_is_written_at_rest_and_a_deleted_object_comes_back() {
    let mut world = armed(only_watchdog());
    let before = (world.writes().len(), world.api.watchdogs.clone());
    world.run_for(seconds(3600));
    assert_eq!((world.writes().len(), world.api.watchdogs.clone()), before);
    world.inflict(DeleteWatchdog(0));
    assert_eq!(all_resets(&until_armed(world)), [0; 4]);
}

#[test]
fn a_storm_does_not_flood_the_api_server_with_reads_of_watchdogs() {
    let mut world = until_armed(World::new(100, only_watchdog()));
    (0..100).for_each(|node| world.inflict(PowerCut(node)));
    // To a new process, they all fall silent at the same moment.
    world.inflict(Restart);
    let began = world.now;
    world.run_for(seconds(30));

    let probes = world.actions.iter().filter(|(at, it)| *at > began && matches!(it.step, Step::Probe(_)));
    let probes = Vec::from_iter(probes);
    let most_at_once = probes.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap();
    assert!((32..=64).contains(&most_at_once), "{most_at_once}");
    assert_eq!(BTreeSet::from_iter(probes.iter().map(|(_, it)| &it.node.name)).len(), 100);
}

#[test]
fn a_machine_that_was_stuck_on_overrules_the_watchdog_even_when_its_device_stops_answering() {
    // A hibernated VM looks like this, and would resume with its pods running.
    let mut world = until_armed(cluster(fencing(json!([redfish(), watchdog()]))));
    world.inflict(SetBmc(0, Bmc::CannotSwitch));
    world.inflict(Partition(0));
    world.run_for(seconds(100));
    world.inflict(SetBmc(0, Bmc::Unreachable));
    world.run_for(seconds(100));
    assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, NoProof)), false));
    world.inflict(SetBmc(0, Bmc::Works));
    world.run_to(0, OutOfService, Cleared);
}
