//! The policies that the examples and the docs show, in the failures that tempt a reader to copy them.

use std::fs;
use std::path::Path;

use super::*;
use crate::manifest::tests::yaml_blocks;

/// Each policy with a method that leaves a machine off, under the labels that make `node-0` use that method.
fn with_a_device() -> Vec<(String, World)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders =
        [".", "docs", "examples", "examples/policies"].map(|it| fs::read_dir(root.join(it)).unwrap());
    let mut worlds = Vec::new();
    for file in folders.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let read = || fs::read_to_string(&file).unwrap();
        let documents: Vec<Value> = match file.extension().and_then(|it| it.to_str()) {
            Some("yaml") => serde_saphyr::from_multiple(&read()).unwrap(),
            Some("md") => yaml_blocks(&read()),
            _ => continue,
        };
        for spec in documents.iter().map(|document| &document["spec"]) {
            let methods = spec["fencing"]["methods"].as_array().into_iter().flatten();
            for method in methods
                .filter(|it| ["redfish", "proxmox", "http", "job"].iter().any(|key| it.get(key).is_some()))
            {
                let spec =
                    with(spec.clone(), "mode", json!("Enforce")).to_string().replace("worker-1", "node-0");
                let mut world = cluster(serde_json::from_str(&spec).unwrap());
                let labels = method["nodeSelector"]["matchLabels"].as_object().into_iter().flatten();
                let labels = Labels::from_iter(labels.map(|(key, value)| (&**key, value.as_str().unwrap())));
                (0..4).for_each(|node| world.edit_node(node, |it| it.labels = labels.clone()));
                world.run_for(seconds(60));
                worlds.push((format!("{}: {method}", file.display()), world));
            }
        }
    }
    assert!(worlds.len() >= 6, "only {} examples were found", worlds.len());
    worlds
}

#[test]
fn no_example_leaves_off_a_server_that_was_only_rebooting() {
    for (example, mut world) in with_a_device() {
        // Its BMC says On all the while. The watchdog is taken out, as it would often spare the power-off.
        world.inflict(Firewall(0, true));
        world.run_for(seconds(120));
        world.inflict(Partition(0));
        world.run_for(seconds(8 * 60));
        assert!(world.machines[0].powered, "{example}");
    }
}

#[test]
fn every_example_gets_through_a_power_cut_that_takes_its_device() {
    for (example, mut world) in with_a_device() {
        let dead = Bmc::Unreachable;
        for fault in [PowerCut(0), SetBmc(0, dead), SetPdu(0, dead), SetAgent(0, dead)] {
            world.inflict(fault);
        }
        world.run_for(seconds(180));
        assert!(world.is_tainted(0) && world.is_serving("db"), "{example}: {:?}", world.status(0));
    }
}
