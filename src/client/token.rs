//! A client that can only do what a pod needs: trust a CA, and log in with a token.
//!
//! `node-recovery-agent` uses it, because kube's proxies and other ways to log in are 1.5 MiB of code that
//! the agent would lock in memory.

use std::{fs, io};

use http::header::{AUTHORIZATION, InvalidHeaderValue};
use http::{HeaderValue, Request};
use hyper_rustls::HttpsConnector;
use hyper_timeout::TimeoutConnector;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use super::transport::{sender, tcp};

#[derive(Debug, thiserror::Error)]
#[error(
    "node-recovery-agent needs a CA and a token, and no proxy or tls-server-name. `node-recovery agent` takes any kubeconfig"
)]
struct Unsupported;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the token in {0}: {1}")]
struct NoToken(String, io::Error);

/// Kubernetes rotates the CA and the token, so their files are read for each connection and each request.
/// A read that fails leaves an earlier one in force.
pub fn client(config: Config) -> Result<Client, BoxError> {
    let is_direct = config.proxy_url.is_none() && config.tls_server_name.is_none();
    let (mut token, file) = match (&config.auth_info.token, &config.auth_info.token_file) {
        _ if !is_direct || config.root_cert.is_none() => return Err(Unsupported.into()),
        (Some(token), _) => (token.expose_secret().to_owned(), None),
        (None, Some(file)) => {
            (fs::read_to_string(file).map_err(|it| NoToken(file.clone(), it))?, Some(file.clone()))
        }
        (None, None) => return Err(Unsupported.into()),
    };
    let log_in = move |mut request: Request<Body>| {
        if let Some(Ok(latest)) = file.as_ref().map(fs::read_to_string) {
            token = latest;
        }
        request.headers_mut().insert(AUTHORIZATION, sensitive(&format!("Bearer {}", token.trim()))?);
        Ok::<_, BoxError>(request)
    };
    let trust = config.clone();
    let connector = service_fn(move |address| HttpsConnector::from((tcp(), tls(&trust))).oneshot(address));
    let service = ServiceBuilder::new().layer(config.base_uri_layer()).layer(config.extra_headers_layer()?);
    let service = service.filter(log_in).service(sender(TimeoutConnector::new(connector), &config));
    Ok(Client::new(service, config.default_namespace))
}

/// A sensitive header is left out of the libraries' debug logs.
pub fn sensitive(text: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

#[expect(deprecated, reason = "kube and reqwest choose the provider in the same way")]
fn tls(config: &Config) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    let files = config.root_cert_file.iter().flat_map(CertificateDer::pem_file_iter);
    roots.add_parsable_certificates(files.flat_map(|file| file.map_while(Result::ok)));
    if roots.is_empty() {
        roots.add_parsable_certificates(config.root_cert.iter().flatten().map(|der| der.as_slice().into()));
    }
    ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()
}

#[cfg(test)]
mod tests {
    use std::{env, process};

    use kube::api::GetParams;
    use serde_json::{Value, json};

    use super::*;
    use crate::client::{ApiError, Cluster};
    use crate::test_server::{Authority, Reply, Server};

    async fn ask(cluster: &Cluster) -> Result<Value, ApiError> {
        cluster.call(kube::core::Request::new("/api/v1/nodes").get("n", &GetParams::default())).await
    }

    #[tokio::test]
    async fn a_rotated_ca_and_token_are_used_with_no_restart_and_the_old_ca_is_no_longer_trusted() {
        // This installs the provider that the test's server needs.
        tls(&Config::new(http::Uri::default()));
        let (own, other) = (Authority::new(), Authority::new());
        let server =
            Server::start(own.certify("127.0.0.1", 4000), |it| Reply::Json(200, json!(it.authorization)));
        let file = |name| env::temp_dir().join(format!("node-recovery-{}-{name}", process::id()));
        let mut config = Config::new(server.url.parse().unwrap());
        config.root_cert = Some(vec![CertificateDer::from_pem_slice(own.pem().as_bytes()).unwrap().to_vec()]);
        config.root_cert_file = Some(file("ca.crt"));
        config.auth_info.token_file = Some(file("token").display().to_string());
        let refusal = Cluster::with_token(config.clone()).err().unwrap().to_string();
        assert!(refusal.contains("cannot read the token in"), "{refusal}");
        fs::write(file("token"), "first\n").unwrap();
        let cluster = Cluster::with_token(config).unwrap();

        fs::remove_file(file("token")).unwrap();
        assert_eq!(ask(&cluster).await, Ok(json!("Bearer first")));
        fs::write(file("ca.crt"), other.pem()).unwrap();
        assert!(ask(&cluster).await.unwrap_err().to_string().contains("invalid peer certificate"));
        fs::write(file("ca.crt"), other.pem() + &own.pem()).unwrap();
        fs::write(file("token"), "second").unwrap();
        let answer = ask(&cluster).await;
        ["ca.crt", "token"].into_iter().try_for_each(|name| fs::remove_file(file(name))).unwrap();
        assert_eq!(answer, Ok(json!("Bearer second")));
    }

    #[tokio::test]
    async fn a_kubeconfig_that_needs_more_is_refused_with_the_command_that_takes_it() {
        let mut usable = Config::new(http::Uri::default());
        (usable.root_cert, usable.auth_info.token) = (Some(Vec::new()), Some("token".into()));
        assert!(Cluster::with_token(usable.clone()).is_ok());
        let changes: [fn(&mut Config); 4] = [
            |it| it.root_cert = None,
            |it| it.auth_info.token = None,
            |it| it.proxy_url = Some(http::Uri::default()),
            |it| it.tls_server_name = Some("api".into()),
        ];
        for change in changes {
            let mut config = usable.clone();
            change(&mut config);
            assert!(Cluster::with_token(config).err().unwrap().to_string().contains("`node-recovery agent`"));
        }
    }
}
