//! A loopback server whose replies, including malformed ones, are scripted by the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::client::Cluster;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub verb: String,
    pub path: String,
    pub query: String,
    pub authorization: String,
    pub body: Value,
    head: Vec<String>,
}

impl Request {
    /// It is empty if there is no such header.
    pub fn header(&self, wanted: &str) -> &str {
        let mut headers = self.head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).unwrap_or_default().1
    }
}

pub enum Reply {
    Json(u16, Value),
    /// These bytes, and then the end of the connection.
    Raw(String),
    /// These bytes, and then nothing until the client gives up.
    Stall(&'static str),
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn plain(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(None, answer)
    }

    pub fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server =
            Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        let answer = Arc::new(move |request: Request| {
            requests.lock().unwrap().push(request.clone());
            answer(&request)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, answer) = (tls.clone(), answer.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &*answer)
                    }
                    None => serve(stream, &*answer),
                });
            }
        });
        server
    }

    /// A client that takes this server for the API server.
    pub fn as_cluster(&self) -> Cluster {
        let mut config = kube::Config::new(self.url.parse().unwrap());
        // Otherwise kube requires system root certificates, and these tests must pass without them.
        config.root_cert = Some(Vec::new());
        Cluster::new(config).unwrap()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn received(&self, verb: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.verb == verb).collect()
    }
}

fn serve(stream: impl Read + Write, answer: &impl Fn(Request) -> Reply) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    // Read on only if this starts like HTTP. A TLS ClientHello has no blank line to wait for.
    let reply = match stream.fill_buf()?.first() {
        Some(b'A'..=b'Z') => answer(read_request(&mut stream)?),
        _ => Reply::Json(400, Value::Null),
    };
    let text = match &reply {
        Reply::Json(status, body) => {
            let body = body.to_string();
            format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
        }
        Reply::Raw(text) => text.clone(),
        Reply::Stall(text) => text.to_string(),
    };
    stream.get_mut().write_all(text.as_bytes())?;
    stream.get_mut().flush()?;
    if matches!(reply, Reply::Stall(_)) {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head[0].split(' ');
    let (verb, target) = (words.next().unwrap().to_owned(), words.next().unwrap().to_owned());
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let request =
        Request { verb, path: path.to_owned(), query: query.to_owned(), head, ..Request::default() };
    let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let authorization = request.header("authorization").to_owned();
    Ok(Request { authorization, body: serde_json::from_slice(&body).unwrap_or_default(), ..request })
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn certify(&self, name: &str, until_year: i32) -> Option<Arc<ServerConfig>> {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let chain = vec![params.signed_by(&key, &self.0).unwrap().der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let provider = CryptoProvider::get_default().unwrap().clone();
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        Some(Arc::new(config.with_no_client_auth().with_single_cert(chain, key).unwrap()))
    }
}
