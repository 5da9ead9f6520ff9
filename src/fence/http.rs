//! A plug, PDU or KVM whose requests the policy spells out, or a service with the default protocol.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::clients::CA;
use super::login::{Account, Login};
use super::secret::Secret;
use super::web::{Purpose, Request, Session, Web};
use super::{Driver, FenceError, Fencer, Pending, Reading, power_named};
use crate::api::{Authentication, CREDENTIALS, HttpMethod, HttpRead, HttpSpec, HttpSwitch, fill_in};
use crate::model::{FenceCall, Power};

impl Driver for HttpSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async {
            let device = HttpDevice::open(&fencer.web, self, call).await?;
            Ok(match device.power(self.read.as_ref()).await? {
                Power::On => Reading::on(device.switch(self.switch_off.as_ref(), "Off")),
                power => Reading::Power(power),
            })
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power> {
        Box::pin(async {
            let device = HttpDevice::open(&fencer.web, self, call).await?;
            device.session.order(device.switch(self.switch_off.as_ref(), "Off")?).await?;
            Ok(Power::Untold)
        })
    }

    fn power_on<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, ()> {
        Box::pin(async {
            let device = HttpDevice::open(&fencer.web, self, call).await?;
            device.session.order(device.switch(self.switch_on.as_ref(), "On")?).await
        })
    }
}

struct HttpDevice<'a> {
    session: Session<'a>,
    secret: Option<Secret>,
    node: &'a str,
}

impl<'a> HttpDevice<'a> {
    async fn open(web: &'a Web, spec: &HttpSpec, call: &'a FenceCall) -> Result<Self, FenceError> {
        let secret = match &spec.secret_name {
            Some(name) => Some(web.secret(name, call).await?),
            None => None,
        };
        let mut session = match &secret {
            Some(secret) => web.session(call, secret, login(secret, spec)?)?,
            None => web.session(call, &Secret::default(), Login::Anonymous)?,
        };
        session.sends_referer = spec.read.is_some();
        Ok(Self { session, secret, node: &call.node })
    }

    async fn power(&self, read: Option<&HttpRead>) -> Result<Power, FenceError> {
        let reply = self.session.get(self.url(read.map_or("", |read| &read.path))?).await?;
        let power = match read {
            Some(read) => power_in(&reply, read, self.node)?,
            None => reply["power"].as_str().map(power_named).ok_or(FenceError::Lacks("field named power"))?,
        };
        self.session.note_login_works();
        Ok(power)
    }

    /// The request that the policy spells out, or else the default protocol's for this state.
    fn switch(&self, switch: Option<&HttpSwitch>, state: &str) -> Result<Request, FenceError> {
        let Some(HttpSwitch { method, path, body }) = switch else {
            return Ok(Request::post(self.session.address().clone(), json!({"power": state})));
        };
        let method = match method {
            HttpMethod::Get => Method::GET,
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Patch => Method::PATCH,
        };
        // Without a body there would be no Content-Length, which small web servers insist on.
        let body =
            body.as_ref().map(|body| fill_in(body, self.node)).or((method != Method::GET).then(String::new));
        Ok(Request { purpose: Purpose::Switch, method, url: self.url(path)?, body })
    }

    /// Appends the path to the address. A query in the address is kept, so that it can pick an outlet.
    fn url(&self, path: &str) -> Result<Url, FenceError> {
        let mut url = self.session.address().clone();
        let filled = self.with_credentials(fill_in(path, self.node))?;
        let (path, query) =
            filled.split_once('?').map_or((&*filled, None), |(path, query)| (path, Some(query)));
        let query = Vec::from_iter(url.query().into_iter().chain(query)).join("&");
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        }
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn with_credentials(&self, mut path: String) -> Result<String, FenceError> {
        for (key, placeholder) in CREDENTIALS {
            if path.contains(placeholder) {
                let value = self.secret.as_ref().ok_or(FenceError::NoSecretFor(key))?.line(key)?;
                path = path.replace(placeholder, &utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string());
            }
        }
        Ok(path)
    }
}

fn login(secret: &Secret, spec: &HttpSpec) -> Result<Login, FenceError> {
    let has = |key| secret.bytes(key).is_some();
    Ok(match spec.authentication {
        Some(Authentication::Digest) => Login::Digest(Account::of(secret)?),
        Some(Authentication::Basic) => Login::Basic(Account::of(secret)?),
        None if has("token") => Login::Header(format!("Bearer {}", secret.line("token")?)),
        // Under the default protocol, a BMC's Secret may be named only for its CA.
        None if has("password") && (spec.read.is_some() || !has(CA)) => Login::Basic(Account::of(secret)?),
        None if has(CA) => Login::Anonymous,
        None => return Err(secret.unusable("has no key token, nor username and password")),
    })
}

fn power_in(reply: &Value, read: &HttpRead, node: &str) -> Result<Power, FenceError> {
    let state = match reply.pointer(&fill_in(&read.pointer, node)) {
        Some(Value::String(text)) => text.clone(),
        Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
        _ => return Err(FenceError::UnknownPowerState),
    };
    match state {
        _ if state == read.when_on => Ok(Power::On),
        _ if state == read.when_off => Ok(Power::Off),
        _ => Err(FenceError::UnknownPowerState),
    }
}
