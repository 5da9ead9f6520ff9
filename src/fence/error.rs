//! Why a fence call failed.

use std::time::Duration;

use super::lockout::PAUSE;
use crate::{api::GoDuration, cluster::ApiError, model::SystemUuid};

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
    #[error("cannot {verb} the {kind} {name}: {cause}")]
    Api { verb: &'static str, kind: &'static str, name: String, cause: ApiError },
    #[error("this method does not support that operation")]
    Unsupported,

    #[error("the address is not a valid URL")]
    BadAddress,
    #[error("the system has no root certificates: put ca.crt in the Secret")]
    NoRoots,
    #[error("the server's certificate {0}")]
    Certificate(&'static str),
    #[error("cannot reach the server: {0}")]
    Unreachable(&'static str),
    #[error("no answer in {}", GoDuration(*.0))]
    TimedOut(Duration),
    #[error(
        "the login was refused ({0}); the same credentials are tried only every {pause}, so as not to lock the account",
        pause = GoDuration(PAUSE)
    )]
    LoginRefused(u16),
    #[error("the account is not allowed to switch the power (403)")]
    MayNotSwitch,
    #[error("the server answered with a redirect ({0}), which is never followed")]
    Redirected(u16),
    #[error("the server answered {0}")]
    Status(u16),
    #[error("the reply is larger than {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("the reply is not JSON")]
    NotJson,
    #[error("the reply has no {0}")]
    Lacks(&'static str),

    #[error(
        "the Node's systemUUID is missing or is a placeholder that many machines have, so the BMC cannot be shown to be this node's"
    )]
    NodeUnidentified,
    #[error("the BMC is another machine's: its UUID is {bmc}, and the Node's systemUUID is {node}")]
    WrongMachine { bmc: SystemUuid, node: SystemUuid },
    #[error("the BMC's reset action points to another server")]
    ForeignLink,
    #[error("the BMC does not allow the reset type {0}")]
    ResetNotAllowed(&'static str),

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
