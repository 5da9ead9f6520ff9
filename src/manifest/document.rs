//! Decides whether a document is a policy, and whether the API server would accept it.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::finding::Notes;
use super::yaml::Node;
use super::{risks, shape, spelling};
use crate::api::keys::PAUSED;
use crate::api::{
    API_VERSION, GROUP, LABEL_KEY, LABEL_VALUE, MAX_NAME, NodeRecoveryPolicy, POLICY_KIND, PolicySpec,
    RECORD_KIND, is_domain,
};
use crate::model::Policy;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The schema of a whole policy. The spec's part comes from the CRD. Fields that the API server
/// fills in, as seen in `kubectl get -o yaml`, may hold anything.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let crd = json!(NodeRecoveryPolicy::crd());
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    json!({"type": "object", "properties": {
        "apiVersion": {"enum": [API_VERSION]},
        "kind": {"enum": [POLICY_KIND]},
        "metadata": {"type": "object", "properties": {
            "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
            "finalizers": {"type": "array", "items": text}, "ownerReferences": {}, "managedFields": {},
            "uid": {}, "resourceVersion": {}, "generation": {}, "selfLink": {},
            "creationTimestamp": {}, "deletionTimestamp": {}, "deletionGracePeriodSeconds": {},
        }},
        "spec": crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
        "status": {},
    }})
});

pub fn list_items(node: &Node) -> Option<&[Node]> {
    let (_, items) = node.entries().iter().find(|(key, _)| key == "items")?;
    let is_list = texts_at(node, "kind").any(|kind| kind.ends_with("List"));
    // If the `---` between two Lists is missing, the first must not hide the second.
    let is_single = texts_at(node, "kind").count() == 1;
    if is_list && is_single { items.items() } else { None }
}

/// Also matches misspellings, because a policy that is mistaken for another kind is never checked.
pub fn is_meant_as_policy(node: &Node) -> bool {
    let is_our_group =
        |version: &str| spelling::is_almost(version.split('/').next().unwrap_or_default(), GROUP);
    let is_record = texts_at(node, "kind").any(|kind| kind == RECORD_KIND);
    let items = node.entries().iter().filter(|(key, _)| key == "items").map(|(_, items)| items);
    texts_at(node, "kind").any(|kind| spelling::is_almost(kind, POLICY_KIND))
        || texts_at(node, "apiVersion").any(is_our_group) && !is_record
        || items.chain([node]).filter_map(Node::items).flatten().any(is_meant_as_policy)
}

fn texts_at<'a>(node: &'a Node, key: &'a str) -> impl Iterator<Item = &'a str> {
    node.entries().iter().filter(|(it, _)| it.eq_ignore_ascii_case(key)).filter_map(|(_, value)| value.text())
}

/// Checks the document, and returns the policy unless it has an error.
pub fn read(node: &Node, notes: &mut Notes) -> Option<Policy> {
    if node.items().is_some() {
        notes.error("", "a bare list is not a manifest; put --- between the policies, or use kind: List");
        return None;
    }
    let document = shape::conform(node, &SCHEMA, "", notes);
    for (field, wanted) in [("apiVersion", API_VERSION), ("kind", POLICY_KIND)] {
        if document.get(field).is_none() {
            notes.error(field, format!("is missing; it must be {wanted}"));
        }
    }
    let metadata = &document["metadata"];
    if !notes.has_errors_in("metadata") {
        check_metadata(metadata, notes);
    }
    // `PolicySpec::read` stops at the first problem, so each field of the spec is read separately.
    for (key, part) in document["spec"].as_object().into_iter().flatten() {
        if !notes.has_errors_in(&format!("spec.{key}"))
            && let Err(problem) = PolicySpec::read(&json!({key: part}))
        {
            notes.error(&problem.field, problem.message);
        }
    }
    if notes.has_errors() {
        return None;
    }

    let name = metadata["name"].as_str().unwrap_or_default();
    let mut policy =
        Policy::read(name.into(), Default::default(), document.get("spec").unwrap_or(&json!({})));
    if let Some(problem) = policy.stalled {
        notes.error(&problem.field, problem.message);
        return None;
    }
    policy.paused = metadata["annotations"][PAUSED].as_str().map(Into::into);
    if policy.paused.is_some() {
        let message =
            "pauses the policy, and a GitOps tool would put it back after `resume`; use spec.suspend";
        notes.warn(&format!("metadata.annotations.{PAUSED}"), message);
    }
    risks::check(&policy.spec, notes);
    Some(policy)
}

fn check_metadata(metadata: &Value, notes: &mut Notes) {
    match metadata["name"].as_str() {
        None => notes.error("metadata.name", "is missing; every policy needs a name"),
        Some(name) if name.len() <= MAX_NAME && is_domain(name) => {}
        Some(_) => notes.error(
            "metadata.name",
            "must be at most 253 lower-case letters, digits, '-' or '.', with no punctuation at either end",
        ),
    }
    let pairs = |field: &str| {
        let map = metadata[field].as_object().into_iter().flatten();
        map.map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    let (is_label_key, is_label_value) = (LABEL_KEY.matcher(), LABEL_VALUE.matcher());
    for (key, _) in pairs("labels").filter(|(key, value)| !is_label_key(key) || !is_label_value(value)) {
        let fix = "must be a label such as example.com/tier: storage, with a value of at most 63 characters";
        notes.error(&format!("metadata.labels.{key}"), fix);
    }
    for (key, _) in pairs("annotations").filter(|(key, _)| !is_label_key(&key.to_ascii_lowercase())) {
        notes
            .error(&format!("metadata.annotations.{key}"), "must be a name such as note or example.com/note");
    }
    if pairs("annotations").map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES
    {
        notes.error("metadata.annotations", "must be at most 256 KiB in all");
    }
}
