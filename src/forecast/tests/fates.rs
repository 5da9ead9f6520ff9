//! What becomes of a pod on the node `a`, and the cause that is given.

use std::time::Duration;

use super::*;
use crate::model::{Namespace, Owner, Resource, Resources};

#[track_caller]
fn assert_fate(inventory: &Inventory, name: &str, fate: Fate, cause: &str) {
    let pod = pod(inventory, "a", name);
    assert_eq!((pod.fate, pod.stays_down), (fate, fate != Fate::Moved), "{}", pod.message);
    assert!(pod.message.contains(cause), "{}", pod.message);
    assert_eq!(pod.remedy.is_empty(), fate == Fate::Moved, "{}", pod.message);
}

/// `db-0` on `a`, and one more of its pods on each of these nodes.
fn replicas(others: &str, spec: Value) -> Inventory {
    let mut inventory = cluster(json!({}));
    for (index, node) in ["a"].into_iter().chain(others.split_whitespace()).enumerate() {
        add_pod(&mut inventory, &format!("db-{index}"), node, spec.clone());
    }
    inventory
}

#[test]
fn each_constraint_is_given_as_the_cause() {
    let by = |key, operator, value| {
        let term = json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    let apart = |key| json!({"affinity": rule("podAntiAffinity", "db", key)});
    let port = json!({"containers": [{"ports": [{"hostPort": 80, "protocol": "TCP"}]}]});
    let with = |mut spread: Value, key: &str, value: Value| {
        spread[key] = value;
        json!({"topologySpreadConstraints": [spread]})
    };
    let by_host = spread("db", keys::HOSTNAME);
    for (others, spec, cause) in [
        ("", by("size", "Gt", "1"), Some("nodeSelector and node affinity")),
        ("", by("size", "Lt", "2"), None),
        ("b c d", asking_for("1001m"), Some("enough cpu")),
        ("b c d", asking_for("1"), None),
        ("", json!({"containers": [{"resources": {"requests": {"a.b/gpu": "1"}}}]}), Some("enough a.b/gpu")),
        ("b c d", port.clone(), Some("host port 80/TCP")),
        ("b c", port, None),
        ("b c d", apart(keys::HOSTNAME), Some("anti-affinity")),
        ("b c", apart(keys::HOSTNAME), None),
        ("c", apart("zone"), None),
        ("", json!({"affinity": rule("podAffinity", "cache", "zone")}), Some("pod affinity")),
        ("", json!({"affinity": rule("podAffinity", "db", keys::HOSTNAME)}), None),
        ("b c d", with(by_host.clone(), "maxSkew", json!(1)), Some("spread")),
        ("b c d", with(by_host.clone(), "maxSkew", json!(2)), None),
        ("b c d", with(by_host.clone(), "nodeTaintsPolicy", json!("Honor")), None),
        ("b c d", with(by_host, "whenUnsatisfiable", json!("ScheduleAnyway")), None),
        ("b c", with(spread("db", "zone"), "minDomains", json!(3)), Some("spread")),
        ("b c", with(spread("db", "zone"), "minDomains", json!(2)), None),
        ("", with(spread("db", "rack"), "maxSkew", json!(1)), Some("spread")),
    ] {
        let mut inventory = replicas(others, spec.clone());
        add_label(&mut inventory, 1, "size", "1");
        println!("{spec}");
        assert_fate(&inventory, "db-0", cause.map_or(Fate::Moved, |_| Fate::NoNodeFits), cause.unwrap_or(""));
    }
}

#[test]
fn the_anti_affinity_of_the_pods_that_stay_counts_too() {
    let mut inventory = replicas("", json!({}));
    add_pod(
        &mut inventory,
        "loner-0",
        "b",
        json!({"affinity": rule("podAntiAffinity", "db", keys::HOSTNAME)}),
    );
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    add_pod(&mut inventory, "hermit-0", "c", json!({"affinity": rule("podAntiAffinity", "db", "zone")}));
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "anti-affinity");
}

#[test]
fn a_term_selects_pods_of_another_namespace_only_if_it_names_or_selects_that() {
    for (scope, fate) in [
        (json!({}), Fate::Moved),
        (json!({"namespaces": ["bank"]}), Fate::NoNodeFits),
        (json!({"namespaces": ["shop"]}), Fate::Moved),
        (json!({"namespaceSelector": {}}), Fate::NoNodeFits),
        (json!({"namespaceSelector": {"matchLabels": {"team": "money"}}}), Fate::NoNodeFits),
        (json!({"namespaceSelector": {"matchLabels": {"team": "web"}}}), Fate::Moved),
    ] {
        let mut apart = rule("podAntiAffinity", "ledger", "zone");
        let term = &mut apart["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
        term.as_object_mut().unwrap().extend(scope.as_object().cloned().unwrap());
        let mut inventory = replicas("", json!({"affinity": apart}));
        inventory
            .namespaces
            .push(Namespace { name: "bank".into(), labels: Labels::from_iter([("team", "money")]) });
        for (name, node) in [("ledger-0", "b"), ("ledger-1", "c")] {
            add_pod(&mut inventory, name, node, json!({})).pod.name = format!("bank/{name}").into();
        }
        assert_eq!(pod(&inventory, "a", "db-0").fate, fate, "{scope}");
    }
}

#[test]
fn a_waiting_pod_that_only_the_stranded_one_kept_out_may_take_its_zone() {
    let mut inventory = replicas("", json!({"affinity": rule("podAntiAffinity", "batch", "zone")}));
    add_pod(&mut inventory, "batch-0", "c", json!({}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    add_pod(&mut inventory, "batch-1", "", json!({}));
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "may take its place");
}

#[test]
fn a_volume_restricts_its_pod_by_its_zone_and_by_the_drivers_limit() {
    let mut inventory = replicas("b", json!({}));
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["x"]}]});
    let affinity = json!({"required": {"nodeSelectorTerms": [term]}});
    inventory.volumes[0] = volume("db-0", json!({"csi": {"driver": DRIVER}, "nodeAffinity": affinity}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    assert!(pod(&inventory, "a b", "db-0").message.contains("topology of its volumes"));

    let limits = inventory.survey.volume_limits.entry("b".into()).or_default();
    limits.add(&Resource::Volumes(DRIVER.into()), Resources::ONE);
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "more volumes of ebs");
    inventory.pods[0].pod.rank.priority = 10;
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "more volumes of ebs");
}

#[test]
fn an_older_volume_names_its_zones_in_a_label() {
    let mut inventory = replicas("", json!({}));
    inventory.volumes[0].labels = Labels::from_iter([("failure-domain.beta.kubernetes.io/zone", "v__w")]);
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    for (zones, fate) in [(["v", "w", "z", "z"], Fate::Moved), (["v", "z", "z", "z"], Fate::NoNodeFits)] {
        let mut inventory = inventory.clone();
        zones.iter().enumerate().for_each(|(node, zone)| add_label(&mut inventory, node, keys::ZONE, zone));
        assert_fate(&inventory, "db-0", fate, "");
    }
}

#[test]
fn a_pod_may_be_put_where_its_driver_does_not_run() {
    let mut inventory = replicas("", json!({}));
    for node in ["a", "b", "c"] {
        let limits = inventory.survey.volume_limits.entry(node.into()).or_default();
        limits.add(&Resource::Volumes(DRIVER.into()), f64::INFINITY);
    }
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "does not run");
    inventory.nodes[3].node.cordoned = true;
    assert_fate(&inventory, "db-0", Fate::Moved, "");
}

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
fn a_lesser_pod_can_take_a_whole_zone_since_preemption_evicts_on_one_node() {
    let mut inventory =
        replicas("", json!({"priority": 10, "affinity": rule("podAntiAffinity", "batch", "zone")}));
    for name in ["batch-0", "batch-1"] {
        add_pod(&mut inventory, name, "b", json!({}));
    }
    assert_eq!(pod(&inventory, "a b", "db-0").fate, Fate::MayNotFit);
}

#[test]
fn no_pod_is_promised_a_place_that_another_may_take() {
    let mut inventory = replicas("a a", asking_for("1500m"));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    add_pod(&mut inventory, "db-3", "a", asking_for("1500m"));
    (0..4).for_each(|index| {
        assert_fate(&inventory, &format!("db-{index}"), Fate::MayNotFit, "may take its place")
    });
}

#[test]
fn a_pod_that_must_preempt_is_warned_of_and_unsettles_those_below_it() {
    let mut inventory = replicas("b c d", asking_for("1500m"));
    inventory.pods[0].pod.rank.priority = 10;
    add_pod(&mut inventory, "small-0", "a", asking_for("100m"));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    assert_fate(&inventory, "small-0", Fate::MayNotFit, "may preempt");
    assert_eq!(remarks(&inventory, "a"), [Kind::Preempts]);

    inventory.pods[0].placement.never_preempts = true;
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "enough cpu");
    assert_fate(&inventory, "small-0", Fate::Moved, "");
}

#[test]
fn a_preempted_pod_may_take_an_attachment_that_no_preemption_wins_back() {
    let mut inventory = replicas("b c d", asking_for("1500m"));
    inventory.pods[0].pod.rank.priority = 10;
    add_pod(&mut inventory, "small-0", "a", asking_for("100m")).pod.rank.priority = 10;
    for (limit, fate) in [(f64::INFINITY, Fate::Moved), (9.0 * Resources::ONE, Fate::MayNotFit)] {
        for node in ["a", "b", "c", "d"] {
            let mut limits = Resources::default();
            limits.add(&Resource::Volumes(DRIVER.into()), limit);
            inventory.survey.volume_limits.insert(node.into(), limits);
        }
        assert_fate(&inventory, "small-0", fate, "");
    }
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
fn two_pods_that_share_a_read_write_once_claim_may_be_parted() {
    let mut inventory = replicas("a", json!({}));
    inventory.pods[1].pod.claims = inventory.pods[0].pod.claims.clone();
    assert_fate(&inventory, "db-0", Fate::WaitsForAnotherPod, "claim shop/db-0");
    add_pod(&mut inventory, "db-2", "a", json!({}));
    inventory.survey.parallel_sets.clear();
    assert_fate(&inventory, "db-2", Fate::WaitsForAnotherPod, "in order");
    inventory.volumes[0].is_exclusive = false;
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
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "ResourceClaims");
    assert_eq!(pod(&inventory, "a", "hotplug-0").fate, Fate::WaitsForAnotherPod);
    assert_eq!(forecast(&inventory, "a").stateful_pods_down(), 1);

    // One whose owner survives needs a node like any other.
    inventory.pods[0].node = "b".into();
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
    let pods = forecast(&inventory, "a").nodes.remove(0).pods;
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.stays_down)), [false, true, true]);
}
