//! Real etcd, API server, controller manager and scheduler, on loopback.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use crate::audit::{self, Audit};
use crate::sandbox::{Process, Sandbox, output_of, random_hex};
use crate::wait::poll;
use crate::{Port, Programs, Timings};

// The API server makes both files at its first start. The key signs service account tokens too.
const CERTIFICATE: &str = "pki/apiserver.crt";
const KEY: &str = "pki/apiserver.key";
pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";

pub struct ControlPlane {
    // Fields drop in order: the servers, then their ports, then their folder.
    servers: Vec<Process>,
    etcd_ports: [Port; 2],
    api_port: Port,
    pub(crate) admin_token: String,
    timings: Timings,
    service_range: &'static str,
    programs: Programs,
    pub sandbox: Sandbox,
}

impl ControlPlane {
    pub async fn start(timings: Timings) -> Result<Self> {
        Self::with_services_in(SERVICE_RANGE, timings).await
    }

    pub(crate) async fn with_services_in(service_range: &'static str, timings: Timings) -> Result<Self> {
        let mut plane = Self {
            servers: Vec::new(),
            etcd_ports: [Port::reserve()?, Port::reserve()?],
            api_port: Port::reserve()?,
            admin_token: random_hex(16),
            timings,
            service_range,
            programs: tokio::task::spawn_blocking(Programs::find).await??,
            sandbox: Sandbox::new()?,
        };
        plane.write_kubeconfig("admin", &plane.url(), &plane.admin_token)?;
        plane.boot().await?;
        Ok(plane)
    }

    /// Kills every server with no warning.
    pub fn power_off(&mut self) {
        self.servers.clear();
    }

    /// Does that too, and starts them again on the same data.
    pub async fn power_cycle(&mut self) -> Result<()> {
        self.power_off();
        self.boot().await
    }

    /// Leaves etcd and the API server, for a cluster too large for its controllers to keep up with.
    pub fn stop_controllers(&mut self) {
        self.servers.truncate(2);
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    pub fn address(&self) -> SocketAddr {
        self.api_port.address()
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.sandbox.folder().join("admin.kubeconfig")
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    pub fn audit(&self) -> Audit {
        Audit::at(self.sandbox.folder().join("audit.jsonl"))
    }

    pub async fn admin_config(&self) -> Result<Config> {
        let kubeconfig = Kubeconfig::read_from(self.admin_kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.disable_compression = true;
        Ok(config)
    }

    /// `server` is a parameter so that a client can be sent through a proxy, or to nowhere.
    pub fn write_kubeconfig(&self, name: &str, server: &str, token: &str) -> Result<PathBuf> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {
                "server": server,
                "certificate-authority": self.sandbox.folder().join(CERTIFICATE),
            }}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "current-context": "lab",
        });
        self.sandbox.write(&format!("{name}.kubeconfig"), kubeconfig.to_string())
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.run_as_admin(&self.programs.kubectl, args).await
    }

    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        self.run_as_admin(&self.programs.helm, args).await
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.servers.iter_mut().try_for_each(Process::ensure_running)
    }

    async fn run_as_admin(&self, program: &Path, args: &[&str]) -> Result<String> {
        let mut command = self.sandbox.command(program);
        command.env("KUBECONFIG", self.admin_kubeconfig()).args(args);
        output_of(command).await
    }

    async fn boot(&mut self) -> Result<()> {
        let [etcd, etcd_peer] = self.etcd_ports.each_ref().map(|port| format!("http://{}", port.address()));
        self.serve("etcd", self.etcd(&etcd, &etcd_peer))?;
        self.serve("kube-apiserver", self.api_server(&etcd)?)?;
        let client = poll("the API server is ready", async || {
            self.ensure_running()?;
            Ok(self.ready_client().await.ok())
        })
        .await?;

        self.serve("kube-controller-manager", self.controller_manager(self.timings))?;
        self.serve("kube-scheduler", self.scheduler())?;
        let accounts = Api::<ServiceAccount>::default_namespaced(client);
        poll("the controller manager has made the default service account", async || {
            self.ensure_running()?;
            Ok(accounts.get_opt("default").await?)
        })
        .await?;
        Ok(())
    }

    fn serve(&mut self, name: &str, mut command: Command) -> Result<()> {
        // This trades memory for CPU, because several control planes share a few cores.
        command.env("GOGC", "300");
        self.servers.push(self.sandbox.spawn(name, &mut command)?);
        Ok(())
    }

    async fn ready_client(&self) -> Result<Client> {
        fs::metadata(self.sandbox.folder().join(KEY)).context("no certificate yet")?;
        let client = Client::try_from(self.admin_config().await?)?;
        client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
        Ok(client)
    }

    fn etcd(&self, url: &str, peer_url: &str) -> Command {
        let mut command = self.sandbox.command(&self.programs.etcd);
        command
            .args(["--name=lab", "--data-dir=etcd", "--unsafe-no-fsync"])
            .arg(format!("--listen-client-urls={url}"))
            .arg(format!("--advertise-client-urls={url}"))
            .arg(format!("--listen-peer-urls={peer_url}"))
            .arg(format!("--initial-advertise-peer-urls={peer_url}"))
            .arg(format!("--initial-cluster=lab={peer_url}"));
        // etcd 3.4 refuses to start on Arm without this.
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
    }

    fn api_server(&self, etcd: &str) -> Result<Command> {
        self.sandbox.write("tokens.csv", format!("{},admin,admin,system:masters\n", self.admin_token))?;
        self.sandbox.write("audit-policy.json", audit::policy().to_string())?;
        let mut command = self.sandbox.command(&self.programs.kube_apiserver);
        command
            .arg(format!("--etcd-servers={etcd}"))
            .arg(format!("--bind-address={}", self.address().ip()))
            .arg(format!("--advertise-address={}", self.address().ip()))
            .arg(format!("--secure-port={}", self.address().port()))
            .arg(format!("--service-cluster-ip-range={}", self.service_range))
            .arg(format!("--service-account-key-file={KEY}"))
            .arg(format!("--service-account-signing-key-file={KEY}"))
            .args([
                "--service-account-issuer=https://kubernetes.default.svc",
                // A loopback address is not a valid endpoint for the `kubernetes` Service.
                "--endpoint-reconciler-type=none",
                "--cert-dir=pki",
                "--token-auth-file=tokens.csv",
                "--anonymous-auth=false",
                "--allow-privileged",
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.jsonl",
            ]);
        Ok(command)
    }

    fn controller_manager(&self, timings: Timings) -> Command {
        let mut command = self.controller(&self.programs.kube_controller_manager);
        command
            .arg(format!("--root-ca-file={CERTIFICATE}"))
            .arg(format!("--node-monitor-period={:?}", timings.node_monitor_period))
            .args(timings.node_monitor_grace.map(|grace| format!("--node-monitor-grace-period={grace:?}")))
            .args(timings.rate_limits.controller_manager_flags())
            .args([
                "--flex-volume-plugin-dir=flex-volumes",
                // A claim that is seen before its volume waits this long to be bound.
                "--pvclaimbinder-sync-period=2s",
            ]);
        command
    }

    fn scheduler(&self) -> Command {
        self.controller(&self.programs.kube_scheduler)
    }

    fn controller(&self, program: &Path) -> Command {
        let mut command = self.sandbox.command(program);
        command.args(["--kubeconfig=admin.kubeconfig", "--secure-port=0", "--leader-elect=false"]);
        command
    }
}
