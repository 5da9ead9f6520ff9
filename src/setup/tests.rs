//! Proposals for small clusters.

use serde_json::{Value, json};

use super::*;
use crate::cluster::read;
use crate::model::Attachment;

/// Nodes with these kernels, and the database `shop/db-0` on the first.
fn cluster(kernels: &[&str], provider: &str, driver: &str) -> Facts {
    let machine = |(index, kernel)| {
        read(json!({
            "metadata": {"name": format!("n{index}"), "uid": format!("n{index}"), "labels": {"node-role.kubernetes.io/control-plane": ""}},
            "spec": {"providerID": provider},
            "status": {"nodeInfo": {"kernelVersion": kernel}, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
    let pod = json!({
        "metadata": {"namespace": "shop", "name": "db-0", "ownerReferences": [owner]},
        "spec": {"nodeName": "n0", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    });
    let mut volume = json!({"claimRef": {"namespace": "shop", "name": "data"}});
    match driver {
        "local" => volume["local"] = json!({}),
        _ => volume["csi"] = json!({"driver": driver, "volumeHandle": "h"}),
    }
    Facts {
        machines: kernels.iter().enumerate().map(machine).collect(),
        pods: vec![read(pod)],
        volumes: vec![read(
            json!({"metadata": {"name": "pv"}, "spec": volume, "status": {"phase": "Bound"}}),
        )],
        attachments: vec![Attachment {
            node: "n0".into(),
            volume: Some("pv".into()),
            ..Attachment::default()
        }],
        ..Facts::default()
    }
}

fn spec(proposal: &Proposal) -> Value {
    let text = policy::as_yaml(&proposal.entries);
    assert_eq!(crate::manifest::tests::review_of(&text).findings.len(), 0, "{text}");
    serde_saphyr::from_str::<Value>(&text).unwrap()["spec"].take()
}

#[test]
fn the_fastest_proof_is_chosen_that_the_kernels_and_the_storage_allow() {
    let (new, mixed) = (&["6.12.3-1", "6.6.0+", "7.0"][..], &["6.12.3", "6.5.9", "6.12.3"][..]);
    let (aws, ebs, longhorn) = ("aws:///a/i-1", "ebs.csi.aws.com", "driver.longhorn.io");
    for (kernels, provider, driver, methods, is_left) in [
        (new, aws, ebs, "gate cloudShutdownTaint", false),
        (mixed, aws, ebs, "", false),
        (new, "azure:///vm", "disk.csi.azure.com", "gate", false),
        (new, "k3s://n", longhorn, "gate", false),
        (mixed, "", longhorn, "watchdog", false),
        (new, "proxmox://a/1", "csi.proxmox.sinextra.dev", "watchdog", false),
        (new, "", "fibre.example.com", "watchdog", false),
        (&new[..2], "", longhorn, "", true),
        (new, "", "local", "gate", true),
    ] {
        let proposal = Proposal::of(cluster(kernels, provider, driver)).unwrap();
        let spec = spec(&proposal);
        let chosen = spec["fencing"]["methods"].as_array().into_iter().flatten();
        let chosen = Vec::from_iter(chosen.flat_map(|it| it.as_object().unwrap().keys().cloned())).join(" ");
        assert_eq!((&*chosen, !proposal.leftovers.is_empty()), (methods, is_left), "{driver} {kernels:?}");
        assert_eq!(spec["fencing"]["hungAfter"].is_string(), !methods.is_empty());
        assert_eq!(proposal.helm_values.contains("agent.enabled"), !methods.is_empty());
    }
}

#[test]
fn an_installed_operators_pods_are_force_deleted_beside_those_of_stateful_sets() {
    let mut facts = cluster(&["6.12"; 3], "", "rbd.csi.ceph.com");
    facts.api_groups = ["kubevirt.io", "core.strimzi.io"].map(Into::into).into();
    let pods = &spec(&Proposal::of(facts).unwrap())["pods"];
    let owners = ["StatefulSet", "StrimziPodSet.core.strimzi.io", "VirtualMachineInstance.kubevirt.io"];
    assert!(pods["forceDeleteOwners"] == json!(owners) && pods["requireProof"].is_object(), "{pods}");
}

#[test]
fn a_cluster_with_nothing_in_it_gets_a_valid_policy() {
    assert_eq!(spec(&Proposal::of(Facts::default()).unwrap())["mode"], "Observe");
}
