//! What is shipped, built from a copy of the source and kept in the lab's cache.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, io};

use anyhow::{Result, ensure};

use super::{more_of_usr, script};
use crate::operator::forget_running_package;
use crate::{REPOSITORY, programs};

/// The checkout to build: `LAB_SOURCE`, or else this one.
pub fn source() -> PathBuf {
    env::var_os("LAB_SOURCE").map_or_else(|| REPOSITORY.into(), PathBuf::from)
}

/// The copy that everything is built from.
pub fn clone() -> Result<PathBuf> {
    Ok(cache()?.join("products/clone"))
}

/// The archive of `lab.test/NAME:latest`. Its layers are not compressed.
pub fn image(name: &str) -> Result<PathBuf> {
    Ok(cache()?.join(format!("products/{name}.tar")))
}

/// Builds the images before any scenario asks for them, and gives the operator's.
pub fn build_images() -> Result<PathBuf> {
    build("images")?;
    image("node-recovery")
}

/// Installs the binaries before any scenario asks for them, and gives the one from git.
pub fn build_binaries() -> Result<PathBuf> {
    build("images")?;
    build("binaries")?;
    binary("git")
}

/// The operator's binary that is in the image. The agent's is beside it.
pub fn shipped_binary() -> Result<PathBuf> {
    Ok(cache()?.join("products/node-recovery"))
}

/// The binary that cargo installed from `git` or from the `crate`.
pub fn binary(origin: &str) -> Result<PathBuf> {
    Ok(cache()?.join(format!("products/from-{origin}/bin/node-recovery")))
}

pub(super) fn cache() -> Result<PathBuf> {
    Ok(programs::cache::root()?.join("release"))
}

/// Builds `images` or `binaries`, once in a process: an edit must not replace them under a scenario.
pub(super) fn build(product: &'static str) -> Result<()> {
    static IMAGES: Mutex<Option<bool>> = Mutex::new(None);
    static BINARIES: Mutex<Option<bool>> = Mutex::new(None);
    let mut outcome = if product == "images" { &IMAGES } else { &BINARIES }.lock().unwrap();
    if outcome.is_none() {
        // The namespace contains buildah's mounts. The low priority keeps the compiler from
        // starving running scenarios.
        let mut command = Command::new("unshare");
        command.args(["--mount", "nice"]).arg(script("build.sh")).arg(source()).arg(cache()?).arg(product);
        command.env("MORE_OF_USR", more_of_usr()?);
        forget_running_package(&mut command);
        *outcome = Some(command.stdin(Stdio::null()).stdout(io::stderr()).status()?.success());
    }
    ensure!(*outcome == Some(true), "the {product} do not build; the errors are above");
    Ok(())
}
