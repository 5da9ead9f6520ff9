//! `init` and `preflight`, on three kinds of cluster in which nothing of ours is installed.

use anyhow::Result;
use lab::cli::Ran;
use lab::stand_ins::{CEPH, LONGHORN};
use lab::{Lab, Setup, Workload};
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";

#[tokio::test]
async fn a_cloud_with_ebs() -> Result<()> {
    let lab = Lab::start_without_chart(Setup { spares: 5, ..Setup::workers(1) }).await?;
    describe_nodes(&lab, |index| {
        let zone = format!("eu-central-1{}", ["a", "b", "c"][index % 3]);
        json!({"metadata": {"labels": {ZONE: zone}}, "spec": {"providerID": format!("aws:///{zone}/i-{index}")}})
    })
    .await?;
    lab.deploy("worker-1", &[&Workload::stateful_set("db", 1), &Workload::deployment("web")]).await?;
    lab.run("preflight").await?.shows(3, &["is not installed", "node-recovery init"]);

    let (spec, init) = propose(&lab).await?;
    assert!(spec["fencing"]["methods"][0]["gate"].is_object(), "{spec}");
    assert_eq!(spec["fencing"]["methods"][1], json!({"cloudShutdownTaint": {}}));
    init.shows(0, &["no stateful pod that runs now would wait for a person", "agent.enabled=true"]);
    rehearse(&lab, &init).await?.shows(0, &["Every stateful pod would come back"]);
    lab.finish()
}

#[tokio::test]
async fn three_small_nodes_with_longhorn() -> Result<()> {
    let lab = Lab::start_without_chart(Setup::workers(1)).await?;
    describe_nodes(&lab, |index| {
        let labels = json!({"node-role.kubernetes.io/control-plane": "true"});
        json!({"metadata": {"labels": labels}, "spec": {"providerID": format!("k3s://node-{index}")}})
    })
    .await?;
    lab.deploy("worker-1", &[&Workload::stateful_set("db", 1).with_driver(LONGHORN)]).await?;

    let (spec, init) = propose(&lab).await?;
    assert_eq!(spec["fencing"]["methods"][0]["gate"]["isolationTimeout"], "5s");
    rehearse(&lab, &init).await?.shows(0, &["Every stateful pod would come back"]);

    // No policy could move this one.
    lab.deploy("worker-1", &[&Workload::stateful_set("cache", 1).with_local_disks("worker-1")]).await?;
    lab.run("init").await?.shows(0, &["WOULD STILL NEED A PERSON", "default/cache-0", "waits for its node"]);
    lab.finish()
}

#[tokio::test]
async fn racks_with_ceph_and_cloudnativepg() -> Result<()> {
    let lab = Lab::start_without_chart(Setup { spares: 5, ..Setup::workers(1) }).await?;
    describe_nodes(
        &lab,
        |index| json!({"metadata": {"labels": {"topology.rook.io/rack": format!("rack-{}", index % 3)}}}),
    )
    .await?;
    let owner = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "pg", "uid": "pg", "controller": true});
    let postgres = Workload::pod("pg-1")
        .with_a_disk()
        .with_driver(CEPH)
        .pod_metadata(json!({"ownerReferences": [owner]}));
    lab.deploy("worker-1", &[&postgres, &Workload::stateful_set("db", 1).with_driver(CEPH)]).await?;

    let (spec, init) = propose(&lab).await?;
    assert_eq!(spec["pods"]["forceDeleteOwners"], json!(["StatefulSet", "Cluster.postgresql.cnpg.io"]));
    assert_eq!(spec["fencing"]["methods"][0]["gate"]["topologyKeys"], json!([ZONE, "topology.rook.io/rack"]));
    init.shows(0, &["--enable-fencing", "helm install node-recovery"]);
    rehearse(&lab, &init).await?.shows(0, &["Every stateful pod would come back"]);

    // The API server takes the policy as it is printed.
    lab::chart::install(&lab.control_plane, &lab.cluster).await?;
    let (plane, file) = (&lab.control_plane, lab.control_plane.sandbox.write("policy.yaml", &init.stdout)?);
    plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await?;
    plane.kubectl(&["apply", "--filename", &file.to_string_lossy()]).await?;
    lab.run("init").await?.shows(0, &["has policies already: default", "helm upgrade node-recovery"]);
    lab.finish()
}

async fn describe_nodes(lab: &Lab, patch: impl Fn(usize) -> Value) -> Result<()> {
    for (index, machine) in lab.machines().iter().enumerate() {
        lab.cluster.patch_node(machine.name(), patch(index)).await?;
    }
    Ok(())
}

/// Returns the spec of the proposed policy, once `validate --strict` has accepted it.
async fn propose(lab: &Lab) -> Result<(Value, Ran)> {
    let init = lab.run("init").await?;
    let spec = serde_saphyr::from_str::<Value>(&init.shows(0, &["NEXT STEPS"]).stdout)?["spec"].take();
    assert_eq!(spec["mode"], "Observe");
    lab.run_typing("validate --strict -", &init.stdout).await?.shows(0, &[]);
    Ok((spec, init))
}

/// What `preflight` finds under the proposed policy, once a person has put that in force.
async fn rehearse(lab: &Lab, init: &Ran) -> Result<Ran> {
    lab.run_typing("preflight -f -", &init.stdout).await?.shows(3, &["ObserveMode"]);
    lab.run_typing("preflight --strict -f -", &init.stdout.replace("mode: Observe", "mode: Enforce")).await
}
