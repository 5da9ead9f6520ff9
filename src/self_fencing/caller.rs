//! Calling witnesses about one node, as its agent and the operator both do. The caller keeps the witnesses'
//! tickets, and drops replies that are not new.

use super::message::{Question, Reply, Request, Stamp, WitnessAnswer};
use super::rules;
use crate::api::Witness;
use crate::model::{Moment, Name};

pub struct Caller {
    node: Name,
    last_call: Stamp,
    lines: Vec<Line>,
}

struct Line {
    witness: Witness,
    first_called_at: Moment,
    ticket: Option<Stamp>,
    /// The serial of the latest call that was answered.
    answered: u64,
    /// The latest call, if it may be made again at once with a new ticket.
    repeatable: Option<(u64, Question)>,
    /// When the latest call that the witness answered by vouching was made.
    vouched_at: Option<Moment>,
    is_leaving: bool,
}

pub enum Heard {
    Answer(WitnessAnswer),
    /// This request is to be sent.
    AskAgain(Request),
}

impl Caller {
    pub fn new(node: Name, process: u64) -> Self {
        Self { node, last_call: Stamp::first(process), lines: Vec::new() }
    }

    pub fn call(&mut self, witness: &Witness, question: Question, now: Moment) -> Request {
        let call = self.last_call.next(now);
        let index = self.lines.iter().position(|line| line.witness == *witness).unwrap_or_else(|| {
            let witness = witness.clone();
            self.lines.push(Line {
                witness,
                first_called_at: now,
                ticket: None,
                answered: 0,
                repeatable: None,
                vouched_at: None,
                is_leaving: false,
            });
            self.lines.len() - 1
        });
        let line = &mut self.lines[index];
        line.repeatable = Some((call.serial, question.clone()));
        Request { witness: witness.clone(), call, ticket: line.ticket, node: self.node.clone(), question }
    }

    /// Takes in a reply. Returns `None` if it is not new, or says nothing to act on.
    pub fn hear(&mut self, reply: Reply, now: Moment) -> Option<Heard> {
        let Reply { witness, call, ticket, answer, is_leaving } = reply;
        let line = self.lines.iter_mut().find(|line| line.witness == witness)?;
        if call.process != self.last_call.process || call.serial <= line.answered {
            return None;
        }
        (line.answered, line.ticket, line.is_leaving) = (call.serial, Some(ticket), is_leaving);
        if answer != WitnessAnswer::AskAgain {
            line.vouched_at = (answer == WitnessAnswer::Vouched).then_some(call.at).or(line.vouched_at);
            return Some(Heard::Answer(answer));
        }
        let (_, question) = line.repeatable.take_if(|(serial, _)| *serial == call.serial)?;
        let (call, node) = (self.last_call.next(now), self.node.clone());
        Some(Heard::AskAgain(Request { witness, call, ticket: Some(ticket), node, question }))
    }

    /// When enough of these witnesses for a permit were last asked, and vouched.
    pub fn vouched_at(&self, witnesses: &[Witness]) -> Option<Moment> {
        let needed = rules::needed_for_permit(witnesses.len());
        let asked = || self.lines_to(witnesses).filter_map(|line| line.vouched_at);
        asked().filter(|at| asked().filter(|other| other >= at).count() >= needed).max()
    }

    /// How many of these witnesses have vouched after this moment, and are not leaving.
    pub fn staying(&self, witnesses: &[Witness], after: Moment) -> usize {
        self.lines_to(witnesses).filter(|line| line.vouched_at > Some(after) && !line.is_leaving).count()
    }

    /// Whether the witness said in its latest reply that it is leaving.
    pub fn is_leaving(&self, witness: &Witness) -> bool {
        self.lines.iter().any(|line| line.witness == *witness && line.is_leaving)
    }

    /// When the witness last vouched, and when it was first called.
    pub fn history_of(&self, witness: &Witness) -> (Option<Moment>, Option<Moment>) {
        let line = self.lines.iter().find(|line| line.witness == *witness);
        (line.and_then(|line| line.vouched_at), line.map(|line| line.first_called_at))
    }

    fn lines_to<'a>(&'a self, witnesses: &'a [Witness]) -> impl Iterator<Item = &'a Line> {
        self.lines.iter().filter(|line| witnesses.contains(&line.witness))
    }

    pub fn keep_only(&mut self, witnesses: &[Witness]) {
        self.lines.retain(|line| witnesses.contains(&line.witness));
    }
}
