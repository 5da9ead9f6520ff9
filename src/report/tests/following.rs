//! Each stateful pod is followed until it serves, and the record says only what is true of it.

use super::*;
use crate::api::{Availability, PodEntry, WarningReason, keys};
use crate::model::{Label, Owner};

fn pod(world: &mut World, name: &str) -> PodEntry {
    let mut pods = world.record(0).pods.into_iter();
    pods.find(|pod| pod.name == format!("shop/{name}") && pod.availability.is_some()).expect("it is followed")
}

fn until_all_serve(world: &mut World) {
    world.run_until(|world| world.records(0).iter().any(|record| record.downtime.is_some()));
}

/// No other node will take a pod from now on.
fn fill_the_others(world: &mut World, full: bool) {
    (1..4).for_each(|node| world.inflict(AdminTaints(node, full)));
}

#[test]
fn the_downtime_runs_from_the_last_heartbeat_until_the_last_stateful_pod_serves() {
    let mut world = cluster(json!({}));
    world.add_database("second", 0);
    world.add_pod("web", 0, |pod| {
        (pod.owner, pod.claims) = (Some(Owner::of_kind("ReplicaSet", "apps")), Vec::new())
    });
    world.trouble.attacher_takes = seconds(3);
    world.inflict(PowerCut(0));
    let down = world.run_until(|world| ["db", "second"].iter().all(|pod| world.is_serving(pod)));
    until_all_serve(&mut world);

    let record = world.record(0);
    let downtime = record.downtime.unwrap().0;
    assert!(down - seconds(1) <= downtime && downtime <= down + seconds(4), "{downtime:?} against {down:?}");
    assert_eq!((record.stranded, record.serving), (Some(2), Some(2)));
    let db = pod(&mut world, "db");
    assert_eq!((db.owner.as_deref(), db.following), (Some("StatefulSet/db"), None));
    assert_eq!(db.replacement.unwrap().node.as_deref(), Some("node-3"));

    let lookups = world.api.lookups.len();
    world.run_for(seconds(600));
    assert_eq!(world.api.lookups.len(), lookups);
}

#[test]
fn a_replacement_that_finds_no_node_is_named_with_the_reason_and_followed_across_a_restart() {
    let mut world = cluster(json!({}));
    fill_the_others(&mut world, true);
    world.inflict(PowerCut(0));
    world.run_to(0, OutOfService, Cleared);
    let until_warned =
        world.run_until(|world| world.records(0).iter().any(|it| it.warns(WarningReason::NotServing)));
    assert!((60..70).contains(&until_warned.as_secs()), "{until_warned:?}");
    let record = world.record(0);
    assert!(
        record.warnings[0].message.contains("shop/db") && record.warnings[0].message.contains("0/4 nodes")
    );
    assert_eq!((record.serving, record.downtime), (Some(0), None));

    world.inflict(Restart);
    world.run_for(seconds(30));
    assert_eq!(pod(&mut world, "db").message, "0/4 nodes are available.");
    fill_the_others(&mut world, false);
    until_all_serve(&mut world);
    assert_eq!((pod(&mut world, "db").message, world.record(0).warnings.len()), (String::new(), 1));
}

#[test]
fn a_pod_that_was_deleted_before_any_record_was_written_is_still_followed_by_the_next_leader() {
    let mut world = cluster(json!({}));
    world.add_pod("pinned", 0, |pod| pod.required_labels = vec![Label::new(keys::HOSTNAME, "node-0")]);
    world.trouble.reports_fail = true;
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_serving("db"));
    world.inflict(Restart);
    world.run_for(seconds(1));
    world.trouble.reports_fail = false;
    world.run_for(seconds(20));
    assert_eq!(world.record(0).serving_of_stranded.as_deref(), Some("1/2"));
    assert_eq!(pod(&mut world, "db").owner.as_deref(), Some("StatefulSet/db"));
}

#[test]
fn a_replacement_that_is_bound_to_the_next_dead_node_before_that_is_due_is_counted_once() {
    let mut world = cluster(with_a_bmc(json!({})));
    world.inflict(PowerCut(0));
    world.run_for(seconds(3));
    world.inflict(PowerCut(3));
    world.run_until(|world| world.node_of("db") == Some(3));
    assert!(!world.is_tainted(3));
    until_all_serve(&mut world);
    assert_eq!((world.record(0).stranded, world.record(3).stranded), (Some(1), Some(0)));
}

#[test]
fn a_pod_is_followed_until_its_owner_no_longer_wants_it_or_for_an_hour() {
    let mut world = cluster(json!({}));
    world.add_database("retired", 0);
    fill_the_others(&mut world, true);
    world.inflict(PowerCut(0));
    world.run_to(0, OutOfService, Cleared);
    world.scale_to_zero("retired");
    world.run_for(seconds(3500));
    assert_eq!(pod(&mut world, "retired").availability, Some(Availability::NotWanted));
    assert_eq!(pod(&mut world, "db").availability, Some(Availability::Down));
    assert!(world.api.lookups.len() < 150, "{}", world.api.lookups.len());

    world.run_for(seconds(200));
    let db = pod(&mut world, "db");
    assert!(db.availability == Some(Availability::Unknown) && db.message.contains("0/4 nodes"), "{db:?}");
    assert_eq!(world.record(0).downtime, None);
}

#[test]
fn a_pinned_pod_is_down_although_it_says_ready_and_serves_when_its_node_is_back() {
    let mut world = World::new(4, with_a_bmc(json!({"release": {"mode": "Manual"}})));
    world.add_pod("local", 0, |pod| {
        (pod.required_labels, pod.has_generated_name) = (vec![Label::new(keys::HOSTNAME, "node-0")], true);
        pod.owner = Some(Owner::of_kind("ReplicaSet", "apps"));
    });
    world.inflict(PowerCut(0));
    world.run_for(seconds(100));
    let record = world.record(0);
    assert!(record.serving == Some(0) && record.warns(WarningReason::NotServing), "{record:?}");

    world.inflict(PowerOn(0));
    until_all_serve(&mut world);
    assert!((100..110).contains(&world.record(0).downtime.unwrap().0.as_secs()));
    world.run_for(seconds(1000));
    world.inflict(PowerCut(0));
    world.run_for(seconds(30));
    let record = world.record(0);
    assert_eq!((record.serving, record.downtime, record.pods_overdue().count()), (Some(0), None, 0));
    world.inflict(PowerOn(0));
    until_all_serve(&mut world);
    assert!((30..40).contains(&world.record(0).downtime.unwrap().0.as_secs()));
}

#[test]
fn a_pod_that_kubernetes_restarts_without_its_data_never_counts_as_serving() {
    let mut world = cluster(json!({"withoutProof": "Always"}));
    world.api.volumes[0].is_local = true;
    world.inflict(RefuseTolerationEdits);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.records(0).iter().any(|it| it.warns(WarningReason::MovedWithoutData)));
    let db = pod(&mut world, "db");
    assert_eq!((db.availability, world.record(0).serving), (Some(Availability::WithoutData), Some(0)));
    assert!(db.fate == PodFate::Gone && db.message.contains("removed it later"), "{db:?}");
}

#[test]
fn a_pod_is_followed_after_its_record_has_ended_even_by_a_new_leader() {
    let mut world = cluster(json!({}));
    world.trouble.binding_takes = seconds(100);
    fail_and_return(&mut world);
    assert!(world.record(0).ended_at.is_some() && world.record(0).downtime.is_none());
    world.inflict(Restart);
    until_all_serve(&mut world);
    assert_eq!(world.record(0).phase, Released);
}

#[test]
fn lookups_stay_below_ten_a_second_and_all_of_two_hundred_pods_are_counted() {
    let mut world = World::new(4, json!({}));
    (0..200).for_each(|pod| world.add_pod(&format!("db-{pod}"), 0, |pod| pod.claims.clear()));
    world.inflict(PowerCut(0));
    until_all_serve(&mut world);
    assert_eq!(world.record(0).serving_of_stranded.as_deref(), Some("200/200"));
    assert_eq!(world.api.lookups.len(), 200);
    assert!(world.api.lookups.windows(11).all(|times| times[10].since(times[0]) >= seconds(1)));
}
