//! What the records, the commands and the webhooks say of the workloads is true.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use lab::chat::{self, Chat};
use lab::operator::Launch;
use lab::power::Devices;
use lab::reports::text;
use lab::wait::{poll, until};
use lab::{Lab, Operator, Setup, Workload, cases, chart};
use serde_json::{Value, json};

use crate::{assert_mentions, quick_policy, quick_policy_for};

#[tokio::test]
async fn each_outage_is_told_as_it_happened() -> Result<()> {
    let lab = Lab::start(Setup::workers(7)).await?;
    let (chat, devices) = (Chat::start().await?, Devices::start(&lab).await?);
    let operator = lab.start_operator().await?;
    cases![
        a_node_returns_without_a_reboot(&lab, "worker-1"),
        a_node_is_due_under_observe_and_returns(&lab, "worker-2"),
        a_cleared_node_is_deleted(&lab, "worker-3"),
        a_taint_never_goes_on(&lab, "worker-4"),
        a_skipped_pod_is_evicted_later(&lab, "worker-5"),
        a_machine_is_left_off(&lab, "worker-6", &devices, &chat),
        a_pod_holds_its_node_until_a_pause_has_ended(&lab, "worker-7"),
    ]
    .run()
    .await?;
    no_credential_is_shown(&lab, &operator)?;
    lab.finish()
}

/// Gives a node a policy and a database, both named after it.
async fn prepare(lab: &Lab, node: &str, settings: Value) -> Result<Workload> {
    let db = Workload::stateful_set(node, 1).pod_spec(json!({"terminationGracePeriodSeconds": 1}));
    lab.deploy(node, &[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, settings)).await?;
    Ok(db)
}

async fn a_node_returns_without_a_reboot(lab: &Lab, node: &str) -> Result<()> {
    prepare(lab, node, json!({})).await?;
    lab.machine(node)?.disconnect();
    lab.until_served(node).await?;
    lab.machine(node)?.reconnect();
    lab.until_released(node).await?;
    lab.run("status --all")
        .await?
        .shows(0, &["NEEDS A PERSON", "NotRebooted. The node came back with the same boot ID"]);
    Ok(())
}

async fn a_node_is_due_under_observe_and_returns(lab: &Lab, node: &str) -> Result<()> {
    prepare(lab, node, json!({"mode": "Observe", "gracePeriod": "20s"})).await?;
    lab.machine(node)?.disconnect();
    until("the node is NotReady", || !lab.view.is_ready(node)).await?;
    lab.machine(node)?.reconnect();
    until("the policy lists the outage", || lab.view.policy(node).status["shortOutages"][0]["node"] == node)
        .await?;

    lab.machine(node)?.disconnect();
    let due = lab.until_reason(node, "Held", "ObserveMode").await?;
    lab.machine(node)?.reconnect();
    let record = lab.until_served(node).await?;
    let would_have = format!("would have deleted default/{node}-0");
    let when = format!("recover the node at {}", &text(&due.status["startedAt"])[..19]);
    let ended = lab.until_phase(node, "Cancelled").await?;
    [&would_have, &when, "Observe"].iter().for_each(|part| assert_mentions(&ended.status["message"], part));
    assert_eq!(record.pod(&format!("{node}-0"))["replacement"]["node"], node);
    lab.run(&format!("explain {node}")).await?.shows(0, &[&would_have]);
    lab.run(&format!("report {node}"))
        .await?
        .shows(0, &[&would_have, "came back by themselves: 1", "which is 20s"]);
    Ok(())
}

async fn a_cleared_node_is_deleted(lab: &Lab, node: &str) -> Result<()> {
    prepare(lab, node, json!({})).await?;
    lab.machine(node)?.power_off();
    lab.until_served(node).await?;
    lab.until_phase(node, "OutOfService").await?;
    let event = poll("the StatefulSet has an Event", async || {
        Ok(lab.cluster.operator_events("StatefulSet", node).await?.pop())
    })
    .await?;
    assert_eq!(
        (event.reason.as_deref(), event.metadata.namespace.as_deref()),
        (Some("ServingAgain"), Some("default"))
    );

    lab.control_plane.kubectl(&["delete", "node", node]).await?;
    lab.until_reason(node, "Retired", "NodeDeleted").await?;
    let table =
        lab.control_plane.kubectl(&["get", "nr", "-l", &format!("noderecovery.dev/node={node}")]).await?;
    let [heading, row] = Vec::from_iter(table.lines())[..] else { anyhow::bail!("not one row: {table}") };
    assert!(
        ["MODE", "SERVING", "DOWNTIME"].iter().all(|it| heading.contains(it))
            && row.contains("Enforce   1/1"),
        "{table}"
    );
    Ok(())
}

async fn a_taint_never_goes_on(lab: &Lab, node: &str) -> Result<()> {
    prepare(lab, node, json!({})).await?;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"], "resourceNames": [node]});
    let untainted =
        "!has(object.spec.taints) || object.spec.taints.all(it, !it.key.endsWith('out-of-service'))";
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": untainted}]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": node, "validationActions": ["Deny"]})),
    ] {
        lab.cluster.apply(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": node}, "spec": spec})).await?;
    }
    lab.machine(node)?.disconnect();
    lab.until_reason(node, "Clearing", "Tainting").await?;
    lab.machine(node)?.reconnect();
    lab.until_reason(node, "Cancelled", "NodeReturned").await.map(drop)
}

async fn a_skipped_pod_is_evicted_later(lab: &Lab, node: &str) -> Result<()> {
    let brief = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 15});
    lab.deploy(node, &[&Workload::pod("bare").pod_spec(json!({"tolerations": [brief]}))]).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({}))).await?;
    lab.machine(node)?.power_off();
    lab.until_pod_fate(node, "bare", "Skipped").await?;

    let entry = lab.until_pod_fate(node, "bare", "Gone").await?;
    ["removed it later", "no controller"].iter().for_each(|part| assert_mentions(&entry["message"], part));
    Ok(())
}

async fn a_machine_is_left_off(lab: &Lab, node: &str, devices: &Devices, chat: &Chat) -> Result<()> {
    let notify = [
        chat.webhook(lab, chat::DEAD).await?,
        chat.webhook(lab, node).await?,
        json!({"secretName": "missing"}),
    ];
    let mut redfish = devices.redfish();
    redfish["redfish"]["powerOnAfter"] = json!(false);
    prepare(lab, node, json!({"fencing": {"probeAfter": "2s", "methods": [redfish]}, "notify": notify}))
        .await?;
    let reports =
        |cause: &str| text(&lab.view.policy(node).condition("NotifyReady")["message"]).contains(cause);
    until("the missing Secret shows beforehand", || reports("the Secret missing does not exist")).await?;

    lab.machine(node)?.disconnect();
    lab.until_record(node, "says that it is left off", |record| record.status["leftOff"] == true).await?;
    lab.run(&format!("explain {node}")).await?.shows(0, &["will not switch it on", "Switch it on"]);
    lab.run("status --all").await?.shows(0, &[&format!("{node}: Left off")]);
    chat.until_told(node, "NeedsAction", &[node, "will not switch it on"]).await?;
    chat.until_told(node, "Recovered", &[&format!("`default/{node}-0`")]).await?;
    until("the dead webhook shows", || reports("Secret dead fails: no answer in 10s")).await
}

async fn a_pod_holds_its_node_until_a_pause_has_ended(lab: &Lab, node: &str) -> Result<()> {
    let db = prepare(lab, node, json!({"pods": {"requireProof": {"matchLabels": {"app": node}}}})).await?;
    lab.run(&format!("explain default/{node}-0"))
        .await?
        .shows(0, &["which is on this node", &format!("Node: {node}")]);
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Held", "ProofRequired").await?;
    let explained = lab.run(&format!("explain default/{node}-0")).await?;
    explained.shows(0, &[&format!("spec.pods.requireProof, which selects the pod default/{node}-0")]);
    assert!(explained.stdout.lines().any(|line| line.trim() == format!("node-recovery confirm {node}")));

    lab.run(&format!("pause {node} --for 20s --reason firmware")).await?.shows(0, &["until 20"]);
    lab.until_reason(node, "Held", "Suspended").await?;
    until("the policy says so", || lab.view.policy(node).condition("Ready")["reason"] == "Paused").await?;
    assert!(lab.control_plane.kubectl(&["get", "nrp", node]).await?.contains("Paused"));
    lab.run(&format!("confirm {node} --yes")).await?.shows(0, &["will still be held (Suspended)"]);
    lab.until_moved(&[&db]).await
}

/// The audit log has the body of every Event, status and record that the operator ever wrote.
fn no_credential_is_shown(lab: &Lab, operator: &Operator) -> Result<()> {
    let written = format!("{:?}", lab.control_plane.audit().writes()?);
    ensure!(
        !written.contains(chat::CREDENTIAL) && !operator.log().contains(chat::CREDENTIAL),
        "a URL is shown"
    );
    Ok(())
}

#[tokio::test]
async fn a_replacement_that_finds_no_node_is_named_and_followed_across_a_takeover() -> Result<()> {
    let (lab, chat, node) = (Lab::start(Setup::workers(1)).await?, Chat::start().await?, "worker-1");
    let alone = || Launch { flags: &["--leader-elect=false"], ..Launch::default() };
    let operator = lab.start_operator_with(alone()).await?;
    lab.apply_policy("default", quick_policy(json!({"notify": [chat.webhook(&lab, "team").await?]}))).await?;
    let (db, unwanted) = (Workload::stateful_set("db", 1), Workload::stateful_set("unwanted", 1));
    lab.deploy(node, &[&db, &unwanted]).await?;
    lab.control_plane.kubectl(&["cordon", "spare-1", "spare-2"]).await?;

    lab.machine(node)?.power_off();
    let reason = "2 node(s) were unschedulable";
    lab.until_record(node, "has the scheduler's reason", |it| {
        text(&it.pod("db-0")["message"]).contains(reason)
    })
    .await?;
    lab.ensure_no_harm()?;
    lab.control_plane.kubectl(&["scale", "statefulset", "unwanted", "--replicas=0"]).await?;
    lab.until_record(node, "warns", |record| record.warns("NotServing")).await?;
    // Scaling down has deleted a replacement.
    lab.forget_harm();
    lab.run("status").await?.shows(0, &["WORKLOADS DOWN: 1", "default/db-0", reason]);
    let told = chat.until_told("team", "NeedsAction", &["`default/db-0`", reason]).await?;
    assert_eq!(told["workloads"], json!(["default/db-0"]));
    lab.until_record(node, "has noted that", |it| it.status["notified"].to_string().contains("NotServing"))
        .await?;

    drop(operator);
    let _successor = lab.start_operator_with(alone()).await?;
    lab.control_plane.kubectl(&["uncordon", "spare-1"]).await?;
    let record = lab.until_served(node).await?;
    assert_eq!((&record.status["stranded"], &record.status["serving"]), (&json!(2), &json!(1)));
    assert_eq!(record.pod("unwanted-0")["availability"], "NotWanted");
    chat.until_told("team", "Recovered", &["`default/db-0`"]).await?;
    let events = Vec::from_iter(chat.messages("team").iter().map(|it| it["event"].clone()));
    assert_eq!(events, ["Recovering", "NeedsAction", "Recovered"]);
    lab.finish()
}

#[tokio::test]
async fn every_command_says_first_that_the_operator_is_down() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    lab.run("preflight").await?.shows(0, &["Every stateful pod would come back"]);
    drop(operator);
    lab.machine("worker-1")?.power_off();
    until("the node is NotReady", || !lab.view.is_ready("worker-1")).await?;
    // Instead of waiting for two minutes.
    let earlier = (Timestamp::now() - SignedDuration::from_secs(122)).strftime("%FT%T%.6fZ");
    let patch = json!({"spec": {"renewTime": earlier.to_string()}}).to_string();
    lab.control_plane
        .kubectl(&["patch", "lease", "node-recovery", "-n", chart::NAMESPACE, "-p", &patch])
        .await?;

    let manifest = lab::cluster::policy_manifest("default", json!({})).to_string();
    let file = lab.control_plane.sandbox.write("tried.json", manifest)?;
    let trying = format!("preflight -f {}", file.to_str().context("the path is not text")?);
    for (command, code) in [
        ("status", 0),
        ("explain worker-1", 0),
        ("report", 0),
        ("preflight", 3),
        (&trying, 0),
        ("confirm worker-1", 1),
        ("release worker-1", 1),
        ("pause", 0),
        ("resume", 0),
    ] {
        let ran = lab.run(command).await?;
        assert!(ran.shows(code, &["Lease for 2m"]).stdout.starts_with("THE OPERATOR IS DOWN"), "{command}");
    }
    lab.run("status").await?.shows(0, &["Not Ready, with no recovery: worker-1"]);
    assert_eq!(lab.run("preflight -o json").await?.json()?["operatorDown"], true);
    lab.finish()
}
