//! The signs on a Node that bear on fencing, and when each appeared.

use super::heartbeats::{Heartbeats, has_renewed_since};
use crate::model::{Moment, Node};

#[derive(Default)]
pub struct Signs {
    /// A person's `confirmed-off` annotation. This is `None` again once a heartbeat has voided the
    /// confirmation.
    pub confirmed_since: Option<Moment>,
    /// The cloud provider's shutdown taint. A heartbeat voids it likewise.
    pub shut_down_since: Option<Moment>,
    /// The shutdown taint was there when we first saw the Node, so it may be from an earlier outage.
    pub shutdown_taint_is_of_unknown_age: bool,
    /// Our own `fenced` annotation.
    pub fenced_since: Option<Moment>,
    /// A person's request to fence the node.
    pub requested_since: Option<Moment>,
}

impl Signs {
    pub fn follow(&mut self, old: &Node, new: &Node, now: Moment) {
        fn restart<T: PartialEq>(since: &mut Option<Moment>, old: Option<T>, new: Option<T>, now: Moment) {
            if old != new {
                *since = new.map(|_| now);
            }
        }
        restart(&mut self.confirmed_since, old.confirmed_off.as_ref(), new.confirmed_off.as_ref(), now);
        restart(&mut self.shut_down_since, old.shutdown_taint(), new.shutdown_taint(), now);
        self.shutdown_taint_is_of_unknown_age &= old.shutdown_taint() == new.shutdown_taint();
        restart(&mut self.fenced_since, old.fenced_boot.as_ref(), new.fenced_boot.as_ref(), now);
        restart(&mut self.requested_since, old.request.as_ref(), new.request.as_ref(), now);
    }

    /// A heartbeat voids the signs that came before it.
    pub fn follow_heartbeats(&mut self, node: &Node, heartbeats: Option<&Heartbeats>) {
        let last_heartbeat = heartbeats.and_then(Heartbeats::last);
        self.confirmed_since.take_if(|since| Some(*since) <= last_heartbeat);
        self.shut_down_since.take_if(|since| Some(*since) <= last_heartbeat);
        // The Node may show that an earlier leader saw the machine run since the outage began.
        let has_run = || {
            node.seen_on.is_some() || node.checkpoint().is_some_and(|it| has_renewed_since(it, heartbeats))
        };
        if self.shutdown_taint_is_of_unknown_age && has_run() {
            self.shut_down_since = None;
        }
    }
}
