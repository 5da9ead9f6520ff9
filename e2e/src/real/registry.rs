//! An image registry that the nodes can pull from, and a user's shell to push to it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::TcpStream;

use super::{HUB, RealLab, products, script};
use crate::programs::{cache, debian};
use crate::sandbox::{Process, output_of};
use crate::wait::poll;

pub struct Registry {
    _process: Process,
}

impl Registry {
    pub fn address() -> String {
        format!("{HUB}:5000")
    }

    pub async fn start(lab: &RealLab) -> Result<Self> {
        let sandbox = &lab.control_plane.sandbox;
        let config =
            json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": Self::address()}});
        let mut command = sandbox.command(&program()?);
        command.arg("serve").arg(sandbox.write("registry.yaml", config.to_string())?);
        let mut process = sandbox.spawn("registry", &mut command)?;
        poll("the registry listens", async || {
            process.ensure_running()?;
            Ok(TcpStream::connect(Self::address()).await.ok())
        })
        .await?;
        Ok(Self { _process: process })
    }
}

/// Debian's package is unpacked and never installed, as that would start it on every interface.
pub(super) fn program() -> Result<PathBuf> {
    let prefix = cache::get_or_install(&cache::root()?, "docker-registry-debian", |prefix| {
        fs::create_dir(prefix)?;
        debian::unpack("docker-registry", prefix)
    })
    .context("could not unpack Debian's docker-registry. Run `apt-get update` and try again")?;
    Ok(prefix.join("usr/bin/docker-registry"))
}

impl RealLab {
    /// Runs commands in the root of a clone, with `node-recovery`, `kubectl`, `helm`, and a `docker` that is buildah.
    pub async fn shell(&self, commands: &str) -> Result<String> {
        let programs = self.control_plane.programs();
        let installed = products::binary("crate")?;
        let own = [&installed, &programs.kubectl, &programs.helm]
            .into_iter()
            .filter_map(|it| Some(it.parent()?.to_owned()));
        let rest = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([script("bin")].into_iter().chain(own).chain(env::split_paths(&rest)))?;
        let mut command = Command::new("sh");
        command
            .args(["-ec", commands])
            .current_dir(products::clone()?)
            .env("PATH", path)
            .env("KUBECONFIG", self.control_plane.admin_kubeconfig())
            .env("KUBECACHEDIR", self.control_plane.sandbox.folder())
            .env("LAB_BUILD_CACHE", products::cache()?);
        output_of(command).await
    }
}
