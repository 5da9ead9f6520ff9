//! Checks that objects stored by each release are still read without loss.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::read;
use crate::api::{Evidence, NodeRecovery, PolicySpec, PolicyStatus, keys};
use crate::model::{Effect, Node, Policy, PowerOff, Record, Watchdog, digest};

fn parse<T: serde::de::DeserializeOwned>(fixture: &str) -> T {
    serde_json::from_str(fixture).unwrap()
}

#[test]
fn the_first_releases_checkpoints_open_whole_and_are_written_back_as_they_were() {
    for (fixture, evidence, pods) in [
        (include_str!("../../../tests/released/0.1.0/node-fencing.json"), None, 0),
        (include_str!("../../../tests/released/0.1.0/node-clearing.json"), Some(Evidence::Redfish), 1),
    ] {
        let stored: Value = parse(fixture);
        let node: Node = read(stored.clone());
        let checkpoint = node.checkpoint().expect("the checkpoint is ours");
        assert_eq!((checkpoint.evidence, checkpoint.pods.len(), checkpoint.said_on), (evidence, pods, true));
        assert_eq!(checkpoint.power_off, Some(PowerOff { then_on: true, ..PowerOff::default() }));
        assert_eq!(node.has_our_taint(Effect::NoSchedule), evidence.is_some());
        assert_eq!(node.fenced_boot.as_ref(), Some(&checkpoint.boot_id));

        // The known fields alone must reproduce the annotation.
        let annotation = stored["metadata"]["annotations"][keys::RECOVERY].as_str().unwrap();
        assert_eq!(json!(checkpoint), parse::<Value>(annotation));
    }
}

#[test]
fn the_first_releases_records_open_whole() {
    let records: Vec<Value> = parse(include_str!("../../../tests/released/0.1.0/records.json"));
    assert_eq!(records.len(), 2);
    for stored in records {
        assert!(read::<Record>(stored.clone()).content.is_some());
        let whole = json!(serde_json::from_value::<NodeRecovery>(stored.clone()).unwrap());
        assert_eq!([&whole["spec"], &whole["status"]], [&stored["spec"], &stored["status"]]);
    }
}

#[test]
fn the_first_releases_policies_open_whole_and_a_field_that_was_left_out_means_what_it_did() {
    let policies: Vec<Value> = parse(include_str!("../../../tests/released/0.1.0/policies.json"));
    assert_eq!(policies.len(), 2);
    for stored in policies {
        let policy: Box<Policy> = read(stored.clone());
        assert_eq!((&policy.stalled, json!(policy.status)), (&None, stored["status"].clone()));
        assert_ne!(policy.status, PolicyStatus::default());

        // The API server filled in the first release's defaults for all but these.
        let spec = &stored["spec"];
        let mut written = json!({"nodeSelector": spec["nodeSelector"], "gracePeriod": "3s", "release": {"stableFor": "2s"}});
        if let Some(redfish) = spec.pointer("/fencing/methods/0/redfish") {
            let redfish =
                json!({"url": redfish["url"], "secretName": redfish["secretName"], "powerOnAfter": true});
            written["fencing"] =
                json!({"probeAfter": "2s", "fallbackAfter": "1h", "methods": [{"redfish": redfish}]});
        }
        assert_eq!(PolicySpec::read(&written), Ok(policy.spec));
    }
}

/// The objects of one kind that the second release stored in an outage.
fn stored_in_an_outage(kind: &str) -> Vec<Value> {
    let outage: Value = parse(include_str!("../../../tests/released/0.1.0-56b5e17/outage.json"));
    outage[kind].as_array().unwrap().clone()
}

#[test]
fn the_second_releases_annotations_open_whole() {
    let stored = stored_in_an_outage("nodes");
    let nodes = Vec::from_iter(stored.iter().cloned().map(read::<Node>));
    for (stored, node) in stored.iter().zip(&nodes) {
        let annotations = &stored["metadata"]["annotations"];
        assert_eq!(json!(node.checkpoint()), parse::<Value>(annotations[keys::RECOVERY].as_str().unwrap()));
        for key in [keys::CONFIRMED_OFF, keys::FENCED, keys::DISTRUSTED, keys::SEEN_ON] {
            assert_eq!(json!(node.annotation(key)), annotations[key], "{key}");
        }
    }
    let [_, fenced, confirmed] = &nodes[..] else { panic!("the fixture has three nodes") };
    assert!(fenced.seen_on.is_some() && confirmed.distrusted.is_some());
    assert_eq!(confirmed.overrides[0].reason.as_deref(), Some("unplugged"));
}

#[test]
fn the_second_releases_records_policies_and_watchdogs_open_whole() {
    for stored in stored_in_an_outage("records") {
        let content = read::<Record>(stored.clone()).content.unwrap();
        assert_eq!(Record::body(&content), json!({"spec": stored["spec"], "status": stored["status"]}));
    }
    for stored in stored_in_an_outage("policies") {
        let policy: Box<Policy> = read(stored.clone());
        assert_eq!((&policy.stalled, json!(policy.status)), (&None, stored["status"].clone()));
    }
    let watchdogs = stored_in_an_outage("watchdogs");
    assert!(watchdogs.iter().any(|stored| stored["status"]["armed"] == true));
    for stored in watchdogs {
        let watchdog: Box<Watchdog> = read(stored.clone());
        for (part, read) in [("spec", json!(watchdog.spec)), ("status", json!(watchdog.status))] {
            for (field, value) in stored[part].as_object().unwrap() {
                assert_eq!(read[field], *value, "{part}.{field}");
            }
        }
    }
}

/// A changed digest would count as an edit of the method, which restores a distrusted one.
#[test]
fn the_digests_of_distrusted_methods_stand_whether_or_not_power_on_after_was_stored() {
    let node: Node = read(stored_in_an_outage("nodes").remove(2));
    for is_stored in [true, false] {
        let policies = stored_in_an_outage("policies").into_iter().map(|mut stored| {
            let methods = stored.pointer_mut("/spec/fencing/methods").and_then(Value::as_array_mut);
            let settings =
                methods.into_iter().flatten().flat_map(|it| it.as_object_mut().unwrap().values_mut());
            for settings in settings.filter_map(Value::as_object_mut) {
                settings.retain(|field, value| is_stored || field != "powerOnAfter" || *value == true);
            }
            *read::<Box<Policy>>(stored)
        });
        let policies = Vec::from_iter(policies);
        let methods = Policy::governing(&policies, &node).unwrap().methods_for(&node);
        let digests =
            BTreeSet::from_iter(methods.map(|it| digest(it.settings_for(&node.name).to_string(), 6)));
        let stored = node.distrusted.as_ref().unwrap().split(',').filter_map(|it| it.rsplit(':').next());
        assert_eq!(digests, stored.map(str::to_owned).collect());
    }
}
