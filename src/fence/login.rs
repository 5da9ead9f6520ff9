//! The ways in which credentials go into a request.

use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE},
};
use ring::rand::{SystemRandom, generate};

use super::{FenceError, Secret};
use crate::model::digest;

/// Not `Debug`, so that it cannot reach a log.
pub enum Login {
    Anonymous,
    Basic(Account),
    /// Nothing is sent until the device has given a challenge.
    Digest(Account),
    /// The whole value of the `Authorization` header.
    Header(String),
}

pub struct Account {
    username: String,
    password: String,
}

/// A device's Digest challenge, which serves for many requests.
pub struct Challenge {
    realm: String,
    nonce: String,
    opaque: Option<String>,
    /// The device has refused only the last answer's nonce, and not its password.
    pub is_after_stale_nonce: bool,
    uses: u32,
}

impl Login {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous | Self::Digest(_) => request,
            Self::Basic(account) => request.basic_auth(&account.username, Some(&account.password)),
            Self::Header(value) => authorized(request, value),
        }
    }

    /// What it means that a request with this login got a 401 or a 403.
    pub fn refusal(&self, response: &Response) -> FenceError {
        let wants_only_digest =
            challenges(response, "Digest").next().is_some() && challenges(response, "Basic").next().is_none();
        match self {
            Self::Basic(_) if wants_only_digest => FenceError::WantsDigest,
            _ => FenceError::LoginRefused(response.status().as_u16()),
        }
    }
}

impl Account {
    pub fn of(secret: &Secret) -> Result<Self, FenceError> {
        Ok(Self { username: secret.line("username")?, password: secret.line("password")? })
    }

    /// Adds an answer to a Digest challenge, as in RFC 7616, and counts this use of its nonce.
    pub fn answer(
        &self,
        challenge: &mut Challenge,
        method: &Method,
        url: &Url,
        request: RequestBuilder,
    ) -> Result<RequestBuilder, FenceError> {
        let client_nonce = generate::<[u8; 16]>(&SystemRandom::new()).map(|it| digest(it.expose(), 16));
        let client_nonce = client_nonce.map_err(|_| FenceError::NoUsableDigest)?;
        Ok(authorized(request, &self.digest_answer(challenge, method, url, &client_nonce)))
    }

    fn digest_answer(&self, challenge: &mut Challenge, method: &Method, url: &Url, cnonce: &str) -> String {
        challenge.uses = challenge.uses.saturating_add(1);
        let (Self { username, password }, Challenge { realm, nonce, opaque, uses, .. }) = (self, &*challenge);
        let uri = url.query().map_or(url.path().to_owned(), |query| format!("{}?{query}", url.path()));
        let hash = |text: String| digest(text, 32);
        let (who, what) = (hash(format!("{username}:{realm}:{password}")), hash(format!("{method}:{uri}")));
        let response = hash(format!("{who}:{nonce}:{uses:08x}:{cnonce}:auth:{what}"));

        let quoted = [("username", &**username), ("realm", realm), ("nonce", nonce), ("uri", &uri)]
            .into_iter()
            .chain([("cnonce", cnonce), ("response", &response)])
            .chain(opaque.as_deref().map(|it| ("opaque", it)))
            .map(|(name, value)| format!("{name}=\"{}\", ", value.replace('\\', r"\\").replace('"', "\\\"")));
        format!("Digest {}algorithm=SHA-256, qop=auth, nc={uses:08x}", String::from_iter(quoted))
    }
}

impl Challenge {
    /// The first Digest challenge in a 401 that can be answered.
    pub fn of(refusal: &Response) -> Result<Self, FenceError> {
        challenges(refusal, "Digest").find_map(|it| Self::read(&it)).ok_or(FenceError::NoUsableDigest)
    }

    fn read(challenge: &ChallengeRef) -> Option<Self> {
        let parameter = |name: &str| {
            let mut parameters = challenge.params.iter();
            parameters.find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped())
        };
        parameter("algorithm").filter(|it| it.eq_ignore_ascii_case("SHA-256"))?;
        parameter("qop").filter(|offered| offered.split(',').any(|it| it.trim() == "auth"))?;
        Some(Self {
            realm: parameter("realm")?,
            nonce: parameter("nonce")?,
            opaque: parameter("opaque"),
            is_after_stale_nonce: parameter("stale").is_some_and(|it| it.eq_ignore_ascii_case("true")),
            uses: 0,
        })
    }
}

/// A sensitive header is left out of the libraries' debug logs.
fn authorized(request: RequestBuilder, value: &str) -> RequestBuilder {
    let Ok(mut value) = HeaderValue::from_str(value) else { return request };
    value.set_sensitive(true);
    request.header(AUTHORIZATION, value)
}

fn challenges<'a>(response: &'a Response, scheme: &'a str) -> impl Iterator<Item = ChallengeRef<'a>> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
    headers.flat_map(ChallengeParser::new).flatten().filter(|it| it.scheme.eq_ignore_ascii_case(scheme))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The inputs and the response are those of the example in section 3.9.1 of RFC 7616.
    #[test]
    fn the_digest_is_the_standards() {
        let challenge = r#"Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=SHA-256, nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v""#;
        let account = Account { username: "Mufasa".into(), password: "Circle of Life".into() };
        let answer = |challenge: &str| {
            let mut challenge = Challenge::read(&ChallengeParser::new(challenge).next().unwrap().unwrap())?;
            let url = Url::parse("http://www.example.org/dir/index.html").unwrap();
            let cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ";
            Some(account.digest_answer(&mut challenge, &Method::GET, &url, cnonce))
        };
        let response = r#"response="753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1""#;
        assert!(answer(challenge).unwrap().contains(response));
        assert_eq!(answer(&challenge.replace("SHA-256", "MD5")), None);
    }
}
