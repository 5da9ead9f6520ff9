//! Why a fence call failed.

mod proxmox;
mod redfish;

use std::time::Duration;

pub use self::proxmox::{Lock, ProxmoxError};
pub use self::redfish::RedfishError;
use crate::api::GoDuration;
use crate::client::ApiError;

/// The message is copied into statuses and records. So it must be the same each time that a failure
/// repeats, and must contain no credential and no text from a device, which could echo one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FenceError {
    #[error("the {kind} {name} does not exist in the operator's namespace")]
    Missing { kind: &'static str, name: String },
    #[error("the {kind} {name} {flaw}")]
    Unusable { kind: &'static str, name: String, flaw: &'static str },
    #[error("the Secret {secret} has no key {key}")]
    MissingKey { secret: String, key: &'static str },
    #[error("a path has {{{0}}}, but the method has no secretName")]
    NoSecretFor(&'static str),
    #[error("cannot {verb} the {kind} {name}: {cause}")]
    Api { verb: &'static str, kind: &'static str, name: String, cause: ApiError },
    #[error("this method does not support that operation")]
    Unsupported,

    #[error("the address is not a valid URL. Check its host and port")]
    BadAddress,
    #[error("the system has no root certificates: put ca.crt in the Secret")]
    NoRoots,
    #[error("the server's certificate {0}")]
    Certificate(&'static str),
    #[error("cannot reach the server: {0}")]
    Unreachable(&'static str),
    #[error(
        "the TLS handshake failed, most likely because the server offers only RSA key exchange or a version before TLS 1.2. Enable TLS 1.2 with ECDHE on it, or update its firmware"
    )]
    NoCommonCipher,
    #[error("no answer in {}", GoDuration(*.0))]
    TimedOut(Duration),
    #[error("no answer in {}. If the device is just slow, raise the method's timeout", GoDuration(*.0))]
    RequestTimedOut(Duration),
    #[error(
        "the login was refused ({0}). Check the credentials in the Secret, and the account's rights. Until \
         the credentials change, retries are spaced out to avoid locking the account"
    )]
    LoginRefused(u16),
    #[error(
        "the device asks for Digest authentication. Set authentication: Digest under http, or enable Basic authentication on the device"
    )]
    WantsDigest,
    #[error(
        "the device does not offer Digest authentication with SHA-256. Use Basic if it has that, or the job method"
    )]
    NoUsableDigest,
    #[error("the device calls each Digest nonce stale as soon as it has given it. If this lasts, restart it")]
    NoncesStale,
    #[error("the account is not allowed to switch the power (403). Give it a role that allows this")]
    MayNotSwitch,
    #[error(
        "the server answered with a redirect ({0}) that is not followed. Use the address that it leads to"
    )]
    Redirected(u16),
    #[error("the server answered {0}{hint}", hint = hint_for_status(*.0))]
    Status(u16),
    #[error("the reply is larger than {} KiB. Check that the address is the API's", .0 >> 10)]
    TooLarge(usize),
    #[error("the reply is not JSON. Check that the address is the API's, and not a web page's")]
    NotJson,
    #[error("the reply has no {0}. Check that the address is the right one")]
    Lacks(&'static str),
    #[error("the reply has neither whenOn nor whenOff at read.pointer. Compare them with the device's reply")]
    UnknownPowerState,
    #[error(
        "the Node's systemUUID is missing or is a placeholder that many machines have, so the device cannot be shown to be this node's. Give the machine a UUID of its own"
    )]
    NodeUnidentified,

    #[error(transparent)]
    Redfish(#[from] RedfishError),
    #[error(transparent)]
    Proxmox(#[from] ProxmoxError),

    #[error("the fence Job failed")]
    JobFailed,
    #[error("the fence Job did not end in {0}")]
    JobTimedOut(GoDuration),
    #[error("the fence Job was deleted before it ended")]
    JobDeleted,

    #[error("the agents are not installed, or are still starting. Set the chart's agent.enabled=true")]
    NoAgents,
}

impl FenceError {
    /// Whether the API server itself failed. Unlike a missing Secret or a refused Job, that does not
    /// show that the fence method is broken.
    pub fn is_api_server_trouble(&self) -> bool {
        matches!(self, Self::Api { cause, .. } if cause.code().is_none_or(|code| code == 429 || code >= 500))
    }

    /// Whether the device did not answer at all, so that its other resources are not worth asking for.
    pub(super) fn is_no_answer(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::RequestTimedOut(_) | Self::Certificate(_) | Self::NoCommonCipher
        )
    }

    pub(super) fn api(verb: &'static str, kind: &'static str, name: &str, cause: ApiError) -> Self {
        Self::Api { verb, kind, name: name.to_owned(), cause }
    }

    /// Unwraps the result of reading an object that has to exist.
    pub(super) fn unless_found<T>(
        answer: Result<Option<T>, ApiError>,
        kind: &'static str,
        name: &str,
    ) -> Result<T, Self> {
        let object = answer.map_err(|cause| Self::api("read", kind, name, cause))?;
        object.ok_or_else(|| Self::Missing { kind, name: name.to_owned() })
    }
}

fn hint_for_status(status: u16) -> &'static str {
    match status {
        404 | 405 => ". Check the path in its address",
        429 => ". It is limiting requests or logins. If this lasts, check what else calls it",
        503 => ". It may be busy or restarting; if this lasts, restart it",
        _ => ". Its own log may say why",
    }
}
