//! A kubelet may edit its own Node, where the operator keeps its checkpoint.

use anyhow::{Context, Result};
use jiff::{Timestamp, Unit};
use kube::ResourceExt;
use lab::objects::{CHECKPOINT, OUT_OF_SERVICE, REQUEST};
use lab::power::Devices;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Setup, Workload};
use serde_json::{Value, json};

use crate::{A_WHILE, OUR_TAINT, quick_policy, quick_policy_for};

const SEAL: &str = "noderecovery.node-restriction.kubernetes.io/seal";
const REQUEST_SEAL: &str = "noderecovery.node-restriction.kubernetes.io/fence";
const RECOVERED: &str = "worker-1";
const IN_MAINTENANCE: &str = "worker-2";
const BYSTANDER: &str = "worker-3";

#[tokio::test]
async fn a_checkpoint_that_a_kubelet_forges_or_garbles_gets_no_taint_removed() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(BYSTANDER, &[&db]).await?;
    lab.machine(RECOVERED)?.power_off();
    lab.until_phase(RECOVERED, "OutOfService").await?;

    // Copy a real checkpoint to fit the other node, and give that node an administrator's taint
    // that the checkpoint lists.
    let recovered = lab.view.node(RECOVERED).context("the node is gone")?;
    let genuine = &recovered.annotations()[CHECKPOINT];
    let mut forged: Value = serde_json::from_str(genuine)?;
    forged["node"] = json!(lab.view.node(IN_MAINTENANCE).and_then(|node| node.uid()));
    assert_eq!(forged["taints"][0]["key"], OUT_OF_SERVICE);
    lab.cluster.taint(IN_MAINTENANCE, forged["taints"][0].clone()).await?;
    let forge = format!("{CHECKPOINT}={forged}");
    let garble = format!("{CHECKPOINT}={{\"format\":");

    // Kubernetes has admission policies from 1.30 on.
    let served = lab.control_plane.kubectl(&["get", "--raw=/apis/admissionregistration.k8s.io/v1"]).await?;
    if served.contains("validatingadmissionpolicies") {
        for (node, edit) in
            [(IN_MAINTENANCE, &forge), (RECOVERED, &garble), (RECOVERED, &format!("{CHECKPOINT}-"))]
        {
            assert_refused(as_kubelet(&lab, node, "annotate", edit).await, "a kubelet may not");
        }
        lab.control_plane.kubectl(&["delete", "validatingadmissionpolicybindings", "--all"]).await?;
    }
    poll("a kubelet can write the annotation", async || {
        Ok(as_kubelet(&lab, IN_MAINTENANCE, "annotate", &forge).await.ok())
    })
    .await?;
    as_kubelet(&lab, RECOVERED, "annotate", &garble).await?;
    let seal = format!("{SEAL}={}", recovered.labels()[SEAL]);
    assert_refused(as_kubelet(&lab, IN_MAINTENANCE, "label", &seal).await, "not allowed to modify labels");

    lab.machine(RECOVERED)?.power_on();
    lab.machine(BYSTANDER)?.power_off();
    until("the policy reports the garbled checkpoint", || {
        lab.view.policy("default").node(RECOVERED)["reason"] == "ClaimUnreadable"
    })
    .await?;
    lab.until_moved(&[&db]).await?;
    throughout(A_WHILE, "both taints stand", || {
        [RECOVERED, IN_MAINTENANCE].iter().all(|node| lab.view.out_of_service(node) == [OUR_TAINT])
    })
    .await?;
    assert!(lab.control_plane.audit().interventions()?.iter().all(|write| write.name != IN_MAINTENANCE));
    assert_eq!(operator.probe("/readyz").await?, 200);
    a_kubelet_cannot_ask_for_a_fence(&lab, "spare-4").await?;
    lab.finish()
}

async fn a_kubelet_cannot_ask_for_a_fence(lab: &Lab, node: &str) -> Result<()> {
    let devices = Devices::start(lab).await?;
    let settings = json!({"priority": 1, "fencing": {"methods": [devices.redfish()]}});
    lab.apply_policy("fenced", quick_policy_for(node, settings)).await?;
    let request = json!({"bootID": lab.machine(node)?.boot_id(), "purpose": "Fence", "time": Timestamp::now().round(Unit::Second)?});
    as_kubelet(lab, node, "annotate", &format!("{REQUEST}={request}")).await?;
    let seal = format!("{REQUEST_SEAL}=0");
    assert_refused(as_kubelet(lab, node, "label", &seal).await, "not allowed to modify labels");
    throughout(A_WHILE, "the machine is left on", || devices.power_offs(node) == 0).await?;

    lab.run(&format!("fence {node} --yes")).await?.shows(0, &["has been asked"]);
    until("a person's request is obeyed", || devices.power_offs(node) == 1).await
}

async fn as_kubelet(lab: &Lab, node: &str, verb: &str, edit: &str) -> Result<String> {
    let user = format!("--as=system:node:{node}");
    lab.control_plane
        .kubectl(&[&user, "--as-group=system:nodes", verb, "--overwrite", "node", node, edit])
        .await
}

#[track_caller]
fn assert_refused(outcome: Result<String>, why: &str) {
    let error = outcome.expect_err("the kubelet's edit was accepted").to_string();
    assert!(error.contains(why), "{error}");
}
