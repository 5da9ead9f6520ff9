//! The real binary, run under the chart's service account.

use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::chart::{self, NAMESPACE};
use crate::sandbox::{Process, random_hex};
use crate::wait::poll;
use crate::{Cluster, ControlPlane, Port, REPOSITORY, Usage};

/// How to start one replica.
#[derive(Default)]
pub struct Launch<'a> {
    /// More flags for `node-recovery run`.
    pub flags: &'a [&'a str],
    /// The URL to use in place of the API server's own, such as a proxy's.
    pub server: Option<String>,
    /// Another than the one under test.
    pub binary: Option<&'a Path>,
}

/// One replica. Dropping it is a crash.
pub struct Operator {
    process: Process,
    port: Port,
}

impl Operator {
    /// Starts a replica, without waiting for it to be ready.
    pub async fn launch(plane: &ControlPlane, cluster: &Cluster, launch: Launch<'_>) -> Result<Self> {
        let name = format!("operator-{}", random_hex(2));
        let token = chart::token_of(cluster, NAMESPACE, chart::RELEASE, None).await?;
        let server = launch.server.unwrap_or_else(|| plane.url());
        let kubeconfig = plane.write_kubeconfig(&name, &server, &token)?;
        let port = Port::reserve()?;
        let mut command = plane.sandbox.command(launch.binary.unwrap_or(binary().await?));
        command
            .env("KUBECONFIG", kubeconfig)
            .envs(env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)))
            .args(["run", "--namespace", NAMESPACE, "--log-format", "json"])
            .args(["--listen", &port.address().to_string()])
            .args(launch.flags);
        Ok(Self { process: plane.sandbox.spawn(&name, &mut command)?, port })
    }

    pub async fn until_ready(&mut self) -> Result<()> {
        poll("the operator is ready", async || {
            self.process.ensure_running()?;
            Ok(matches!(self.probe("/readyz").await, Ok(200)).then_some(()))
        })
        .await
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The HTTP status of one of its endpoints.
    pub async fn probe(&self, path: &str) -> Result<u16> {
        Ok(get(self.address(), path).await?.split(' ').nth(1).context("the answer is not HTTP")?.parse()?)
    }

    pub async fn metrics(&self) -> Result<String> {
        metrics_at(self.address()).await
    }

    pub async fn until_metric(&self, series: &str) -> Result<()> {
        let is_there = async || Ok(self.metrics().await?.contains(series).then_some(()));
        poll(&format!("the metrics have {series}"), is_there).await
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.id())
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The lines of its log that are warnings, errors, or not JSON at all.
    pub fn complaints(&self) -> Vec<String> {
        let is_routine = |line: &str| {
            serde_json::from_str::<Value>(line)
                .is_ok_and(|entry| matches!(entry["level"].as_str(), Some("INFO" | "DEBUG" | "TRACE")))
        };
        self.log().lines().filter(|line| !is_routine(line)).map(str::to_owned).collect()
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.terminate().await
    }
}

pub async fn metrics_at(address: SocketAddr) -> Result<String> {
    Ok(get(address, "/metrics").await?.split_once("\r\n\r\n").context("the answer is not HTTP")?.1.to_owned())
}

async fn get(address: SocketAddr, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response)
}

/// The binary under test: `NODE_RECOVERY_BIN`, or else one built once per process.
pub async fn binary() -> Result<&'static Path> {
    static BINARY: OnceCell<PathBuf> = OnceCell::const_new();
    let find = async || match env::var_os("NODE_RECOVERY_BIN") {
        Some(path) => Path::new(&path)
            .canonicalize()
            .with_context(|| format!("NODE_RECOVERY_BIN names {}, which cannot be found", path.display())),
        None => build().await,
    };
    Ok(BINARY.get_or_try_init(find).await?)
}

async fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    // `--workspace` picks the features that `cargo test --workspace` did, so its builds are reused. The
    // benchmark must measure what users build, and the lab's features would add a library to that.
    let selection: &[&str] =
        if cfg!(debug_assertions) { &["--workspace"] } else { &["--release", "--package", "node-recovery"] };
    cargo
        .args([
            "build",
            "--bin=node-recovery",
            "--bin=node-recovery-agent",
            "--message-format=json-render-diagnostics",
        ])
        .args(selection)
        .current_dir(REPOSITORY)
        .stdout(Stdio::piped());
    forget_running_package(cargo.as_std_mut());
    let output = cargo.spawn().context("cannot run cargo")?.wait_with_output().await?;
    ensure!(output.status.success(), "node-recovery does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .find(|path| path.ends_with("node-recovery"))
        .context("cargo named no executable")
}

/// Removes the variables in which Cargo describes the running package. Otherwise the build scripts
/// that watch them would run again.
pub(crate) fn forget_running_package(command: &mut std::process::Command) {
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}
