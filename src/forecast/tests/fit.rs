//! Whether the replacement of a pod on the node `a` finds a node, and the cause that is given.

use super::*;
use crate::model::{Deletion, Namespace, Owner, Resource, Resources};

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
fn a_taint_keeps_off_a_pod_that_does_not_tolerate_it() {
    for (effect, tolerated, fate) in [
        ("NoSchedule", "other", Fate::NoNodeFits),
        ("NoExecute", "other", Fate::NoNodeFits),
        ("NoSchedule", "gpu", Fate::Moved),
        ("PreferNoSchedule", "other", Fate::Moved),
    ] {
        let mut inventory = replicas("", json!({"tolerations": [{"key": tolerated, "operator": "Exists"}]}));
        for listed in &mut inventory.nodes[1..] {
            listed.node.taints.push(serde_json::from_value(json!({"key": "gpu", "effect": effect})).unwrap());
        }
        assert_fate(&inventory, "db-0", fate, if fate == Fate::Moved { "" } else { "taint" });
    }
}

#[test]
fn pod_affinity_counts_only_on_a_pod_that_stays_where_it_is() {
    let mut inventory = replicas("", json!({"affinity": rule("podAffinity", "cache", "zone")}));
    add_pod(&mut inventory, "cache-0", "b", json!({}));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    inventory.pods[1].pod.deletion = Deletion::Terminating;
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "pod affinity");
    add_pod(&mut inventory, "cache-1", "a", json!({}));
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "pod affinity");
}

#[test]
fn of_two_pods_that_keep_together_neither_is_sure_to_be_placed_first() {
    let inventory = replicas("a", json!({"affinity": rule("podAffinity", "db", keys::HOSTNAME)}));
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "fits alone");
}

#[test]
fn a_pod_that_a_finalizer_keeps_repels_its_own_replacement() {
    let mut inventory = replicas("c", json!({"affinity": rule("podAntiAffinity", "db", "zone")}));
    let pod = &mut inventory.pods[0].pod;
    (pod.owner, pod.claims) = (Some(Owner::of_kind("ReplicaSet", "apps")), Default::default());
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    inventory.pods[0].pod.finalizers.push("a.b/c".into());
    assert_fate(&inventory, "db-0", Fate::NoNodeFits, "anti-affinity");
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
fn a_waiting_pod_that_is_nominated_for_a_node_may_take_the_last_room() {
    let mut inventory = replicas("b c", asking_for("1500m"));
    add_pod(&mut inventory, "batch-0", "", asking_for("1500m"));
    assert_fate(&inventory, "db-0", Fate::Moved, "");
    inventory.pods[3].is_nominated = true;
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
fn a_lesser_pod_can_take_a_whole_zone_since_preemption_evicts_on_one_node() {
    let mut inventory =
        replicas("", json!({"priority": 10, "affinity": rule("podAntiAffinity", "batch", "zone")}));
    for name in ["batch-0", "batch-1"] {
        add_pod(&mut inventory, name, "b", json!({}));
    }
    assert_eq!(pod(&inventory, "a b", "db-0").fate, Fate::MayNotFit);
}

#[test]
fn preemption_clears_a_zone_only_of_pods_that_share_one_node() {
    for (second_node, fate) in [("c", Fate::Moved), ("d", Fate::NoNodeFits)] {
        let mut inventory =
            replicas("", json!({"priority": 10, "affinity": rule("podAntiAffinity", "batch", "zone")}));
        inventory.nodes[1].node.cordoned = true;
        add_pod(&mut inventory, "batch-0", "c", json!({}));
        add_pod(&mut inventory, "batch-1", second_node, json!({}));
        assert_fate(&inventory, "db-0", fate, "");
    }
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
    assert_eq!(remarks(&inventory, "a"), [RemarkKind::Preempts]);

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
fn a_preempted_pod_may_take_the_zone_of_a_pod_that_avoids_it() {
    let mut inventory = replicas("b c d", asking_for("1500m"));
    inventory.pods[0].pod.rank.priority = 10;
    add_pod(&mut inventory, "plain-0", "a", json!({"priority": 10}));
    let avoiding = json!({"priority": 10, "affinity": rule("podAntiAffinity", "batch", "zone")});
    add_pod(&mut inventory, "shy-0", "a", avoiding);
    add_pod(&mut inventory, "batch-0", "b", json!({}));
    assert_fate(&inventory, "plain-0", Fate::Moved, "");
    assert_fate(&inventory, "shy-0", Fate::MayNotFit, "may preempt");
}

#[test]
fn a_pod_that_needs_a_new_ephemeral_volume_may_not_fit() {
    let mut inventory = cluster(json!({}));
    add_pod(&mut inventory, "db-0", "a", json!({})).pod.ephemeral_claims.push("shop/db-0-scratch".into());
    assert_fate(&inventory, "db-0", Fate::MayNotFit, "new ephemeral volume");
}
