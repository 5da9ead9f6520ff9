//! Builds the HTTP client that connects to the API server.

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, Builder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ClientBuilder, ConfigExt};
use kube::{Client, Config};
use tower::util::MapErrLayer;
use tower::{BoxError, ServiceBuilder};

/// A failure to connect, which may be the proxy's fault and not the API server's.
#[derive(Debug, thiserror::Error)]
#[error("through the proxy {proxy}")]
pub struct ThroughProxy {
    proxy: String,
    source: BoxError,
}

/// kube's own client leaves Nagle's algorithm on, which delays the first request of each connection
/// by 40 ms. This one turns it off, but has no proxy support, so kube's is used behind a proxy.
pub fn client(config: Config) -> Result<Client, BoxError> {
    if let Some(proxy) = &config.proxy_url {
        // What comes before an `@` is a user name and a password.
        let proxy =
            proxy.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default().to_owned();
        let name_the_proxy =
            MapErrLayer::new(move |source: BoxError| match source.downcast_ref::<legacy::Error>() {
                Some(error) if error.is_connect() => Box::new(ThroughProxy { proxy: proxy.clone(), source }),
                _ => source,
            });
        return Ok(ClientBuilder::try_from(config)?.with_layer(&name_the_proxy).build());
    }
    let connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp())?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(sender(connector, &config));
    Ok(Client::new(service, config.default_namespace))
}

pub fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

pub fn sender<C>(
    mut connector: TimeoutConnector<C>,
    config: &Config,
) -> legacy::Client<TimeoutConnector<C>, Body>
where
    TimeoutConnector<C>: Connect + Clone,
{
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector)
}
