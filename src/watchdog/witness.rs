//! An agent's work as a witness: it vouches for whichever node asks, and remembers when it last did.

use std::{collections::BTreeMap, time::Duration};

use super::message::{Answer, LastHeard, Question, Reply, Request, Stamp, Testimony};
use crate::model::{Moment, Name};

/// Longer than any proof needs, and short enough that nodes which have left do not pile up.
const REMEMBER_FOR: Duration = Duration::from_secs(3600);
/// A request that someone has held back for longer is not obeyed.
const TICKET_LASTS: Duration = Duration::from_secs(10);
/// The operator repeats an order for as long as it stands.
const ORDER_LASTS: Duration = Duration::from_secs(10);

pub struct WitnessBook {
    /// It may have vouched for any node just before this, in an earlier life.
    started: Moment,
    last_ticket: Stamp,
    pub is_leaving: bool,
    nodes: BTreeMap<Name, Entry>,
}

#[derive(Default)]
struct Entry {
    /// When the node was last vouched for, or said farewell.
    heard: Option<(Moment, LastHeard)>,
    /// The boot to refuse, and until when.
    order: Option<(Name, Moment)>,
    /// The latest tickets that the node's agent and the operator have used.
    agents_ticket: Stamp,
    operators_ticket: Stamp,
}

impl WitnessBook {
    pub fn new(process: u64, now: Moment) -> Self {
        Self { started: now, last_ticket: Stamp::first(process), is_leaving: false, nodes: BTreeMap::new() }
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
            answer: answer.unwrap_or(Answer::AskAgain),
            is_leaving: self.is_leaving,
        }
    }

    pub fn forget_old_entries(&mut self, now: Moment) {
        // A ticket is used at most `TICKET_LASTS` after it was given out.
        let kept_from = now - REMEMBER_FOR - TICKET_LASTS;
        self.nodes.retain(|_, it| it.agents_ticket.at.max(it.operators_ticket.at) >= kept_from);
    }
}

impl Entry {
    /// Returns false if this ticket, or a later one, has been used.
    fn use_ticket(&mut self, ticket: Stamp, question: &Question) -> bool {
        let last = match question {
            Question::Testify { .. } => &mut self.operators_ticket,
            Question::Vouch { .. } | Question::Farewell => &mut self.agents_ticket,
        };
        let is_new = ticket.serial > last.serial;
        if is_new {
            *last = ticket;
        }
        is_new
    }

    fn answer(&mut self, question: Question, remembers_from: Moment, now: Moment) -> Answer {
        match question {
            Question::Vouch { boot_id } => {
                if self.order.as_ref().is_some_and(|(ordered, until)| *ordered == boot_id && now < *until) {
                    return Answer::Reset;
                }
                self.heard = Some((now, LastHeard::Vouch));
                return Answer::Vouched;
            }
            Question::Farewell => self.heard = Some((now, LastHeard::Farewell)),
            Question::Testify { reset_boot_id } => {
                self.order = reset_boot_id.map(|it| (it, now + ORDER_LASTS))
            }
        }
        let (since, last_heard) = self.heard.unwrap_or((remembers_from, LastHeard::Nothing));
        Answer::Testimony(Testimony { quiet_for: now.since(since), last_heard })
    }
}
