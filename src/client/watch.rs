//! Watches that report every interruption, so that a broken watch is never mistaken for a missing heartbeat.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::Api;
use kube::runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::calls::{ApiError, Cluster, WATCH_SECONDS};
use super::decode::{Decoded, FromApiObject};
use crate::model::{Backoff, Change};

const RETRIES: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(4) };
/// The retry backoff is reset only when a watch has lasted this long after its list.
const STABLE_AFTER: Duration = Duration::from_secs(3);
/// A watch that delivers nothing for this long is taken to have caught up.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(1);

/// Watch events and errors. The first event after an error is always a fresh list.
pub type WatchStream<T> = BoxStream<'static, Result<Change<T>, ApiError>>;

impl Cluster {
    pub fn watch_all<T: FromApiObject>(&self) -> WatchStream<T> {
        start_watch(Api::all(self.client.clone()), watcher::Config::default())
    }
}

/// It lists in pages of the type's own size, unless `config` has no page size.
pub fn start_watch<T: FromApiObject>(api: Api<Decoded<T>>, config: watcher::Config) -> WatchStream<T> {
    let page_size = config.page_size.map(|_| T::PAGE_SIZE);
    let config = watcher::Config { page_size, ..config.timeout(WATCH_SECONDS) };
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
