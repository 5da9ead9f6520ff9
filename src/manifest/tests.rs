use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::api::{GoDuration, Mode};

const HEAD: &str = "apiVersion: noderecovery.dev/v1alpha1\nkind: NodeRecoveryPolicy\nmetadata: {name: a}";

pub fn review_of(bytes: impl AsRef<[u8]>) -> Review {
    let mut review = Review::default();
    let (source, bytes) = (Source { path: "file".into(), is_from_folder: false }, bytes.as_ref());
    // In a debug build, the deepest file needs the main thread's stack, and a test gets only 2 MiB.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        thread.spawn_scoped(scope, || review.add(&source, bytes)).unwrap();
    });
    review
}

fn messages(bytes: impl AsRef<[u8]>, severity: Severity) -> Vec<String> {
    review_of(bytes).findings.iter().filter(|it| it.severity == severity).map(Finding::to_string).collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, part: &str) {
    let errors = messages(bytes, Severity::Error);
    assert!(errors.first().is_some_and(|it| it.contains(part)), "{errors:?} does not begin with {part}");
}

fn table(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str(yaml).unwrap()
}

fn policy(spec: Value) -> Value {
    let mut policy: Value = serde_saphyr::from_str(HEAD).unwrap();
    policy["spec"] = spec;
    policy
}

/// The end-to-end tests check this table and the next against a real API server.
#[test]
fn every_spec_gets_the_api_servers_verdict() {
    for case in table(include_str!("../../e2e/policies.yaml")) {
        let document = policy(case["spec"].clone());
        for text in [document.to_string(), serde_saphyr::to_string(&document).unwrap()] {
            match case["refused"]["field"].as_str() {
                None => assert_eq!(review_of(&text).policies.len(), 1, "{text}"),
                Some(field) => {
                    assert_refused(&text, field);
                    assert_refused(&text, case["refused"]["message"].as_str().unwrap());
                }
            }
        }
    }
}

#[test]
fn every_file_gets_the_api_servers_verdict() {
    for case in table(include_str!("../../e2e/policy-files.yaml")) {
        let text = case["file"].as_str().unwrap().replace("HEAD", HEAD);
        match case["error"].as_str() {
            None => assert_eq!(review_of(&text).policies.len(), 1, "{text}"),
            Some(error) => assert_refused(&text, &format!("file:{error}")),
        }
    }
}

#[test]
fn a_policy_is_the_same_however_it_is_kept() {
    let yaml = format!("{HEAD}\nspec:\n  mode: Observe # for now\n  gracePeriod: 90s\n");
    let json = policy(json!({"mode": "Observe", "gracePeriod": "90s"}));
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"kind": "NodeRecoveryPolicy"}});
    let record = json!({"apiVersion": "noderecovery.dev/v1alpha1", "kind": "NodeRecovery"});
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{FEFF}{yaml}").encode_utf16().flat_map(to_bytes).collect();
    let texts = [
        yaml.replace('\n', "\r\n"),
        format!("\u{FEFF}{yaml}"),
        format!("# Nothing\n---\n---\n{other}\n--- # Ours\n{yaml}...\n---\n- op: add\n---\n{record}"),
        format!("{json:#}").replace("  ", "\t"),
        format!("{other:#}\n{json:#}\n{{\"escaped\": \"\\ud83d\\ude00 \\/\"}}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [other, json]}).to_string(),
        format!(
            "{HEAD}\nspec:\n  <<: [{{mode: Observe}}, {{mode: Enforce, gracePeriod: 1h}}]\n  gracePeriod: 90s"
        ),
    ];
    for bytes in
        texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        let review = review_of(&bytes);
        let read: Vec<_> =
            review.policies.iter().map(|(_, it)| (it.spec.mode, it.spec.grace_period)).collect();
        assert_eq!(review.findings, [], "{}", String::from_utf8_lossy(&bytes));
        assert_eq!(read, [(Mode::Observe, GoDuration::seconds(90))]);
    }
}

#[test]
fn errors_in_several_parts_come_at_once_with_their_lines() {
    let text = format!(
        "kind: Other\r\n---\r\n{HEAD}\nspec:\n  history:\n    ttl: 7d\n  mdoe: Observe\n  gracePeriod: 9"
    );
    let found: Vec<_> = review_of(text).findings.into_iter().map(|it| (it.place.line, it.field)).collect();
    assert_eq!(json!(found), json!([[8, "spec.history.ttl"], [9, "spec.mdoe"], [10, "spec.gracePeriod"]]));
    assert_refused(format!("{{\n}}\n{}", policy(json!({"mode": 1}))), "file:3: spec.mode");
}

#[test]
fn what_kubectl_would_silently_overwrite_is_refused() {
    assert_refused(
        format!("{HEAD}\n---\n{HEAD}"),
        "file:7: metadata.name: a is also the name of the policy at file:1",
    );
    assert_refused(format!("{HEAD}\nkind: ConfigMap"), "file:4: kind: is given twice; is a --- missing");
    assert_refused(
        format!("{HEAD}\nspec:\n  mode: Observe\n  mode: Enforce"),
        "file:6: spec.mode: is given twice",
    );
    assert_refused(format!("{HEAD}\nspec:\n  mode: Observe\n  <<: {{mode: Enforce}}"), "put the << first");
}

#[test]
fn a_file_past_a_limit_or_not_text_is_refused() {
    let doubling: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let deepening: String = (1..200).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
    assert_refused(vec![b' '; source::MAX_BYTES + 1], "limit of 16 MiB");
    assert_refused("- ".repeat(yaml::MAX_DEPTH + 2), "limit of 100 levels");
    assert_refused(format!("- &a0 x\n{deepening}"), "limit of 100 levels");
    assert_refused(format!("- &a0 x\n{doubling}"), "aliases expand");
    assert_refused("[".repeat(100_000), "file:1");
    assert_refused("&a [*a]", "its own anchor");
    assert_refused(b"a: b\n# caf\xE9", "file:2: this is not UTF-8");
    assert_refused(format!("{HEAD}\n\0spec: 1"), "file:4: this is not UTF-8");
    assert_refused(format!("{HEAD}\nspec: {{{{ .Values.spec }}}}"), "render it first");
    assert_refused(HEAD.replacen(' ', "\u{A0}", 1), "no-break space");
    assert_refused(format!("{HEAD}\nspec:\n\u{A0}mode: Observe"), "<no-break space>mode");
    assert_refused(format!("```yaml\n{HEAD}\n```"), "Markdown fence");
}

#[test]
fn each_risky_setting_gets_one_warning() {
    let redfish = |key: &str, value: Value| {
        let mut redfish = json!({"url": "https://{node}.example.com", "secretName": "bmc"});
        redfish[key] = value;
        json!({"fencing": {"methods": [{"redfish": redfish}]}})
    };
    let plug = |mut http: Value| {
        http["url"] = json!("https://{node}");
        http["read"] = json!({"pointer": "/on", "whenOn": "1", "whenOff": "0"});
        json!({"fencing": {"methods": [{"http": http}]}})
    };
    let proxmox = |urls: Value, name: &str| json!({"fencing": {"methods": [{"proxmox": {"urls": urls, "vmName": name, "secretName": "pve"}}]}});
    let owners = |second: &str| json!({"pods": {"forceDeleteOwners": ["StatefulSet.apps", second]}});
    for (spec, part) in [
        (json!({"fencing": null}), "spec.fencing: has no value"),
        (json!({"suspend": true}), "spec.suspend"),
        (json!({"gracePeriod": "59s"}), "spec.gracePeriod"),
        (json!({"withoutProof": "Always"}), "spec.withoutProof"),
        (
            json!({"volumes": {"fencedOnDetach": ["rbd.csi.ceph.com", "driver.longhorn.io"]}}),
            "[1]: is not true",
        ),
        (json!({"limits": {"maxUnhealthy": "51%"}}), "spec.limits.maxUnhealthy"),
        (json!({"taint": {"addNoExecute": true}, "pods": {"others": "Leave"}}), "spec.taint.addNoExecute"),
        (json!({"pods": {"removeFinalizers": ["a.b/c"]}}), "spec.pods.removeFinalizers"),
        (json!({"pods": {"forceDeleteOwners": ["Cluster"]}}), "lacks StatefulSet"),
        (owners("Deployment"), "[1]: has no effect"),
        (owners("Statefulset"), "[1]: did you mean StatefulSet?"),
        (json!({"release": {"stableFor": "10m"}}), "spec.release.cleanupTimeout"),
        (json!({"fencing": {}}), "spec.fencing.methods"),
        (json!({"fencing": {"fallbackAfter": "5m"}}), "spec.fencing.fallbackAfter"),
        (json!({"fencing": {"probeAfter": "10s", "methods": [{"nodeDeleted": {}}]}}), "probeAfter"),
        (json!({"fencing": {"methods": [{"http": {"url": "http://a/{node}"}}]}}), "http.url: is http://"),
        (redfish("url", json!("https://bmc/redfish/v1/Systems/1")), "redfish.url: has no {node}"),
        (plug(json!({})), "http.read: is set without switchOff"),
        (plug(json!({"switchOff": {"path": "/cm?password=sesame"}})), "http.switchOff: has a password"),
        (
            plug(json!({"switchOff": {"body": "key={token}"}})),
            "http.switchOff: has a credential's placeholder",
        ),
        (redfish("url", json!("https://{node}/1?password=sesame")), "redfish.url: has a password"),
        (proxmox(json!(["https://a"]), "{node}"), "proxmox.urls: has one address"),
        (proxmox(json!(["https://a", "https://b"]), "k8s"), "proxmox.vmName: has no {node}"),
        (redfish("insecureSkipVerify", json!(true)), "redfish.insecureSkipVerify"),
        (redfish("verifyIdentity", json!(false)), "redfish.verifyIdentity"),
    ] {
        let warnings = messages(policy(spec).to_string(), Severity::Warning);
        assert!(matches!(&warnings[..], [only] if only.contains(part)), "{part}: {warnings:?}");
    }
}

#[test]
fn a_template_in_a_folder_is_an_error_only_if_it_may_hold_a_policy() {
    let mut review = Review::default();
    for text in ["name: {{ .Release.Name }}", "kind: NodeRecoveryPolicy\nspec: {{ .Values.spec }}"] {
        review.add(&Source { path: "file".into(), is_from_folder: true }, text.as_bytes());
    }
    let severities: Vec<_> = review.findings.iter().map(|it| it.severity).collect();
    assert_eq!(severities, [Severity::Warning, Severity::Error]);
}

#[test]
fn folders_are_searched_and_each_file_is_read_once() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let policies =
        read_policies(&[examples.clone(), examples.join("policies/../fence-ipmilan.yaml")]).unwrap();
    assert!(["ipmi", "edge"].iter().all(|name| policies.iter().any(|it| &*it.name == *name)));
    assert!(matches!(read_policies(&[examples.join("flux")]), Err(Error::NoPolicy(_))));
    assert!(matches!(read_policies(&[examples.join("missing")]), Err(Error::Unreadable { .. })));
}

/// The YAML that a page of the docs shows.
pub fn yaml_blocks(page: &str) -> Vec<serde_json::Value> {
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.flat_map(|block| serde_saphyr::from_multiple(block).unwrap()).collect()
}
