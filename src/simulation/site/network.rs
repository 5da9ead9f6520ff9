//! The links between the site's parties. Each direction of each link can fail by itself.

use std::time::Duration;

use super::{Event, MOST_NODES, Site};
use crate::self_fencing::message::Message;

/// The parties besides the nodes.
pub const API: usize = MOST_NODES;
pub const OPERATOR: usize = MOST_NODES + 1;
pub const PARTIES: usize = MOST_NODES + 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Good,
    Cut,
    /// It loses half of all messages, and delivers others twice.
    Lossy,
    /// It takes up to this many milliseconds, so that messages overtake each other.
    Late(u64),
}

#[derive(Default)]
pub struct Network([[Link; PARTIES]; PARTIES]);

impl Network {
    pub fn set(&mut self, from: usize, to: usize, link: Link) {
        self.0[from][to] = link;
    }

    pub fn is_good_between(&self, a: usize, b: usize) -> bool {
        self.0[a][b] == Link::Good && self.0[b][a] == Link::Good
    }
}

impl Site {
    /// How long a message takes, unless it is lost.
    pub(super) fn transit(&mut self, from: usize, to: usize) -> Option<Duration> {
        match self.network.0[from][to] {
            Link::Good => Some(self.up_to(20)),
            Link::Cut => None,
            Link::Lossy => self.random.bool().then(|| self.up_to(20)),
            Link::Late(millis) => Some(self.up_to(millis)),
        }
    }

    pub(super) fn send(&mut self, from: usize, to: usize, event: Event) {
        if let Some(delay) = self.transit(from, to) {
            self.schedule(self.now + delay, event);
        }
    }

    pub(super) fn send_datagram(&mut self, message: Message, from: usize, to: usize) {
        if self.network.0[from][to] == Link::Lossy && self.random.bool() {
            let replayed_at =
                self.now + self.up_to(if matches!(message, Message::Reply(_)) { 60_000 } else { 15_000 });
            self.schedule(replayed_at, Event::Datagram { message: message.clone(), from, to });
        }
        self.send(from, to, Event::Datagram { message, from, to });
    }
}
