//! A real kubelet and containerd, wired to a machine's switches.

use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::family::Family;
use super::network::{API_PORT, Cable, shell};
use super::{Registry, script};
use crate::sandbox::last_lines;
use crate::stand_ins::UNLISTED_DRIVER;
use crate::{ControlPlane, Machine, Timings, programs};

/// What a PID namespace's first process ends with when a process in it calls `reboot(2)`.
const SIGHUP: i32 = 1;

pub(super) struct Node {
    machine: Machine,
    cable: Cable,
    lab_folder: PathBuf,
    images: Vec<PathBuf>,
}

impl Node {
    /// Writes what the node has on its disk before its first boot.
    pub fn install(
        plane: &ControlPlane,
        machine: Machine,
        number: u8,
        family: Family,
        timings: Timings,
        images: Vec<PathBuf>,
    ) -> Result<Self> {
        let cable = Cable { node: machine.name().to_owned(), number, family };
        let node = Self { machine, cable, lab_folder: plane.sandbox.folder().to_owned(), images };

        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(plane.admin_kubeconfig())?)?;
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        node.write("ca.crt", fs::read_to_string(crate::reports::text(&cluster["certificate-authority"]))?)?;
        let server = SocketAddr::new(family.hub(), API_PORT);
        *cluster = json!({"server": format!("https://{server}"), "certificate-authority": "ca.crt"});
        let user = &mut kubeconfig["users"][0]["user"];
        user["as"] = json!(format!("system:node:{}", node.machine.name()));
        user["as-groups"] = json!(["system:nodes"]);
        node.write("kubeconfig", kubeconfig)?;

        let pace = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "nodeLeaseDurationSeconds": timings.lease_duration.as_secs(),
            "nodeStatusUpdateFrequency": format!("{:?}", timings.lease_renewal),
        });
        node.write("kubelet.conf.d/timings.conf", pace)?;
        let ipam = json!({
            "type": "host-local",
            "subnet": node.cable.pod_range(),
            "routes": [{"dst": family.everywhere()}],
            "dataDir": "/run/cni",
        });
        let network =
            json!({"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]});
        node.write("cni.d/lab.conflist", network)?;
        let registry = Registry::address();
        node.write(&format!("registries/{registry}/hosts.toml"), format!("[host.\"http://{registry}\"]\n"))?;
        Ok(node)
    }

    pub async fn run(self) {
        if let Err(error) = self.follow_switches().await {
            eprintln!("{} no longer follows its switches: {error:#}", self.machine.name());
        }
    }

    async fn follow_switches(&self) -> Result<()> {
        let mut switches = self.machine.subscribe();
        let mut running: Option<(String, Child)> = None;
        loop {
            let state = switches.borrow_and_update().clone();
            if let Some((_, mut init)) = running.take_if(|(boot, _)| !state.powered || *boot != state.boot_id)
            {
                // Unplug the network first, because a machine that loses power does not close its
                // connections.
                self.cable.connect(false).await?;
                // A node that has rebooted itself has ended already.
                _ = init.kill().await;
                self.cable.remove().await?;
            }
            if state.powered {
                if running.is_none() {
                    self.cable.lay().await?;
                    running = Some((state.boot_id.clone(), self.boot(&state.boot_id)?));
                }
                self.cable.connect(state.connected).await?;
            }
            let ended = OptionFuture::from(running.as_mut().map(|(_, init)| init.wait()));
            let has_rebooted =
                async { ended.await.is_some_and(|it| it.is_ok_and(|it| it.signal() == Some(SIGHUP))) };
            tokio::select! {
                changed = switches.changed() => changed?,
                true = has_rebooted => {
                    self.machine.power_off();
                    if !state.is_slow_to_reboot { self.machine.power_on(); }
                }
            }
        }
    }

    fn boot(&self, boot_id: &str) -> Result<Child> {
        let log = fs::File::create(self.lab_folder.join(format!("{}.log", self.machine.name())))?;
        Ok(Command::new(script("node.sh"))
            .current_dir(&self.lab_folder)
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("NODE", self.machine.name())
            .env("NODE_IP", self.cable.address().to_string())
            .env("BOOT_ID", boot_id)
            .env("SYSTEM_UUID", self.machine.system_uuid())
            .env("KUBELET", programs::find_one("kubelet")?)
            .env("DRIVER", UNLISTED_DRIVER)
            .env("IMAGES", env::join_paths(&self.images)?)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?)
    }

    fn write(&self, name: &str, contents: impl ToString) -> Result<()> {
        let path = self.lab_folder.join(self.machine.name()).join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.lab_folder))?;
        Ok(fs::write(path, contents.to_string())?)
    }
}

/// The enclosure has a PID namespace of its own, so every process here is one that the lab started.
pub(super) async fn signal(process: u32, signal: &str) -> Result<()> {
    shell(&format!("kill -s {signal} {process}")).await.map(drop)
}

/// The process that has this argument, and this entry in its environment.
pub(super) fn find_process(argument: &str, entry: &str) -> Result<u32> {
    let is_it = |process: &Path| {
        let has = |file, text: &str| {
            fs::read(process.join(file))
                .is_ok_and(|it| it.split(|byte| *byte == 0).any(|it| it == text.as_bytes()))
        };
        has("cmdline", argument) && has("environ", entry)
    };
    let process = fs::read_dir("/proc")?.flatten().find(|it| is_it(&it.path()));
    Ok(process
        .with_context(|| format!("no process has {argument} and {entry}"))?
        .file_name()
        .to_string_lossy()
        .parse()?)
}

/// Prints the end of every log under a node's `/var/log`, those of its containers included.
pub(super) fn print_logs(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.is_dir() {
            print_logs(&path);
        } else if let Ok(log) = fs::read_to_string(&path) {
            eprintln!("--- the end of {}\n{}", path.display(), last_lines(&log, 20));
        }
    }
}
