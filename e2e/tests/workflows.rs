//! What the GitHub workflows must have in common with the lab. Nothing here runs them.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn steps() -> Result<Vec<Value>> {
    let mut steps = Vec::new();
    for file in fs::read_dir(format!("{ROOT}/.github/workflows"))? {
        let workflow: Value = serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?;
        let jobs = workflow["jobs"].as_object().context("a workflow has no jobs")?;
        steps.extend(jobs.values().filter_map(|job| job["steps"].as_array()).flatten().cloned());
    }
    Ok(steps)
}

/// The lab asks apt for Debian's packages by name, and GitHub has no Debian runners.
#[test]
fn the_lab_runs_only_in_the_debian_container() -> Result<()> {
    let steps = steps()?;
    let commands = steps.iter().filter_map(|step| step["run"].as_str());
    let of_the_lab =
        Vec::from_iter(commands.filter(|it| it.contains(".ci/run") || it.contains("cargo test")));
    assert!(of_the_lab.iter().any(|it| it.contains(".ci/run")), "no workflow runs .ci/run");
    for command in of_the_lab {
        assert!(command.starts_with(".ci/in-debian "), "this would run on Ubuntu: {command}");
    }
    Ok(())
}
