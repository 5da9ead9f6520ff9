//! Posts notifications. A webhook's URL is its credential, so no error here quotes it, or the server.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url, redirect};

use crate::client::{Cluster, NamespacedClient};
use crate::fence::{FenceError, HttpClients, Secret, explain_failure};
use crate::report::{Post, PostFailure};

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
        Err(PostFailure {
            is_refusal: matches!(
                status,
                StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
            ),
            retry_after: retry_after(response.headers(), Timestamp::now()),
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
        let mut url =
            url.ok_or_else(|| secret.unusable("has a url that is not an http:// or https:// address"))?;
        let token = secret.bytes("token").map(|_| secret.line("token")).transpose()?;
        let client = self.clients.trusting(&url, &secret)?;
        let Some(message) = &post.message else { return Ok(None) };

        let payload = message.payload(post.format);
        if let Some((key, value)) = payload.query
            && url.query_pairs().all(|(known, _)| known != key)
        {
            url.query_pairs_mut().append_pair(key, value);
        }
        let request = client.post(url).body(payload.body);
        let request =
            payload.headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let sent = token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await;
        sent.map(Some)
            .map_err(|it| if it.is_timeout() { FenceError::TimedOut(DEADLINE) } else { explain_failure(&it) })
    }
}

/// The header has seconds or a date. A date is by the server's clock, which need not agree with ours.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| rfc2822::DateTimeParser::new().parse_timestamp(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or(now)).try_into().ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock_and_is_capped() {
        let now = "2027-01-04T12:00:00Z".parse().unwrap();
        for (asked, date, seconds) in [
            ("7", None, Some(7)),
            ("86400", None, Some(300)),
            ("Mon, 04 Jan 2027 12:01:30 GMT", None, Some(90)),
            ("Mon, 04 Jan 2027 12:01:30 GMT", Some("soon"), Some(90)),
            ("Mon, 04 Jan 2027 09:00:20 GMT", Some("Mon, 04 Jan 2027 09:00:00 GMT"), Some(20)),
            ("Tue, 05 Jan 2027 12:00:00 GMT", None, Some(300)),
            ("Mon, 04 Jan 2027 11:59:59 GMT", None, None),
            ("-1", None, None),
            ("soon", None, None),
        ] {
            let headers = [(RETRY_AFTER, asked)].into_iter().chain(date.map(|date| (DATE, date)));
            let headers = headers.map(|(name, value)| (name, value.parse().unwrap())).collect();
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{asked}");
        }
    }
}
