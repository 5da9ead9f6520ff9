//! The condition `Protected`, and how seldom it is worked out.

use super::*;
use crate::api::Condition;
use crate::model::{Labels, Owner};
use crate::simulation::{Bmc, Storage};

fn protected(world: &mut World) -> Condition {
    world.policy_status("default").condition(Condition::PROTECTED).unwrap().clone()
}

fn reason_after_a_scan(world: &mut World) -> String {
    world.run_for(seconds(130));
    protected(world).reason
}

fn with_longhorn(spec: Value) -> World {
    let mut world = cluster(spec);
    world.add_pod_on(Storage::Replicated, "ledger", 1, |_| {});
    world
}

#[test]
fn it_turns_false_with_one_event_when_a_pod_on_other_storage_appears_and_true_when_it_goes() {
    let mut world = cluster(json!({}));
    (0..9).for_each(|number| world.add_database(&format!("db-{number}"), number % 4));
    assert_eq!(reason_after_a_scan(&mut world), "Recoverable");

    world.add_pod_on(Storage::Replicated, "ledger", 1, |_| {});
    world.run_for(seconds(600));
    world.inflict(Restart);
    world.run_for(seconds(600));
    let Condition { status, message, .. } = protected(&mut world);
    assert_eq!(status, "False");
    for part in ["1 node", "driver.longhorn.io", "shop/ledger on node-1", "Add a fence method."] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(world.api.unprotected_events, [message]);

    world.scale_to_zero("ledger");
    world.delete_pod("shop/ledger", true);
    world.run_for(seconds(200));
    assert_eq!(protected(&mut world).status, "True");
}

#[test]
fn it_follows_the_policy_and_says_how_the_policy_decides() {
    let fallback = json!({"fencing": {"methods": [], "fallbackAfter": "1m"}});
    let vms = json!({"withoutProof": "Always", "pods": {"requireProof": {"matchLabels": {"kind": "vm"}}}});
    let other_namespaces = json!({"pods": {"namespaceSelector": {"matchLabels": {"team": "ops"}}}});
    let this_namespace = json!({"pods": {"namespaceSelector": {"matchLabels": {"team": "sales"}}}});
    for (spec, reason, decides_by) in [
        (json!({"mode": "Observe"}), "StorageNotFenced", "timer"),
        (json!({"withoutProof": "Always"}), "Recoverable", "timer"),
        (json!({"volumes": {"fencedOnDetach": ["driver.longhorn.io"]}}), "Recoverable", "timer"),
        (other_namespaces, "Recoverable", "timer"),
        (this_namespace, "StorageNotFenced", "timer"),
        (vms, "ProofRequired", "timer"),
        (with_a_bmc(json!({})), "Recoverable", "redfish"),
        (json!({"fencing": {"methods": []}}), "NoWorkingMethod", "confirm"),
        (fallback, "Recoverable", "timer"),
    ] {
        let mut world = with_longhorn(spec.clone());
        world.add_pod("vm", 2, |pod| pod.labels = Labels::from_iter([("kind", "vm")]));
        assert_eq!(reason_after_a_scan(&mut world), reason, "{spec}");
        assert_eq!(world.policy_status("default").decides_by.as_deref(), Some(decides_by));
    }
}

#[test]
fn a_deployment_on_a_shared_volume_needs_no_proof() {
    let mut world = cluster(json!({}));
    world.add_pod_on(Storage::Nfs, "web", 1, |pod| pod.owner = Some(Owner::of_kind("ReplicaSet", "apps")));
    assert_eq!(reason_after_a_scan(&mut world), "Recoverable");
}

#[test]
fn no_pod_is_listed_while_every_node_has_a_method_that_works() {
    let mut world = with_longhorn(with_a_bmc(json!({})));
    assert_eq!((reason_after_a_scan(&mut world).as_str(), world.api.pages.len()), ("Recoverable", 0));
    [SetBmc(1, Bmc::Unreachable), Restart].into_iter().for_each(|fault| world.inflict(fault));
    assert_eq!(reason_after_a_scan(&mut world), "NoWorkingMethod");
}

#[test]
fn a_fallback_does_not_count_for_a_node_whose_method_is_distrusted() {
    let mut spec = with_a_bmc(json!({}));
    spec["fencing"]["fallbackAfter"] = json!("1m");
    let mut world = cluster(spec);
    [SetBmc(0, Bmc::SaysOff), Restart].into_iter().for_each(|fault| world.inflict(fault));
    assert_eq!(reason_after_a_scan(&mut world), "NoWorkingMethod");
}

#[test]
fn a_recovery_that_is_stuck_only_postpones_it() {
    let mut world = cluster(json!({}));
    world.run_for(seconds(5));
    [DetachFails(true), PowerCut(0)].into_iter().for_each(|fault| world.inflict(fault));
    world.run_to(0, Clearing, DetachFailing);
    world.add_pod_on(Storage::Nfs, "ledger", 1, |_| {});
    world.run_for(seconds(1200));
    assert_eq!(protected(&mut world).status, "False");
}

#[test]
fn a_larger_cluster_is_listed_no_more_often_and_none_during_a_recovery() {
    for pods in [1, 40] {
        let mut world = cluster(json!({"gracePeriod": "10m"}));
        (0..pods).for_each(|number| world.add_database(&format!("db-{number}"), 1));
        world.run_for(seconds(3600));
        assert!((100..300).contains(&world.api.pages.len()), "{}", world.api.pages.len());

        world.inflict(PowerCut(0));
        world.run_to(0, Waiting, GracePeriod);
        let before = world.api.pages.len();
        world.run_to(0, Clearing, DetachingVolumes);
        assert_eq!(world.api.pages.len(), before);
    }
}

#[test]
fn a_list_that_fails_makes_it_unknown_and_is_tried_again() {
    let mut world = cluster(json!({}));
    world.trouble.lists_fail = true;
    assert_eq!(reason_after_a_scan(&mut world), "ListFails");
    assert!(protected(&mut world).message.contains("pods is forbidden"));
    world.trouble.lists_fail = false;
    assert_eq!(reason_after_a_scan(&mut world), "Recoverable");
}

#[test]
fn it_turns_true_as_soon_as_a_gate_works_again() {
    let mut world = with_longhorn(json!({"fencing": {"methods": [{"gate": {}}]}}));
    assert_eq!(reason_after_a_scan(&mut world), "Recoverable");
    world.inflict(Firewall(1, true));
    world.run_until(|world| {
        world.api.policies["default"].status.condition("Protected").unwrap().status == "False"
    });
    world.inflict(Firewall(1, false));
    world.run_until(|world| world.api.policies["default"].status.fencing_problems.is_empty());
    world.run_for(seconds(2));
    assert_eq!(protected(&mut world).status, "True");
}
