//! A QEMU guest with a real kernel, an emulated network card and an emulated i6300esb watchdog.
//!
//! It stands for one of a lab's stand-in nodes: it has that machine's boot ID, and runs its agent.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::family::Family;
use super::network::{self, HUB, ip};
use super::{enclosure, products, script};
use crate::chart::NAMESPACE;
use crate::programs::debian;
use crate::reports::text;
use crate::sandbox::{Process, random_hex};
use crate::wait::{until, wait_for};
use crate::{Lab, Machine};

pub(super) const NBD_SERVER: &str = "nbd-server";

pub struct Guest {
    machine: Machine,
    qemu: Process,
}

/// Debian 12's kernels for amd64.
#[derive(Clone, Copy)]
pub enum Kernel {
    /// Its default, which has no tcx.
    Linux6_1,
    Linux6_12,
}

impl Kernel {
    /// This needs the network the first time.
    pub(super) fn fetch(self) -> Result<PathBuf> {
        debian::unpack_dependency(match self {
            Self::Linux6_1 => "linux-image-amd64",
            Self::Linux6_12 => "linux-image-6.12-amd64",
        })
    }
}

impl Guest {
    /// The far end of the guest's cable.
    pub const CABLE: &str = "guest";

    /// Makes the bridge, with a port for the guest, and offers the API server on it while the tasks run.
    pub async fn lay_network(lab: &Lab) -> Result<JoinSet<()>> {
        enclosure::name()?;
        network::create_bridge(Family::Ipv4).await?;
        ip(&format!("tuntap add {0} mode tap; link set {0} up master hub", Self::CABLE)).await?;
        let mut tasks = JoinSet::new();
        let server = lab.control_plane.address();
        network::expose((HUB, network::API_PORT), server, async |plain| Ok(plain), &mut tasks).await?;
        Ok(tasks)
    }

    pub async fn boot(lab: &Lab, node: &str, kernel: Kernel) -> Result<Self> {
        let (machine, sandbox) = (lab.machine(node)?.clone(), &lab.control_plane.sandbox);
        let files = sandbox.folder().join("guest");
        fs::create_dir_all(&files)?;
        let kubeconfig = fs::read(lab.agent_kubeconfig(node, &format!("https://{HUB}")).await?)?;
        let mut kubeconfig: Value = serde_json::from_slice(&kubeconfig)?;
        let authority = &mut kubeconfig["clusters"][0]["cluster"]["certificate-authority"];
        fs::copy(text(authority), files.join("ca.crt"))?;
        *authority = json!("ca.crt");
        fs::write(files.join("kubeconfig"), kubeconfig.to_string())?;
        fs::write(files.join("boot_id"), machine.boot_id())?;
        fs::copy(script("cni_program.py"), files.join("cni_program.py"))?;

        let mut command = sandbox.command(&script("guest.sh"));
        command.envs(env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::piped());
        command.args([kernel.fetch()?, products::shipped_binary()?, files]).arg(Self::CABLE);
        let guest = Self { machine, qemu: sandbox.spawn("guest", &mut command)? };
        until("the guest has booted", || guest.qemu.log().contains("The guest has booted.")).await?;
        Ok(guest)
    }

    /// Runs a shell command to its end, and fails if that does.
    pub async fn run(&mut self, command: &str) -> Result<()> {
        let mark = random_hex(4);
        writeln!(self.qemu.input().context("the guest has no console")?, "{command}; echo {mark}-$?.")?;
        // The console echoes the command, with `$?` as it was typed.
        let status = |log: String| {
            log.split(&format!("{mark}-")).find_map(|it| it.split_once('.')?.0.parse::<u8>().ok())
        };
        let status = wait_for(&format!("{command:?} ends"), || status(self.qemu.log())).await?;
        ensure!(status == 0, "{command:?} failed in the guest");
        Ok(())
    }

    /// Lets the kernel load modules by itself, and makes [`Self::run_with_tools`] work.
    pub async fn mount_tools(&mut self) -> Result<()> {
        let modules = "/lib/modules/$(uname -r)";
        self.run(&format!("mkdir -p {modules} && mount --bind /lab {modules} && depmod")).await?;
        self.run("echo /usr/bin/modprobe >/proc/sys/kernel/modprobe && modprobe -a 9pnet_virtio 9p").await?;
        self.run("mkdir -p /tools/usr && ln -s usr/bin usr/lib usr/lib64 /tools").await?;
        self.run("mount -t 9p -o trans=virtio,cache=loose,ro usr /tools/usr").await?;
        self.run("mkdir /tools/lab && mount --bind /lab /tools/lab").await
    }

    /// Runs lines of bash with this machine's programs, such as `tc` and `nft`. They must have no `'`.
    pub async fn run_with_tools(&mut self, lines: &str) -> Result<()> {
        let commands = Vec::from_iter(lines.lines().map(str::trim)).join("; ");
        self.run(&format!("PATH=/usr/sbin:/usr/bin chroot /tools /usr/bin/bash -ec '{commands}'")).await
    }

    /// Gives the API server an address of its own, while the tasks run. The guest gets there by NAT, as under
    /// kube-proxy.
    pub async fn put_api_server_behind_nat(&mut self, lab: &Lab) -> Result<JoinSet<()>> {
        let endpoint = SocketAddr::from(([10, 96, 0, 7], 8443));
        let (address, port, mut tasks) = (endpoint.ip(), endpoint.port(), JoinSet::new());
        ip(&format!("address add {address}/24 dev hub")).await?;
        network::expose(endpoint, lab.control_plane.address(), async |plain| Ok(plain), &mut tasks).await?;
        lab.cluster
            .apply(json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
                "metadata": {"name": "kubernetes", "namespace": "default"},
                "endpoints": [{"addresses": [address]}], "ports": [{"name": "https", "port": port}],
            }))
            .await?;
        self.run_with_tools(&format!(
            r#"nft add table proxy
               nft "add chain proxy out {{ type nat hook output priority -100; }}"
               nft "add chain proxy post {{ type nat hook postrouting priority 100; }}"
               nft add rule proxy out ip daddr {HUB} tcp dport 443 dnat to {endpoint}
               nft add rule proxy post ip daddr {address} masquerade fully-random"#
        ))
        .await?;
        Ok(tasks)
    }

    /// The shell's variable `agent` has its process ID.
    pub async fn start_agent(&mut self) -> Result<()> {
        let flags = format!("--node {} --namespace {NAMESPACE} --address 10.96.0.9", self.machine.name());
        self.run(&format!("node-recovery-agent --kubeconfig kubeconfig {flags} & agent=$!")).await
    }

    pub async fn stop_agent(&mut self) -> Result<()> {
        self.run("kill $agent && wait $agent").await
    }

    /// Cuts off the guest, and with it the machine's kubelet.
    pub async fn disconnect(&self) -> Result<()> {
        self.machine.disconnect();
        ip(&format!("link set {} nomaster", Self::CABLE)).await
    }

    /// Leaves the machine's kubelet cut off.
    pub async fn reconnect(&self) -> Result<()> {
        ip(&format!("link set {} master hub", Self::CABLE)).await
    }

    /// Serves this file over NBD on the bridge, until the process is dropped.
    pub fn serve_disk(lab: &Lab, file: &Path) -> Result<Process> {
        let sandbox = &lab.control_plane.sandbox;
        let configuration =
            format!("[generic]\nlistenaddr = {HUB}\n[disk]\nexportname = {}\n", file.display());
        let mut command = sandbox.command(&debian::find(NBD_SERVER)?);
        sandbox.spawn(
            "nbd",
            command.args(["--dont-fork", "--config-file"]).arg(sandbox.write("nbd.conf", configuration)?),
        )
    }

    pub fn has_reset(&mut self) -> bool {
        self.qemu.ensure_running().is_err()
    }
}
