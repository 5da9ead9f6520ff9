//! The agent's link to the API server, and to the signals that stop it.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use tokio::signal::unix::Signal;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::options::Pod;
use super::requests::ApiServer;
use crate::client::NamespacedClient;
use crate::logging::LastMessage;
use crate::model::{Backoff, Change, Name, Watchdog};
use crate::self_fencing::Key;
use crate::self_fencing::agent::{Input, StatusWrite, StopCause, Written};

const READ_AGAIN_AFTER: Duration = Duration::from_secs(60);
const AFTER_A_MISS: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(15) };
const READ_POD_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// What the link has for the feeder.
pub enum News {
    Input(Input),
    /// `None` if the key has been taken away.
    Key(Option<Box<Key>>),
}

pub struct Link {
    pub client: NamespacedClient,
    /// The API server's URL, unless a proxy is in between.
    pub server: Option<http::Uri>,
    pub node: Name,
    pub pod: Option<Pod>,
    pub news: UnboundedSender<News>,
    pub api_server: watch::Sender<Option<Result<ApiServer, String>>>,
}

impl Link {
    pub async fn run(self, writes: UnboundedReceiver<Box<StatusWrite>>, signals: [Signal; 2]) -> Infallible {
        let has_gate = Notify::new();
        tokio::join!(
            self.follow_object(&has_gate),
            self.follow_key(),
            self.follow_api_server(&has_gate),
            self.write(writes),
            self.await_stop(signals),
        );
        std::future::pending().await
    }

    async fn follow_object(&self, has_gate: &Notify) {
        let (mut changes, mut log) = (self.client.cluster.watch_watchdog(&self.node), LastMessage::default());
        let note = |object: Box<Watchdog>| {
            if object.spec.gate.is_some() {
                has_gate.notify_one();
            }
            object
        };
        while let Some(change) = changes.next().await {
            match change {
                Ok(Change::Listed(mut objects)) => {
                    self.tell(objects.pop().map(note).map_or(Input::Object(None), Input::Listed))
                }
                Ok(Change::Applied(object)) => self.tell(Input::Object(Some(note(object)))),
                Ok(Change::Deleted(_)) => self.tell(Input::Object(None)),
                Ok(Change::Lost(_)) => {}
                Err(error) => warn_if_new(&mut log, format!("cannot watch the node's NodeWatchdog: {error}")),
            }
        }
    }

    /// A key that cannot be read is kept, so that the witnesses go on without the API server.
    async fn follow_key(&self) {
        let (mut misses, mut log) = (0, LastMessage::default());
        loop {
            let read = self.client.agent_key().await;
            let read =
                read.inspect_err(|error| warn_if_new(&mut log, format!("cannot read the key: {error}")));
            misses = if matches!(read, Ok(Some(_))) { 0 } else { misses + 1 };
            if let Ok(key) = read {
                let _ = self.news.send(News::Key(key.map(Box::new)));
            }
            let seed = jiff::Timestamp::now().as_microsecond();
            sleep(if misses == 0 { READ_AGAIN_AFTER } else { AFTER_A_MISS.delay(misses, seed) }).await;
        }
    }

    /// A node that has never had a gate does not ask.
    async fn follow_api_server(&self, has_gate: &Notify) {
        has_gate.notified().await;
        loop {
            let found = self.client.cluster.find_api_server(self.server.as_ref()).await;
            let pause = if found.is_ok() { READ_AGAIN_AFTER } else { AFTER_A_MISS.longest };
            self.api_server.send_replace(Some(found.map_err(|error| format!("{error:#}"))));
            sleep(pause).await;
        }
    }

    async fn write(&self, mut writes: UnboundedReceiver<Box<StatusWrite>>) {
        let mut log = LastMessage::default();
        while let Some(write) = writes.recv().await {
            let (written, error) = self.client.cluster.write_watchdog_status(&write).await;
            let said = format!("{:?}: {}", write.object.status.reason, write.object.status.message);
            match (&written, error) {
                (_, Some(error)) => warn_if_new(&mut log, format!("cannot write the status: {error}")),
                (Written::Stored(_), _) if log.is_new(&said) => tracing::info!("{said}"),
                _ => {}
            }
            self.tell(Input::Written(written));
        }
    }

    async fn await_stop(&self, [mut terminate, mut interrupt]: [Signal; 2]) {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        let cause = match &self.pod {
            Some(pod) => self.find_stop_cause(pod).await,
            None => StopCause::PodDeleted,
        };
        if cause == StopCause::Shutdown {
            tracing::info!("stopping, and leaving the node armed, because the pod is not being deleted");
        } else {
            tracing::info!(
                "stopping, which waits until the API server has stored that the node is not armed"
            );
        }
        self.tell(Input::Stop(cause));
    }

    async fn find_stop_cause(&self, pod: &Pod) -> StopCause {
        self.tell(Input::Stop(StopCause::Unknown));
        let mut log = LastMessage::default();
        loop {
            match self.client.cluster.why_pod_stops(&pod.namespace, &pod.name).await {
                Ok(cause) => return cause,
                Err(error) => {
                    warn_if_new(
                        &mut log,
                        format!("cannot find out whether the pod is being deleted: {error}"),
                    );
                    // The token of a pod that has gone is refused. To try to withdraw is safe in any case.
                    if matches!(error.code(), Some(401 | 403)) {
                        return StopCause::PodDeleted;
                    }
                }
            }
            sleep(READ_POD_AGAIN_AFTER).await;
        }
    }

    /// The send fails only once the feeder has ended, which ends this link too.
    fn tell(&self, input: Input) {
        let _ = self.news.send(News::Input(input));
    }
}

fn warn_if_new(last: &mut LastMessage, message: String) {
    if last.is_new(&message) {
        tracing::warn!("{message}");
    }
}
