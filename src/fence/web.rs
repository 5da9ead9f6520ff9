//! JSON over HTTP, with a server that may be slow, broken or not the one that was meant.

use std::{io, sync::OnceLock, time::Duration};

use reqwest::{
    Certificate, Client, ClientBuilder, RequestBuilder, Response, Url,
    header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE},
    redirect,
};
use rustls::CertificateError;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{FenceError, lockout::Lockouts, secret::Secret};
use crate::{
    api::fill_in,
    cluster::{NamespacedClient, causes},
    model::{FenceCall, digest},
};

/// The time limit for all the requests of one session together.
pub const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 256 << 10;
const JSON: &str = "application/json";
pub const CA: &str = "ca.crt";

/// The state that calls share. It keeps no connections, and nothing for a node whose login works.
pub struct Web {
    client: NamespacedClient,
    deadline: Duration,
    lockouts: Lockouts,
    clients: HttpClients,
}

/// Not `Debug`, so that it cannot reach a log.
pub enum Login {
    Anonymous,
    Basic { username: String, password: String },
    Bearer(String),
}

pub enum Trust<'a> {
    /// The Secret's CA if it has one, or else the system's roots.
    Verified(&'a Secret),
    Anyone,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Switch,
}

/// The requests of one call to one device.
pub struct Session<'a> {
    web: &'a Web,
    client: Client,
    address: Url,
    login: Login,
    ends: Instant,
}

impl Web {
    pub fn new(client: NamespacedClient, deadline: Duration) -> Self {
        Self { client, deadline, lockouts: Lockouts::default(), clients: HttpClients::new(strict_client) }
    }

    pub async fn secret(&self, name: &str, call: &FenceCall) -> Result<Secret, FenceError> {
        Secret::read(&self.client, fill_in(name, &call.node)).await
    }

    pub fn session(&self, call: &FenceCall, login: Login, trust: Trust) -> Result<Session<'_>, FenceError> {
        let address = call.method.url(&call.node).and_then(|address| Url::parse(&address).ok());
        let address = address.ok_or(FenceError::BadAddress)?;
        let client = self.client(&address, trust)?;
        Ok(Session { web: self, client, address, login, ends: Instant::now() + self.deadline })
    }

    fn client(&self, address: &Url, trust: Trust) -> Result<Client, FenceError> {
        match trust {
            Trust::Verified(secret) => self.clients.trusting(address, secret),
            Trust::Anyone => {
                let builder = strict_client().tls_certs_only([]).tls_danger_accept_invalid_certs(true);
                builder.build().map_err(|_| FenceError::NoRoots)
            }
        }
    }
}

/// Makes clients that differ only in whom they trust.
pub struct HttpClients {
    builder: fn() -> ClientBuilder,
    /// Loading the system's roots is the one costly part of making a client.
    with_system_roots: OnceLock<Client>,
}

impl HttpClients {
    pub fn new(builder: fn() -> ClientBuilder) -> Self {
        // An error only means that the process already has a provider.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange; aws-lc is a heavy build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Self { builder, with_system_roots: OnceLock::new() }
    }

    /// A client that trusts the Secret's CA if it has one, or else the system's roots.
    pub fn trusting(&self, address: &Url, secret: &Secret) -> Result<Client, FenceError> {
        let with_only = |roots| (self.builder)().tls_certs_only(roots).build().ok();
        if address.scheme() == "http" {
            return with_only(Vec::new()).ok_or(FenceError::NoRoots);
        }
        if let Some(pem) = secret.bytes(CA) {
            let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            return roots
                .and_then(with_only)
                .ok_or_else(|| secret.unusable("has a ca.crt that is not PEM certificates"));
        }
        if let Some(client) = self.with_system_roots.get() {
            return Ok(client.clone());
        }
        let client = (self.builder)().build().map_err(|_| FenceError::NoRoots)?;
        Ok(self.with_system_roots.get_or_init(|| client).clone())
    }
}

/// A client with no redirects, proxies or retries, so that credentials go only to the policy's address
/// and a power-off is sent only once.
fn strict_client() -> ClientBuilder {
    Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .retry(reqwest::retry::never())
        .pool_max_idle_per_host(0)
        // Some BMCs accept header names only in title case.
        .http1_title_case_headers()
        .user_agent(concat!("node-recovery/", env!("CARGO_PKG_VERSION")))
}

impl Session<'_> {
    pub fn address(&self) -> &Url {
        &self.address
    }

    /// Resolves a link from a reply, unless it leads to another server or another account.
    pub fn follow(&self, link: &str) -> Result<Url, FenceError> {
        let is_ours =
            |url: &Url| url.origin() == self.address.origin() && url.authority() == self.address.authority();
        self.address.join(link).ok().filter(is_ours).ok_or(FenceError::ForeignLink)
    }

    pub async fn get(&self, url: &Url) -> Result<Value, FenceError> {
        // A stale Off from a cache would be false proof.
        let mut response =
            self.send(self.client.get(url.clone()).header(CACHE_CONTROL, "no-cache"), Access::Read).await?;
        let mut body = Vec::new();
        while let Some(chunk) = self.in_time(response.chunk()).await? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                return Err(FenceError::TooLarge(LARGEST_REPLY));
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body).map_err(|_| FenceError::NotJson)
    }

    pub async fn post(&self, url: &Url, body: Value) -> Result<(), FenceError> {
        let request = self.client.post(url.clone()).header(CONTENT_TYPE, JSON).body(body.to_string());
        self.send(request, Access::Switch).await.map(drop)
    }

    async fn send(&self, request: RequestBuilder, access: Access) -> Result<Response, FenceError> {
        let (request, credentials) = match &self.login {
            Login::Anonymous => (request, ["", ""]),
            Login::Basic { username, password } => {
                (request.basic_auth(username, Some(password)), [username.as_str(), password])
            }
            Login::Bearer(token) => (request.bearer_auth(token), ["", token.as_str()]),
        };
        let login = digest(format!("{} {credentials:?}", self.address), 16);
        if let Some(status) = self.web.lockouts.refusal(&login, Instant::now().into_std()) {
            return Err(FenceError::LoginRefused(status));
        }
        let response = self.in_time(request.header(ACCEPT, JSON).send()).await?;
        match response.status().as_u16() {
            200..=299 => Ok(response),
            status @ 300..=399 => Err(FenceError::Redirected(status)),
            // This is not a refused login. Probes must go on, as a person may switch the machine off instead.
            403 if access == Access::Switch => Err(FenceError::MayNotSwitch),
            status @ (401 | 403) => {
                self.web.lockouts.note(&login, status, Instant::now().into_std());
                Err(FenceError::LoginRefused(status))
            }
            status => Err(FenceError::Status(status)),
        }
    }

    async fn in_time<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, FenceError> {
        let outcome =
            timeout_at(self.ends, step).await.map_err(|_| FenceError::TimedOut(self.web.deadline))?;
        outcome.map_err(|error| explain_failure(&error))
    }
}

/// Maps the error to fixed text, as the libraries' messages quote the certificate and the current time.
pub fn explain_failure(error: &reqwest::Error) -> FenceError {
    match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => return FenceError::Certificate(describe(flaw)),
        Some(_) => return FenceError::Unreachable("the TLS handshake failed"),
        None => {}
    }
    let kind = causes(error).filter_map(|cause| cause.downcast_ref()).map(io::Error::kind).last();
    FenceError::Unreachable(match kind {
        _ if error.is_dns() => "its name does not resolve",
        Some(io::ErrorKind::ConnectionRefused) => "the connection was refused",
        Some(io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable) => "there is no route to it",
        _ => "the connection broke, or did not carry HTTP",
    })
}

fn describe(flaw: &CertificateError) -> &'static str {
    use CertificateError::*;
    match flaw {
        UnknownIssuer | BadSignature => "is not signed by a trusted CA: put its CA in the Secret as ca.crt",
        NotValidForName | NotValidForNameContext { .. } => "is for another name than the one in the address",
        Expired | ExpiredContext { .. } => "has expired",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet",
        _ => "is not a valid server certificate",
    }
}
