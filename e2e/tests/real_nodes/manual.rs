//! A new user types the commands of the README and the guides, as they are written.

use anyhow::{Context, Result, ensure};
use lab::Workload;
use lab::real::{Enclosure, RealLab, Registry, SHORT_TIMINGS};
use lab::wait::until;
use serde_json::json;

const README: &str = include_str!("../../../README.md");
const GUIDES: &str = include_str!("../../../docs/guides.md");
const NODE: &str = "worker-1";
/// The shell has the binary that this gave for the packaged crate. Building it again would take minutes.
const INSTALL_THE_COMMAND: &str = "cargo install --locked --path .";

#[test]
fn the_readme_and_the_guides_lead_from_a_clone_to_a_drill() -> Result<()> {
    // This comes after the binaries are built, because their build holds the lock on cargo's target folder.
    Enclosure::default().after_binaries().run(async || {
        let lab = RealLab::with(&[], SHORT_TIMINGS).await?;
        let _registry = Registry::start(&lab).await?;
        let (_, steps) = README.split_once("\n## Set it up\n").context("the README has no such section")?;
        let [install, init, preflight, drill] = &blocks(steps)[..] else {
            anyhow::bail!("the README does not have four steps");
        };

        ensure!(install.contains(INSTALL_THE_COMMAND));
        lab.shell(&install.replace(INSTALL_THE_COMMAND, "")).await?;
        assert_eq!(lab.replicas().len(), 2);
        // For the lab's own driver, which it does not know, `init` would choose the watchdog. So this has no volume.
        let container = json!({"name": "main", "image": "lab.test/app:latest", "imagePullPolicy": "Never", "command": ["sleep", "inf"]});
        let spec = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
        lab.deploy(NODE, &[&Workload::stateful_set("db", 1).without_disks().pod_spec(spec)]).await?;
        lab.shell(init).await?;
        let forecast = lab.shell(&format!("{} || echo exit code $?", preflight.trim_end())).await?;
        ensure!(forecast.contains("ObserveMode") && forecast.contains("exit code 3"), "{forecast}");
        let drilled = lab.shell(drill).await?;
        ensure!(drilled.contains("PASSED: the gate method"), "{drilled}");

        lab.shell("for file in username password ca.crt; do echo example >$file; done").await?;
        for block in blocks(GUIDES) {
            lab.until_all_are_armed().await?;
            until("the gates are known to work", || lab.view.policy("default").is("FencingReady")).await?;
            lab.shell(&block).await?;
        }
        lab.finish()
    })
}

/// The page's shell commands, with our own names for its placeholders, and a yes to each question.
fn blocks(page: &str) -> Vec<String> {
    let blocks = page.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
    let fill_in = |block: &str| {
        block
            .replace("registry.example.com", &Registry::address())
            .replace("node-recovery drill", "echo y | node-recovery drill")
            .replace("NODE", NODE)
    };
    blocks.map(fill_in).collect()
}
