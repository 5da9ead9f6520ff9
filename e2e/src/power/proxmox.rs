//! PyPI's `fakepve` as the hypervisor of every machine, with TLS from a private CA and an API token.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::task::spawn_blocking;

use super::{Devices, Identity, PASSWORD, client_trusting, secret};
use crate::programs::pip::FAKEPVE;
use crate::real::script;
use crate::sandbox::Process;
use crate::{Lab, Port};

const SECRET: &str = "proxmox";

pub struct Proxmox {
    /// The switches that it operates.
    pub devices: Devices,
    host: String,
    ca: String,
    _process: Process,
    api: Port,
    control: Port,
    /// Nothing listens here, as on a host that is down.
    dead: Port,
}

impl Proxmox {
    /// Starts it on loopback and creates its Secret. Its certificate is for `host`.
    pub async fn start(lab: &Lab, host: &str) -> Result<Self> {
        let (sandbox, devices) = (&lab.control_plane.sandbox, Devices::start(lab).await?);
        let (api, control, dead) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);
        let (identity, token) = (Identity::issue(host)?, format!("fence@pve!operator={PASSWORD}"));
        let machines = lab.machines().iter().map(|it| (it.name().to_owned(), json!(it.system_uuid())));
        let settings = json!({
            "port": api.address().port(),
            "control_port": control.address().port(),
            "certificate": sandbox.write("proxmox.crt", identity.certificate.pem())?,
            "key": sandbox.write("proxmox.key", identity.key.serialize_pem())?,
            "token": token,
            "switch": devices.http()["http"]["url"],
            "machines": Map::from_iter(machines),
        });
        let mut command = sandbox.command(&spawn_blocking(|| FAKEPVE.python()).await??);
        command.arg(script("fake_proxmox.py")).arg(sandbox.write("proxmox.json", settings.to_string())?);
        let mut process = sandbox.spawn("proxmox", &mut command)?;
        process.until_listening().await?;
        lab.cluster.apply(secret(SECRET, json!({"token": token, "ca.crt": identity.ca}))).await?;
        Ok(Self { devices, host: host.to_owned(), ca: identity.ca, _process: process, api, control, dead })
    }

    pub fn address(&self) -> SocketAddr {
        self.api.address()
    }

    /// Returns a fence method to put in a policy. Its first address is that of a host that is down.
    pub fn method(&self) -> Value {
        let urls = [&self.dead, &self.api].map(|it| format!("https://{}:{}", self.host, it.address().port()));
        json!({"proxmox": {"urls": urls, "secretName": SECRET}})
    }

    /// Sets attributes of the node's VM, as `e2e/real/fake_proxmox.py` describes.
    pub async fn change(&self, node: &str, attributes: Value) -> Result<()> {
        let request = client_trusting(&self.ca)?.patch(format!("http://{}/{node}", self.control.address()));
        request.body(attributes.to_string()).send().await?.error_for_status()?;
        Ok(())
    }
}
