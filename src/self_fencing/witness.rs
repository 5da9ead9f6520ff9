//! An agent's work as a witness: it vouches for whichever node asks, and remembers when it last did.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::message::{LastHeard, Plea, Question, Reply, Request, Stamp, Testimony, WitnessAnswer};
use super::rules::{LISTEN_LASTS, ROUND};
use crate::model::{Moment, Name};

/// Longer than any proof needs, and short enough that nodes which have left do not pile up.
const REMEMBER_FOR: Duration = Duration::from_secs(3600);
/// A request that someone has held back for longer is not obeyed.
const TICKET_LASTS: Duration = Duration::from_secs(10);
/// An order that is not proof may be withdrawn, so it lapses unless the operator repeats it.
const ORDER_LASTS: Duration = Duration::from_secs(10);
/// A node that needed its witnesses, and has not asked for this long, is taken to be off.
const NEED_LASTS: Duration = Duration::from_secs(30);
/// An alarm is repeated for this long, as it may be lost. By then a dead node's Lease shows the silence too.
const ALARM_LASTS: Duration = Duration::from_secs(60);
/// More replicas than this do not listen at once, even in an upgrade.
const MAX_LISTENERS: usize = 8;

pub struct WitnessBook {
    /// When this process started. An earlier process may have vouched for any node just before.
    started: Moment,
    last_ticket: Stamp,
    pub is_leaving: bool,
    nodes: BTreeMap<Name, Entry>,
    /// Who has asked for alarms and when, the latest last.
    listeners: Vec<(SocketAddr, Moment)>,
}

#[derive(Default)]
struct Entry {
    /// When the node was last vouched for.
    heard: Option<(Moment, LastHeard)>,
    needed_until: Option<Moment>,
    alarm_at: Option<Moment>,
    /// The boot that is ordered to reset, and until when.
    order: Option<(Name, Moment)>,
    proven_off: Option<Name>,
    hold_reboot: bool,
    /// The latest tickets that the node's agent and the operator have used.
    agents_ticket: Stamp,
    operators_ticket: Stamp,
}

impl WitnessBook {
    pub fn new(process: u64, now: Moment) -> Self {
        let (nodes, listeners) = Default::default();
        Self { started: now, last_ticket: Stamp::first(process), is_leaving: false, nodes, listeners }
    }

    pub fn add_listener(&mut self, address: SocketAddr, now: Moment) {
        self.listeners.retain(|(known, _)| *known != address);
        if self.listeners.len() == MAX_LISTENERS {
            self.listeners.remove(0);
        }
        self.listeners.push((address, now));
    }

    pub fn next_alarm(&self) -> Option<Moment> {
        self.nodes.values().filter_map(|entry| entry.alarm_at).min()
    }

    /// Each node that is overdue, with each listener that is to be told.
    pub fn take_alarms(&mut self, now: Moment) -> Vec<(Name, SocketAddr)> {
        self.listeners.retain(|(_, asked_at)| now < *asked_at + LISTEN_LASTS);
        let mut alarms = Vec::new();
        for (node, entry) in &mut self.nodes {
            if entry.alarm_at.is_some_and(|at| at <= now) {
                let is_recent = entry.heard.is_some_and(|(at, _)| now < at + ALARM_LASTS);
                entry.alarm_at = is_recent.then_some(now + ROUND);
                alarms.extend(self.listeners.iter().map(|(address, _)| (node.clone(), *address)));
            }
        }
        alarms
    }

    pub fn reply(&mut self, request: Request, now: Moment) -> Reply {
        let Request { witness, call, ticket, node, question } = request;
        let is_good = |it: &Stamp| it.process == self.last_ticket.process && now < it.at + TICKET_LASTS;
        let remembers_from = self.started.max(now - REMEMBER_FOR);
        let answer = ticket.filter(is_good).and_then(|ticket| {
            let entry = self.nodes.entry(node).or_default();
            entry.use_ticket(ticket, &question).then(|| entry.answer(question, remembers_from, now))
        });
        Reply {
            witness,
            call,
            ticket: self.last_ticket.next(now),
            answer: answer.unwrap_or(WitnessAnswer::AskAgain),
            is_leaving: self.is_leaving,
        }
    }

    /// Whether a node could be reset if this witness left.
    pub fn is_needed(&self, now: Moment) -> bool {
        self.nodes.values().any(|entry| entry.needed_until > Some(now))
    }

    pub fn forget_old_entries(&mut self, now: Moment) {
        // A ticket is used at most `TICKET_LASTS` after it was given out.
        let kept_from = now - REMEMBER_FOR - TICKET_LASTS;
        let is_recent = |it: &Entry| it.agents_ticket.at.max(it.operators_ticket.at) >= kept_from;
        // A paused machine may resume long after its Node was deleted.
        self.nodes.retain(|_, it| is_recent(it) || it.proven_off.is_some());
    }
}

impl Entry {
    /// Returns false if this ticket, or a later one, has been used.
    fn use_ticket(&mut self, ticket: Stamp, question: &Question) -> bool {
        let last = match question {
            Question::Testify { .. } => &mut self.operators_ticket,
            Question::Vouch(_) | Question::VouchSlow(_) => &mut self.agents_ticket,
        };
        let is_new = ticket.serial > last.serial;
        if is_new {
            *last = ticket;
        }
        is_new
    }

    fn answer(&mut self, question: Question, remembers_from: Moment, now: Moment) -> WitnessAnswer {
        match question {
            Question::Vouch(plea) => self.vouch(plea, LastHeard::Vouch, now),
            Question::VouchSlow(plea) => self.vouch(plea, LastHeard::SlowVouch, now),
            Question::Testify { reset_boot_id, proven_off, hold_reboot } => {
                if reset_boot_id.is_some() {
                    self.hold_reboot = hold_reboot;
                }
                if proven_off {
                    self.proven_off = reset_boot_id;
                } else {
                    self.order = reset_boot_id.map(|it| (it, now + ORDER_LASTS));
                }
                let (since, last_heard) = self.heard.unwrap_or((remembers_from, LastHeard::Nothing));
                WitnessAnswer::Testimony(Testimony { quiet_for: now.since(since), last_heard })
            }
        }
    }

    fn vouch(&mut self, plea: Plea, kind: LastHeard, now: Moment) -> WitnessAnswer {
        let is_ordered =
            self.order.as_ref().is_some_and(|(boot, until)| *boot == plea.boot_id && now < *until);
        if is_ordered || self.proven_off.as_ref() == Some(&plea.boot_id) {
            return if self.hold_reboot { WitnessAnswer::Wait } else { WitnessAnswer::Reset };
        }
        self.heard = Some((now, kind));
        self.alarm_at = plea.alarm_after.map(|after| now + after);
        self.needed_until = plea.needs_witnesses.then(|| now + NEED_LASTS);
        WitnessAnswer::Vouched
    }
}
