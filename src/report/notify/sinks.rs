//! One queue for each webhook, so that a dead one delays no other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Message;
use crate::api::{NotifyEvent, SinkFormat};
use crate::model::{Backoff, Moment, Name, Policy};

const MAX_QUEUED: usize = 20;
const RETRIES: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// By then the message is no longer news.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);
/// After this many failures in a row, a message that the webhook refuses no longer keeps the later ones waiting.
const MAX_REFUSALS: usize = 3;
/// Slack takes one message a second.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);

/// One attempt at one webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    policy: Name,
    pub secret_name: String,
    pub format: SinkFormat,
    /// With no message, only the Secret is checked.
    pub message: Option<Arc<Message>>,
}

#[derive(Clone, Debug)]
pub struct PostFailure {
    /// The cause never has the URL, or any text from the server.
    pub cause: String,
    /// The server objects to this very message.
    pub is_refusal: bool,
    pub retry_after: Option<Duration>,
}

/// By the names of the policy and of the Secret.
#[derive(Default)]
pub struct Sinks(BTreeMap<(Name, String), Sink>);

#[derive(Default)]
struct Sink {
    /// Each message with when it was queued, oldest first.
    queue: VecDeque<(Moment, Arc<Message>)>,
    is_checked: bool,
    /// Messages have been dropped. Saying so, once the queue is empty, also shows when the webhook works again.
    has_lost_some: bool,
    takes_needs_action: bool,
    format: SinkFormat,
    is_posting: bool,
    rest_until: Moment,
    failures: usize,
    last_failure: Option<String>,
}

impl Sinks {
    /// Adds and removes sinks as the policies do.
    pub fn follow<'a>(&mut self, policies: impl Iterator<Item = &'a Policy>) {
        let mut known = std::mem::take(&mut self.0);
        for (policy, sink) in policies.flat_map(|it| it.spec.notify.iter().map(move |sink| (it, sink))) {
            let key = (policy.name.clone(), sink.secret_name.clone());
            let takes_needs_action = sink.events.contains(&NotifyEvent::NeedsAction);
            let sink = Sink {
                takes_needs_action,
                format: sink.format.unwrap_or_default(),
                ..known.remove(&key).unwrap_or_default()
            };
            self.0.entry(key).or_insert(sink);
        }
    }

    /// If a queue is full, its oldest message is dropped.
    pub(super) fn queue(&mut self, policy: &Policy, message: &Message, now: Moment) {
        let shared = Arc::new(message.clone());
        for ((_, secret), sink) in self.0.iter_mut().filter(|((name, _), _)| *name == policy.name) {
            let mut specs = policy.spec.notify.iter().filter(|spec| spec.secret_name == *secret);
            if specs.any(|spec| spec.events.contains(&message.event)) {
                sink.drop_oldest(sink.queue.len().saturating_sub(MAX_QUEUED - 1));
                sink.queue.push_back((now, shared.clone()));
            }
        }
    }

    /// When [`Self::next_post`] must next be called.
    pub fn post_at(&self) -> Option<Moment> {
        self.0.values().filter_map(Sink::post_at).min()
    }

    pub fn next_post(&mut self, now: Moment) -> Option<Post> {
        let ((policy, secret), sink) =
            self.0.iter_mut().find(|(_, it)| it.post_at().is_some_and(|at| at <= now))?;
        sink.drop_oldest(sink.queue.partition_point(|(queued, _)| now >= *queued + GIVE_UP_AFTER));
        if sink.queue.is_empty() && std::mem::take(&mut sink.has_lost_some) {
            sink.queue.push_back((now, Arc::new(Message::about_lost_ones(policy))));
        }
        sink.is_posting = true;
        let message = sink.queue.front().map(|(_, message)| message.clone());
        Some(Post { policy: policy.clone(), secret_name: secret.clone(), format: sink.format, message })
    }

    pub fn finished(&mut self, post: &Post, result: Result<(), PostFailure>, now: Moment) {
        let Some(sink) = self.0.get_mut(&(post.policy.clone(), post.secret_name.clone())) else { return };
        let is_done =
            result.as_ref().err().is_none_or(|it| it.is_refusal && sink.failures + 1 >= MAX_REFUSALS);
        if is_done && let Some(message) = &post.message {
            sink.queue.retain(|(_, queued)| !Arc::ptr_eq(queued, message));
            sink.has_lost_some |= result.is_err() && sink.takes_needs_action;
        }
        // A Secret that can be read does not show that the webhook works again.
        let shows_health = post.message.is_some() || !sink.is_checked;
        sink.is_checked |= post.message.is_some() || result.is_ok();
        let pause = match &result {
            Ok(()) => BETWEEN_POSTS,
            Err(failure) => RETRIES.delay(sink.failures, now.0).max(failure.retry_after.unwrap_or_default()),
        };
        (sink.is_posting, sink.rest_until) = (false, now + pause);
        sink.failures = if result.is_ok() { 0 } else { sink.failures + 1 };
        if shows_health {
            sink.last_failure = result.err().map(|failure| failure.cause);
        }
    }

    /// The name of each failing sink's Secret, with the cause.
    pub fn failing(&self, policy: &Name) -> impl Iterator<Item = (&str, &str)> {
        let own = self.0.iter().filter(move |((name, _), _)| name == policy);
        own.filter_map(|((_, secret), sink)| Some((secret.as_str(), sink.last_failure.as_deref()?)))
    }
}

impl Sink {
    fn drop_oldest(&mut self, count: usize) {
        self.queue.drain(..count);
        self.has_lost_some |= count > 0 && self.takes_needs_action;
    }

    fn post_at(&self) -> Option<Moment> {
        (!self.is_posting && (!self.is_checked || !self.queue.is_empty() || self.has_lost_some))
            .then_some(self.rest_until)
    }
}
