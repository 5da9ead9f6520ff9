//! Reads and writes the files in `tests/released`, and compares their keys with today's.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use kube::api::ObjectMeta;
use lab::Lab;
use serde_json::Value;

/// Their folders, oldest first. Both had the version 0.1.0, so the second is named after its commit too.
pub const RELEASES: [&str; 2] = [concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released/0.1.0"), LATEST];
pub const LATEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released/0.1.0-56b5e17");

/// Checks that the output has every key that it had in any release.
pub fn check(name: &str, output: Value) -> Result<()> {
    check_against(&RELEASES, name, output)
}

/// With `CAPTURE` set, it stores the output instead.
pub fn check_against(releases: &[&str], name: &str, output: Value) -> Result<()> {
    if let Some(folder) = env::var_os("CAPTURE") {
        let text = format!("{output:#}\n").replace(RELEASES[0], ".");
        return Ok(fs::write(Path::new(&folder).join(format!("{name}.json")), text)?);
    }
    for release in releases {
        let (released, present) = (keys(&read(release, name)?, ""), keys(&output, ""));
        let is_the_labs = |key: &&String| key.contains(".lab.test/") || key.contains(".managedFields");
        let lost = Vec::from_iter(released.difference(&present).filter(|key| !is_the_labs(key)));
        ensure!(lost.is_empty(), "{name} has lost {lost:?} since {release}: {output:#}");
    }
    Ok(())
}

pub fn read(release: &str, name: &str) -> Result<Value> {
    let file = format!("{release}/{name}.json");
    Ok(serde_json::from_str(&fs::read_to_string(&file).context(file)?)?)
}

/// All objects of this kind, as the cluster stores them.
pub async fn stored(lab: &Lab, kind: &str) -> Result<Value> {
    let listed = lab.control_plane.kubectl(&["get", kind, "-o", "json"]).await?;
    Ok(serde_json::from_str::<Value>(&listed)?["items"].take())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn without_managers(metadata: &ObjectMeta) -> ObjectMeta {
    ObjectMeta { managed_fields: None, ..metadata.clone() }
}

/// The path of every value, with its type.
pub fn keys(value: &Value, path: &str) -> BTreeSet<String> {
    let kind = match value {
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().flat_map(|(name, field)| keys(field, &format!("{path}.{name}"))).collect();
        }
        Value::Array(items) => {
            return items
                .iter()
                .flat_map(|item| keys(item, &format!("{path}[]")))
                .chain([path.to_owned()])
                .collect();
        }
        Value::Object(_) | Value::Null => return [path.to_owned()].into(),
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    [path.to_owned(), format!("{path}: {kind}")].into()
}
