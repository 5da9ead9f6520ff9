//! What an outage would otherwise be the first to show.

use anyhow::{Context, Result};
use kube::ResourceExt;
use lab::cluster::policy_manifest;
use lab::objects::PodExt;
use lab::power::{Devices, Fault};
use lab::wait::{poll, throughout, until, wait_for};
use lab::{Lab, Setup, Workload, cases};
use serde_json::{Value, json};

use crate::{A_WHILE, quick_policy, quick_policy_for};

#[tokio::test]
async fn each_is_known_before_the_outage() -> Result<()> {
    let lab = Lab::start(Setup { spares: 3, ..Setup::workers(6) }).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    // So many nodes die here that it would be a storm.
    lab.apply_policy("default", quick_policy(json!({"limits": {"maxUnhealthy": "100%"}}))).await?;
    cases![
        a_bmc_that_dies_with_its_node(&lab, &devices, "worker-1"),
        a_hard_spread_and_a_node_name(&lab, "worker-2"),
        an_admission_policy_that_refuses_the_taint(&lab, "worker-3"),
        most_of_another_operators_pods(&lab, "worker-4"),
        a_helper_pod_of_a_virtual_machine(&lab, "worker-5"),
        a_policy_from_a_file_that_another_outranks(&lab, "worker-6"),
    ]
    .run()
    .await?;
    // The admission policy has refused the operator, which `finish` would blame on the chart's RBAC.
    lab.ensure_no_harm()?;
    lab.close();
    Ok(())
}

async fn a_bmc_that_dies_with_its_node(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let mut method = devices.redfish();
    method["redfish"]["timeout"] = json!("2s");
    let settings = json!({"fencing": {"methods": [method]}, "limits": {"maxUnhealthy": "100%"}});
    lab.apply_policy("bmc", quick_policy_for(node, settings)).await?;
    lab.deploy(node, &[&Workload::stateful_set("racked", 1)]).await?;
    let both = [
        "in about 17s, by Redfish",
        "Held (NoProof)",
        "HeldWithoutDevice",
        "only if the fence device answers",
    ];
    lab.run(&format!("preflight {node}")).await?.shows(0, &both);
    lab.run(&format!("preflight {node} --strict")).await?.shows(3, &both);

    devices.inject(node, Fault::Hangs);
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Held", "NoProof").await.map(drop)
}

async fn a_hard_spread_and_a_node_name(lab: &Lab, node: &str) -> Result<()> {
    let four = json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": [node, "spare-1", "spare-2", "spare-3"]}]);
    let spread = Workload::stateful_set("spread", 4).pod_spec(json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": four}]}}},
        "topologySpreadConstraints": [{
            "labelSelector": {"matchLabels": {"app": "spread"}},
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        }],
    }));
    let named = Workload::stateful_set("named", 1).pod_spec(json!({"nodeName": node}));
    lab.apply_in_order(&[spread.manifests(), named.manifests()].concat()).await?;
    let serving = || {
        let pods = [lab.view.pods_of("spread"), lab.view.pods_of("named")].concat();
        pods.iter().filter(|pod| pod.is_ready()).count()
    };
    until("all five serve", || serving() == 5).await?;
    let causes = [
        "spread StatefulSet: NoNodeFits",
        "nodeTaintsPolicy",
        "named StatefulSet: LandsOnDeadNode",
        "nodeName",
    ];
    lab.run(&format!("preflight {node}")).await?.shows(3, &causes).shows(3, &["might stay down: 2"]);

    lab.machine(node)?.power_off();
    lab.until_phase(node, "OutOfService").await?;
    until("two are down", || serving() == 3).await?;
    throughout(A_WHILE, "they stay down", || serving() == 3).await
}

async fn an_admission_policy_that_refuses_the_taint(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(node, &[&Workload::stateful_set("guarded", 1)]).await?;
    let command = format!("preflight {node}");
    lab.run(&command).await?.shows(0, &[]);

    let expression = "!request.userInfo.username.startsWith('system:serviceaccount:') \
        || object.spec.?taints.orValue([]) == oldObject.spec.?taints.orValue([])";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"], "resourceNames": [node]});
    let validation = json!({"expression": expression, "message": "only administrators may change taints"});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "taints", "validationActions": ["Deny"]})),
    ] {
        let version = "admissionregistration.k8s.io/v1";
        lab.cluster
            .apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "taints"}, "spec": spec}))
            .await?;
    }
    let refused = async || Ok(Some(lab.run(&command).await?).filter(|ran| ran.code != Some(0)));
    let parts = ["default/guarded", "In a dry run", "only administrators may change taints"];
    poll("the admission policy is in force", refused).await?.shows(3, &parts);
    assert!(lab.is_unmarked(node), "the dry run has left something on the node");

    // Someone who may read everything, but may not act as the operator, is told that nothing is known.
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let viewer = lab.kubeconfig_with("viewer", rules).await?;
    lab.run_as(&viewer, &command).await?.shows(0, &["TaintUnchecked", "cannot impersonate"]);
    let resources = [
        "nodes",
        "leases",
        "pods",
        "namespaces",
        "persistentvolumes",
        "volumeattachments",
        "noderecoverypolicies",
    ];
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]}]);
    let least = lab.kubeconfig_with("least", rules).await?;
    lab.run_as(&least, &command).await?.shows(0, &["ListUnread", "CSINodes could not be listed"]);

    lab.machine(node)?.power_off();
    lab.until_reason(node, "Clearing", "Tainting").await?;
    throughout(A_WHILE, "the node is not tainted", || lab.view.out_of_service(node).is_empty()).await
}

async fn most_of_another_operators_pods(lab: &Lab, node: &str) -> Result<()> {
    for (name, api_version, kind, here, elsewhere) in [
        ("pg", "postgresql.cnpg.io/v1", "Cluster", 2, 1),
        ("kafka", "core.strimzi.io/v1beta2", "StrimziPodSet", 4, 2),
    ] {
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
        for index in 0..here + elsewhere {
            run_pod(lab, &format!("{name}-{index}"), &owner, if index < here { node } else { "spare-1" })
                .await?;
        }
    }
    let warnings = ["MostReplicasLost", "default/pg loses 2 of 3 pods", "default/kafka loses 4 of 6 pods"];
    lab.run(&format!("preflight {node} --strict")).await?.shows(3, &warnings);
    Ok(())
}

async fn a_helper_pod_of_a_virtual_machine(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(node, &[&Workload::stateful_set("vm", 1)]).await?;
    let uid = lab.view.pod("vm-0").context("the VM has no pod")?.uid();
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "vm-0", "uid": uid, "controller": true});
    let helper = Workload::pod("hotplug").with_a_disk().pod_metadata(json!({"ownerReferences": [owner]}));
    let helper = helper.pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": node}}));
    lab.apply_in_order(&helper.manifests()).await?;
    lab.until_running_on(node, &helper).await?;
    let ran = lab.run(&format!("preflight {node}")).await?;
    assert!(!ran.shows(0, &["Every stateful pod would come back"]).stdout.contains("vm-0 Pod"));
    Ok(())
}

async fn a_policy_from_a_file_that_another_outranks(lab: &Lab, node: &str) -> Result<()> {
    let file = lab.control_plane.sandbox.folder().join("tried.json");
    let try_with = async |spec: Value| {
        std::fs::write(&file, policy_manifest("tried", spec).to_string())?;
        lab.run(&format!("preflight {node} -f {}", file.display())).await
    };
    let outranked = ["PolicyUnused: Policy tried is not used for 1 of the 1 nodes", "such as default"];
    try_with(quick_policy_for(node, json!({}))).await?.shows(0, &outranked);
    try_with(quick_policy_for("nowhere", json!({}))).await?.shows(0, &["Policy tried selects no node"]);
    let used = try_with(quick_policy_for(node, json!({"priority": 1}))).await?;
    assert!(!used.shows(0, &[&format!("{node} tried")]).stdout.contains("PolicyUnused"));
    Ok(())
}

/// A pod of an operator that is not installed, put on this node by the scheduler.
async fn run_pod(lab: &Lab, name: &str, owner: &Value, node: &str) -> Result<()> {
    let pod = Workload::pod(name).pod_metadata(json!({"ownerReferences": [owner]}));
    let pod = pod.pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": node}}));
    lab.apply_in_order(&pod.manifests()).await?;
    wait_for(&format!("{name} runs"), || lab.view.pod(name).filter(|pod| pod.is_ready())).await.map(drop)
}

#[tokio::test]
async fn a_healthy_cluster_of_sixty_nodes_fits_on_one_screen() -> Result<()> {
    // At stock timings, so many kubelets leave the cores to the other scenarios.
    let lab = Lab::start(Setup { workers: 60, spares: 0, timings: lab::Timings::STOCK }).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", json!({"fencing": {"methods": [devices.redfish()], "fallbackAfter": "5m"}}))
        .await?;
    let term =
        json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    lab.apply_in_order(&Workload::stateful_set("db", 30).pod_spec(json!({"affinity": apart})).manifests())
        .await?;
    until("all serve", || lab.view.pods_of("db").iter().filter(|pod| pod.is_ready()).count() == 30).await?;

    let ran = lab.run("preflight --strict").await?;
    ran.shows(0, &["worker-1 and 59 more", "by Redfish", "Every stateful pod would come back."]);
    assert!(ran.stdout.lines().count() <= 24, "{ran:#?}");
    lab.finish()
}
