//! Each warning is given where it applies, and only there.

use super::*;
use crate::model::{Owner, Readiness, Webhook};

fn add_operator(inventory: &mut Inventory, node: &str) {
    let operator = add_pod(inventory, "operator-0", node, json!({}));
    operator.pod.labels = Labels::from_iter([(keys::APP_NAME, keys::OPERATOR_APP)]);
}

#[test]
fn the_only_replica_of_what_a_recovery_needs_is_named() {
    let mut inventory = cluster(json!({}));
    add_pod(&mut inventory, "csi-0", "a", json!({"containers": [{"name": "csi-attacher"}]}));
    add_operator(&mut inventory, "a");
    inventory.survey.webhooks = Some(vec![Webhook { name: "gate".into(), served_from: vec!["a".into()] }]);
    assert_eq!(
        remarks(&inventory, "a"),
        [RemarkKind::OnlyCsiController, RemarkKind::OnlyWebhook, RemarkKind::OnlyOperator]
    );
    assert_eq!(remarks(&inventory, "b"), []);
}

#[test]
fn the_loss_of_most_replicas_is_named_for_any_owner_that_may_keep_a_quorum() {
    for (kind, group, has_claims, warns) in [
        ("StatefulSet", "apps", false, true),
        ("Cluster", "postgresql.cnpg.io", true, true),
        ("StrimziPodSet", "core.strimzi.io", false, true),
        ("ReplicaSet", "apps", true, true),
        ("ReplicaSet", "apps", false, false),
    ] {
        let mut inventory = cluster(json!({}));
        for (name, node) in [("db-0", "a"), ("db-1", "a"), ("db-2", "b")] {
            let pod = &mut add_pod(&mut inventory, name, node, json!({})).pod;
            pod.owner = Some(Owner::of_kind(kind, group));
            pod.claims.retain(|_| has_claims);
        }
        assert_eq!(remarks(&inventory, "a") == [RemarkKind::MostReplicasLost], warns, "{kind}");
        assert_eq!(remarks(&inventory, "b"), []);
    }
}

#[test]
fn what_a_timer_risks_depends_on_the_driver_and_proof_risks_nothing() {
    use RemarkKind::*;
    let csi = |driver: &str| json!({"csi": {"driver": driver}});
    let shared = json!({"csi": {"driver": DRIVER}, "accessModes": ["ReadWriteMany"]});
    for (source, is_attached, on_timer) in [
        (csi(DRIVER), true, vec![]),
        (json!({"vsphereVolume": {}}), true, vec![]),
        (shared, true, vec![SharedWriteOnTimer]),
        (csi("driver.longhorn.io"), true, vec![TwoWritersOnTimer]),
        (csi("org.democratic-csi.iscsi"), true, vec![TwoWritersOnTimer]),
        (csi("rook-ceph.rbd.csi.ceph.com"), true, vec![TwoWritersOnTimer]),
        (json!({"nfs": {}}), false, vec![TwoWritersOnTimer]),
        (json!({"nfs": {}, "accessModes": ["ReadWriteMany"]}), false, vec![SharedWriteOnTimer]),
        (csi("disks.example.com"), true, vec![UnknownDriver]),
        (csi("disks.example.com"), false, vec![NoAttachment]),
    ] {
        let mut inventory = cluster(json!({"withoutProof": "Always", "release": {"requireReboot": true}}));
        add_pod(&mut inventory, "db-0", "a", json!({}));
        inventory.volumes[0] = volume("db-0", source.clone());
        inventory.attachments.retain(|_| is_attached);
        assert_eq!(remarks(&inventory, "a"), on_timer, "{source}");

        set_policy(&mut inventory, json!({}));
        let held = forecast(&inventory, "a").nodes[0].outlook.held;
        assert_eq!(held, (!on_timer.is_empty()).then_some(Reason::ProofRequired), "{source}");
        assert_eq!(remarks(&inventory, "a"), [], "{source}");

        let mut policy = json!({"release": {"requireReboot": true}, "fencing": {"methods": [http()]}});
        set_policy(&mut inventory, policy.clone());
        assert_eq!(remarks(&inventory, "a"), [HeldWithoutDevice], "{source}");
        policy["fencing"]["fallbackAfter"] = json!("1m");
        set_policy(&mut inventory, policy);
        assert_eq!(remarks(&inventory, "a"), on_timer, "{source}");
    }
}

#[test]
fn ceph_is_safe_on_a_timer_only_if_its_own_controller_blocklists() {
    let driver = "rook-ceph.rbd.csi.ceph.com";
    for (args, on_timer) in [
        (json!([format!("--drivername={driver}"), "--enable-fencing=true"]), None),
        (
            json!([format!("--drivername={driver}"), "--enable-fencing=false"]),
            Some(RemarkKind::TwoWritersOnTimer),
        ),
        (
            json!(["--drivername=cephfs.csi.ceph.com", "--enable-fencing=true"]),
            Some(RemarkKind::TwoWritersOnTimer),
        ),
        (
            json!([format!("--drivername=my-{driver}"), "--enable-fencing"]),
            Some(RemarkKind::TwoWritersOnTimer),
        ),
        (json!([format!("--endpoint=/plugins/{driver}/csi.sock"), "--enable-fencing"]), None),
    ] {
        let mut inventory = cluster(json!({"withoutProof": "Always"}));
        add_pod(&mut inventory, "db-0", "a", json!({}));
        inventory.volumes[0] = volume("db-0", json!({"csi": {"driver": driver}}));
        add_pod(
            &mut inventory,
            "csi-0",
            "b",
            json!({"containers": [{"name": "csi-attacher"}, {"args": args}]}),
        );
        let expected = Vec::from_iter(on_timer.into_iter().chain([RemarkKind::CephWithoutReboot]));
        assert_eq!(remarks(&inventory, "a"), expected, "{args}");

        set_policy(&mut inventory, json!({"volumes": {"fencedOnDetach": [driver]}}));
        let is_seen = !args.to_string().contains("cephfs") && !args.to_string().contains("my-");
        assert_eq!(remarks(&inventory, "a"), Vec::from_iter(on_timer.filter(|_| is_seen)), "{args}");
    }
}

#[test]
fn a_proxmox_disk_is_said_to_need_its_host_even_with_proof() {
    let mut inventory = cluster(json!({"fencing": {"methods": [http()]}}));
    add_pod(&mut inventory, "db-0", "a", json!({}));
    assert!(!remarks(&inventory, "a").contains(&RemarkKind::DetachNeedsHost));
    inventory.volumes[0] = volume("db-0", json!({"csi": {"driver": "csi.proxmox.sinextra.dev"}}));
    assert!(remarks(&inventory, "a").contains(&RemarkKind::DetachNeedsHost));
}

#[test]
fn only_a_dns_pod_that_runs_on_a_ready_node_counts_and_openshifts_do_too() {
    let mut inventory = cluster(json!({"fencing": {"methods": [http()]}}));
    add_operator(&mut inventory, "d");
    let warns = |inventory: &Inventory| remarks(inventory, "a").contains(&RemarkKind::OnlyClusterDns);
    assert!(!warns(&inventory), "a DNS of an unknown kind is not known to be lost");
    for node in ["a", "b", "c"] {
        let pod = &mut add_pod(&mut inventory, &format!("dns-{node}"), node, json!({})).pod;
        pod.name = format!("openshift-dns/dns-{node}").into();
        pod.labels = Labels::from_iter([("dns.operator.openshift.io/daemonset-dns", "default")]);
        pod.pending = node == "b";
    }
    assert!(!warns(&inventory));
    inventory.nodes[2].node.ready = Readiness::Unknown;
    assert!(warns(&inventory));
}

#[test]
fn nothing_comes_back_without_a_control_plane() {
    let mut inventory = cluster(json!({}));
    add_pod(&mut inventory, "db-0", "a", json!({}));
    for (member, down) in [(0, 1), (1, 1), (2, 0)] {
        add_label(&mut inventory, member, keys::API_SERVER_ROLES[0], "");
        assert_eq!(forecast(&inventory, "a").stateful_pods_down(), down);
    }
}

#[test]
fn nodes_that_run_only_etcd_count_towards_the_quorum() {
    let mut inventory = cluster(json!({}));
    for (node, role) in
        [keys::ETCD_ROLE, keys::API_SERVER_ROLES[0], keys::API_SERVER_ROLES[0]].iter().enumerate()
    {
        add_label(&mut inventory, node, role, "");
    }
    let is_lost = |dead| remarks(&inventory, dead).contains(&RemarkKind::ControlPlaneLost);
    assert_eq!(["a", "b", "d"].map(is_lost), [true, false, false]);
}
