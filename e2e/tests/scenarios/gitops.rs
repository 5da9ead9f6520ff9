//! Policies kept in Git: checked before they are applied, and judged rightly by the tools that apply them.

use std::fs;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use lab::cluster::policy_manifest;
use lab::programs::debian;
use lab::wait::{poll, until};
use lab::{Lab, Setup, Workload, chart, operator};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{assert_mentions, quick_policy};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
const HEAD: &str = "apiVersion: noderecovery.dev/v1alpha1\nkind: NodeRecoveryPolicy\nmetadata: {name: a}";

#[tokio::test]
async fn a_chart_with_a_policy_waits_for_the_operator_but_never_for_an_outage() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let helm = async |args: &[&str]| lab.control_plane.helm(args).await;
    ensure!(helm(&["version", "--short"]).await?.starts_with("v4"), "this needs Helm 4: unset LAB_HELM");
    let release = async |ttl: &str, timeout: &str| {
        write_chart(&lab, quick_policy(json!({"history": {"ttl": ttl}})))?;
        helm(&["upgrade", "--install", "policies", "./policies", "--wait", "--timeout", timeout]).await
    };

    let unseen = release("1h", "2s").await.err().context("Helm did not wait for the operator")?;
    assert_mentions(&json!(unseen.to_string()), "InProgress");
    assert_eq!(argo_health(&lab, "default").await?, "Progressing");

    let mut operator = lab.start_operator().await?;
    release("2h", "60s").await?;
    assert_eq!(argo_health(&lab, "default").await?, "Healthy");

    let db = Workload::stateful_set("db", 1);
    lab.deploy("worker-1", &[&db]).await?;
    lab.machine("worker-1")?.power_off();
    lab.until_phase("worker-1", "OutOfService").await?;
    release("3h", "60s").await?;
    until("the policy shows the recovery", || lab.view.policy("default").is("Recovering")).await?;
    assert_eq!(argo_health(&lab, "default").await?, "Healthy");

    // With the operator gone, a finalizer would hang the prune for good.
    operator.terminate().await?;
    release("4h", "2s").await.err().context("Helm took the status of an older spec")?;
    assert_eq!(argo_health(&lab, "default").await?, "Progressing");
    helm(&["uninstall", "policies", "--wait", "--timeout", "60s"]).await?;
    assert!(lab.cluster.policies().get_opt("default").await?.is_none());

    let _operator = lab.start_operator().await?;
    lab.machine("worker-1")?.power_on();
    lab.until_released("worker-1").await?;
    assert_only_statuses_were_written(&lab)?;
    lab.finish()
}

#[tokio::test]
async fn validate_agrees_with_kubectl() -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Case {
        file: String,
        error: Option<String>,
    }

    let lab = lab_without_nodes().await?;
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("../../policy-files.yaml"))?;
    let compare = async |(index, Case { file, error })| {
        let name = format!("case-{index}.yaml");
        lab.control_plane.sandbox.write(&name, file.replace("HEAD", HEAD))?;
        let created = lab.control_plane.kubectl(&["create", "--dry-run=server", "-f", &name]).await;
        ensure!(created.is_ok() == error.is_none(), "kubectl gives {created:?} for:\n{file}");
        let checked = validate(&lab, &[&name]).await?;
        let code = if error.is_none() { 0 } else { 3 };
        ensure!(checked.status.code() == Some(code), "validate gives {checked:?} for:\n{file}");
        Ok(())
    };
    stream::iter(cases.into_iter().enumerate()).map(compare).buffered(4).try_collect::<()>().await?;
    lab.finish()
}

#[tokio::test]
async fn every_example_applies_without_drift() -> Result<()> {
    // With no nodes, the operator calls none of the examples' addresses.
    let lab = lab_without_nodes().await?;
    let _operator = lab.start_operator().await?;
    let (policies, ipmi) = (format!("{EXAMPLES}/policies"), format!("{EXAMPLES}/fence-ipmilan.yaml"));
    let kubectl = async |verb: &str| {
        lab.control_plane.kubectl(&[verb, "--server-side", "-f", &policies, "-f", &ipmi]).await
    };
    let names = valid_names(&lab, &["--strict", EXAMPLES]).await?;
    kubectl("apply").await?;
    for name in &names {
        until(&format!("example {name} is Ready"), || lab.view.policy(name).is("Ready")).await?;
    }

    // With no --force-conflicts, this also fails if the operator has taken a field.
    kubectl("apply").await?;
    for policy in lab.cluster.policies().list(&Default::default()).await? {
        assert_eq!(policy.metadata.generation, Some(1), "{policy:?}");
        let managers = policy.metadata.managed_fields.unwrap_or_default().into_iter();
        let owners: Vec<_> = managers.filter(|it| it.subresource.is_none()).map(|it| it.manager).collect();
        assert_eq!(json!(owners), json!(["kubectl"]));
    }
    assert_only_statuses_were_written(&lab)?;

    let stored = lab.control_plane.kubectl(&["get", "nrp", "-o=yaml", "--show-managed-fields"]).await?;
    lab.control_plane.sandbox.write("stored.yaml", stored)?;
    assert_eq!(valid_names(&lab, &["--strict", "stored.yaml"]).await?, names);
    lab.finish()
}

#[tokio::test]
async fn argo_sees_suspended_and_paused_policies() -> Result<()> {
    let lab = lab_without_nodes().await?;
    let _operator = lab.start_operator().await?;
    let kubectl = async |args: &[&str]| lab.control_plane.kubectl(args).await;
    lab.apply_policy("suspended", json!({"suspend": true})).await?;
    assert_eq!(argo_health(&lab, "suspended").await?, "Suspended");

    lab.apply_policy("paused", json!({})).await?;
    kubectl(&["annotate", "nrp", "paused", "noderecovery.dev/paused=maintenance"]).await?;
    lab.apply_policy("paused", json!({"priority": 1})).await?;
    assert_eq!(argo_health(&lab, "paused").await?, "Suspended", "a sync must not undo a pause");
    lab.finish()
}

/// A CRD that is newer than the operator lets in a field that it cannot read.
#[tokio::test]
async fn argo_sees_a_stalled_policy() -> Result<()> {
    let lab = lab_without_nodes().await?;
    let kubectl = async |args: &[&str]| lab.control_plane.kubectl(args).await;
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/future";
    let patch = json!([{"op": "add", "path": path, "value": {"type": "boolean"}}]).to_string();
    kubectl(&["patch", "crd", "noderecoverypolicies.noderecovery.dev", "--type=json", "-p", &patch]).await?;
    let manifest = policy_manifest("stalled", json!({"future": true}));
    poll("the field is accepted", async || Ok(lab.cluster.apply(manifest.clone()).await.ok())).await?;
    // It starts only now, because a watch that was opened under the old schema would prune the new field.
    let _operator = lab.start_operator().await?;
    until("the policy is Stalled", || lab.view.policy("stalled").is("Stalled")).await?;
    assert_eq!(argo_health(&lab, "stalled").await?, "Degraded");
    lab.finish()
}

/// `matchConstraints` is compared as a whole, so a default that is filled in there looks like a lasting change.
#[tokio::test]
async fn the_api_server_adds_nothing_to_what_the_admission_policies_match() -> Result<()> {
    let lab = lab_without_nodes().await?;
    let plane = &lab.control_plane;
    chart::enable_agents(plane, json!({})).await?;
    let manifest = plane.helm(&["get", "manifest", chart::RELEASE, "--namespace", chart::NAMESPACE]).await?;
    let policies = manifest.split("\n---\n").filter(|it| it.contains("\nkind: ValidatingAdmissionPolicy\n"));
    let policies = policies.map(serde_saphyr::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert_eq!(policies.len(), 2);
    for policy in policies {
        let name = lab::reports::text(&policy["metadata"]["name"]);
        let stored = plane.kubectl(&["get", "validatingadmissionpolicy", name, "-o=json"]).await?;
        let stored: Value = serde_json::from_str(&stored)?;
        assert_eq!(stored["spec"]["matchConstraints"], policy["spec"]["matchConstraints"], "{name}");
    }
    lab.finish()
}

async fn lab_without_nodes() -> Result<Lab> {
    Lab::start(Setup { spares: 0, ..Setup::workers(0) }).await
}

fn assert_only_statuses_were_written(lab: &Lab) -> Result<()> {
    let mut writes = lab.control_plane.audit().writes()?;
    writes.retain(|write| write.resource.starts_with("noderecoverypolicies"));
    assert!(!writes.is_empty() && writes.iter().all(|it| it.resource.ends_with("/status")), "{writes:#?}");
    Ok(())
}

fn write_chart(lab: &Lab, spec: Value) -> Result<()> {
    let sandbox = &lab.control_plane.sandbox;
    fs::create_dir_all(sandbox.folder().join("policies/templates"))?;
    sandbox.write("policies/Chart.yaml", "apiVersion: v2\nname: policies\nversion: 1.0.0\n")?;
    sandbox.write(
        "policies/templates/policy.yaml",
        serde_saphyr::to_string(&policy_manifest("default", spec))?,
    )?;
    Ok(())
}

/// Runs `validate` without a kubeconfig.
async fn validate(lab: &Lab, args: &[&str]) -> Result<Output> {
    let mut command = lab.control_plane.sandbox.command(operator::binary().await?);
    command.args(["validate", "-o", "json"]).args(args);
    Ok(tokio::process::Command::from(command).output().await?)
}

async fn valid_names(lab: &Lab, args: &[&str]) -> Result<Vec<String>> {
    let output = validate(lab, args).await?;
    ensure!(output.status.success(), "validate refuses {args:?}: {output:?}");
    let verdict: Value = serde_json::from_slice(&output.stdout)?;
    let policies = verdict["policies"].as_array().context("validate lists no policies")?;
    let mut names: Vec<_> = policies.iter().map(|it| lab::reports::text(&it["name"]).to_owned()).collect();
    names.sort();
    Ok(names)
}

/// Runs the example's health check on a stored policy. Argo CD's Lua is 5.1 too.
async fn argo_health(lab: &Lab, name: &str) -> Result<String> {
    let patch: Value =
        serde_saphyr::from_str(&fs::read_to_string(format!("{EXAMPLES}/argocd/health-patch.yaml"))?)?;
    let script = &patch["data"]["resource.customizations.health.noderecovery.dev_NodeRecoveryPolicy"];
    let policy = json!(lab.cluster.policies().get(name).await?);
    // The script gets less than Argo CD gives it: no library, not even through a string's methods.
    let program = format!(
        "local check = assert(loadstring({}))
         getmetatable('').__index = nil
         local health = setfenv(check, {{obj = {}, ipairs = ipairs}})()
         assert(#health.message > 0)
         io.write(health.status)",
        to_lua(script),
        to_lua(&policy),
    );
    let lua = tokio::task::spawn_blocking(|| debian::find("lua5.1")).await??;
    let output = Command::new(lua).arg(lab.control_plane.sandbox.write("health.lua", program)?).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn to_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(to_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{}] = {}", json!(key), to_lua(value))).collect())
        }
        scalar => scalar.to_string(),
    }
}
