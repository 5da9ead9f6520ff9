//! What the node has truly been able to reach, and so until when it must not be reset.

use std::time::Duration;

use super::{NODE, Site, host, network::API};
use crate::{api::NodeWatchdogStatus, model::Moment, simulation::seconds, watchdog::agent::Written};

/// The witnesses are asked, and the device is fed, once a second. Clocks differ too.
const ROUNDING: Duration = Duration::from_millis(2500);

pub struct Reach {
    /// The shortest and the longest that the node has had.
    timeouts: (Duration, Duration),
    /// The witnesses of the last write that the agent knows to be stored, and of each one since.
    lists: Vec<Vec<usize>>,
    api_since: Option<Moment>,
    witnesses_since: Option<Moment>,
    safe_until: Moment,
    /// After a stall or a kill, a reset is no fault of the protocol's.
    excused_until: Moment,
}

impl Reach {
    pub fn new(timeout: Duration) -> Self {
        let (safe_until, excused_until) = Default::default();
        Self {
            timeouts: (timeout, timeout),
            lists: Vec::new(),
            api_since: None,
            witnesses_since: None,
            safe_until,
            excused_until,
        }
    }

    pub fn note_timeout(&mut self, timeout: Duration) {
        self.safe_until = self.safe_until - self.timeouts.0.saturating_sub(timeout);
        self.timeouts = (self.timeouts.0.min(timeout), self.timeouts.1.max(timeout));
    }

    pub fn note_write(&mut self, status: &NodeWatchdogStatus) {
        let list = indices(status);
        if status.armed && !self.lists.contains(&list) {
            self.lists.push(list);
            self.witnesses_since = None;
        }
    }

    pub fn note_answer(&mut self, written: &Written) {
        if let Written::Stored(object) = written {
            self.lists = vec![indices(&object.status)];
        }
    }

    pub fn excuse(&mut self, disturbed_until: Moment) {
        self.excused_until = self.excused_until.max(disturbed_until + self.timeouts.1);
    }
}

fn indices(status: &NodeWatchdogStatus) -> Vec<usize> {
    status.witnesses.iter().map(|witness| host::index_at(witness.address)).collect()
}

impl Site {
    /// Must be called whenever the node may have lost something, and now and then besides.
    pub(super) fn note_reach(&mut self) {
        let reaches =
            |host: &&usize| self.network.is_good_between(NODE, **host) && self.hosts[**host].agent.is_some();
        // No majority can be found among the rest.
        let is_enough =
            |list: &Vec<usize>| !list.is_empty() && 2 * list.iter().filter(reaches).count() >= list.len();
        let has_witnesses = self.reach.lists.iter().all(is_enough);
        let (reach, now) = (&mut self.reach, self.now);
        reach.witnesses_since = has_witnesses.then(|| reach.witnesses_since.unwrap_or(now));
        reach.api_since = (self.network.is_good_between(NODE, API) && !self.api_refuses)
            .then(|| reach.api_since.unwrap_or(now));

        // A write is tried only once the witnesses have failed, and may first wait for one that hangs.
        let patience = seconds(5).min((reach.timeouts.1 - seconds(5)) / 2);
        for (since, wait) in [(reach.witnesses_since, Duration::ZERO), (reach.api_since, patience)] {
            if since.is_some_and(|since| since + wait + ROUNDING <= now) {
                reach.safe_until = reach.safe_until.max(now + reach.timeouts.0 - wait - ROUNDING);
            }
        }
    }

    pub(super) fn check_reset(&mut self) {
        self.note_reach();
        let is_excused = self.hosts[NODE].has_heard_an_order || self.now <= self.reach.excused_until;
        if self.now < self.reach.safe_until && !is_excused {
            self.fail("a node that reaches the API server or enough witnesses is reset");
        }
    }
}
