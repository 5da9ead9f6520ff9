//! A stand-in for chat services' incoming webhooks. Like Slack's, each takes one message a second.
//!
//! The webhooks `discord`, `teams` and `ntfy` take only what those services take. Any other is Slack's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Lab;
use crate::power::{secret, serve};
use crate::reports::text;
use crate::wait::wait_for;

/// It is part of each webhook's URL, and is also its token. Neither may ever be shown.
pub const CREDENTIAL: &str = "T0-B0-hush-hush";
/// The webhook of this name never answers.
pub const DEAD: &str = "dead";
const SLACK_CHARACTERS: usize = 4000;
const DISCORD_CHARACTERS: usize = 2000;
const TEAMS_BYTES: usize = 28_000;
const NTFY_BYTES: usize = 4096;

type Received = Mutex<BTreeMap<String, Vec<(Instant, Value)>>>;

pub struct Chat {
    url: String,
    received: Arc<Received>,
    _server: JoinSet<()>,
}

impl Chat {
    pub async fn start() -> Result<Self> {
        let (received, mut server) = (Arc::default(), JoinSet::new());
        let router =
            Router::new().route("/{webhook}/{credential}", post(answer)).with_state(Arc::clone(&received));
        Ok(Self { url: serve(router, &mut server).await?, received, _server: server })
    }

    /// Creates a webhook and its Secret, and returns an item for a policy's `notify`.
    pub async fn webhook(&self, lab: &Lab, name: &str) -> Result<Value> {
        // The line break is what `echo` leaves.
        let url = format!("{}/{name}/{CREDENTIAL}\n", self.url);
        lab.cluster.apply(secret(name, json!({"url": url, "token": CREDENTIAL}))).await?;
        Ok(json!({"secretName": name}))
    }

    pub fn messages(&self, webhook: &str) -> Vec<Value> {
        self.received.lock().unwrap().get(webhook).into_iter().flatten().map(|(_, it)| it.clone()).collect()
    }

    /// Waits for the first message of this event that has all these parts in its text.
    pub async fn until_told(&self, webhook: &str, event: &str, parts: &[&str]) -> Result<Value> {
        let is_it =
            |it: &Value| it["event"] == event && parts.iter().all(|part| text(&it["text"]).contains(part));
        let what = format!("webhook {webhook} is told {event}, with {parts:?}");
        let message = wait_for(&what, || self.messages(webhook).into_iter().find(is_it)).await?;
        println!("{webhook} is told {event}:\n{}", text(&message["text"]));
        Ok(message)
    }
}

/// The message as the service keeps it, with what a reader would see in `text`.
fn accepted(webhook: &str, is_json: bool, body: String) -> Option<Value> {
    if webhook == "ntfy" {
        return (body.len() <= NTFY_BYTES).then(|| json!({"text": body}));
    }
    let message: Value = serde_json::from_str(&body).ok().filter(|_| is_json)?;
    let fits = |field: &str, most| (1..=most).contains(&text(&message[field]).chars().count());
    match webhook {
        "discord" => fits("content", DISCORD_CHARACTERS).then(|| json!({"text": message["content"]})),
        "teams" => {
            let card = &message["attachments"][0];
            let blocks = card["content"]["body"].as_array()?;
            let runs = blocks.iter().flat_map(|block| block["inlines"].as_array().into_iter().flatten());
            let is_a_card = card["contentType"] == "application/vnd.microsoft.card.adaptive";
            (is_a_card && body.len() <= TEAMS_BYTES)
                .then(|| json!({"text": String::from_iter(runs.map(|run| text(&run["text"])))}))
        }
        _ => fits("text", SLACK_CHARACTERS).then(|| message.clone()),
    }
}

async fn answer(
    State(received): State<Arc<Received>>,
    Path((webhook, credential)): Path<(String, String)>,
    headers: HeaderMap,
    body: String,
) -> Response {
    if webhook == DEAD {
        return std::future::pending().await;
    }
    let has = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
    if credential != CREDENTIAL || !has(AUTHORIZATION, &format!("Bearer {CREDENTIAL}")) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let Some(message) = accepted(&webhook, has(CONTENT_TYPE, "application/json"), body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let mut received = received.lock().unwrap();
    let earlier = received.entry(webhook).or_default();
    if earlier.last().is_some_and(|(at, _)| at.elapsed() < Duration::from_secs(1)) {
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response();
    }
    earlier.push((Instant::now(), message));
    "ok".into_response()
}
