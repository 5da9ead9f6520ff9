//! HTTP clients, and what to say when one of them cannot connect.

use std::io;
use std::sync::OnceLock;

use reqwest::{Certificate, Client, ClientBuilder, Url};
use rustls::{AlertDescription, CertificateError};

use super::FenceError;
use super::secret::Secret;
use crate::client::causes;

pub const CA: &str = "ca.crt";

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

    pub fn trusting_anyone(&self) -> Result<Client, FenceError> {
        let builder = (self.builder)().tls_certs_only([]).tls_danger_accept_invalid_certs(true);
        builder.build().map_err(|_| FenceError::NoRoots)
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

/// Maps the error to fixed text, as the libraries' messages quote the certificate and the current time.
pub fn explain_failure(error: &reqwest::Error) -> FenceError {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use io::ErrorKind::*;
    match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => return FenceError::Certificate(describe(flaw)),
        Some(
            rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
            | rustls::Error::PeerIncompatible(_),
        ) => return FenceError::NoCommonCipher,
        Some(_) => {
            return FenceError::Unreachable("the TLS handshake failed. Check that this port serves HTTPS");
        }
        None => {}
    }
    let kind = causes(error).filter_map(|cause| cause.downcast_ref()).map(io::Error::kind).last();
    FenceError::Unreachable(match kind {
        _ if error.is_dns() => "its name does not resolve. Check the name and DNS, or use its IP address",
        _ if error.is_connect() && error.is_timeout() => {
            "it accepts no connection. Check that it has power, and that no firewall or NetworkPolicy is in the way"
        }
        Some(ConnectionRefused) => "the connection was refused. Check the port, and that its API is enabled",
        Some(HostUnreachable | NetworkUnreachable) => {
            "there is no route to it. Check that it has power, and that the operator's pod can reach its network"
        }
        // Some servers hang up where they should send an alert.
        Some(UnexpectedEof | ConnectionReset) if error.is_connect() => return FenceError::NoCommonCipher,
        _ => "the connection broke, or did not carry HTTP. Check the address's scheme and port",
    })
}

fn describe(flaw: &CertificateError) -> &'static str {
    use CertificateError::*;
    match flaw {
        UnknownIssuer | BadSignature => "is not signed by a trusted CA: put its CA in the Secret as ca.crt",
        NotValidForName | NotValidForNameContext { .. } => {
            "is for another name than the one in the address: use that name, or issue a new certificate"
        }
        Expired | ExpiredContext { .. } => "has expired: renew it",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet: check the clock of whatever issued it",
        _ => {
            "is not a valid server certificate: issue one with a subject alternative name that is not a CA itself"
        }
    }
}
