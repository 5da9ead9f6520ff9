//! A real Prometheus on loopback, and its rule tester.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

use crate::Port;
use crate::programs::debian;
use crate::sandbox::{Process, Sandbox};
use crate::wait::poll;

const INTERVAL: &str = "250ms";

pub struct Prometheus {
    _process: Process,
    port: Port,
    started: Timestamp,
}

impl Prometheus {
    /// Returns once it has scraped every target.
    pub async fn start(sandbox: &Sandbox, targets: &[SocketAddr]) -> Result<Self> {
        let config = json!({"scrape_configs": [{
            "job_name": "node-recovery",
            "scrape_interval": INTERVAL,
            "static_configs": [{"targets": targets}],
        }]});
        let port = Port::reserve()?;
        // A first download must not stall the stand-in kubelets and proxies, which share this thread.
        let program = spawn_blocking(|| debian::find("prometheus")).await??;
        let mut command = sandbox.command(&program);
        command
            .arg("--config.file")
            .arg(sandbox.write("prometheus.yaml", config.to_string())?)
            .arg("--storage.tsdb.path=prometheus")
            .arg(format!("--web.listen-address={}", port.address()));
        let mut process = sandbox.spawn("prometheus", &mut command)?;
        poll("Prometheus has scraped every target", async || {
            process.ensure_running()?;
            let up = ask(port.address(), "query", &[("query", "up == 1")]).await;
            Ok(up.is_ok_and(|series| series.len() == targets.len()).then_some(()))
        })
        .await?;
        Ok(Self { _process: process, port, started: Timestamp::now() })
    }

    /// Waits until a query has a result. A comparison has none while it is false.
    pub async fn until(&self, query: &str) -> Result<()> {
        poll(&format!("Prometheus finds {query}"), async || Ok(self.now(query).await?.pop().map(drop))).await
    }

    pub async fn now(&self, query: &str) -> Result<Vec<Value>> {
        ask(self.port.address(), "query", &[("query", query)]).await
    }

    /// The series that a query would have given at any time since the start.
    pub async fn ever(&self, query: &str) -> Result<Vec<Value>> {
        let (start, end) = (self.started.to_string(), Timestamp::now().to_string());
        let params = [("query", query), ("start", &start), ("end", &end), ("step", INTERVAL)];
        ask(self.port.address(), "query_range", &params).await
    }
}

/// Runs `promtool test rules`. The tests know the rules as `rules.yaml`.
pub async fn test_rules(sandbox: &Sandbox, rules: &Value, tests: &Value) -> Result<()> {
    sandbox.write("rules.yaml", rules.to_string())?;
    let mut command = sandbox.command(&debian::find("promtool")?);
    command.args(["test", "rules"]).arg(sandbox.write("tests.yaml", tests.to_string())?);
    let output = tokio::process::Command::from(command).output().await?;
    let printed = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "promtool failed:\n{}", String::from_utf8_lossy(&printed));
    Ok(())
}

async fn ask(server: SocketAddr, endpoint: &str, params: &[(&str, &str)]) -> Result<Vec<Value>> {
    let url = Url::parse_with_params(&format!("http://{server}/api/v1/{endpoint}"), params)?;
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(format!("GET {url} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    let (_, body) = response.split_once("\r\n\r\n").context("the answer is not HTTP")?;
    let answer: Value = serde_json::from_str(body)?;
    answer["data"]["result"].as_array().cloned().with_context(|| format!("{params:?} gave {answer}"))
}
