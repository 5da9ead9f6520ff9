//! Forecasts for small inventories: holds, times, pods' fates and warnings.

use serde_json::{Value, json};

use super::{hazards::Kind, *};
use crate::{
    api::{FencingProblem, keys},
    model::{
        Attachment, Labels, Lease, Node, Owner, Pod, Readiness, Resources, SchedulableNode, Version, Volume,
        Webhook,
    },
};

/// Nodes `a` to `d`, with room for two cores each.
fn inventory(spec: Value) -> Inventory {
    let names = ["a", "b", "c", "d"];
    let schedulable = |name: &str| SchedulableNode {
        node: Node {
            name: name.into(),
            uid: name.into(),
            ready: Readiness::True,
            labels: Labels::from_iter([(keys::HOSTNAME, name)]),
            ..Node::default()
        },
        allocatable: Resources { cores: 2.0, bytes: 1e9, pods: 110.0 },
    };
    let policy = Policy::read("default".into(), "p".into(), &spec);
    assert_eq!(policy.stalled, None);
    Inventory {
        policies: vec![policy],
        nodes: names.map(schedulable).into(),
        leases: names
            .map(|name| Lease {
                node: name.into(),
                version: Version(1),
                duration: Lease::USUAL_DURATION,
                renew_time: None,
            })
            .into(),
        webhooks: Some(Vec::new()),
        ..Inventory::default()
    }
}

/// A StatefulSet's pod with an attached volume. Its owner is its name without the last letter.
fn add(
    inventory: &mut Inventory,
    name: &str,
    node: &str,
    change: impl FnOnce(&mut ScheduledPod, &mut VolumeInfo),
) {
    let claim = Name::from(format!("shop/{name}"));
    let owner = Some(Owner { name: name[..name.len() - 1].into(), ..Owner::of_kind("StatefulSet", "apps") });
    let pod =
        Pod { name: claim.clone(), uid: name.into(), owner, claims: vec![claim.clone()], ..Pod::default() };
    let mut scheduled = ScheduledPod { pod, node: node.into(), ..ScheduledPod::default() };
    let mut info = VolumeInfo {
        volume: Volume { name: name.into(), claim, bound: true, ..Volume::default() },
        ..VolumeInfo::default()
    };
    change(&mut scheduled, &mut info);
    inventory.attachments.push(Attachment {
        name: name.into(),
        node: node.into(),
        volume: Some(name.into()),
        ..Attachment::default()
    });
    inventory.pods.push(scheduled);
    inventory.volumes.push(info);
}

fn forecast(inventory: &Inventory, dead: &[&str]) -> Forecast {
    Forecaster::new(inventory).forecast(&dead.iter().copied().map(Name::from).collect())
}

#[test]
fn the_verdict_and_the_time_follow_the_policy() {
    let http = json!({"http": {"url": "https://pdu/{node}"}});
    let job = json!({"job": {"podTemplate": "fence"}});
    for (spec, dead, held, evidence, seconds) in [
        (json!({}), 1, None, Some(Evidence::Assumed), Some(172)),
        (json!({}), 3, Some(Reason::Storm), None, None),
        (json!({"mode": "Observe"}), 1, Some(Reason::ObserveMode), Some(Evidence::Assumed), Some(172)),
        (json!({"nodeSelector": {"matchLabels": {"no": "node"}}}), 1, Some(Reason::NoPolicy), None, None),
        (json!({"pods": {"requireProof": {}}}), 1, Some(Reason::ProofRequired), None, None),
        (json!({"fencing": {}}), 1, Some(Reason::NoProof), None, None),
        (json!({"fencing": {"fallbackAfter": "1m"}}), 1, None, Some(Evidence::Assumed), Some(232)),
        (json!({"fencing": {"methods": [http]}}), 3, None, Some(Evidence::Http), Some(17)),
        (json!({"fencing": {"methods": [job]}}), 1, None, Some(Evidence::Job), Some(172)),
    ] {
        let mut inventory = inventory(spec.clone());
        add(&mut inventory, "db0", "a", |_, _| {});
        let forecast = forecast(&inventory, &["a", "b", "c"][..dead]);
        let node = &forecast.nodes[0];
        assert_eq!(
            (node.held, node.evidence, node.recovery_time.map(|it| it.0.as_secs())),
            (held, evidence, seconds),
            "{spec}"
        );
        assert_eq!(forecast.stateful_pods_down(), usize::from(held.is_some()), "{spec}");
    }
}

#[test]
fn a_method_that_the_operator_found_failing_gives_no_proof() {
    let mut inventory = inventory(json!({"fencing": {"methods": [{"http": {"url": "https://pdu/{node}"}}]}}));
    let problem =
        FencingProblem { node: "a".into(), method: Some(Evidence::Http), message: "refused".into() };
    inventory.policies[0].status.fencing_problems.push(problem);
    let node = forecast(&inventory, &["a"]).nodes.remove(0);
    assert_eq!((node.held, node.fencing), (Some(Reason::NoProof), Fencing::Failing("refused".into())));
}

#[test]
fn replacements_take_up_room_and_respect_anti_affinity() {
    let mut inventory = inventory(json!({}));
    for name in ["big0", "big1", "big2", "big3"] {
        add(&mut inventory, name, "a", |scheduled, _| scheduled.requests.cores = 1.5);
    }
    for node in ["a", "b", "c", "d"] {
        add(&mut inventory, &format!("spread{node}"), node, |scheduled, _| {
            scheduled.pod.labels = Labels::from_iter([("app", "spread")]);
            scheduled.anti_affinity = vec![(
                serde_json::from_value(json!({"matchLabels": {"app": "spread"}})).unwrap(),
                keys::HOSTNAME.into(),
            )];
        });
    }
    add(&mut inventory, "zonal0", "a", |_, info| {
        info.affinity = vec![serde_json::from_value(json!({"matchLabels": {"zone": "x"}})).unwrap()]
    });
    let pods = forecast(&inventory, &["a"]).nodes.remove(0).pods;
    let unplaced =
        Vec::from_iter(pods.iter().filter(|pod| pod.fate == Fate::NoNodeFits).map(|pod| &*pod.name));
    assert_eq!(unplaced, ["shop/big3", "shop/spreada", "shop/zonal0"]);
}

#[test]
fn each_hazard_is_named_only_where_it_applies() {
    let mut inventory = inventory(json!({}));
    add(&mut inventory, "csi0", "a", |scheduled, _| scheduled.pod.rank.attaches_volumes = true);
    add(&mut inventory, "op0", "a", |it, _| {
        it.pod.labels = Labels::from_iter([("app.kubernetes.io/name", "node-recovery")])
    });
    for (name, node) in [("etcd0", "a"), ("etcd1", "a"), ("etcd2", "b")] {
        add(&mut inventory, name, node, |_, _| {});
    }
    add(&mut inventory, "nfs0", "a", |_, info| (info.shared_write, info.ceph) = (true, true));
    inventory.attachments.pop();
    inventory.webhooks = Some(vec![Webhook { name: "gate".into(), served_from: vec!["a".into()] }]);

    let kinds = |inventory: &Inventory, dead| {
        Vec::from_iter(forecast(inventory, &[dead]).warnings.iter().map(|it| it.reason))
    };
    use Kind::*;
    let always = [OnlyCsiController, MostReplicasLost, OnlyOperator, OnlyWebhook, NoAttachment];
    assert_eq!(kinds(&inventory, "a"), [&always[..], &[SharedWriteOnTimer, CephWithoutReboot]].concat());
    assert_eq!(kinds(&inventory, "b"), []);
    let careful = json!({"release": {"requireReboot": true}, "fencing": {"methods": [{"http": {"url": "https://pdu/{node}"}}]}});
    inventory.policies = self::inventory(careful).policies;
    assert_eq!(kinds(&inventory, "a"), always);
}

#[test]
fn only_a_dns_pod_that_runs_on_a_ready_node_counts_and_openshifts_do_too() {
    let mut inventory = inventory(json!({"fencing": {"methods": [{"http": {"url": "https://pdu/{node}"}}]}}));
    add(&mut inventory, "op0", "d", |it, _| {
        it.pod.labels = Labels::from_iter([("app.kubernetes.io/name", "node-recovery")]);
        it.resolver.uses_cluster_dns = true;
    });
    let warns = |inventory: &Inventory| {
        forecast(inventory, &["a"]).warnings.iter().any(|it| it.reason == Kind::OnlyClusterDns)
    };
    assert!(!warns(&inventory), "a DNS of an unknown kind is not known to be lost");
    for node in ["a", "b", "c"] {
        add(&mut inventory, &format!("dns{node}"), node, |it, _| {
            it.pod.name = format!("openshift-dns/dns-{node}").into();
            it.pod.labels = Labels::from_iter([("dns.operator.openshift.io/daemonset-dns", "default")]);
            it.pod.pending = node == "b";
        });
    }
    assert!(!warns(&inventory));
    inventory.nodes[2].node.ready = Readiness::Unknown;
    assert!(warns(&inventory));
}

#[test]
fn nothing_comes_back_without_a_control_plane() {
    let mut inventory = inventory(json!({}));
    add(&mut inventory, "db0", "a", |_, _| {});
    for (member, down) in [(0, 1), (1, 1), (2, 0)] {
        inventory.nodes[member].node.labels = Labels::from_iter([(keys::API_SERVER_ROLES[0], "")]);
        assert_eq!(forecast(&inventory, &["a"]).stateful_pods_down(), down);
    }
}

#[test]
fn a_skipped_pod_comes_back_only_if_kubernetes_can_replace_it() {
    let mut inventory = inventory(json!({"pods": {"selector": {"matchLabels": {"no": "pod"}}}}));
    for (name, cores, finalizers) in
        [("fine0", 1.0, vec![]), ("huge0", 9.0, vec![]), ("kept0", 1.0, vec!["a.b/c".into()])]
    {
        add(&mut inventory, name, "a", |it, _| {
            (it.pod.unreachable_toleration, it.requests.cores, it.pod.finalizers) =
                (Some(Duration::ZERO), cores, finalizers);
        });
    }
    let pods = forecast(&inventory, &["a"]).nodes.remove(0).pods;
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.stays_down)), [false, true, true]);
}

#[test]
fn nodes_that_run_only_etcd_count_towards_the_quorum() {
    let mut inventory = inventory(json!({}));
    for (listed, role) in inventory.nodes.iter_mut().zip([
        keys::ETCD_ROLE,
        keys::API_SERVER_ROLES[0],
        keys::API_SERVER_ROLES[0],
    ]) {
        listed.node.labels = Labels::from_iter([(role, "")]);
    }
    let is_lost =
        |dead| forecast(&inventory, &[dead]).warnings.iter().any(|it| it.reason == Kind::ControlPlaneLost);
    assert_eq!(["a", "b", "d"].map(is_lost), [true, false, false]);
}
