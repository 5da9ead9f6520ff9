//! One node's container runtime, for the agent's pod alone.
//!
//! It starts the agent with the pod's command and token, restarts one that has ended, and signals it when
//! the pod is deleted or the node shuts down. It hears of such changes only while the kubelet is connected.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Duration, sleep};

use super::{Gate, network};
use crate::chart::{self, AGENT};
use crate::objects::PodExt;
use crate::sandbox::Process;
use crate::stand_ins::{Health, Watchdog};
use crate::{Cluster, Lab, Machine, Port, Usage, View, operator};

pub struct Runtime {
    pub gate: Gate,
    machine: Machine,
    device: Watchdog,
    cluster: Cluster,
    view: View,
    command: Box<dyn Fn(&Path) -> Command + Send + Sync>,
    folder: PathBuf,
    address: SocketAddr,
    _port: Port,
    /// What the kubeconfig of each pod is made from.
    kubeconfig: String,
    api_is_cut: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The image's entrypoint. A pod's `command` names a file in the same folder.
    binary: PathBuf,
    /// The pod as the kubelet last saw it.
    pod: Option<Arc<Pod>>,
    container: Option<Container>,
    /// The boot in which a container last started.
    last_boot: String,
    holds_starts: bool,
    drops_udp: bool,
}

struct Container {
    process: Process,
    boot_id: String,
    was_signalled: bool,
    is_deaf: bool,
}

const TOKEN: &str = "TOKEN";

impl Runtime {
    pub(super) async fn start(
        lab: &Lab,
        machine: &Machine,
        ip: IpAddr,
        tasks: &mut JoinSet<()>,
    ) -> Result<Arc<Self>> {
        let (plane, port, listener) = (&lab.control_plane, Port::reserve()?, network::listen().await?);
        let server = format!("https://{}", listener.local_addr()?);
        let device = lab.watchdog(machine.name())?.clone();
        let runtime = Arc::new(Self {
            gate: Gate(device.socket().with_file_name("")),
            machine: machine.clone(),
            device,
            cluster: lab.cluster.clone(),
            view: lab.view.clone(),
            command: Box::new(plane.sandbox.commands()),
            folder: plane.sandbox.folder().to_owned(),
            address: SocketAddr::new(ip, port.address().port()),
            _port: port,
            kubeconfig: fs::read_to_string(plane.write_kubeconfig("agent", &server, TOKEN)?)?,
            api_is_cut: watch::Sender::new(false),
            state: Mutex::new(State { binary: operator::binary().await?.to_owned(), ..State::default() }),
        });
        tasks.spawn(network::relay(listener, plane.address(), runtime.api_is_cut.subscribe()));
        // The kubelet has the TCP port with the number of the agent's UDP port.
        let kubelet = network::serve_as_kubelet(TcpListener::bind(runtime.address).await?, machine.clone());
        tasks.spawn(async {
            kubelet.await.unwrap_or_else(|error| eprintln!("a kubelet's port has failed: {error:#}"))
        });
        let status =
            json!({"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": runtime.address.port()}}}});
        let nodes = kube::Api::<Node>::all(lab.cluster.client());
        nodes.patch_status(machine.name(), &PatchParams::default(), &Patch::Merge(status)).await?;
        tasks.spawn(runtime.clone().run());
        Ok(runtime)
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.state().container.as_ref().context("the agent is not running")?.process.id())
    }

    /// That of its latest process.
    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap_or_default()
    }

    pub fn pod(&self) -> Option<Arc<Pod>> {
        self.view.pods_on(self.machine.name()).into_iter().find(|pod| pod.name_any().starts_with(AGENT))
    }

    pub async fn delete_pod(&self) -> Result<()> {
        let pod = self.pod().context("the agent has no pod")?;
        let pods = kube::Api::<Pod>::namespaced(self.cluster.client(), &pod.namespace().unwrap_or_default());
        Ok(pods.delete(&pod.name_any(), &Default::default()).await.map(drop)?)
    }

    /// Later containers run this binary.
    pub fn set_binary(&self, binary: &Path) {
        self.state().binary = binary.to_owned();
    }

    /// No container starts meanwhile, as during a slow pull.
    pub fn hold_starts(&self, holds: bool) {
        self.state().holds_starts = holds;
    }

    /// The flags with which `remove-gate` runs on this node.
    pub fn places(&self) -> String {
        format!("--device {} --state-dir {}", self.device.socket().display(), self.file("state").display())
    }

    pub fn kill(&self) {
        self.state().container = None;
    }

    pub fn drop_udp(&self, drops: bool) -> Result<()> {
        self.state().drops_udp = drops;
        self.tend_container(&mut self.state())
    }

    pub fn cut_api(&self, is_cut: bool) {
        self.api_is_cut.send_replace(is_cut);
    }

    /// Cuts the agent off from everything, and the kubelet too.
    pub fn isolate(&self, is_isolated: bool) -> Result<()> {
        if is_isolated {
            self.machine.disconnect()
        } else {
            self.machine.reconnect()
        }
        self.cut_api(is_isolated);
        self.drop_udp(is_isolated)
    }

    /// Stops the agent, its device and the kubelet, as a hypervisor would. The agent's clock goes on.
    pub fn freeze(&self) -> Result<()> {
        self.signal(Signal::STOP)?;
        self.machine.disconnect();
        self.device.freeze(true);
        Ok(())
    }

    /// Leaves the kubelet to the caller.
    pub fn thaw(&self) -> Result<()> {
        self.device.freeze(false);
        self.signal(Signal::CONT)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        self.state().container.as_mut().context("the agent is not running")?.process.signal(signal)
    }

    async fn run(self: Arc<Self>) {
        let mut switches = self.machine.subscribe();
        loop {
            let tended = self.tend_container(&mut self.state());
            if let Err(error) = tended.and(self.follow_pod().await).and_then(|()| self.start_container()) {
                eprintln!("runtime of {}: {error:#}", self.machine.name());
            }
            tokio::select! {
                _ = switches.changed() => {}
                () = sleep(Duration::from_millis(100)) => {}
            }
        }
    }

    async fn follow_pod(&self) -> Result<()> {
        if !self.machine.is_reachable() {
            return Ok(());
        }
        let pod = self.pod();
        let known = self.state().pod.as_ref().and_then(|known| known.uid());
        if known != pod.as_ref().and_then(|pod| pod.uid()) {
            self.kill();
            self.state().pod = None;
            let Some(pod) = pod.as_ref().filter(|pod| !pod.is_terminating()) else { return Ok(()) };
            let (namespace, bound_to) = (
                pod.namespace().unwrap_or_default(),
                json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_any()}),
            );
            let token = chart::token_of(&self.cluster, &namespace, AGENT, Some(bound_to)).await?;
            fs::write(self.file("kubeconfig"), self.kubeconfig.replace(TOKEN, &token))?;
        }
        self.state().pod = pod;
        Ok(())
    }

    fn tend_container(&self, state: &mut State) -> Result<()> {
        self.gate.reboot_if_asked(&self.machine);
        let is_stopping = self.is_stopping(state);
        state.container.take_if(|it| {
            !self.machine.is_powered()
                || it.boot_id != self.machine.boot_id()
                || it.process.ensure_running().is_err()
        });
        let Some(container) = &mut state.container else {
            if !self.machine.is_powered() || state.last_boot != self.machine.boot_id() {
                self.gate.end();
            }
            self.machine.running_pod.send_replace(None);
            return Ok(());
        };
        if container.is_deaf != state.drops_udp
            && network::deafen(container.process.id(), self.address, state.drops_udp)?
        {
            container.is_deaf = state.drops_udp;
        }
        if is_stopping && !std::mem::replace(&mut container.was_signalled, true) {
            container.process.signal(Signal::TERM)?;
        }
        Ok(())
    }

    fn is_stopping(&self, state: &State) -> bool {
        self.machine.subscribe().borrow().health == Health::ShuttingDown
            || state.pod.as_ref().is_none_or(|pod| pod.is_terminating())
    }

    fn start_container(&self) -> Result<()> {
        let (mut state, node, boot_id) = (self.state(), self.machine.name(), self.machine.boot_id());
        let may_start = self.machine.is_powered() && !state.holds_starts && !self.is_stopping(&state);
        let Some(pod) = state.pod.clone().filter(|_| may_start && state.container.is_none()) else {
            return Ok(());
        };
        let spec = &pod.spec.as_ref().context("the pod has no spec")?.containers[0];
        let program = spec.command.iter().flatten().next().and_then(|path| Path::new(path).file_name());
        let mut command =
            (self.command)(&program.map_or(state.binary.clone(), |it| state.binary.with_file_name(it)));
        // The stand-in device comes with the stand-in gate, so no agent is left to try this machine's kernel.
        command.arg(format!("--device={}", self.device.socket().display()));
        for argument in spec.args.iter().flatten().filter(|it| !it.starts_with("--device")) {
            command.arg(match argument.split_once('=') {
                Some(("--address", _)) => format!("--address={}", self.address.ip()),
                Some(("--port", _)) => format!("--port={}", self.address.port()),
                _ => argument.replace("$(NODE_NAME)", node).replace("$(POD_NAME)", &pod.name_any()),
            });
        }
        if spec.volume_mounts.iter().flatten().any(|mount| mount.mount_path == "/run/node-recovery") {
            fs::create_dir_all(self.file("state"))?;
            command.arg("--state-dir").arg(self.file("state"));
        }
        if std::mem::replace(&mut state.last_boot, boot_id.clone()) != boot_id {
            self.gate.end();
        }
        self.device.show_boot_id(&boot_id)?;
        let process =
            Process::spawn(node, command.env("KUBECONFIG", self.file("kubeconfig")), self.file("log"))?;
        state.container = Some(Container { process, boot_id, was_signalled: false, is_deaf: false });
        self.machine.running_pod.send_replace(pod.uid());
        Ok(())
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("agent-{}.{extension}", self.machine.name()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
