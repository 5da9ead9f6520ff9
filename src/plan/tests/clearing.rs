//! Which pods and attachments of a dead node are deleted, and in what order.

use super::*;
use crate::api::{VolumeFate, WarningReason};
use crate::model::{Deletion, Effect, Labels, Tolerance, Uid};

#[test]
fn the_taint_comes_first_and_then_the_pods_by_rank() {
    let mut world = cluster(json!({}));
    world.add_pod("vital", 0, |pod| pod.rank.priority = 1000);
    world.add_pod("web", 0, stateless);
    world.add_pod("csi", 0, |pod| {
        pod.rank.attaches_volumes = true;
        stateless(pod);
    });
    let world = after_power_cut(world);
    assert_eq!(
        world.writes(),
        [
            "claim_and_taint",
            "mark_pod_disrupted csi",
            "delete_pod csi",
            "force_delete_pod vital",
            "force_delete_pod db",
            "mark_pod_disrupted web",
            "delete_pod web",
        ]
    );
    assert!(!world.node(0).has_our_taint(Effect::NoExecute));
}

#[test]
fn pods_that_are_terminating_already_go_before_the_taint() {
    let mut world = cluster(json!({}));
    world.add_pod("evicted", 0, |pod| pod.unreachable_toleration = Some(seconds(1)));
    let (evicted, db) = (world.pod("evicted").uid.clone(), world.pod("db").uid.clone());
    let has = |world: &World, uid: &Uid| world.api.pods_on(0).any(|pod| pod.uid == *uid);
    world.inflict(PowerCut(0));
    world.run_until(|world| !has(world, &evicted));
    assert_eq!((force_deletes(&world), world.is_tainted(0)), (vec!["evicted".to_owned()], false));
    world.run_until(|world| world.is_tainted(0));
    assert!(has(&world, &db));
    world.run_to(0, OutOfService, Cleared);
    assert_eq!(force_deletes(&world), ["evicted", "db"]);
}

#[test]
fn no_replacement_is_killed_whenever_the_toleration_runs_out() {
    for (unreachable_toleration, restart) in (8..32)
        .flat_map(|unreachable_toleration| [(unreachable_toleration, false), (unreachable_toleration, true)])
    {
        let mut world = World::new(4, json!({}));
        let names = ["a", "b", "c", "d", "e", "f"];
        let unreachable_toleration = seconds(unreachable_toleration + if restart { 12 } else { 0 });
        names.iter().for_each(|name| {
            world.add_pod(name, 0, |pod| pod.unreachable_toleration = Some(unreachable_toleration))
        });
        world.inflict(PowerCut(0));
        world.run_to(0, Waiting, GracePeriod);
        if restart {
            // The new process has not seen the unreachable taint arrive.
            world.run_for(seconds(12));
            world.inflict(Crash);
        }
        world.run_to(0, OutOfService, Cleared);
        world.run_for(seconds(10));
        assert!(names.iter().all(|name| world.is_serving(name)));
    }
}

#[test]
fn a_heartbeat_stops_the_deletes() {
    let mut world = back_before_its_pod_was_deleted();
    world.run_until(|world| !world.is_tainted(0));
    assert_eq!((world.node_of("db"), world.pod("db").deletion), (Some(0), Deletion::None));
    assert_eq!(world.record(0).phase, Released);
}

#[test]
fn some_pods_are_never_deleted_and_the_record_says_why() {
    let mut world = World::new(4, json!({"pods": {"forceDeleteOwners": ["StatefulSet", "DaemonSet"]}}));
    world.add_pod("agent", 0, owned_by("DaemonSet", "apps"));
    world.add_pod("static", 0, |pod| pod.mirror = true);
    world.add_pod("bare", 0, |pod| pod.owner = None);
    world.add_pod("staying", 0, |pod| pod.out_of_service = Tolerance::ByName);
    world.add_pod("affine", 0, |pod| pod.required_labels = hostname("node-0"));
    world.add_database("local", 0);
    world.api.volumes.last_mut().unwrap().required_labels = hostname("node-0");
    let mut world = after_power_cut(world);
    world.run_for(seconds(100));
    let kept = ["bare", "staying", "affine", "local"];
    assert_eq!(
        world.writes(),
        [&kept.map(|pod| format!("cancel_eviction {pod}"))[..], &["claim_and_taint".into()]].concat()
    );
    for (pod, fate, why) in [
        ("agent", PodFate::Skipped, "DaemonSet"),
        ("static", PodFate::Skipped, "static"),
        ("bare", PodFate::Skipped, "no controller"),
        ("staying", PodFate::Skipped, "by name"),
        ("affine", PodFate::Pinned, "affinity"),
        ("local", PodFate::Pinned, "volume"),
    ] {
        let (recorded, note) = world.fate(0, pod);
        assert!(
            recorded == fate
                && note.contains(why)
                && note.contains(if kept.contains(&pod) { "It stays" } else { "still removes it" }),
            "{pod}: {note}"
        );
    }
}

#[test]
fn a_replacement_that_lands_on_the_dead_node_is_reported_and_left_even_after_a_restart() {
    let mut world = World::new(4, json!({}));
    world.add_pod("db", 0, |pod| {
        (pod.out_of_service, pod.unreachable_toleration) = (Tolerance::Blanket, None)
    });
    let mut world = after_power_cut(world);
    world.run_for(seconds(60));
    world.inflict(Crash);
    world.run_for(seconds(200));
    assert_eq!(force_deletes(&world), ["db"]);
    let late = world.record(0).pods.remove(0);
    assert!(late.fate == PodFate::LateArrival && late.message.contains("operator: Exists"), "{late:?}");
}

#[test]
fn a_finalizer_is_named_and_removed_only_if_listed() {
    let mut world = cluster(json!({"pods": {"removeFinalizers": ["example.com/listed"]}}));
    world.add_pod("freed", 0, |pod| pod.finalizers = vec!["example.com/listed".into()]);
    world.add_pod("kept", 0, |pod| {
        pod.finalizers = vec!["example.com/listed".into(), "example.com/backup".into()]
    });
    world.inflict(PowerCut(0));
    world.run_until(|world| ["db", "freed"].iter().all(|pod| world.node_of(pod) == Some(3)));
    world.run_to(0, Clearing, FinalizerBlocks);
    assert_eq!(
        world.fate(0, "kept"),
        (PodFate::KeptByFinalizer, "Force-deleted, but kept by example.com/backup.".into())
    );
    world.edit_policy(|policy| policy.spec.pods.remove_finalizers.push("example.com/backup".into()));
    world.run_until(|world| world.is_serving("kept"));
}

#[test]
fn other_owners_are_force_deleted_once_the_policy_names_them() {
    let mut world =
        World::new(4, json!({"pods": {"others": "Leave", "forceDeleteOwners": ["Cluster.other.io"]}}));
    world.add_pod("postgres", 0, owned_by("Cluster", "postgresql.cnpg.io"));
    let mut world = after_power_cut(world);
    assert_eq!(world.writes(), ["claim_and_taint"]);

    world.edit_policy(|policy| {
        policy.spec.pods.force_delete_owners = vec!["Cluster.postgresql.cnpg.io".into()]
    });
    world.run_until(|world| world.is_serving("postgres"));
    assert_eq!(force_deletes(&world), ["postgres"]);
}

#[test]
fn selectors_narrow_every_delete() {
    for (pods, deleted) in [
        (json!({"selector": {"matchLabels": {"tier": "db"}}}), vec!["labelled"]),
        (json!({"namespaceSelector": {"matchLabels": {"team": "sales"}}}), vec!["db", "labelled"]),
        (json!({"namespaceSelector": {"matchLabels": {"team": "ops"}}}), vec![]),
    ] {
        let mut world = cluster(json!({"pods": pods}));
        world.add_pod("labelled", 0, |pod| pod.labels = Labels::from_iter([("tier", "db")]));
        let mut force_deleted = force_deletes(&after_power_cut(world));
        force_deleted.sort();
        assert_eq!(force_deleted, deleted, "{pods}");
    }
}

#[test]
fn no_execute_is_added_after_our_own_deletes_and_removed_with_the_rest() {
    let mut world = after_power_cut(cluster(json!({"taint": {"addNoExecute": true}})));
    world.run_until(|world| world.node(0).has_our_taint(Effect::NoExecute));
    assert_eq!(world.writes(), ["claim_and_taint", "force_delete_pod db", "claim_and_taint"]);
    world.inflict(PowerOn(0));
    world.run_until(|world| world.status(0).is_none());
    assert_eq!(world.node(0).taints, []);
}

#[test]
fn an_attachment_that_kubernetes_leaves_is_deleted_after_the_delay_unless_in_use() {
    let mut world = cluster(json!({"volumes": {"deleteAttachmentsAfter": "45s"}}));
    world.add_pod("agent", 0, owned_by("DaemonSet", "apps"));
    world.trouble.attachments_forgotten = true;
    world.inflict(PowerCut(0));
    world.run_until(|world| world.node_of("db") != Some(0));
    assert_eq!(world.run_until(|world| world.is_serving("db")).as_secs(), 45);
    world.run_for(seconds(100));
    assert_eq!(world.writes(), ["claim_and_taint", "force_delete_pod db", "delete_attachment db"]);
    let fates = Vec::from_iter(world.record(0).volumes.iter().map(|volume| volume.fate));
    assert_eq!(fates, [VolumeFate::InUse, VolumeFate::AttachmentDeleted]);
}

#[test]
fn a_failing_detach_is_reported_and_not_forced() {
    let mut world = World::new(4, json!({"withoutProof": "Always"}));
    world.add_pod_on(Storage::Replicated, "db", 0, |_| {});
    world.trouble.detach_fails = true;
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, DetachFailing);
    world.run_for(seconds(100));
    let record = world.record(0);
    assert_eq!(record.volumes[0].message, "array offline");
    assert_eq!(record.warnings[0].reason, WarningReason::AttachedTwice);
    assert_eq!(world.writes(), ["claim_and_taint", "force_delete_pod db"]);
}

#[test]
fn a_skipped_pods_unbound_claim_neither_hides_an_attachment_nor_protects_it() {
    let mut world = cluster(json!({"volumes": {"deleteAttachmentsAfter": "5s"}}));
    world.add_pod("bare", 0, |pod| (pod.owner, pod.claims) = (None, vec!["shop/unbound".into()]));
    world.trouble.attachments_forgotten = true;
    let world = after_power_cut(world);
    assert_eq!(
        world.writes(),
        ["cancel_eviction bare", "claim_and_taint", "force_delete_pod db", "delete_attachment db"]
    );
    assert!(world.api.attachments.values().all(|it| &*it.node != "node-0"));
}

#[test]
fn an_attachment_that_an_unbound_claim_could_mean_is_waited_for_and_not_deleted() {
    let mut world = cluster(json!({"volumes": {"deleteAttachmentsAfter": "5s"}}));
    world.add_pod("bare", 0, |pod| pod.owner = None);
    world.api.volumes.last_mut().unwrap().bound = false;
    world.inflict(PowerCut(0));
    world.run_for(seconds(100));
    assert_eq!(world.status(0), Some((Clearing, DetachingVolumes)));
    assert_eq!(world.writes(), ["cancel_eviction bare", "claim_and_taint", "force_delete_pod db"]);
}

#[test]
fn deletes_that_hang_in_a_webhook_do_not_delay_the_nodes_other_pods() {
    let mut world = cluster(json!({}));
    (0..20).for_each(|pod| world.add_pod(&format!("guarded-{pod}"), 0, |pod| pod.rank.priority = 1));
    world.trouble.only_refused_for = Some(|pod| pod.contains("guarded"));
    world.inflict(RefuseDeletes { on: Some(0), slowly: true });
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    assert!(world.run_until(|world| world.node_of("db") != Some(0)) < seconds(2));
    world.run_for(seconds(15));
    assert_eq!(world.fate(0, "guarded-19"), (PodFate::DeleteFailed, "the webhook is down".into()));
}

#[test]
fn a_pod_whose_status_may_not_be_patched_is_deleted_all_the_same_and_the_record_says_so() {
    let mut world = World::new(4, json!({}));
    world.add_pod("web", 0, stateless);
    world.inflict(RefuseStatusPatches(true));
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    assert!(world.run_until(|world| world.pod("web").deletion != Deletion::None) < seconds(1));
    world.run_until(|world| world.is_serving("web"));
    let (fate, note) = world.fate(0, "web");
    assert!(fate == PodFate::Deleted && note.contains("pods/status is forbidden"), "{note}");
}

#[test]
fn a_deleted_pod_is_still_recorded_as_deleted_when_pod_gc_marks_it_failed() {
    for (restart, reports_hang) in [(false, false), (true, false), (false, true)] {
        let mut world = World::new(4, json!({}));
        // The finalizer keeps the pod for long enough to be seen as Failed.
        world.add_pod("web", 0, |pod| {
            stateless(pod);
            pod.finalizers = vec!["example.com/slow".into()];
        });
        world.trouble.reports_hang = reports_hang;
        world.inflict(PowerCut(0));
        world.run_until(|world| world.pod("web").deletion != Deletion::None);
        world.run_until(|world| world.pod("web").finished);
        if restart {
            world.inflict(Restart);
        }
        world.trouble.reports_hang = false;
        world.run_for(seconds(30));
        assert_eq!(
            world.fate(0, "web").0,
            PodFate::Deleted,
            "restart: {restart}, reports hang: {reports_hang}"
        );
    }
}
