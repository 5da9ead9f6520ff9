//! The first release's own binary, built from the repository's history.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::sandbox::output_of;
use crate::{REPOSITORY, operator};

const COMMIT: &str = "ea5ca31";
/// A different name lets it share the target folder, and so the dependencies that are already built.
const BINARY: &str = "node-recovery-first-release";

pub async fn first_release() -> Result<PathBuf> {
    let this_test = std::env::current_exe()?;
    let target = this_test.ancestors().nth(3).context("the test is not in a target folder")?;
    let source = target.join("first-release");
    if !source.exists() {
        export(&source).await?;
    }
    operator::build(BINARY, &source, &["--target-dir".as_ref(), target.as_os_str()]).await
}

async fn export(source: &Path) -> Result<()> {
    let (archive, unfinished) = (source.with_extension("tar"), source.with_extension("unfinished"));
    let mut git = Command::new("git");
    git.current_dir(REPOSITORY).args(["archive", COMMIT, "--output"]).arg(&archive);
    output_of(git).await.with_context(|| {
        format!("this test needs git, and a clone that has commit {COMMIT}: try git fetch --unshallow")
    })?;
    fs::create_dir_all(&unfinished)?;
    let mut tar = Command::new("tar");
    tar.current_dir(&unfinished).arg("-xf").arg(&archive);
    output_of(tar).await?;

    let mut manifest = OpenOptions::new().append(true).open(unfinished.join("Cargo.toml"))?;
    writeln!(manifest, "\n[[bin]]\nname = \"{BINARY}\"\npath = \"src/main.rs\"")?;
    Ok(fs::rename(unfinished, source)?)
}
