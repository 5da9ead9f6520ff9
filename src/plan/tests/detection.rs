//! When a node becomes due, and what never makes it so.

use super::*;
use crate::simulation::LEASE_DURATION;

#[test]
fn a_node_is_tainted_the_moment_its_grace_period_ends() {
    for grace in [20, 90] {
        let mut world = cluster(json!({"gracePeriod": format!("{grace}s")}));
        world.inflict(PowerCut(0));
        world.run_until(|world| !world.node(0).is_ready());
        let waited = world.run_until(|world| world.is_tainted(0));
        assert!((0..50).contains(&(waited - seconds(grace)).as_millis()), "{waited:?}");
    }
}

#[test]
fn an_outage_shorter_than_the_grace_period_leaves_no_trace() {
    let mut world = cluster(json!({}));
    world.inflict(PowerCut(0));
    world.run_to(0, Waiting, GracePeriod);
    assert_eq!(world.policy_status("default").nodes[0].phase, Waiting);
    world.run_for(seconds(15));
    world.inflict(PowerOn(0));
    world.run_for(seconds(120));
    assert_eq!(world.writes(), NOTHING);
    assert!(world.api.records.is_empty());
}

#[test]
fn a_node_that_is_not_ready_is_held_for_as_long_as_its_kubelet_lives() {
    let mut world = cluster(json!({}));
    world.inflict(RuntimeWorks(0, false));
    world.run_for(seconds(600));
    assert_eq!(world.writes(), NOTHING);
    let record = world.record(0);
    assert_eq!((record.phase, record.reason), (Held, KubeletAlive));

    world.inflict(RuntimeWorks(0, true));
    world.run_for(seconds(5));
    assert_eq!(world.record(0).phase, Cancelled);
}

#[test]
fn a_shutdown_that_the_power_cuts_short_is_one_outage() {
    let mut world = cluster(json!({}));
    world.inflict(RuntimeWorks(0, false));
    world.edit_pod("shop/db", |pod| pod.finished = true);
    world.machines[0].unmounts = false;
    world.run_to(0, Held, KubeletAlive);
    assert_eq!(world.writes(), NOTHING);

    // Ready goes from False to Unknown on the way, which must not start the time again.
    world.inflict(PowerCut(0));
    assert!(world.run_until(|world| world.is_serving("db") && world.node_of("db") != Some(0)) < seconds(22));
    assert_eq!(world.records(0).len(), 1);
}

#[test]
fn a_short_grace_period_still_waits_for_the_lease_to_run_out() {
    let mut world = cluster(json!({"gracePeriod": "1s"}));
    world.inflict(RuntimeWorks(0, false));
    world.run_until(|world| !world.node(0).is_ready());
    world.inflict(PowerCut(0));
    assert!(world.run_until(|world| world.is_tainted(0)) >= LEASE_DURATION);
}

#[test]
fn a_missing_lease_is_silence_only_once_ready_is_unknown() {
    let mut world = cluster(json!({"gracePeriod": "1s"}));
    world.inflict(RuntimeWorks(0, false));
    world.run_until(|world| !world.node(0).is_ready());
    world.inflict(PowerCut(0));
    world.delete_lease(0);
    world.run_to(0, Held, LeaseMissing);
    world.run_until(|world| world.node(0).ready == crate::model::Readiness::Unknown);
    assert!(world.run_until(|world| world.is_tainted(0)) >= LEASE_DURATION);
}

#[test]
fn a_drained_node_that_reboots_slowly_ends_as_it_began() {
    let mut world = after_power_cut(World::new(4, json!({})));
    world.inflict(PowerOn(0));
    world.run_until(|world| world.status(0).is_none());
    assert_eq!(world.writes(), ["claim_and_taint", "release"]);
    assert_eq!(world.node(0).taints, []);
}

#[test]
fn healthy_nodes_cost_no_watches_and_no_writes() {
    let mut world = cluster(json!({"gracePeriod": "2m"}));
    world.run_for(seconds(5));
    let written = world.api.reports_written;
    world.run_for(seconds(600));
    assert_eq!(world.watches(), Default::default());
    assert_eq!((world.actions.len(), world.api.reports_written), (0, written));
}

#[test]
fn a_healthy_join_lists_nothing_and_a_slow_one_no_pods_or_volumes() {
    let mut world = cluster(json!({"gracePeriod": "2m"}));
    world.inflict(Join);
    world.run_until(|world| world.node(4).is_ready() || world.watches() != Default::default());
    assert_eq!(world.watches(), Default::default());

    world.inflict(RuntimeWorks(4, false));
    world.run_until(|world| world.status(4) == Some((Held, KubeletAlive)) || world.watches().storage);
    assert!(!world.watches().storage && world.watches().pods_on.is_empty());
}

#[test]
fn a_node_that_dies_as_it_joins_is_recovered() {
    let mut world = cluster(json!({}));
    world.inflict(Join);
    world.add_database("early", 4);
    world.inflict(PowerCut(4));
    assert!(world.run_until(|world| world.is_serving("early")) < seconds(25));
}

#[test]
fn a_dead_node_that_kubernetes_overlooks_is_reported_although_no_lease_is_watched_at_rest() {
    let mut world = cluster(json!({"gracePeriod": "2m"}));
    world.run_until(|world| world.watches().leases);
    assert!(world.run_until(|world| !world.watches().leases) <= seconds(13));
    [ControllerManagerStalls(true), PowerCut(0)].into_iter().for_each(|fault| world.inflict(fault));
    assert!(world.run_to(0, Held, ControllerStalled) < seconds(90));
    assert_eq!(world.writes(), NOTHING);
    world.inflict(ControllerManagerStalls(false));
    world.run_to(0, OutOfService, Cleared);
}
