//! A client for a control plane that may be dying: every call has a deadline, and none is retried.

use std::error::Error;
use std::time::Duration;
use std::{io, iter};

use futures::FutureExt;
use http::header::{DATE, RETRY_AFTER};
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use kube::api::{GetParams, PatchParams, PostParams};
use kube::client::RustlsTlsError;
use kube::core::{Request, Status};
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use tower::BoxError;

use super::token;
use super::transport::{self, ThroughProxy};

/// This exceeds the 10 s that the API server waits for a dead webhook before it may ignore it.
const CALL_DEADLINE: Duration = Duration::from_secs(15);
/// The API server ends each watch after this long, so that a healthy one is never quiet for longer.
pub const WATCH_SECONDS: u32 = 20;
const READ_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
pub const FIELD_MANAGER: &str = "node-recovery";

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    /// The API server's own 404 or 409 names the object. An answer that does not, such as a proxy's, is no
    /// evidence about the object.
    #[error("the answer {code} does not name the object, so it may be a proxy's: {message}")]
    NotAboutObject { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot reach the API server: the connection timed out")]
    TimedOut,
    #[error("cannot read the API server's answer: {0}")]
    Unreadable(String),
    #[error(
        "a CRD of noderecovery.dev is not installed: install the chart with crds.enabled=true, or run `node-recovery crd | kubectl apply -f -`"
    )]
    NoCrd,
    #[error("there is no node {0:?}")]
    NoNode(String),
    #[error("cannot make the request: {0}")]
    Unsendable(String),
}

pub struct Reply<T> {
    pub body: T,
    pub server_time: Option<Timestamp>,
}

pub type BuiltRequest = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    /// Each `Cluster` has connections of its own.
    pub fn new(config: Config) -> Result<Self, ApiError> {
        Self::over(transport::client, config)
    }

    /// Like [`Self::new`], with the smaller client of [`token`].
    pub fn with_token(config: Config) -> Result<Self, ApiError> {
        Self::over(token::client, config)
    }

    fn over(client: fn(Config) -> Result<Client, BoxError>, mut config: Config) -> Result<Self, ApiError> {
        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = Some(READ_TIMEOUT);
        // Otherwise a connection's idle time would count against its next request.
        config.reset_reader_on_write = true;
        config.write_timeout = Some(CALL_DEADLINE);
        // A retry inside the client could send a delete minutes after it was decided.
        config.default_retry = false;
        let agent = concat!("node-recovery/", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));
        Ok(Self { client: client(config).map_err(|error| ApiError::Unsendable(root_cause(&*error)))? })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: BuiltRequest) -> Result<T, ApiError> {
        Ok(self.exchange(request, CALL_DEADLINE).await?.body)
    }

    /// Returns `None` if the API server says that the object does not exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: &Request,
        name: &str,
        deadline: Duration,
    ) -> Result<Option<Reply<T>>, ApiError> {
        match self.exchange(resource.get(name, &GetParams::default()), deadline).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn exchange<T: DeserializeOwned>(
        &self,
        request: BuiltRequest,
        deadline: Duration,
    ) -> Result<Reply<T>, ApiError> {
        let Reply { body, server_time } = self.exchange_bytes(request, deadline).boxed().await?;
        let body = serde_json::from_slice(&body).map_err(|error| ApiError::Unreadable(error.to_string()))?;
        Ok(Reply { body, server_time })
    }

    /// This function is not generic, so that the binary has it only once.
    async fn exchange_bytes(
        &self,
        request: BuiltRequest,
        deadline: Duration,
    ) -> Result<Reply<Vec<u8>>, ApiError> {
        let request = request.map_err(|error| ApiError::Unsendable(error.to_string()))?;
        let round_trip = async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let too_late = |_| ApiError::Unreachable(format!("no answer in {}s", deadline.as_secs()));
        let (head, body) = tokio::time::timeout(deadline, round_trip).await.map_err(too_late)??;

        let header = |name| head.headers.get(name)?.to_str().ok();
        if !head.status.is_success() {
            let (code, status) = (head.status.as_u16(), serde_json::from_slice::<Status>(&body).ok());
            let names_object =
                status.as_ref().and_then(|it| it.details.as_ref()).is_some_and(|it| !it.name.is_empty());
            let message = status.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), |it| it.message);
            if matches!(code, 404 | 409) && !names_object {
                return Err(ApiError::NotAboutObject { code, message: excerpt(&message) });
            }
            let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
            return Err(ApiError::refused(code, &message, retry_after));
        }
        Ok(Reply {
            body: body.into(),
            server_time: header(DATE)
                .and_then(|date| rfc2822::DateTimeParser::new().parse_timestamp(date).ok()),
        })
    }
}

impl ApiError {
    fn refused(code: u16, message: &str, retry_after: Option<u32>) -> Self {
        let wait = retry_after.filter(|it| *it > 0).map(|seconds| Duration::from_secs(seconds.into()));
        let retry_after = wait.map(|wait| wait.min(LONGEST_RETRY_AFTER));
        Self::Refused { code, message: excerpt(message), retry_after }
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// For a list: whether the API server does not know its kind.
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. } | Self::NotAboutObject { code: 404, .. })
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let retry_after = status.details.map(|details| details.retry_after_seconds);
                Self::refused(status.code, &status.message, retry_after)
            }
            kube::Error::SerdeError(error) => Self::Unreadable(error.to_string()),
            error if is_timeout(&error) => Self::TimedOut,
            error => Self::Unreachable(root_cause(&error)),
        }
    }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false }
}

fn excerpt(message: &str) -> String {
    message.trim().chars().take(500).collect()
}

fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|it| it.kind() == io::ErrorKind::TimedOut)
}

/// Returns the error and all its causes, including the one inside an I/O error, which `source` skips.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => Some(error.get_ref()?),
        None => error.source(),
    })
}

/// Returns the innermost cause, because the outer ones only repeat that something went wrong.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    // rustls says "peer certificate" of our own certificate too.
    if let Some(kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(
        rustls::Error::InvalidCertificate(why),
    ))) = error.downcast_ref()
    {
        return format!("the kubeconfig's client certificate must be a valid one of X.509 version 3: {why}");
    }
    let route = causes(error).find(|cause| cause.is::<ThroughProxy>());
    let error = causes(error).last().unwrap_or(error);
    if let Some(route) = route {
        return format!("{route}: {error}");
    }
    // These errors quote the proxy's URL, which may hold a password.
    if let Some(kube::Error::ProxyProtocolDisabled { .. } | kube::Error::ProxyProtocolUnsupported { .. }) =
        error.downcast_ref()
    {
        return "the proxy's URL must begin with http://, https:// or socks5://".to_owned();
    }
    match error.downcast_ref() {
        // This error quotes the plugin's output, which may hold a token.
        Some(kube::client::AuthError::AuthExecRun { out, .. }) => {
            format!("the kubeconfig's credential plugin failed ({})", out.status)
        }
        _ => error.to_string(),
    }
}
