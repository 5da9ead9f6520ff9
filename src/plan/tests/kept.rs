//! What we leave on a node stays there, and the two limits on "when in doubt, delete".

use super::*;
use crate::model::{Deletion, Effect};

fn is_untouched(world: &World, pod: &str) -> bool {
    let mut attachments = world.api.attachments.values().filter(|it| it.volume_name().ends_with(pod));
    world.node_of(pod) == Some(0)
        && world.pod(pod).deletion == Deletion::None
        && attachments.any(|it| &*it.node == "node-0" && !it.detaching)
}

#[test]
fn a_stateful_pod_that_we_leave_outlasts_its_toleration_with_its_volume() {
    let changes: [fn(&mut Pod); 4] = [
        |pod| pod.excluded = true,
        |pod| pod.has_data_on_host = true,
        |pod| pod.required_labels = hostname("node-0"),
        |pod| {
            owned_by("ReplicaSet", "apps")(pod);
            pod.excluded = true;
        },
    ];
    // The second grace period is longer than the toleration.
    for (change, grace) in changes.into_iter().flat_map(|change| [(change, "20s"), (change, "6m")]) {
        let mut world = cluster(json!({"gracePeriod": grace}));
        world.add_pod("it", 0, change);
        let mut world = after_power_cut(world);
        world.run_for(seconds(900));
        assert!(world.is_serving("db") && is_untouched(&world, "it"), "{grace}: {:?}", world.writes());
        assert!(world.fate(0, "it").1.contains("kubectl delete pod -n shop it"));
    }
}

#[test]
fn a_pod_with_no_state_is_left_to_kubernetes_and_an_observing_policy_edits_none() {
    let mut world = cluster(json!({}));
    world.add_pod("web", 0, |pod| {
        stateless(pod);
        pod.excluded = true;
    });
    assert_eq!(after_power_cut(world).writes(), ["claim_and_taint", "force_delete_pod db"]);

    let mut world = World::new(4, json!({"mode": "Observe"}));
    world.add_pod("it", 0, |pod| pod.excluded = true);
    world.inflict(PowerCut(0));
    world.run_for(seconds(400));
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn a_pod_that_cannot_be_kept_counts_as_one_that_moves() {
    for (storage, status) in
        [(Storage::CloudDisk, (OutOfService, Cleared)), (Storage::Replicated, (Held, ProofRequired))]
    {
        let mut world = cluster(json!({}));
        world.add_pod_on(storage, "it", 0, |pod| pod.excluded = true);
        world.inflict(RefuseTolerationEdits);
        world.inflict(Partition(0));
        world.run_for(seconds(100));
        assert_eq!(world.status(0), Some(status));
    }
}

#[test]
fn a_node_is_held_if_it_is_too_late_to_keep_a_pod_whose_data_is_on_it() {
    let mut world = cluster(json!({"suspend": true}));
    world.add_pod("it", 0, |pod| pod.has_data_on_host = true);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.pod("it").deletion == Deletion::Terminating);
    [Confirm(0), Suspend(false)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(100));
    assert_eq!((world.status(0), world.node_of("it")), (Some((Held, DataOnNode)), Some(0)));
    assert!(world.record(0).message.contains("kubectl delete pod --force -n shop it"));
    world.delete_pod("shop/it", true);
    world.run_until(|world| world.is_serving("db"));
}

#[test]
fn no_pod_counts_as_kept_on_a_deleted_node() {
    let mut world = cluster(json!({}));
    world.add_pod_on(Storage::Replicated, "it", 0, |pod| pod.excluded = true);
    world.run_for(seconds(5));
    [Partition(0), DeleteNode(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(300));
    assert_eq!((world.status(0), world.writes().len()), (Some((Held, ProofRequired)), 0));
}

#[test]
fn a_pinned_backup_does_not_keep_the_databases_volume_unless_it_is_excluded() {
    for is_excluded in [false, true] {
        let mut world = cluster(json!({}));
        world.add_backup_of("db");
        world.edit_pod("shop/backup", |pod| pod.excluded = is_excluded);
        world.inflict(PowerCut(0));
        world.run_for(seconds(100));
        assert_eq!((world.is_serving("db"), world.node_of("backup").is_some()), (!is_excluded, is_excluded));
    }
}

#[test]
fn a_pod_of_an_unknown_owner_is_deleted_only_if_it_holds_a_volume_or_would_be_evicted() {
    for (has_volume, toleration, is_deleted) in
        [(false, None, false), (true, None, true), (false, Some(seconds(300)), true)]
    {
        let mut world = cluster(json!({}));
        world.add_pod("it", 0, |pod| {
            owned_by("InstanceManager", "example.com")(pod);
            pod.claims.retain(|_| has_volume);
            pod.unreachable_toleration = toleration;
        });
        let writes = after_power_cut(world).writes();
        assert_eq!(writes.iter().any(|write| write.ends_with("delete_pod it")), is_deleted, "{writes:?}");
    }
}

#[test]
fn no_execute_comes_off_when_it_would_evict_replacements_in_a_loop() {
    let mut world = after_power_cut(cluster(json!({"taint": {"addNoExecute": true}})));
    world.run_until(|world| world.node(0).has_our_taint(Effect::NoExecute));
    world.add_pod("it", 0, |pod| pod.out_of_service = crate::model::Tolerance::Blanket);
    world.run_for(seconds(120));
    let settled = (world.pod("it").uid.clone(), world.writes().len());
    world.run_for(seconds(120));
    assert!(!world.node(0).has_our_taint(Effect::NoExecute) && world.is_tainted(0));
    assert_eq!((world.pod("it").uid.clone(), world.writes().len()), settled);
}

/// Its toleration counts from when it came, and so runs out later than those of the other pods.
#[test]
fn a_pod_that_came_to_an_unreachable_node_is_not_deleted_as_its_own_eviction_begins() {
    let mut world = cluster(json!({"suspend": true}));
    world.inflict(PowerCut(0));
    world.run_until(|world| world.node(0).eviction_taint().is_some());
    world.run_for(seconds(60));
    world.add_database("late", 0);
    world.run_for(seconds(298));
    world.inflict(Suspend(false));
    world.run_for(seconds(1));
    assert_eq!(world.fate(0, "late").0, PodFate::AwaitingEviction);
    world.run_until(|world| world.is_serving("late"));
}
