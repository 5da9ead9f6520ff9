//! The ways in which credentials go into a request.

use http_auth::{ChallengeParser, ChallengeRef, DigestClient, ParamValue, PasswordParams, digest::Qop};
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, WWW_AUTHENTICATE},
};
use url::Position;

use super::{FenceError, Secret};
use crate::client::sensitive;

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
        challenge: &mut DigestClient,
        method: &Method,
        url: &Url,
        request: RequestBuilder,
    ) -> Result<RequestBuilder, FenceError> {
        let answer = challenge.respond(&self.asking(method, url)).or(Err(FenceError::NoUsableDigest))?;
        Ok(authorized(request, &answer))
    }

    fn asking<'a>(&'a self, method: &'a Method, url: &'a Url) -> PasswordParams<'a> {
        let uri = &url[Position::BeforePath..Position::AfterQuery];
        PasswordParams {
            username: &self.username,
            password: &self.password,
            uri,
            method: method.as_str(),
            body: None,
        }
    }
}

/// The first Digest challenge in a 401 that can be answered.
pub fn challenge_in(refusal: &Response) -> Result<DigestClient, FenceError> {
    challenges(refusal, "Digest").find_map(if_sha256).ok_or(FenceError::NoUsableDigest)
}

fn if_sha256(mut challenge: ChallengeRef) -> Option<DigestClient> {
    // The library would also answer with MD5, and it reads the algorithm only in upper case.
    let (_, algorithm) = challenge.params.iter_mut().find(|(name, value)| {
        name.eq_ignore_ascii_case("algorithm") && value.as_escaped().eq_ignore_ascii_case("SHA-256")
    })?;
    *algorithm = ParamValue::try_from_escaped("SHA-256").ok()?;
    // The user name is sent as it is, even to a device that offers to take its hash.
    challenge.params.retain(|(name, _)| !name.eq_ignore_ascii_case("userhash"));
    DigestClient::try_from(&challenge).ok().filter(|it| !it.rfc2069_compat() && it.qop() & Qop::Auth)
}

fn authorized(request: RequestBuilder, value: &str) -> RequestBuilder {
    let Ok(value) = sensitive(value) else { return request };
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
            let mut challenge = if_sha256(ChallengeParser::new(challenge).next().unwrap().unwrap())?;
            let url = Url::parse("http://www.example.org/dir/index.html").unwrap();
            let cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ";
            challenge.respond_with_testing_cnonce(&account.asking(&Method::GET, &url), cnonce).ok()
        };
        let response = r#"response="753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1""#;
        assert!(answer(challenge).unwrap().contains(response));
        assert_eq!(answer(&challenge.replace("SHA-256", "MD5")), None);
    }
}
