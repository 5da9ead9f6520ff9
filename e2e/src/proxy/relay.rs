//! Serves the proxy's connections.

use std::future::pending;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::{Call, Fault};

/// A write that has been applied, and the channel that gives permission to answer it.
pub(super) type Applied = (Call, oneshot::Sender<()>);

pub(super) struct Rule {
    pub fault: Fault,
    pub times: usize,
    pub test: Box<dyn Fn(&Call) -> bool + Send>,
    pub lifted: watch::Sender<bool>,
}

pub(super) struct Relay {
    upstream: Client,
    pub calls: Mutex<Vec<Call>>,
    pub rules: Mutex<Vec<Rule>>,
    /// Each send silences the open connections. The value says whether new ones are silent.
    pub silence: watch::Sender<bool>,
    /// Each send resets the watches of that resource.
    pub resets: watch::Sender<&'static str>,
    pub turnstile: tokio::sync::Mutex<Option<mpsc::UnboundedSender<Applied>>>,
}

impl Relay {
    pub fn new(upstream: Client) -> Self {
        Self {
            upstream,
            calls: Mutex::default(),
            rules: Mutex::default(),
            silence: watch::Sender::new(false),
            resets: watch::Sender::new(""),
            turnstile: Default::default(),
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(self.clone().converse(stream));
        }
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let (mut silence, mut resets) = (self.silence.subscribe(), self.resets.subscribe());
        let watching = Mutex::new(None);
        let is_reset = async {
            while resets.changed().await.is_ok()
                && watching.lock().unwrap().as_deref() != Some(*resets.borrow())
            {}
        };
        let service = service_fn(|request| self.answer(request, &watching));
        let mut connection =
            Box::pin(http1::Builder::new().serve_connection(TokioIo::new(&mut stream), service));
        if !*silence.borrow_and_update() {
            tokio::select! {
                biased;
                _ = silence.changed() => {}
                () = is_reset => {
                    drop(connection);
                    // With a linger time of zero, closing the socket sends RST.
                    return drop(stream.set_zero_linger());
                }
                _ = &mut connection => return,
            }
        }
        // The connection is kept but never polled, so the socket stays open and carries nothing.
        pending().await
    }

    /// An error closes the connection.
    async fn answer(
        &self,
        request: Request<Incoming>,
        watching: &Mutex<Option<String>>,
    ) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let call = Call::read(&head, &body);
        *watching.lock().unwrap() =
            (call.method == Method::GET && call.name.is_empty()).then(|| call.resource.clone());
        let request = Request::from_parts(head, Body::from(body));
        let index = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(call.clone());
            calls.len() - 1
        };
        match self.fault_for(&call) {
            Some((Fault::Throttle(wait), _)) => {
                let mut response = refusal(StatusCode::TOO_MANY_REQUESTS)?;
                response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
                return Ok(response);
            }
            Some((Fault::Fail, _)) => return refusal(StatusCode::INTERNAL_SERVER_ERROR),
            Some((Fault::NoRoute, _)) => {
                return Ok(Response::builder().status(404).body(b"no route".to_vec().into())?);
            }
            Some((Fault::LoseReply, _)) => {
                self.forward(index, request).await?;
                bail!("the reply is lost");
            }
            Some((Fault::Hold, mut lifted)) => drop(lifted.wait_for(|lifted| *lifted).await?),
            None => {}
        }
        if call.is_recovery_write()
            && let Some(turnstile) = &*self.turnstile.lock().await
        {
            ensure!(!turnstile.is_closed(), "the operator is dead");
            let response = self.forward(index, request).await?;
            if response.status().is_success() {
                let (go_on, permission) = oneshot::channel();
                turnstile.send((call, go_on))?;
                permission.await?;
            }
            return Ok(response);
        }
        self.forward(index, request).await
    }

    fn fault_for(&self, call: &Call) -> Option<(Fault, watch::Receiver<bool>)> {
        let mut rules = self.rules.lock().unwrap();
        let rule =
            rules.iter_mut().find(|rule| rule.times > 0 && !*rule.lifted.borrow() && (rule.test)(call))?;
        rule.times -= 1;
        Some((rule.fault, rule.lifted.subscribe()))
    }

    async fn forward(&self, index: usize, request: Request<Body>) -> Result<Response<Body>> {
        let response = self.upstream.send(request).await?;
        self.calls.lock().unwrap()[index].code = Some(response.status().as_u16());
        Ok(response)
    }
}

fn refusal(code: StatusCode) -> Result<Response<Body>> {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "message": "refused by the lab's proxy",
    });
    let response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    Ok(response.body(status.to_string().into_bytes().into())?)
}
