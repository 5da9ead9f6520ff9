//! Mistakes in a policy: the API server refuses them, and one that is already stored affects no other policy.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{Patch, PatchParams};
use lab::cluster::policy_manifest;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Setup, Workload};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{A_WHILE, assert_mentions, quick_policy, quick_policy_for};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    spec: Value,
    refused: Option<Refusal>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refusal {
    field: String,
    message: String,
}

#[tokio::test]
async fn the_api_server_refuses_a_bad_policy_and_names_the_field_and_the_fix() -> Result<()> {
    let lab = Lab::start(Setup::workers(0)).await?;
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("../../policies.yaml"))?;
    let mut surprises = Vec::new();
    for Case { name, spec, refused } in &cases {
        // kubectl asks for strict field validation too.
        let request =
            http::Request::post(format!("{}?fieldValidation=Strict", lab.cluster.policies().resource_url()))
                .header("Content-Type", "application/json")
                .body(serde_json::to_vec(&policy_manifest(name, spec.clone()))?)?;
        match (lab.cluster.client().request_text(request).await, refused) {
            (Ok(_), None) => {}
            (Err(kube::Error::Api(status)), Some(Refusal { field, message }))
                if status.message.contains(field) && status.message.contains(message) => {}
            (Ok(_), Some(_)) => surprises.push(format!("{name}: accepted")),
            (Err(error), _) => surprises.push(format!("{name}: {error}")),
        }
    }
    ensure!(surprises.is_empty(), "{}", surprises.join("\n"));

    let _operator = lab.start_operator().await?;
    for Case { name, .. } in cases.iter().filter(|case| case.refused.is_none()) {
        until(&format!("the operator accepts {name} too"), || lab.view.policy(name).is("Ready")).await?;
    }
    lab.finish()
}

#[tokio::test]
async fn an_unreadable_stored_policy_stalls_alone_and_holds_its_nodes_until_it_is_fixed() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let (held, held_too, other) = ("worker-1", "worker-2", "worker-3");
    let unreadable = |node, grace_period: Value| {
        quick_policy_for(node, json!({"priority": 1, "gracePeriod": grace_period}))
    };
    // The API server refuses any status for a policy with a field of the wrong type, so only the first can say so.
    let policies =
        [("broken", unreadable(held, json!("soon"))), ("garbled", unreadable(held_too, json!(["soon"])))];
    store_unchecked(&lab, policies).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    until("the broken policy is Stalled", || lab.view.policy("broken").is("Stalled")).await?;
    let broken = lab.view.policy("broken");
    assert!(!broken.is("Ready"));
    assert_mentions(&broken.condition("Stalled")["message"], "gracePeriod");

    let (waiting, moving) = (Workload::stateful_set("waiting", 1), Workload::stateful_set("moving", 1));
    lab.deploy(held, &[&waiting]).await?;
    lab.deploy(other, &[&moving]).await?;
    for node in [held, held_too, other] {
        lab.machine(node)?.power_off();
    }
    lab.until_moved(&[&moving]).await?;
    until("the broken policy lists its node", || lab.view.policy("broken").node(held).is_object()).await?;
    throughout(A_WHILE, "the readable policy does not take over the held nodes", || {
        lab.is_unmarked(held) && lab.is_unmarked(held_too)
    })
    .await?;

    lab.apply_policy("broken", quick_policy_for(held, json!({"priority": 1}))).await?;
    assert!(!lab.view.policy("broken").is("Stalled"));
    lab.until_moved(&[&waiting]).await?;
    lab.finish()
}

/// Stores policies as another version of the CRD might have let them in.
async fn store_unchecked(lab: &Lab, policies: impl IntoIterator<Item = (&str, Value)>) -> Result<()> {
    const CRD: &str = "noderecoverypolicies.noderecovery.dev";
    let crds = Api::<CustomResourceDefinition>::all(lab.cluster.client());
    let set_versions = async |versions: &Value| {
        crds.patch(CRD, &PatchParams::default(), &Patch::Merge(json!({"spec": {"versions": versions}}))).await
    };
    let strict = json!(crds.get(CRD).await?.spec.versions);
    let mut lax = strict.clone();
    *lax.pointer_mut("/0/schema/openAPIV3Schema/properties/spec").context("the CRD has no spec")? =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});

    set_versions(&lax).await?;
    for (name, spec) in policies {
        let manifest = policy_manifest(name, spec);
        poll("the lax schema is in force", async || Ok(lab.cluster.apply(manifest.clone()).await.ok()))
            .await?;
    }
    set_versions(&strict).await?;
    Ok(())
}
