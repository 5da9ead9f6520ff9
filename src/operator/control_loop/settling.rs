//! Delays reports briefly while a watch is listing. Otherwise records would show nodes as held only
//! because the cache was incomplete for a moment.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Moment;
use crate::plan::Watch;

/// How long a watch may take to list before that is worth reporting.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The reporter's one watch, or one of the planner's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Records,
    Cluster(Watch),
}

pub struct Settling {
    /// Since when each list has been awaited.
    awaited: BTreeMap<Source, Moment>,
    ends: Option<Moment>,
}

impl Source {
    pub fn always() -> impl Iterator<Item = Self> {
        Watch::ALWAYS.into_iter().map(Self::Cluster).chain([Self::Records])
    }
}

impl Settling {
    pub fn at_start() -> Self {
        Self { awaited: Source::always().map(|source| (source, Moment::default())).collect(), ends: None }
    }

    pub fn follow(&mut self, source: Source, is_loss: bool, now: Moment) {
        if is_loss { self.await_list(source, now) } else { self.forget(&source) }
    }

    pub fn await_list(&mut self, source: Source, now: Moment) {
        self.awaited.entry(source).or_insert(now);
    }

    pub fn forget(&mut self, source: &Source) {
        self.awaited.remove(source);
    }

    /// When the wait ends, or `None` if there is none. A watch that starts during a wait does not extend it.
    pub fn until(&mut self, now: Moment) -> Option<Moment> {
        let latest = self.awaited.values().max().map(|since| *since + LONGEST_WAIT);
        let end = latest.map(|end| self.ends.map_or(end, |earlier| earlier.min(end)));
        self.ends = end.filter(|end| now < *end);
        self.ends
    }
}
