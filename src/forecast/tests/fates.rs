//! What keeps a pod of the node `a` down although a node has room for it, and the cause that is given.

use std::time::Duration;

use super::*;
use crate::model::{Owner, Readiness, Resource};

#[test]
fn no_volume_moves_while_its_only_attacher_stays_down() {
    let mut inventory = replicas("", json!({}));
    add_pod(&mut inventory, "csi-0", "a", json!({"containers": [{"name": "csi-attacher"}]}))
        .pod
        .claims
        .clear();
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    inventory.pods[1].placement.requests.add(&Resource::Listed("cpu".into()), 9000.0);
    assert_fate(&inventory, "db-0", Fate::WaitsForAnotherPod, "attacher in shop/csi-0");
}

#[test]
fn an_ordered_stateful_set_waits_for_its_earlier_pods() {
    let mut inventory = cluster(json!({}));
    for (name, node) in [("db-2", "b"), ("db-10", "a"), ("db-11", "c")] {
        add_pod(&mut inventory, name, node, json!({}));
    }
    inventory.survey.parallel_sets.clear();
    inventory.pods[2].is_ready = false;
    assert_fate(&inventory, "db-10", Fate::Moved, "");
    inventory.pods[0].is_ready = false;
    assert_fate(&inventory, "db-10", Fate::WaitsForAnotherPod, "shop/db-2 would not be Ready");
    inventory.survey.parallel_sets.insert("db".into());
    assert_fate(&inventory, "db-10", Fate::Moved, "");
}

#[test]
fn an_ordered_stateful_set_waits_for_a_pod_that_another_policy_only_observes() {
    for (mode, fate) in [("Enforce", Fate::Moved), ("Observe", Fate::WaitsForAnotherPod)] {
        let mut inventory = replicas("b", json!({}));
        inventory.survey.parallel_sets.clear();
        let spec =
            json!({"mode": mode, "priority": 1, "nodeSelector": {"matchLabels": {keys::HOSTNAME: "a"}}});
        inventory.policies.push(Policy::read("other".into(), "other".into(), &spec));
        assert_eq!(pod(&inventory, "a b", "db-1").fate, fate, "{mode}");
    }
}

#[test]
fn two_pods_that_share_a_read_write_once_claim_may_be_parted() {
    let mut inventory = replicas("a", json!({}));
    inventory.pods[1].pod.claims = inventory.pods[0].pod.claims.clone();
    assert_fate(&inventory, "db-0", Fate::WaitsForAnotherPod, "claim shop/db-0");
    add_pod(&mut inventory, "db-2", "a", json!({}));
    inventory.survey.parallel_sets.clear();
    assert_fate(&inventory, "db-2", Fate::WaitsForAnotherPod, "in order");
    inventory.volumes[0].volume.access = crate::model::Access::ReadWriteMany;
    set_policy(&mut inventory, json!({"withoutProof": "Always"}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
}

#[test]
fn a_replacement_may_land_on_a_dead_node_that_has_no_proof_yet() {
    let method = json!({"http": {"nodes": {"a": "https://plug"}}});
    let mut inventory = cluster(json!({"fencing": {"methods": [method]}}));
    add_pod(&mut inventory, "db-0", "a", json!({}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    assert_eq!(pod(&inventory, "a b", "db-0").fate, Fate::LandsOnDeadNode);
}

#[test]
fn a_replacement_may_land_on_a_node_that_is_down_already_and_has_no_taint_to_stop_it() {
    let mut inventory = replicas("", json!({}));
    inventory.nodes[3].node.ready = Readiness::Unknown;
    assert_fate(&inventory, "db-0", Fate::LandsOnDeadNode, "another node that is down");
    inventory.nodes[3].node.cordoned = true;
    assert_fate(&inventory, "db-0", Fate::Moved, "");
}

#[test]
fn a_pod_that_tolerates_every_taint_or_has_a_node_name_may_land_on_the_dead_node() {
    let mut inventory = replicas("a", json!({"tolerations": [{"operator": "Exists"}]}));
    assert_fate(&inventory, "db-0", Fate::LandsOnDeadNode, "tolerates every taint");
    inventory.pods[1].pod.bypassed_scheduler = true;
    assert_fate(&inventory, "db-1", Fate::LandsOnDeadNode, "nodeName");
}

#[test]
fn a_finalizer_keeps_its_pod_unless_the_policy_lists_it() {
    let mut inventory = replicas("", json!({}));
    inventory.pods[0].pod.finalizers.push("a.b/c".into());
    assert_fate(&inventory, "db-0", Fate::KeptByFinalizer, "Kept by a.b/c");
    set_policy(&mut inventory, json!({"pods": {"removeFinalizers": ["a.b/c"]}}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
}

#[test]
fn a_node_whose_taint_admission_refuses_is_held() {
    let mut inventory = replicas("", json!({}));
    inventory.survey.taint_refusals.insert("a".into(), "nodes \"a\" is forbidden: frozen".into());
    assert_fate(&inventory, "db-0", Fate::Held, "the operator's taint: forbidden: frozen");
}

#[test]
fn a_pod_that_a_pod_owns_shares_its_fate() {
    let mut inventory = replicas("", json!({}));
    let helper =
        &mut add_pod(&mut inventory, "hotplug-0", "a", json!({"nodeSelector": {keys::HOSTNAME: "a"}})).pod;
    helper.owner = Some(Owner {
        api_version: "v1".into(),
        name: "db-0".into(),
        uid: "db-0".into(),
        ..Owner::of_kind("Pod", "")
    });
    assert_fate(&inventory, "hotplug-0", Fate::Moved, "");
    inventory.pods[0].placement.claims_devices = true;
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "claims devices");
    assert_eq!(pod(&inventory, "a", "hotplug-0").fate, Fate::WaitsForAnotherPod);
    assert_eq!(forecast(&inventory, "a").stateful_pods_down(), 1);

    // One whose owner survives needs a node like any other.
    inventory.pods[0].pod.node = "b".into();
    inventory.pods[1].pod.required_labels.clear();
    assert_fate(&inventory, "hotplug-0", Fate::NoNodeFits, "nodeSelector");
}

#[test]
fn a_skipped_pod_comes_back_only_if_kubernetes_can_replace_it() {
    let mut inventory = cluster(json!({"pods": {"selector": {"matchLabels": {"no": "pod"}}}}));
    for (name, cpu, finalizers) in
        [("fine-0", "1", vec![]), ("huge-0", "9", vec![]), ("kept-0", "1", vec!["a.b/c".into()])]
    {
        let pod = &mut add_pod(&mut inventory, name, "a", asking_for(cpu)).pod;
        (pod.unreachable_toleration, pod.finalizers) = (Some(Duration::ZERO), finalizers);
    }
    assert_fate(&inventory, "fine-0", Fate::Stays, "selectors");
    for it in &mut inventory.pods {
        (it.pod.owner, it.pod.claims) =
            (Some(crate::model::Owner::of_kind("ReplicaSet", "apps")), Vec::new());
    }
    let pods = forecast(&inventory, "a").nodes.remove(0).pods;
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.stays_down)), [false, true, true]);
}
