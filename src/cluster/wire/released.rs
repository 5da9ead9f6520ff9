//! Checks that objects stored by the first release are still read without loss.

use serde_json::{Value, json};

use super::read;
use crate::{
    api::{Evidence, NodeRecovery, PolicySpec, PolicyStatus, keys},
    model::{Effect, Node, Policy, PowerOff, Record},
};

fn parse<T: serde::de::DeserializeOwned>(fixture: &str) -> T {
    serde_json::from_str(fixture).unwrap()
}

#[test]
fn its_checkpoints_open_whole_and_are_written_back_as_they_were() {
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
fn its_records_open_whole() {
    let records: Vec<Value> = parse(include_str!("../../../tests/released/0.1.0/records.json"));
    assert_eq!(records.len(), 2);
    for stored in records {
        assert!(read::<Record>(stored.clone()).content.is_some());
        let whole = json!(serde_json::from_value::<NodeRecovery>(stored.clone()).unwrap());
        assert_eq!([&whole["spec"], &whole["status"]], [&stored["spec"], &stored["status"]]);
    }
}

#[test]
fn its_policies_open_whole_and_a_field_that_was_left_out_means_what_it_did() {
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
