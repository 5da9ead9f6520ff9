//! Which policy governs a node, and what its mode and state allow.

use super::*;
use crate::api::{Mode, PolicyStatus};
use crate::model::Labels;

fn condition<'a>(status: &'a PolicyStatus, kind: &str) -> (&'a str, &'a str) {
    let condition = status.conditions.iter().find(|it| it.r#type == kind);
    condition.map_or(("absent", ""), |it| (&it.status, &it.message))
}

#[test]
fn with_no_policy_for_it_a_node_is_left_alone() {
    let mut world =
        cluster(json!({"nodeSelector": {"matchLabels": {"pool": "db"}}, "limits": {"maxUnhealthy": 2}}));
    world.edit_node(1, |node| node.labels = Labels::from_iter([("pool", "db")]));
    world.inflict(PowerCut(0));
    world.inflict(PowerCut(1));
    world.run_for(seconds(100));
    assert_eq!((world.is_tainted(0), world.is_tainted(1)), (false, true));
    assert_eq!(world.api.records.len(), 1);
}

#[test]
fn observe_records_what_it_would_do_and_enforce_starts_afresh() {
    let mut world = cluster(json!({"mode": "Observe"}));
    world.inflict(PowerCut(0));
    world.run_for(seconds(100));
    let record = world.record(0);
    assert_eq!((record.mode, record.reason), (Mode::Observe, ObserveMode));
    assert_eq!(world.fate(0, "db"), (PodFate::Pending, "Enforce would delete it.".into()));
    assert!(world.actions.is_empty());

    world.inflict(SetMode(Mode::Enforce));
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 20);
    assert_eq!(world.record(0).mode, Mode::Enforce);
}

#[test]
fn observe_shows_the_hold_that_enforce_would_run_into() {
    let mut world = cluster(json!({"mode": "Observe", "pods": {"requireProof": {}}}));
    world.inflict(PowerCut(0));
    world.run_for(seconds(100));
    let record = world.record(0);
    assert_eq!((record.mode, record.reason), (Mode::Observe, ProofRequired));
}

#[test]
fn suspend_pause_and_exclusion_hold_a_node_until_they_are_lifted() {
    type Switch = fn(&mut World, bool);
    let switches: [(Switch, _); 3] = [
        (|world, on| world.inflict(Suspend(on)), Suspended),
        (|world, on| world.edit_policy(|policy| policy.paused = on.then(|| "upgrade".into())), Suspended),
        (|world, on| world.inflict(Exclude(0, on)), Excluded),
    ];
    for (switch, reason) in switches {
        let mut world = cluster(json!({}));
        switch(&mut world, true);
        world.inflict(PowerCut(0));
        world.run_for(seconds(100));
        assert_eq!((world.record(0).reason, world.actions.len()), (reason, 0));
        assert_eq!(condition(&world.policy_status("default"), "Ready").0, "True");
        switch(&mut world, false);
        assert!(world.run_until(|world| world.is_serving("db")) < seconds(2));
    }
}

#[test]
fn of_overlapping_policies_the_highest_priority_governs_and_then_the_first_by_name() {
    for (rival, priority, rival_governs) in
        [("zeta", 1, true), ("zeta", 0, false), ("alpha", 0, true), ("alpha", -1, false)]
    {
        let mut world = cluster(json!({}));
        world.add_policy(rival, json!({"priority": priority, "mode": "Observe"}));
        world.inflict(PowerCut(0));
        world.run_for(seconds(60));
        assert_eq!(world.is_tainted(0), !rival_governs, "{rival} at {priority}");
        let status = world.policy_status("default");
        assert_eq!(status.governed_nodes, Some(if rival_governs { 0 } else { 4 }));
        assert!(matches!(condition(&status, "Overlapping"), ("True", message) if message.contains(rival)));
    }
}

#[test]
fn a_stalled_policy_holds_its_own_nodes_and_no_others() {
    let mut world = cluster(json!({}));
    let selector = json!({"matchLabels": {"kubernetes.io/hostname": "node-1"}, "matchExpressions": [{"operator": "Near"}]});
    world.add_policy("broken", json!({"priority": 1, "nodeSelector": selector}));
    world.inflict(PowerCut(0));
    world.inflict(PowerCut(1));
    world.run_for(seconds(200));
    assert!(world.is_tainted(0));
    assert_eq!(world.status(1), Some((Held, PolicyStalled)));
    let status = world.policy_status("broken");
    assert_eq!(condition(&status, "Ready").0, "False");
    assert!(
        matches!(condition(&status, "Stalled"), ("True", why) if why.starts_with("spec.nodeSelector.matchExpressions[0]"))
    );
}

#[test]
fn a_policy_stays_ready_through_an_outage() {
    let mut world = after_power_cut(cluster(json!({})));
    let status = world.policy_status("default");
    let conditions = ["Ready", "Recovering", "StormHold", "Stalled"].map(|kind| condition(&status, kind).0);
    assert_eq!(conditions, ["True", "True", "False", "absent"]);
    assert_eq!(
        (status.observed_generation, status.unhealthy_nodes, status.recovering_nodes),
        (1, Some(1), Some(1))
    );
}
