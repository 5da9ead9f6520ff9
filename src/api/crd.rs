//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};
use serde_saphyr::ser::Error;

use super::{Arming, NodeRecovery, NodeRecoveryPolicy, NodeWatchdog};

/// Each CRD's plural name and its YAML.
pub fn all() -> Result<[(&'static str, String); 3], Error> {
    Ok([
        ("noderecoverypolicies", to_yaml(&policies())?),
        ("noderecoveries", to_yaml(&records())?),
        ("nodewatchdogs", to_yaml(&watchdogs())?),
    ])
}

fn policies() -> Value {
    let mut crd = json!(NodeRecoveryPolicy::crd());
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    root["required"] = Value::Null;
    root["properties"]["spec"]["default"] = json!({});
    // Without a default status, kstatus would report a policy as healthy before any operator has seen it.
    root["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    tidy(&mut crd);
    crd
}

fn records() -> Value {
    let mut crd = json!(NodeRecovery::crd());
    // Only the operator writes a record. With no status subresource, it can do so in one request.
    crd["spec"]["versions"][0]["subresources"] = Value::Null;
    tidy(&mut crd);
    crd
}

fn watchdogs() -> Value {
    let mut crd = json!(NodeWatchdog::crd());
    // So that `kubectl get` shows why a node whose agent has never reported is not armed.
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["default"] =
        json!({"reason": Arming::NoAgent, "message": Arming::NoAgent.meaning()});
    tidy(&mut crd);
    crd
}

/// Drops the null and `nullable` fields that the generators emit, which GitOps tools would show as drift.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !field.is_null() && name != "nullable");
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}

fn to_yaml(crd: &Value) -> Result<String, Error> {
    Ok(format!("# Generated from src/api. Do not edit.\n{}", serde_saphyr::to_string(crd)?))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::path::Path;
    use std::{env, fs};

    use super::*;

    #[test]
    fn generated_files_are_current() {
        for folder in ["crds", "charts/node-recovery/files"] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
            for (name, yaml) in all().unwrap() {
                let file = folder.join(format!("{name}.yaml"));
                if env::var_os("REGENERATE").is_some() {
                    fs::write(&file, &yaml).unwrap();
                }
                assert!(
                    fs::read_to_string(&file).is_ok_and(|stored| stored == yaml),
                    "{} is stale: run REGENERATE=1 cargo test generated",
                    file.display()
                );
            }
        }
    }

    /// The fixture has each field's path in the schema, with its type, default and bounds.
    #[test]
    fn every_policy_field_of_each_release_is_as_it_was() {
        let releases = [
            include_str!("../../tests/released/0.1.0/policy-fields.json"),
            include_str!("../../tests/released/0.1.0-56b5e17/policy-fields.json"),
        ];
        let read = |text| serde_json::from_str::<BTreeMap<String, BTreeMap<String, Value>>>(text).unwrap();
        let released = releases.into_iter().flat_map(read);
        let crd = policies();
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        for (path, rules) in released {
            let field = spec.pointer(&path).unwrap_or_else(|| panic!("{path} is gone"));
            // A field that was required may become optional. CHANGELOG.md has the one default that changed.
            let is_relaxed = |rule: &str| {
                let may_go = rule == "required" || rule == "default" && path.ends_with("/powerOnAfter");
                may_go && field[rule].is_null()
            };
            for (rule, value) in rules.iter().filter(|(rule, _)| !is_relaxed(rule)) {
                assert_eq!(field[rule], *value, "{rule} of {path}");
            }
        }
    }

    #[test]
    fn every_field_is_described() {
        fn check(schema: &Value, path: &str) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name}");
                check(field, &format!("{path}.{name}"));
                check(&field["items"], &format!("{path}.{name}[]"));
            }
        }
        for crd in [policies(), records(), watchdogs()] {
            check(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "");
        }
    }
}
