//! Runs the watches that the planner asks for, and no others.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll};

use super::Metrics;
use crate::client::{ApiError, Cluster};
use crate::model::{Change, Loss, Record};
use crate::operator::control_loop::Source;
use crate::plan::{Watch, WatchEvent};

#[expect(clippy::large_enum_variant, reason = "an input is passed on at once, and never stored")]
pub enum Input {
    Cluster(WatchEvent),
    Records(Change<Record>),
}

enum State {
    Starting,
    Current,
    Failing(String),
}

pub struct RunningWatches {
    cluster: Cluster,
    metrics: Metrics,
    unreported_losses: Vec<Source>,
    running: BTreeMap<Source, (AbortHandle, State)>,
    streams: SelectAll<BoxStream<'static, (Source, Result<Input, ApiError>)>>,
}

impl RunningWatches {
    pub fn new(cluster: Cluster, metrics: Metrics) -> Self {
        let mut watches = Self {
            cluster,
            metrics,
            unreported_losses: Vec::new(),
            running: BTreeMap::new(),
            streams: SelectAll::new(),
        };
        Source::always().for_each(|source| watches.start(source));
        watches
    }

    pub fn adjust(&mut self, open: Vec<Watch>, close: Vec<Watch>) {
        for watch in open {
            self.start(Source::Cluster(watch));
        }
        for watch in close {
            if let Some((handle, _)) = self.running.remove(&Source::Cluster(watch)) {
                handle.abort();
            }
            self.update_health();
        }
    }

    pub async fn next(&mut self) -> Input {
        if let Some(source) = self.unreported_losses.pop() {
            return lost(&source, Loss::TimedOut);
        }
        let Some((source, event)) = self.streams.next().await else {
            return std::future::pending().await;
        };
        match event {
            Ok(input) => {
                self.set_state(&source, State::Current);
                input
            }
            Err(error) => self.failed(&source, &error),
        }
    }

    fn failed(&mut self, source: &Source, error: &ApiError) -> Input {
        self.metrics.watch_failed();
        let problem = diagnose(source, error);
        let is_same = |state: &State| matches!(state, State::Failing(it) if *it == problem);
        if !self.running.values().any(|(_, state)| is_same(state)) {
            tracing::error!("{problem}");
        }
        let was_current = matches!(self.running.get(source), Some((_, State::Current)));
        self.set_state(source, State::Failing(problem));
        let timed_out = matches!(error, ApiError::TimedOut);
        if was_current && timed_out {
            self.restart_all();
        }
        lost(source, if timed_out { Loss::TimedOut } else { Loss::Broken })
    }

    /// Restarts every working watch. If one connection died silently, the others probably did too, and
    /// have not timed out yet.
    fn restart_all(&mut self) {
        let current = self.running.extract_if(.., |_, (_, state)| matches!(state, State::Current));
        for (source, (handle, _)) in current.collect::<Vec<_>>() {
            handle.abort();
            self.start(source.clone());
            self.unreported_losses.push(source);
        }
    }

    pub fn has_unreported_losses(&self) -> bool {
        !self.unreported_losses.is_empty()
    }

    fn start(&mut self, source: Source) {
        let (stream, handle) = stream::abortable(open(&source, &self.cluster));
        self.running.insert(source.clone(), (handle, State::Starting));
        self.streams.push(stream.map(move |event| (source.clone(), event)).boxed());
    }

    fn set_state(&mut self, source: &Source, new: State) {
        match (self.running.get_mut(source), &new) {
            (None, _) | (Some((_, State::Current)), State::Current) => {}
            (Some((_, state)), _) => {
                *state = new;
                self.update_health();
            }
        }
    }

    fn update_health(&self) {
        let problem = self.running.iter().find_map(|(source, (_, state))| match state {
            State::Failing(problem) => Some(problem.clone()),
            State::Starting if Source::always().any(|it| it == *source) => Some("starting".to_owned()),
            _ => None,
        });
        self.metrics.health.set_watch_problem(problem);
    }
}

fn open(source: &Source, cluster: &Cluster) -> BoxStream<'static, Result<Input, ApiError>> {
    match source {
        Source::Records => cluster.watch_all().map(|event| event.map(Input::Records)).boxed(),
        Source::Cluster(watch) => cluster.watch(watch.clone()).map(|event| event.map(Input::Cluster)).boxed(),
    }
}

fn lost(source: &Source, loss: Loss) -> Input {
    match source {
        Source::Records => Input::Records(Change::Lost(loss)),
        Source::Cluster(watch) => Input::Cluster(watch.lost(loss)),
    }
}

/// Watches that fail for the same cause get the same message, so that it is logged only once.
fn diagnose(source: &Source, error: &ApiError) -> String {
    match (source, error.code()) {
        (Source::Cluster(Watch::Policies | Watch::Watchdogs) | Source::Records, Some(404)) => {
            ApiError::NoCrd.to_string()
        }
        (_, Some(403)) => {
            format!("a permission is missing; compare the operator's roles with the chart's: {error}")
        }
        _ => format!("{error}; no node is judged dead until the watch works again"),
    }
}
