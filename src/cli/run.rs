//! `run`: starts the operator, with its leader election, its logging and its HTTP endpoints.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use super::listener::listen;
use crate::client::{Cluster, Connection, NamespacedClient};
use crate::cluster::{Election, Term};
use crate::fence::Fencer;
use crate::logging::Logging;
use crate::model::digest;
use crate::operator::control_loop::{Budget, ControlLoop};
use crate::operator::controller::{Clients, Controller, Listener, Metrics, keep_agent_key};
use crate::operator::webhook::Webhooks;

/// Run the operator
#[derive(clap::Args)]
pub struct Run {
    /// The operator's own namespace, which holds its leader Lease and what fencing needs [default: the context's]
    #[arg(long)]
    namespace: Option<String>,
    #[arg(
        help = "Where to serve /healthz, /readyz and /metrics. [::] is every address, also on a host with only IPv4"
    )]
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Act only while holding the leader Lease. Turn it off only with a single replica
    #[arg(long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set)]
    leader_elect: bool,
    /// Requests per second to the API server, besides watches and the leader Lease
    #[arg(long, value_name = "N", default_value = "200")]
    kube_api_qps: NonZeroU32,
    /// How many requests may be sent in a burst, above the steady rate
    #[arg(long, value_name = "N", default_value = "400")]
    kube_api_burst: NonZeroU32,
    /// The agents are installed: make their key, and keep a NodeWatchdog for each node
    #[arg(long)]
    agents: bool,
    #[command(flatten)]
    logging: Logging,
}

impl Run {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        self.logging.start(std::io::stderr);
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let config = connection.config().await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let listener =
            listen(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let identity = identity();
        tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, server = %config.cluster_url, "starting");

        let cluster = Cluster::new(config.clone())?;
        let mut election = Election::new(Cluster::new(config)?, &namespace, identity.clone());
        let term = watch::Sender::new(if self.leader_elect { Term::None } else { Term::Unlimited });
        let metrics = Metrics::default();
        let mut control = ControlLoop::new(Budget::new(self.kube_api_qps, self.kube_api_burst));
        if self.agents {
            control.expect_agents();
        }
        let fencer = Fencer::new(cluster.clone(), &namespace);
        let webhooks = Webhooks::new(cluster.clone(), &namespace);
        let clients = Clients { cluster: cluster.clone(), fencer, webhooks, instance: identity };
        let ((agents, gated), (raise, alarms)) = (watch::channel(Vec::new()), mpsc::channel(256));
        let client = NamespacedClient::new(cluster.clone(), &namespace);
        let alarm_listener = Listener::new(client.clone(), gated.clone(), raise);
        let controller = Controller::new(clients, control, term.subscribe(), agents, alarms, metrics.clone());

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            never = controller.run() => match never {},
            never = election.campaign(&term, || !gated.borrow().is_empty()), if self.leader_elect => match never {},
            never = metrics.health.check_access(&cluster) => match never {},
            never = keep_agent_key(client), if self.agents => match never {},
            never = alarm_listener.run(), if self.agents => match never {},
            served = axum::serve(listener, endpoints(metrics.clone())) => served.context("cannot serve HTTP")?,
        }
        if let Err(error) = election.resign().await {
            tracing::warn!(%error, "cannot release the leader Lease; it will expire");
        }
        tracing::info!("stopped");
        Ok(())
    }
}

/// `/healthz` shows only that the process responds, because a restart would not fix an API server outage.
fn endpoints(metrics: Metrics) -> Router {
    let readiness = async |State(metrics): State<Metrics>| match metrics.health.problem() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
    };
    let scrape = async |State(metrics): State<Metrics>| match metrics.render() {
        Ok(text) => Ok(([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(metrics)
}

/// The holder identity. It is unique to this process, so that two can never both think they hold the Lease.
fn identity() -> String {
    let name = std::env::var("POD_NAME").unwrap_or_else(|_| "node-recovery".to_owned());
    let process = format!("{} {}", std::process::id(), jiff::Timestamp::now());
    format!("{name}_{}", digest(&process, 4))
}
