//! One fence method applied to one node: what it has answered, and how far it can be believed.

use std::sync::Arc;
use std::time::Duration;

use super::trust::Trust;
use crate::api::Method;
use crate::model::{FenceCall, Moment, Name, Node, Power, Purpose, Silence, Version};
use crate::plan::{Failure, Heartbeats, Outcome, Timer};
use crate::self_fencing::vigil::Vigil;

/// How long a machine gets to go off before the next method is tried.
pub const POWER_OFF_TIME: Duration = Duration::from_secs(60);
/// How long a method that failed to power a machine off is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Fence {
    pub method: Method,
    pub shared: Option<Shared>,
    pub trust: Trust,
    /// Why the method gives no proof on this node's provider.
    pub doubt: Option<&'static str>,
    /// The method has passed a drill on this node, with its present settings.
    pub is_proven: bool,
    /// When the probe that is under way began.
    pub probing_since: Option<Moment>,
    pub last_probe: Option<Answer>,
    /// Something has changed since the last probe began, so that its answer may be out of date.
    pub needs_check: bool,
    /// These two are boxed, because thousands of healthy nodes have neither.
    last_power_off: Option<Box<Answer>>,
    pub off: Option<Box<OffAnswers>>,
    /// The latest silence in which a probe got as far as the method.
    pub asked_in: Option<Silence>,
    /// The latest silence in which a probe succeeded.
    reached_in: Option<Silence>,
    /// The silence in which the last probe that succeeded found the machine on, and could not have switched it.
    pub stuck_on_in: Option<Silence>,
    /// Why the reset order that would complete a watchdog's proof was not stored.
    pub order_error: Option<Box<str>>,
    /// For a gate whose witnesses have stopped hearing the node.
    pub vigil: Option<Box<Vigil>>,
    /// A witness has raised an alarm since the last probe began.
    pub is_alarmed: bool,
}

/// What a fence's node shares, and with which other node.
#[derive(Debug, thiserror::Error)]
pub enum Shared {
    #[error("node {0} has the same address, or switches the same outlet")]
    Device(Name),
    #[error("node {0} has the same systemUUID, so a device cannot be shown to be this node's")]
    SystemUuid(Name),
    /// The node's UUID is missing, or is one that firmware gives to many machines.
    #[error("its systemUUID is missing or a placeholder, so a device cannot be shown to be this node's")]
    PlaceholderUuid,
    /// The other Node was deleted at this moment, and its machine may well remain. That must not
    /// change the course of an outage, so the doubt lasts until this node's next heartbeat.
    #[error("node {0} had the same address or systemUUID until it was deleted")]
    WithDeleted(Name, Moment),
}

pub struct Answer {
    pub at: Moment,
    /// The silence that the call was about. It is `None` if the node was not silent.
    pub silence: Option<Silence>,
    pub result: Result<Power, String>,
    /// False if the call failed before it got to the method.
    pub was_asked: bool,
    /// When a watchdog will say Off, unless the node is heard from.
    pub off_at: Option<Moment>,
    /// The watchdog has run out, and will say Off once a reset order is stored on this version of its
    /// NodeWatchdog.
    pub awaits_order: Option<Version>,
    /// A witness that did not answer this check of a watchdog.
    pub unheard: Option<Arc<str>>,
    /// Why a method that has answered could not switch the machine off.
    pub helpless: Option<String>,
}

/// A run of answers of Off, with no On between them.
pub struct OffAnswers {
    pub first: Moment,
    pub last: Moment,
    pub silence: Option<Silence>,
    boot_id: Name,
}

/// How far a power-off by one method has got.
#[derive(PartialEq)]
pub enum PowerOffState<'a> {
    Untried,
    AwaitingOff,
    Failed(&'a str),
}

impl Answer {
    /// Returns `None` for a call that was abandoned.
    pub fn of(call: &FenceCall, outcome: &Outcome, at: Moment) -> Option<Self> {
        let (result, was_asked) = match outcome {
            Outcome::Answered(power) => (Ok(*power), true),
            Outcome::StuckOn(why) => {
                return Some(Self { helpless: Some(why.clone()), ..Self::given(call, Ok(Power::On), at) });
            }
            Outcome::Failed(Failure::Error { message, .. }) => (Err(message.clone()), true),
            Outcome::Failed(Failure::NotAsked(message)) => (Err(message.clone()), false),
            _ => return None,
        };
        Some(Self { was_asked, ..Self::given(call, result, at) })
    }

    pub fn given(call: &FenceCall, result: Result<Power, String>, at: Moment) -> Self {
        Self {
            at,
            silence: call.silence,
            result,
            was_asked: true,
            off_at: None,
            awaits_order: None,
            unheard: None,
            helpless: None,
        }
    }

    pub fn problem(&self) -> Option<&str> {
        self.result.as_ref().err().or(self.helpless.as_ref()).map(String::as_str)
    }
}

impl Fence {
    pub fn new(method: Method) -> Self {
        Self {
            method,
            shared: None,
            trust: Trust::default(),
            doubt: None,
            is_proven: false,
            probing_since: None,
            last_probe: None,
            needs_check: false,
            last_power_off: None,
            off: None,
            asked_in: None,
            reached_in: None,
            stuck_on_in: None,
            order_error: None,
            vigil: None,
            is_alarmed: false,
        }
    }

    pub fn call(&self, node: &Node, silence: Option<Silence>) -> Box<FenceCall> {
        Box::new(FenceCall {
            method: self.method.clone(),
            node: node.name.clone(),
            node_uid: node.uid.clone(),
            boot_id: node.boot_id.clone(),
            system_uuid: node.system_uuid.clone(),
            provider_id: node.provider_id.clone(),
            kubelet_port: node.kubelet_port,
            silence,
            is_urgent: self.is_alarmed || self.vigil.is_some(),
        })
    }

    pub fn record_probe(&mut self, answer: Answer, node: &Node) {
        self.record_power(&answer, node);
        self.trust.note_check(answer.silence.is_none() && answer.result == Ok(Power::On));
        if answer.was_asked {
            self.asked_in = answer.silence.or(self.asked_in);
        }
        if answer.result.is_ok() {
            self.reached_in = answer.silence.or(self.reached_in);
            self.stuck_on_in = if answer.helpless.is_some() { answer.silence } else { None };
        }
        if answer.awaits_order.is_none() {
            self.order_error = None;
        }
        self.last_probe = Some(answer);
    }

    pub fn record_power_off(&mut self, answer: Answer, node: &Node) {
        self.record_power(&answer, node);
        self.last_power_off = Some(Box::new(answer));
    }

    fn record_power(&mut self, answer: &Answer, node: &Node) {
        match answer.result {
            Ok(Power::On) => self.off = None,
            Ok(Power::Off) => {
                self.trust.note_off(answer.at, node);
                let Answer { at, silence, .. } = *answer;
                let first =
                    self.off.as_ref().filter(|off| off.silence == silence).map_or(at, |off| off.first);
                self.off =
                    Some(Box::new(OffAnswers { first, last: at, silence, boot_id: node.boot_id.clone() }));
            }
            Ok(Power::Untold) | Err(_) => {}
        }
    }

    pub fn follow_node(&mut self, heartbeats: Option<&Heartbeats>, node: &Node) {
        self.off.take_if(|off| off.boot_id != node.boot_id);
        let last_heartbeat = heartbeats.and_then(Heartbeats::last);
        self.shared
            .take_if(|it| matches!(it, Shared::WithDeleted(_, since) if last_heartbeat > Some(*since)));
        self.change_trust(|trust, method| trust.follow_heartbeats(method, heartbeats, node));
        self.follow_live_power_off(heartbeats, node);
    }

    /// A power-off under a live kubelet belongs to no silence, so it lasts as long as the checkpoint that records it.
    fn follow_live_power_off(&mut self, heartbeats: Option<&Heartbeats>, node: &Node) {
        let Some(answer) = self.power_off_in(None) else { return };
        let is_back_with_no_off = node.checkpoint().is_some_and(|it| {
            it.boot_id != node.boot_id
                && it.drill.as_ref().is_some_and(|drill| !drill.said_off)
                && it.power_off.is_some_and(|intent| intent.powered_on)
                && !it.was_tainted
        });
        let is_drill = node.request.as_ref().is_some_and(|it| it.purpose == Purpose::Drill);
        let is_outlived =
            heartbeats.is_some_and(|it| it.renewed_steadily_after(answer.at + self.time_to_go_off()));
        if node.checkpoint().is_none_or(|it| it.power_off.is_none() || it.boot_id != node.boot_id) {
            if is_back_with_no_off {
                self.trust.note_failed_drill();
            }
            self.last_power_off = None;
        } else if is_drill && answer.was_asked && is_outlived {
            self.trust.note_failed_drill();
            self.last_power_off = None;
        }
    }

    /// A method that is trusted again is checked at once, and what it said before counts for nothing.
    pub fn change_trust(&mut self, change: impl FnOnce(&mut Trust, &Method)) {
        let was_trusted = self.trust.is_trusted();
        change(&mut self.trust, &self.method);
        if self.trust.is_trusted() && !was_trusted {
            (self.last_probe, self.off) = (None, None);
        }
    }

    pub fn is_self_fence(&self) -> bool {
        self.method.self_fence().is_some()
    }

    pub fn is_trusted(&self) -> bool {
        self.shared.is_none() && self.doubt.is_none() && self.trust.is_trusted()
    }

    /// Whether the node's next heartbeat could change how far the method is believed.
    pub fn awaits_heartbeat(&self) -> bool {
        self.trust.awaits_heartbeat() || matches!(self.shared, Some(Shared::WithDeleted(..)))
    }

    /// Here and below, no silence stands for the time in which the node is not silent.
    pub fn probe_in(&self, silence: impl Into<Option<Silence>>) -> Option<&Answer> {
        let silence = silence.into();
        self.last_probe.as_ref().filter(|answer| answer.silence == silence)
    }

    /// A power-off under a live kubelet counts in the silence that follows it. A method that cannot read the
    /// power must run again, since only an Off from within the silence is proof.
    pub fn power_off_in(&self, silence: impl Into<Option<Silence>>) -> Option<&Answer> {
        let (silence, carries_over) = (silence.into(), !self.method.abilities().only_switches);
        self.last_power_off
            .as_deref()
            .filter(|it| it.silence == silence || it.silence.is_none() && carries_over)
    }

    pub fn power_off_state(&self, silence: impl Into<Option<Silence>>, timer: &Timer) -> PowerOffState<'_> {
        use PowerOffState::{AwaitingOff, Failed, Untried};
        let time_to_go_off = self.time_to_go_off();
        match self.power_off_in(silence).map(|answer| (answer.at, &answer.result)) {
            Some((at, Err(error))) if timer.is_before(at + RETRY_AFTER) => Failed(error),
            Some((at, Ok(_))) if timer.is_before(at + time_to_go_off) => AwaitingOff,
            Some((at, Ok(_))) if timer.is_before(at + time_to_go_off + RETRY_AFTER) => {
                Failed("the power-off was accepted, but the machine is still on")
            }
            _ => Untried,
        }
    }

    fn time_to_go_off(&self) -> Duration {
        POWER_OFF_TIME + self.method.abilities().extra_time_to_power_off
    }

    /// Whether the method is a self-fence that will give proof by itself, unless the node is heard from.
    pub fn is_counting_down(&self, silence: impl Into<Option<Silence>>) -> bool {
        self.probe_in(silence).is_some_and(|answer| answer.off_at.is_some())
    }

    pub fn can_power_off(&self) -> bool {
        self.method.abilities().powers_off
            && self.last_probe.as_ref().is_none_or(|answer| answer.helpless.is_none())
    }

    /// Whether the method can power off, has been reached, and has not failed to power off in this silence.
    pub fn might_still_power_off(&self, silence: Silence) -> bool {
        let has_failed = self.power_off_in(silence).is_some_and(|it| it.was_asked && it.result.is_err());
        self.can_power_off() && self.reached_in == Some(silence) && !has_failed
    }

    /// Whether the method's power-off has failed, and the machine has said On since.
    pub fn is_on_after_power_off(&self, silence: Silence, timer: &Timer) -> bool {
        let answers = self.power_off_in(silence).zip(self.probe_in(silence));
        matches!(self.power_off_state(silence, timer), PowerOffState::Failed(_))
            && answers.is_some_and(|(off, probe)| probe.at > off.at && probe.result == Ok(Power::On))
    }

    /// Why the method would fail if it were needed now.
    pub fn problem(&self, node: &Node) -> Option<String> {
        let doubt =
            self.shared.as_ref().map(Shared::to_string).or_else(|| self.trust.problem(&self.method, node));
        let doubt = doubt.or_else(|| self.doubt.or(self.order_error.as_deref()).map(str::to_owned));
        doubt.or_else(|| self.last_probe.as_ref()?.problem().map(str::to_owned))
    }
}
