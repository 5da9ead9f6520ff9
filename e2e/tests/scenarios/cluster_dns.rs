//! What `preflight` says when fencing needs the cluster's DNS, and that would die with the node.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use lab::chart::{self, NAMESPACE};
use lab::cluster::policy_manifest;
use lab::objects::PodExt;
use lab::reports::text;
use lab::wait::until;
use lab::{Lab, Setup};
use serde_json::{Value, json};

const NODE: &str = "worker-1";
const BMC: &str = "worker-1-bmc.lab.test";

#[tokio::test]
async fn preflight_warns_when_fencing_needs_the_only_dns_pod() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let by_name = redfish("{node}-bmc.lab.test");
    run_dns_on(&lab, NODE).await?;

    run_operator_pod(&lab, json!({})).await?;
    assert!(warning(&lab, &by_name).await?.context("there is no warning")?.contains(BMC));
    lab.run(&format!("preflight {NODE} --strict")).await?.shows(3, &["OnlyClusterDns", BMC]);
    for address in ["192.0.2.1", "[2001:db8::1]:8443"] {
        assert_eq!(warning(&lab, &redfish(address)).await?, None, "{address}");
    }

    let job = json!({"job": {"podTemplate": "fence-{node}"}});
    add_pod_template(&lab, "ClusterFirst").await?;
    assert!(warning(&lab, &job).await?.context("there is no warning")?.contains("fence-worker-1"));
    add_pod_template(&lab, "Default").await?;
    assert_eq!(warning(&lab, &job).await?, None);

    for values in [
        json!({"dnsPolicy": "Default"}),
        json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.53"]}}),
        json!({"hostAliases": [{"ip": "192.0.2.1", "hostnames": [BMC]}]}),
    ] {
        run_operator_pod(&lab, values.clone()).await?;
        assert_eq!(warning(&lab, &by_name).await?, None, "{values}");
    }

    // The default must stay, or a policy that names a Service would stop working at an upgrade.
    let pod = run_operator_pod(&lab, json!({})).await?;
    assert_eq!(json!(pod.spec)["dnsPolicy"], "ClusterFirst");
    assert!(warning(&lab, &by_name).await?.is_some());
    run_dns_on(&lab, "spare-1").await?;
    assert_eq!(warning(&lab, &by_name).await?, None);
    lab.finish()
}

fn redfish(host: &str) -> Value {
    json!({"redfish": {"url": format!("https://{host}/redfish/v1/Systems/{{node}}"), "secretName": "bmc"}})
}

/// No operator runs, so nothing calls the method.
async fn warning(lab: &Lab, method: &Value) -> Result<Option<String>> {
    lab.cluster.apply(policy_manifest("default", json!({"fencing": {"methods": [method]}}))).await?;
    let forecast = lab.run(&format!("preflight {NODE} -o json")).await?.json()?;
    let warnings = forecast["failures"][0]["warnings"].as_array().context("there is no list of warnings")?;
    Ok(warnings.iter().find(|it| it["reason"] == "OnlyClusterDns").map(|it| text(&it["message"]).to_owned()))
}

/// Leaves one pod of the chart with these values, on a stand-in kubelet.
async fn run_operator_pod(lab: &Lab, mut values: Value) -> Result<Pod> {
    let pods = || lab.view.pods().into_iter().filter(|it| it.namespace().as_deref() == Some(NAMESPACE));
    let old = pods().next().and_then(|pod| pod.uid());
    values["replicaCount"] = json!(1);
    chart::upgrade(&lab.control_plane, &values).await?;
    until("only the new pod is left", || {
        pods().count() == 1 && pods().all(|pod| pod.uid() != old && pod.is_ready())
    })
    .await?;
    Ok(Pod::clone(&*pods().next().context("the pod is gone")?))
}

async fn run_dns_on(lab: &Lab, node: &str) -> Result<()> {
    let name = format!("coredns-{node}");
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}},
        "spec": {"nodeName": node, "containers": [{"name": "coredns", "image": "lab.test/app"}]},
    });
    lab.cluster.apply(pod).await?;
    until("the DNS pod runs", || {
        lab.view.pods_on(node).iter().any(|it| it.name_any() == name && it.is_ready())
    })
    .await
}

async fn add_pod_template(lab: &Lab, dns_policy: &str) -> Result<()> {
    let spec = json!({"dnsPolicy": dns_policy, "containers": [{"name": "agent", "image": "lab.test/app"}]});
    let template = json!({
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": format!("fence-{NODE}"), "namespace": NAMESPACE},
        "template": {"spec": spec},
    });
    lab.cluster.apply(template).await.map(drop)
}
