//! The machines' power switches, as BMCs and a hypervisor that a pod can reach.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::network::{HUB, expose};
use super::{PYTHON, RealLab, script};
use crate::power::{Devices, Identity, PASSWORD, Proxmox, USERNAME};
use crate::sandbox::Process;

const HTTPS_PORT: u16 = 8443;
const SECRET: &str = "bmc";

/// Redfish for every machine, over HTTPS with a certificate from a private CA.
pub struct RedfishBmc {
    pub devices: Devices,
    _relay: JoinSet<()>,
}

impl RedfishBmc {
    /// Starts the BMC and creates its Secret.
    pub async fn start(lab: &RealLab) -> Result<Self> {
        let devices = Devices::start(lab).await?;
        let url: http::Uri = devices.bmc_url("any").parse()?;
        let server = url.authority().context("the devices have no address")?.as_str().parse()?;
        let identity = Identity::issue(&HUB.to_string())?;
        let tls = acceptor(&identity)?;
        let mut relay = JoinSet::new();
        expose((HUB, HTTPS_PORT), server, move |plain| tls.accept(plain), &mut relay).await?;
        lab.cluster.apply(identity.login(SECRET)).await?;
        Ok(Self { devices, _relay: relay })
    }

    /// Returns a fence method to put in a policy.
    pub fn method(&self) -> Value {
        json!({"redfish": {"url": format!("https://{HUB}:{HTTPS_PORT}/redfish/{{node}}"), "secretName": SECRET}})
    }
}

/// The simulated Proxmox VE, on the same port of [`HUB`] as it has on loopback.
pub struct ProxmoxHost {
    pub proxmox: Proxmox,
    _relay: JoinSet<()>,
}

impl ProxmoxHost {
    pub async fn start(lab: &RealLab) -> Result<Self> {
        let (proxmox, mut relay) = (Proxmox::start(lab, &HUB.to_string()).await?, JoinSet::new());
        expose((HUB, proxmox.address().port()), proxmox.address(), async |plain| Ok(plain), &mut relay)
            .await?;
        Ok(Self { proxmox, _relay: relay })
    }
}

/// IPMI for one machine, on the standard port of [`HUB`].
pub struct IpmiBmc {
    pub devices: Devices,
    _process: Process,
}

impl IpmiBmc {
    pub async fn start(lab: &RealLab, node: &str) -> Result<Self> {
        let devices = Devices::start(lab).await?;
        let switch = crate::reports::text(&devices.http()["http"]["url"]).replace("{node}", node);
        let sandbox = &lab.control_plane.sandbox;
        let mut command = sandbox.command(Path::new(PYTHON));
        command.arg(script("ipmi_bmc.py")).args([&HUB.to_string(), USERNAME, PASSWORD, &switch]);
        let mut process = sandbox.spawn("ipmi", &mut command)?;
        process.until_listening().await?;
        Ok(Self { devices, _process: process })
    }
}

fn acceptor(Identity { key, certificate, .. }: &Identity) -> Result<TlsAcceptor> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; aws-lc is a heavy build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    Ok(Arc::new(config).into())
}
