//! The BMCs, hypervisors and HTTP services that fence methods call. They switch the lab's machines on and off.

mod certificate;
mod devices;
mod emulator;
mod proxmox;

use anyhow::Result;
use axum::Router;
use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) use certificate::Identity;
pub use devices::{Devices, Fault};
pub use emulator::Emulator;
pub use proxmox::Proxmox;

use crate::chart::NAMESPACE;

pub const USERNAME: &str = "admin";
/// The password is also the token of the HTTP service.
pub const PASSWORD: &str = "open-sesame";
/// The username and password, encoded for Basic authentication.
pub const ENCODED_LOGIN: &str = "YWRtaW46b3Blbi1zZXNhbWU=";

/// A Secret in the operator's namespace.
pub fn secret(name: &str, entries: Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries})
}

/// Serves on loopback for as long as `tasks` lives, and returns the URL.
pub(crate) async fn serve(router: Router, tasks: &mut JoinSet<()>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tasks.spawn(async move {
        if let Err(error) = axum::serve(listener, router).await {
            eprintln!("a stand-in server has stopped: {error}");
        }
    });
    Ok(url)
}

fn client_trusting(ca: &str) -> Result<Client> {
    // An error only means that the process already has a provider.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; aws-lc is a heavy build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(ca.as_bytes())?]).build()?)
}
