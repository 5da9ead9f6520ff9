//! With no proof, the storage decides whether a node's volumes may move.

use super::*;
use crate::api::{Evidence, TimerRule};
use crate::simulation::Storage::*;

fn on(storage: Storage, spec: Value, change: impl FnOnce(&mut Pod)) -> World {
    let mut world = World::new(4, spec);
    world.add_pod_on(storage, "db", 0, change);
    world.run_for(seconds(5));
    world
}

fn declared() -> Value {
    json!({"volumes": {"fencedOnDetach": [Blocklisting.driver()]}})
}

#[test]
fn a_cut_off_node_with_a_volume_that_is_not_fenced_is_held_until_a_person_confirms() {
    for storage in [Blocklisting, Replicated, MultiAttach, Nfs] {
        let mut world = on(storage, json!({}), |_| {});
        world.add_database("safe", 0);
        world.inflict(Partition(0));
        world.run_for(seconds(900));
        assert_eq!((world.status(0), world.writes().len()), (Some((Held, ProofRequired)), 0), "{storage:?}");
        let message = world.record(0).message;
        assert!(message.contains("shop/db") && message.contains(storage.driver()), "{message}");
        assert_eq!(message.contains("fencedOnDetach"), storage == Blocklisting, "{message}");

        [PowerCut(0), Confirm(0)].into_iter().for_each(|fault| world.inflict(fault));
        world.run_until(|world| world.is_serving("db") && world.is_serving("safe"));
    }
}

#[test]
fn the_record_says_which_rule_let_the_timer_act() {
    type Change = fn(&mut Pod);
    let cases: [(_, _, Change, _); 7] = [
        (CloudDisk, json!({}), |_| {}, TimerRule::BuiltInDriver),
        (Blocklisting, declared(), |_| {}, TimerRule::DeclaredDriver),
        (Replicated, json!({"withoutProof": "Always"}), |_| {}, TimerRule::Always),
        (
            Replicated,
            json!({"fencing": {"methods": [], "fallbackAfter": "1s"}}),
            |_| {},
            TimerRule::FallbackAfter,
        ),
        (
            Replicated,
            json!({}),
            |pod| pod.ephemeral_claims.clone_from(&pod.claims),
            TimerRule::NoVolumeAtRisk,
        ),
        (Nfs, json!({}), |pod| pod.read_only_claims.clone_from(&pod.claims), TimerRule::NoVolumeAtRisk),
        (Nfs, json!({}), |pod| owned_by("ReplicaSet", "apps")(pod), TimerRule::NoVolumeAtRisk),
    ];
    for (storage, spec, change, rule) in cases {
        let mut world = on(storage, spec, change);
        world.inflict(Partition(0));
        world.run_to(0, OutOfService, Cleared);
        let record = world.record(0);
        assert_eq!(
            (record.evidence, record.allowed_by),
            (Some(Evidence::Assumed), Some(rule)),
            "{storage:?}"
        );
    }
}

#[test]
fn a_single_writer_volume_objects_whatever_its_pods_owner_and_after_its_pod_has_gone() {
    let mut deployment = on(Replicated, json!({}), owned_by("ReplicaSet", "apps"));
    deployment.inflict(Partition(0));
    let mut force_deleted = on(Replicated, json!({}), |_| {});
    force_deleted.inflict(Partition(0));
    force_deleted.scale_to_zero("db");
    force_deleted.delete_pod("shop/db", true);
    for mut world in [deployment, force_deleted] {
        world.run_for(seconds(100));
        assert_eq!((world.status(0), world.writes().len()), (Some((Held, ProofRequired)), 0));
    }
}

#[test]
fn declaring_a_driver_does_not_cover_its_shared_volumes() {
    let mut world = on(Nfs, json!({"volumes": {"fencedOnDetach": ["nfs"]}}), |_| {});
    world.inflict(Partition(0));
    world.run_for(seconds(100));
    assert_eq!(world.status(0), Some((Held, ProofRequired)));
}

#[test]
fn an_edit_of_the_policy_frees_a_held_node() {
    let mut world = on(Blocklisting, json!({}), |_| {});
    world.inflict(Partition(0));
    world.run_to(0, Held, ProofRequired);
    world.run_for(seconds(300));
    world.edit_policy(|policy| policy.spec.volumes.fenced_on_detach = vec![Blocklisting.driver().to_owned()]);
    world.run_until(|world| world.is_serving("db"));
}

#[test]
fn a_node_whose_old_mount_could_come_back_to_life_is_released_only_after_a_reboot() {
    let always = json!({"withoutProof": "Always"});
    for (storage, spec, waits) in [
        (CloudDisk, json!({}), false),
        (Array, json!({}), true),
        (Blocklisting, declared(), true),
        (Array, always, false),
    ] {
        let mut world = on(storage, spec, |_| {});
        world.inflict(Partition(0));
        world.run_to(0, OutOfService, Cleared);
        [Reconnect(0), Restart].into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(3600));
        assert_eq!(world.status(0), waits.then_some((Releasing, RebootRequired)), "{storage:?}");
        assert_eq!(world.record(0).message.contains("come back to life"), waits);

        [PowerCut(0), PowerOn(0)].into_iter().for_each(|fault| world.inflict(fault));
        world.run_until(|world| !world.is_tainted(0));
    }
}

#[test]
fn a_deleted_node_follows_the_same_rule_with_or_without_node_deleted() {
    for spec in [json!({"gracePeriod": "5m"}), json!({"fencing": {"methods": [{"nodeDeleted": {}}]}})] {
        for (storage, silent_for, moves) in
            [(CloudDisk, 40, true), (CloudDisk, 1, true), (Replicated, 40, false)]
        {
            let mut world = on(storage, spec.clone(), |_| {});
            world.inflict(Partition(0));
            world.run_for(seconds(silent_for));
            world.inflict(DeleteNode(0));
            world.run_for(seconds(if moves { 120 } else { 25 }));
            assert_eq!((world.is_serving("db"), !world.writes().is_empty()), (moves, moves), "{spec}");
            assert_eq!(world.record(0).phase, if moves { Retired } else { Held }, "{spec}");
        }
    }
}

#[test]
fn a_node_that_is_deleted_as_soon_as_it_is_unreachable_does_not_wait_for_pod_gc() {
    let mut world = on(CloudDisk, json!({"gracePeriod": "2m"}), |_| {});
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.node(0).is_ready());
    world.inflict(DeleteNode(0));
    world.run_for(seconds(20));
    assert_eq!(world.writes(), ["force_delete_pod db", "delete_attachment db"]);
}

#[test]
fn declaring_a_built_in_driver_does_not_lift_its_exceptions() {
    let mut world = on(CloudDisk, json!({"volumes": {"fencedOnDetach": [CloudDisk.driver()]}}), |_| {});
    world.api.volumes[0].detach = crate::model::drivers::Detach::Unfenced;
    [Restart, Partition(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(100));
    assert_eq!(world.status(0), Some((Held, ProofRequired)));
}

#[test]
fn a_pod_that_never_got_its_attachment_does_not_object() {
    let mut world = World::new(4, json!({}));
    world.inflict(PowerCut(0));
    world.add_pod_on(Blocklisting, "db", 1, |_| {});
    world.add_pod("waiting", 0, |pod| pod.claims = vec!["shop/db".into()]);
    world.run_to(0, OutOfService, Cleared);
    assert_eq!(world.record(0).allowed_by, Some(TimerRule::NoVolumeAtRisk));
}

#[test]
fn a_confirmation_frees_a_volume_that_the_deletion_of_its_node_does_not() {
    let mut world =
        on(Replicated, json!({"suspend": true, "fencing": {"methods": [{"nodeDeleted": {}}]}}), |_| {});
    [PowerCut(0), Confirm(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(30));
    [DeleteNode(0), Suspend(false)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_for(seconds(5));
    assert_eq!(world.record(0).evidence, Some(Evidence::Confirmed));
}
