//! Posts notifications. A webhook's URL is its credential, so no error here quotes it, or the server.

use std::{sync::Arc, time::Duration};

use reqwest::{
    Client, Response, StatusCode, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};

use crate::{
    cluster::{Cluster, NamespacedClient},
    fence::{FenceError, HttpClients, Secret, explain_failure},
    report::{Post, PostFailure},
};

const DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Webhooks {
    secrets: NamespacedClient,
    clients: Arc<HttpClients>,
}

impl Webhooks {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        // Unlike a BMC, a chat service is often behind the proxy that HTTPS_PROXY names.
        let builder = || {
            Client::builder().redirect(redirect::Policy::none()).timeout(DEADLINE).pool_max_idle_per_host(0)
        };
        Self {
            secrets: NamespacedClient::new(cluster, namespace),
            clients: Arc::new(HttpClients::new(builder)),
        }
    }

    pub async fn post(&self, post: &Post) -> Result<(), PostFailure> {
        let failure = |error: FenceError| PostFailure {
            cause: error.to_string(),
            is_refusal: false,
            retry_after: None,
        };
        let response = self.send(post).await.map_err(failure)?;
        let Some(response) = response.filter(|it| !it.status().is_success()) else { return Ok(()) };
        let status = response.status();
        let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Err(PostFailure {
            is_refusal: matches!(
                status,
                StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
            ),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
            ..failure(if status.is_redirection() { FenceError::Redirected } else { FenceError::Status }(
                status.as_u16(),
            ))
        })
    }

    /// The Secret is read each time, so that changing it needs no restart.
    async fn send(&self, post: &Post) -> Result<Option<Response>, FenceError> {
        let secret = Secret::read(&self.secrets, post.secret_name.clone()).await?;
        let url =
            Url::parse(&secret.line("url")?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| secret.unusable("has a url that is not an http:// or https:// address"))?;
        let token = secret.bytes("token").map(|_| secret.line("token")).transpose()?;
        let client = self.clients.trusting(&url, &secret)?;
        let Some(message) = &post.message else { return Ok(None) };

        let request = client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(serde_json::json!(message).to_string());
        let sent = token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await;
        sent.map(Some)
            .map_err(|it| if it.is_timeout() { FenceError::TimedOut(DEADLINE) } else { explain_failure(&it) })
    }
}
