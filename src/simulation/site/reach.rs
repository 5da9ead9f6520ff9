//! What a node has truly been able to reach, and so until when it must not be reset.

use std::time::Duration;

use super::{MOST_NODES, host, witnesses_in};
use crate::api::NodeWatchdogStatus;
use crate::model::Moment;
use crate::self_fencing::agent::Written;

pub struct Reach {
    /// The shortest and the longest that the node has had.
    pub timeouts: (Duration, Duration),
    /// The witnesses of the last write that the agent knows to be stored, and of each one since.
    pub lists: Vec<Vec<usize>>,
    pub api_since: Option<Moment>,
    /// For each node. A round can be lost when the node reaches other witnesses than before.
    pub witness_since: [Option<Moment>; MOST_NODES],
    pub safe_until: Moment,
    /// After a stall or a kill, a reset is no fault of the protocol's.
    pub excused_until: Moment,
}

impl Reach {
    pub fn new(timeout: Duration) -> Self {
        let (safe_until, excused_until) = Default::default();
        Self {
            timeouts: (timeout, timeout),
            lists: Vec::new(),
            api_since: None,
            witness_since: [None; MOST_NODES],
            safe_until,
            excused_until,
        }
    }

    pub fn note_timeout(&mut self, timeout: Duration) {
        self.safe_until = self.safe_until - self.timeouts.0.saturating_sub(timeout);
        self.timeouts = (self.timeouts.0.min(timeout), self.timeouts.1.max(timeout));
    }

    pub fn note_write(&mut self, status: &NodeWatchdogStatus) {
        let list = witnesses_in(status);
        if status.armed && !self.lists.contains(&list) {
            self.lists.push(list);
            self.witness_since = [None; MOST_NODES];
        }
    }

    pub fn note_answer(&mut self, written: &Written) {
        if let Written::Stored(object) = written {
            self.lists = vec![witnesses_in(&object.status)];
        }
    }

    pub fn excuse(&mut self, disturbed_until: Moment) {
        self.excused_until =
            self.excused_until.max(disturbed_until + self.timeouts.1 + host::SHUTDOWN_TIMEOUT);
    }
}
