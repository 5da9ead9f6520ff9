//! Every pod that can move does, and none that cannot.

use super::*;
use crate::api::WarningReason;
use crate::model::{Effect, Labels};
use crate::simulation::POOL;

fn with_a_bmc() -> Value {
    let redfish = json!({"redfish": {"url": "https://{node}/", "secretName": "bmc"}});
    json!({"fencing": {"probeAfter": "5s", "methods": [redfish]}})
}

#[test]
fn a_replacement_that_is_bound_to_another_dead_node_just_after_its_taint_moves_again() {
    let mut world = cluster(with_a_bmc());
    world.trouble.binding_takes = seconds(4);
    world.inflict(PowerCut(0));
    world.run_for(seconds(3));
    // The scheduler prefers this node, which still says Ready.
    world.inflict(PowerCut(3));
    world.run_until(|world| world.node_of("db") == Some(3));
    assert!(world.is_tainted(3));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(6));
    assert_eq!(force_deletes(&world), ["db", "db"]);
    assert_eq!((world.fate(3, "db").0, world.record(3).stranded), (PodFate::ForceDeleted, Some(0)));
}

#[test]
fn a_scheduler_that_ignores_the_taint_causes_no_endless_loop() {
    let mut world = after_power_cut(cluster(json!({})));
    let owner = world.pod("db").owner.clone();
    for landing in 0..25 {
        world.add_pod(&format!("again-{landing}"), 0, |pod| pod.owner.clone_from(&owner));
        world.run_for(seconds(2));
    }
    assert_eq!(force_deletes(&world).len(), 1 + 20);
    let (fate, note) = world.fate(0, "again-24");
    assert!(fate == PodFate::LateArrival && note.contains("ignore the taint"), "{note}");
}

#[test]
fn only_lasting_data_and_a_label_of_this_node_alone_pin_a_pod() {
    let mut world = World::new(4, json!({}));
    for node in [0, 1] {
        let labels = [(keys::HOSTNAME, format!("node-{node}")), (POOL, "node-0".to_owned())];
        world.edit_node(node, |node| node.labels = Labels::from_iter(labels));
    }
    world.add_pod("pooled", 0, |pod| pod.required_labels = vec![Label::new(POOL, "node-0")]);
    world.add_pod("scratch", 0, |pod| pod.ephemeral_claims.clone_from(&pod.claims));
    let scratch = world.api.volumes.last_mut().unwrap();
    (scratch.is_local, scratch.required_labels) = (true, hostname("node-0"));
    world.add_database("host-path", 0);
    world.api.volumes.last_mut().unwrap().is_local = true;
    world.add_pod("excluded", 0, |pod| pod.excluded = true);

    let mut world = after_power_cut(world);
    assert_eq!(force_deletes(&world), ["pooled", "scratch"]);
    let (fate, note) = world.fate(0, "host-path");
    assert!(fate == PodFate::Pinned && note.contains("Its data is on this node"), "{note}");
    let (fate, note) = world.fate(0, "excluded");
    assert!(fate == PodFate::Skipped && note.contains("It stays on the node"), "{note}");
}

#[test]
fn a_pod_that_another_pod_owns_shares_its_fate() {
    let mut world = World::new(4, json!({}));
    world.add_database("moving", 0);
    world.add_pod("staying", 0, |pod| pod.required_labels = hostname("node-0"));
    for name in ["moving", "staying"] {
        let owner = Owner { uid: world.pod(name).uid.clone(), ..Owner::of_kind("Pod", "") };
        let labels = if name == "moving" { hostname("node-0") } else { Vec::new() };
        world.add_pod(&format!("{name}-helper"), 0, |pod| {
            (pod.owner, pod.required_labels, pod.rank.priority) = (Some(owner), labels, -1)
        });
    }
    let mut world = after_power_cut(world);
    assert_eq!(force_deletes(&world), ["moving", "moving-helper"]);
    assert_eq!(world.fate(0, "staying-helper").0, PodFate::Pinned);
}

#[test]
fn no_execute_is_left_off_where_its_eviction_would_do_harm() {
    type AddPod = fn(&mut World);
    let cases: [(AddPod, &str); 3] = [
        (|world| world.add_pod("it", 0, |pod| pod.bypassed_scheduler = true), "nodeName"),
        (
            |world| world.add_pod("it", 0, |pod| (pod.excluded, pod.unreachable_toleration) = (true, None)),
            "must stay",
        ),
        (
            |world| {
                world.add_pod("it", 0, |pod| {
                    stateless(pod);
                    pod.has_data_on_host = true;
                });
            },
            "without its data",
        ),
    ];
    for (add_pod, cause) in cases {
        let mut world = cluster(json!({"taint": {"addNoExecute": true}}));
        add_pod(&mut world);
        let mut world = after_power_cut(world);
        world.run_for(seconds(30));
        assert!(!world.node(0).has_our_taint(Effect::NoExecute) && world.node_of("it") == Some(0), "{cause}");
        let warning = world.record(0).warnings.remove(0);
        assert_eq!(warning.reason, WarningReason::NoExecuteWithheld);
        assert!(warning.message.contains("shop/it") && warning.message.contains(cause), "{warning:?}");
    }
}

#[test]
fn any_pod_with_an_attached_volume_is_freed_as_fast_as_a_stateful_sets() {
    let mut world = cluster(with_a_bmc());
    world.add_pod("deployed", 0, owned_by("ReplicaSet", "apps"));
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    assert!(world.run_until(|world| world.is_serving("deployed")) < seconds(2));
    assert!(world.node(0).is_ready());
    assert_eq!(world.writes()[2..4], ["mark_pod_disrupted deployed", "force_delete_pod deployed"]);
}

#[test]
fn a_node_that_is_deleted_before_it_falls_silent_has_its_unused_volumes_freed_and_its_pods_left_alone() {
    let fencing = json!({"probeAfter": "5s", "methods": [{"nodeDeleted": {}}]});
    let mut world = cluster(json!({"fencing": fencing, "volumes": {"deleteAttachmentsAfter": "1s"}}));
    world.add_database("undrained", 0);
    world.inflict(PowerCut(0));
    world.run_for(seconds(1));
    world.inflict(DeleteNode(0));
    world.delete_pod("shop/db", true);
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(8));
    assert_eq!(world.writes(), ["delete_attachment db"]);
    assert_eq!(world.fate(0, "undrained").0, PodFate::LeftToCollector);
    world.run_until(|world| world.is_serving("undrained"));
    assert_eq!(force_deletes(&world), NOTHING);
}

#[test]
fn a_node_that_is_scaled_down_with_no_volume_causes_no_list() {
    let mut world = World::new(4, json!({"fencing": {"probeAfter": "5s", "methods": [{"nodeDeleted": {}}]}}));
    world.inflict(DeleteNode(0));
    for _ in 0..20 {
        world.run_for(seconds(1));
        assert!(!world.watches().storage && world.status(0).is_none());
    }
}

#[test]
fn all_of_six_hundred_pods_move() {
    let mut world = World::new(4, json!({}));
    (0..600).for_each(|pod| world.add_pod(&format!("db-{pod}"), 0, |pod| pod.claims.clear()));
    let world = after_power_cut(world);
    assert_eq!((force_deletes(&world).len(), world.api.pods_on(0).count()), (600, 0));
}
