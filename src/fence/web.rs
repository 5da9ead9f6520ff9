//! JSON over HTTP, with a server that may be slow, broken or not the one that was meant.

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_auth::DigestClient;
use reqwest::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, LOCATION, REFERER};
use reqwest::{Client, ClientBuilder, Method, Response, StatusCode, Url, redirect};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::lockout::{Account, Lockout, MAX_OVERDUE_TURNS};
use super::login::{Login, challenge_in};
use super::memory::{Key, Recall};
use super::secret::{Secret, Secrets};
use super::{FenceError, HttpClients, explain_failure};
use crate::api::fill_in;
use crate::client::NamespacedClient;
use crate::model::FenceCall;

/// A device that has lost its power is given up on this soon, however patient the method is with a slow one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 256 << 10;
/// A driver may allow a larger reply, but only a few of those are in memory at once.
const MAX_LARGE_REPLIES: usize = 2;
const MAX_REDIRECTS: usize = 3;
/// A Shelly that has no room for another nonce answers 429 for this long.
const PAUSE_AFTER_429: Duration = Duration::from_secs(2);
const MAX_PAUSES: usize = 2;
/// How many new Digest challenges are answered for one request, if the device calls each answer stale.
const MAX_CHALLENGES: usize = 2;
const JSON: &str = "application/json";

/// The state that calls share. It keeps no connections.
pub struct Web {
    pub secrets: Secrets,
    clients: HttpClients,
    hasher: RandomState,
    lockouts: Recall<Lockout>,
    accounts: Recall<Account>,
    challenges: Recall<Option<Box<DigestClient>>>,
    finds: Recall<Vec<Box<str>>>,
    large_replies: Semaphore,
    pub is_leading: AtomicBool,
}

/// What a request is for, which decides what its refusal means.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A 401 or a 403 is a refused login.
    Read,
    /// Only a 401 is a refused login, as the account may be allowed to read just some of a device's machines.
    Search,
    /// Only a 401 is a refused login. Probes must go on after a 403, as a person may switch the machine off
    /// instead.
    Switch,
    /// Neither a 401 nor a 403 is a refused login, as the call can do without the answer.
    Optional,
}

pub struct Request {
    pub purpose: Purpose,
    pub method: Method,
    pub url: Url,
    pub body: Option<String>,
}

/// The requests of one call to one address.
pub struct Session<'a> {
    web: &'a Web,
    client: Client,
    address: Url,
    login: Login,
    has_credentials: bool,
    timeout: Duration,
    /// A hash of the node, the address, the method's settings and the credentials.
    login_key: Key,
    /// A hash of the server, the kind of login and the credentials.
    account_key: Key,
    /// A hash of the node's machine and its device.
    device_key: Key,
    /// Tasmota answers only a request that seems to come from one of its own pages.
    pub sends_referer: bool,
}

impl Web {
    pub fn new(client: NamespacedClient) -> Self {
        Self {
            secrets: Secrets::new(client),
            clients: HttpClients::new(strict_client),
            hasher: RandomState::new(),
            lockouts: Recall::default(),
            accounts: Recall::default(),
            challenges: Recall::default(),
            finds: Recall::default(),
            large_replies: Semaphore::new(MAX_LARGE_REPLIES),
            is_leading: AtomicBool::new(false),
        }
    }

    pub async fn secret(&self, name: &str, call: &FenceCall) -> Result<Secret, FenceError> {
        self.secrets.read(fill_in(name, &call.node)).await
    }

    /// For a method that has one address for each node.
    pub fn session(
        &self,
        call: &FenceCall,
        secret: &Secret,
        login: Login,
    ) -> Result<Session<'_>, FenceError> {
        self.session_at(&call.method.urls(&call.node).pop().unwrap_or_default(), call, secret, login)
    }

    pub fn session_at(
        &self,
        address: &str,
        call: &FenceCall,
        secret: &Secret,
        login: Login,
    ) -> Result<Session<'_>, FenceError> {
        let connection = call.method.abilities().connection.ok_or(FenceError::Unsupported)?;
        let address = Url::parse(address).map_err(|_| FenceError::BadAddress)?;
        let client = match connection.accepts_any_certificate {
            true => self.clients.trusting_anyone()?,
            false => self.clients.trusting(&address, secret)?,
        };
        let settings = call.method.settings_for(&call.node).to_string();
        Ok(Session {
            web: self,
            client,
            account_key: self.hasher.hash_one((address.origin(), mem::discriminant(&login), secret)),
            login,
            has_credentials: !secret.is_empty(),
            timeout: connection.timeout,
            login_key: self.hasher.hash_one((&call.node, &address, settings, secret)),
            device_key: self.hasher.hash_one((&call.system_uuid, call.method.device(&call.node))),
            address,
            sends_referer: false,
        })
    }
}

/// A client with no proxies, and no redirects or retries of its own, so that credentials go only to the
/// policy's address and a power-off is carried out only once.
fn strict_client() -> ClientBuilder {
    Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(0)
        // Some BMCs accept header names only in title case.
        .http1_title_case_headers()
        .user_agent(concat!("node-recovery/", env!("CARGO_PKG_VERSION")))
}

impl Request {
    pub fn get(purpose: Purpose, url: Url) -> Self {
        Self { purpose, method: Method::GET, url, body: None }
    }

    pub fn post(url: Url, body: Value) -> Self {
        Self { purpose: Purpose::Switch, method: Method::POST, url, body: Some(body.to_string()) }
    }
}

impl Session<'_> {
    pub fn address(&self) -> &Url {
        &self.address
    }

    /// Resolves a link from a reply, unless it leads to another server or another account.
    pub fn follow(&self, link: &str) -> Option<Url> {
        self.address.join(link).ok().filter(|url| self.is_ours(url))
    }

    fn is_ours(&self, url: &Url) -> bool {
        url.origin() == self.address.origin() && url.authority() == self.address.authority()
    }

    /// Reads or changes where earlier calls have found the node's machine on this device.
    pub fn with_finds<R>(&self, use_finds: impl FnOnce(&mut Vec<Box<str>>) -> R) -> R {
        self.web.finds.with(self.device_key, Instant::now().into_std(), use_finds)
    }

    /// For a driver to call once it has read something that needs the login. Not every success shows that
    /// the credentials are right: a Redfish service root is open to anyone.
    pub fn note_login_works(&self) {
        self.with_lockout(|lockout, _| lockout.note_success());
        self.with_account(Account::note_success);
    }

    fn with_account<R>(&self, use_account: impl FnOnce(&mut Account, std::time::Instant) -> R) -> R {
        let now = Instant::now().into_std();
        self.web.accounts.with(self.account_key, now, |account| use_account(account, now))
    }

    /// Waits until a login may be sent. The guard, if any, must be held until its answer has been noted.
    async fn await_turn(&self) -> Result<Option<OwnedMutexGuard<()>>, FenceError> {
        let turn = if self.has_credentials { self.take_turn().await } else { None };
        let is_leading = self.web.is_leading.load(Ordering::Relaxed);
        let mut wait = self.with_lockout(|lockout, now| lockout.wait(is_leading, now))?;
        if self.has_credentials {
            wait = wait.max(self.with_account(|account, now| account.wait(self.login_key, is_leading, now))?);
        }
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Ok(if self.with_account(|account, now| account.turn(now)).is_some() { turn } else { None })
    }

    async fn take_turn(&self) -> Option<OwnedMutexGuard<()>> {
        for _ in 0..MAX_OVERDUE_TURNS {
            let (turn, patience) = self.with_account(|account, now| account.turn(now))?;
            match timeout(patience, turn.clone().lock_owned()).await {
                Ok(guard) => return Some(guard),
                Err(_) => self.with_account(|account, _| account.pass_turn_on(&turn)),
            }
        }
        None
    }

    fn with_lockout<R>(&self, use_lockout: impl FnOnce(&mut Lockout, std::time::Instant) -> R) -> R {
        let now = Instant::now().into_std();
        self.web.lockouts.with(self.login_key, now, |lockout| use_lockout(lockout, now))
    }

    pub async fn get(&self, url: Url) -> Result<Value, FenceError> {
        self.fetch(Request::get(Purpose::Read, url)).await
    }

    pub async fn fetch(&self, request: Request) -> Result<Value, FenceError> {
        self.fetch_up_to(LARGEST_REPLY, request).await
    }

    pub async fn fetch_up_to<T: DeserializeOwned>(
        &self,
        most: usize,
        request: Request,
    ) -> Result<T, FenceError> {
        let (mut response, deadline) = self.send(request).await?;
        let (mut body, mut permit) = (Vec::new(), None);
        while let Some(chunk) = self.by(deadline, response.chunk()).await? {
            if body.len() + chunk.len() > most {
                return Err(FenceError::TooLarge(most));
            }
            if body.len() + chunk.len() > LARGEST_REPLY && permit.is_none() {
                permit = Some(self.by(deadline, async { Ok(self.web.large_replies.acquire().await) }).await?);
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body).map_err(|_| FenceError::NotJson)
    }

    /// Sends a request whose answer says only that it was accepted.
    pub async fn order(&self, request: Request) -> Result<(), FenceError> {
        self.send(request).await.map(drop)
    }

    /// Returns a response with a status of 2xx, and the moment by which its body must have arrived.
    async fn send(&self, mut request: Request) -> Result<(Response, Instant), FenceError> {
        let (mut redirects, mut pauses, mut was_refused) = (0, 0, false);
        loop {
            let _turn = self.await_turn().await?;
            let (response, deadline) = self.exchange(&request).await?;
            match (response.status().as_u16(), request.purpose) {
                (200..=299, _) => return Ok((response, deadline)),
                (status @ 300..=399, _) if redirects == MAX_REDIRECTS => {
                    return Err(FenceError::Redirected(status));
                }
                (status @ 300..=399, _) => {
                    request.url =
                        self.redirect_target(&request, &response).ok_or(FenceError::Redirected(status))?;
                    redirects += 1;
                }
                (403, Purpose::Switch) => return Err(FenceError::MayNotSwitch),
                (401, Purpose::Read | Purpose::Search | Purpose::Switch) | (403, Purpose::Read) => {
                    let refusal = self.login.refusal(&response);
                    self.with_lockout(|lockout, now| lockout.note_refusal(refusal.clone(), now));
                    // A 403 may be about this node's machine alone.
                    if response.status() == StatusCode::UNAUTHORIZED {
                        self.with_account(|account, now| {
                            account.note_refusal(self.login_key, refusal.clone(), now)
                        });
                    }
                    if mem::replace(&mut was_refused, true) {
                        return Err(refusal);
                    }
                }
                // The device has not carried the request out, so even a switch can be sent again.
                (429, _) if pauses < MAX_PAUSES => {
                    drop(response);
                    sleep(PAUSE_AFTER_429).await;
                    pauses += 1;
                }
                (status, _) => return Err(FenceError::Status(status)),
            }
        }
    }

    fn redirect_target(&self, request: &Request, response: &Response) -> Option<Url> {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let target = request.url.join(location).ok().filter(|url| self.is_ours(url))?;
        // Other redirects of a switch may mean that it has been carried out, and lead to a page that says so.
        let (from, to) = (request.url.path(), target.path());
        let differs_by_a_slash = from != to && from.trim_end_matches('/') == to.trim_end_matches('/');
        let is_same_request = (differs_by_a_slash || matches!(response.status().as_u16(), 307 | 308))
            && target.query() == request.url.query();
        (is_same_request || request.purpose != Purpose::Switch).then_some(target)
    }

    /// Sends the request, and sends it again with the answer if the device gives a Digest challenge.
    ///
    /// A device may have few nonces, so a challenge is kept for the next request. Only one request holds it
    /// at a time, because its counts must arrive in order.
    async fn exchange(&self, request: &Request) -> Result<(Response, Instant), FenceError> {
        let deadline = Instant::now() + self.timeout;
        let Login::Digest(account) = &self.login else {
            return Ok((self.by(deadline, self.build(request).send()).await?, deadline));
        };
        let (mut challenge, mut new_challenges) = (self.swap_challenge(None), 0);
        loop {
            let mut built = self.build(request);
            if let Some(challenge) = &mut challenge {
                built = account.answer(challenge, &request.method, &request.url, built)?;
            }
            let response = self.by(deadline, built.send()).await?;
            match response.status() {
                StatusCode::UNAUTHORIZED => {}
                // A dead nonce that is sent again and again would keep a Shelly throttling.
                StatusCode::TOO_MANY_REQUESTS => return Ok((response, deadline)),
                _ => {
                    self.swap_challenge(challenge);
                    return Ok((response, deadline));
                }
            }
            // Not every device says that a kept nonce is stale, so only a new one shows a wrong password.
            let next = challenge_in(&response);
            if new_challenges > 0 && !next.as_ref().is_ok_and(|it| it.stale()) {
                return Ok((response, deadline));
            }
            if new_challenges == MAX_CHALLENGES {
                return Err(FenceError::NoncesStale);
            }
            challenge = Some(Box::new(next?));
            new_challenges += 1;
        }
    }

    fn swap_challenge(&self, new: Option<Box<DigestClient>>) -> Option<Box<DigestClient>> {
        self.web.challenges.with(self.login_key, Instant::now().into_std(), |kept| mem::replace(kept, new))
    }

    fn build(&self, Request { method, url, body, .. }: &Request) -> reqwest::RequestBuilder {
        // A stale Off from a cache would be false proof.
        let mut built = self
            .client
            .request(method.clone(), url.clone())
            .header(ACCEPT, JSON)
            .header(CACHE_CONTROL, "no-cache");
        if self.sends_referer {
            built = built.header(REFERER, format!("{}/", self.address.origin().ascii_serialization()));
        }
        if let Some(body) = body {
            let is_json = serde_json::from_str::<IgnoredAny>(body).is_ok();
            let kind = if is_json { JSON } else { "application/x-www-form-urlencoded" };
            built = built.header(CONTENT_TYPE, kind).body(body.clone());
        }
        self.login.add_to(built)
    }

    async fn by<T>(
        &self,
        deadline: Instant,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, FenceError> {
        let outcome =
            timeout_at(deadline, step).await.map_err(|_| FenceError::RequestTimedOut(self.timeout))?;
        outcome.map_err(|error| explain_failure(&error))
    }
}
