//! Watches that report every interruption, so that the planner never mistakes a broken watch for a
//! missing heartbeat.

use std::time::Duration;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api,
    runtime::watcher::{self, Event},
};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    ApiError, Cluster,
    client::WATCH_SECONDS,
    wire::{Decoded, FromApiObject},
};
use crate::{
    model::Lease,
    plan::{Backoff, Change, Watch, WatchEvent},
};

pub(super) const NODE_LEASES: &str = "kube-node-lease";
const RETRIES: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(4) };
/// The retry backoff is reset only when a watch has lasted this long after its list.
const STABLE_AFTER: Duration = Duration::from_secs(3);
/// A watch that delivers nothing for this long is taken to have caught up.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(1);

/// Watch events and errors. The first event after an error is always a fresh list.
pub type WatchStream<T> = BoxStream<'static, Result<Change<T>, ApiError>>;

impl Cluster {
    pub fn watch(&self, watch: Watch) -> BoxStream<'static, Result<WatchEvent, ApiError>> {
        match watch {
            Watch::Policies => self.watch_all().map_ok(WatchEvent::Policies).boxed(),
            Watch::Nodes => self.watch_all().map_ok(WatchEvent::Nodes).boxed(),
            Watch::Leases => self.watch_leases().map_ok(WatchEvent::Leases).boxed(),
            Watch::Attachments => self.watch_all().map_ok(WatchEvent::Attachments).boxed(),
            Watch::Volumes => self.watch_all().map_ok(WatchEvent::Volumes).boxed(),
            Watch::Namespaces => self.watch_all().map_ok(WatchEvent::Namespaces).boxed(),
            Watch::Watchdogs => self.watch_all().map_ok(WatchEvent::Watchdogs).boxed(),
            Watch::Webhooks => {
                self.poll_webhooks().map(|names| Ok(WatchEvent::Webhooks(Change::Listed(names)))).boxed()
            }
            Watch::Pods(node) => {
                let on_node = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
                let pods = start(Api::all(self.client.clone()), on_node);
                pods.map_ok(move |it| WatchEvent::Pods(node.clone(), it)).boxed()
            }
        }
    }

    pub fn watch_all<T: FromApiObject>(&self) -> WatchStream<T> {
        start(Api::all(self.client.clone()), watcher::Config::default())
    }

    pub(super) fn watch_leases(&self) -> WatchStream<Lease> {
        start(Api::namespaced_with(self.client.clone(), NODE_LEASES, &()), watcher::Config::default())
    }
}

pub(super) fn start<T: FromApiObject>(api: Api<Decoded<T>>, config: watcher::Config) -> WatchStream<T> {
    let config = config.timeout(WATCH_SECONDS).page_size(T::PAGE_SIZE);
    let watch = Watcher {
        events: watcher::watcher(api.clone(), config.clone()).boxed(),
        api,
        config,
        resume_at: Instant::now(),
        listed_at: None,
        failures: 0,
    };
    stream::unfold(watch, async |mut watch| Some((watch.next().await, watch))).boxed()
}

struct Watcher<T: FromApiObject> {
    api: Api<Decoded<T>>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<Decoded<T>>>>,
    resume_at: Instant,
    listed_at: Option<Instant>,
    failures: usize,
}

impl<T: FromApiObject> Watcher<T> {
    async fn next(&mut self) -> Result<Change<T>, ApiError> {
        if Instant::now() < self.resume_at {
            sleep_until(self.resume_at).await;
        }
        // A list is read without a pause.
        let (mut listed, pause) = (Vec::new(), self.listed_at.and(T::COLLECT_EVENTS_FOR));
        loop {
            match next_in_batches(&mut self.events, pause).await {
                Some(Ok(Event::Init)) => {}
                Some(Ok(Event::InitApply(object))) => listed.push(object.model),
                Some(Ok(Event::InitDone)) => break,
                Some(Ok(Event::Apply(object))) => return Ok(Change::Applied(object.model)),
                Some(Ok(Event::Delete(object))) => return Ok(Change::Deleted(object.model)),
                Some(Err(error)) => return Err(self.relist(error.into())),
                None => return Err(self.relist(ApiError::Unreachable("the watch ended".into()))),
            }
        }
        self.listed_at = Some(Instant::now());
        Ok(Change::Listed(listed))
    }

    /// Starts again with a list. kube would resume the watch, but not say when it has caught up.
    fn relist(&mut self, error: ApiError) -> ApiError {
        if self.listed_at.take().is_some_and(|at| at.elapsed() > STABLE_AFTER) {
            self.failures = 0;
        }
        let delay = RETRIES.delay(self.failures, jiff::Timestamp::now().as_microsecond());
        self.resume_at = Instant::now() + delay.max(error.retry_after().unwrap_or_default());
        self.failures += 1;
        self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
        error
    }
}

/// Once the stream has caught up, its events are left to collect for the length of the pause.
async fn next_in_batches<T>(events: &mut BoxStream<'_, T>, pause: Option<Duration>) -> Option<T> {
    if let Some(pause) = pause {
        match timeout(CAUGHT_UP_AFTER, events.next()).await {
            Ok(event) => return event,
            Err(_) => sleep(pause).await,
        }
    }
    events.next().await
}

impl From<watcher::Error> for ApiError {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::*;
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => kube::Error::Api(status).into(),
            NoResourceVersion => Self::Unreadable(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_is_read_to_its_end_and_a_lone_event_is_not_delayed() {
        let start = Instant::now();
        let arrivals = [5; 1000].into_iter().chain([20, 500]).map(Duration::from_millis);
        // Like an HTTP body, the stream is pending before each event, even if that has arrived.
        let deliver = async |at| {
            tokio::task::yield_now().await;
            sleep_until(start + at).await;
        };
        let mut events = stream::iter(arrivals).then(deliver).boxed();

        let mut read_at = Vec::new();
        while next_in_batches(&mut events, Some(Duration::from_millis(25))).await.is_some() {
            read_at.push(start.elapsed().as_millis());
        }
        assert_eq!(read_at, [&[26; 1001][..], &[500]].concat());
    }
}
