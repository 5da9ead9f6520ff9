//! All the fences of one node, kept in step with its policy.

use std::sync::LazyLock;

use super::fence::{Answer, Fence};
use crate::api::{Evidence, Method, SelfFence};
use crate::model::{MethodId, Moment, Name, Node, Policy, Power, Silence, Uid, Version};
use crate::plan::Heartbeats;

pub static NO_FENCES: LazyLock<Fences> = LazyLock::new(Fences::default);

#[derive(Default)]
pub struct Fences {
    pub node: Uid,
    boot_id: Name,
    /// In the policy's order.
    pub all: Vec<Fence>,
    /// What the fences were built from: the policy, its generation, and a bit for each method that selects the node.
    source: Option<(Uid, i64, u32)>,
    /// The Node's annotations `distrusted` and `proven`, as they were when we last read them.
    distrusted: Option<Name>,
    proven: Option<Name>,
    /// The Lease version of the latest checkpoint whose proof we have noted as an answer of Off.
    recalled_checkpoint: Option<Version>,
    /// The latest answer of On from any method, even one that the policy no longer has.
    last_on: Option<(Moment, Silence)>,
}

impl Fences {
    pub fn new(node: &Node) -> Self {
        Self { node: node.uid.clone(), ..Self::default() }
    }

    /// Takes in changes of the policy and of the Node. Returns whether the list of fences was rebuilt.
    pub fn follow(&mut self, policy: Option<&Policy>, node: &Node) -> bool {
        if self.boot_id != node.boot_id {
            self.boot_id = node.boot_id.clone();
            // The node may be on another machine now, such as a restored copy of its VM.
            self.all.iter_mut().for_each(|fence| (fence.needs_check, fence.vigil) = (true, None));
        }
        let changed = self.follow_policy(policy, node);
        for fence in &mut self.all {
            fence.doubt = fence.method.doubt_about(&node.provider_id);
        }
        if self.distrusted != node.distrusted || changed && node.distrusted.is_some() {
            self.distrusted.clone_from(&node.distrusted);
            let methods = Vec::from_iter(self.all.iter().map(|fence| fence.method.clone()));
            for fence in &mut self.all {
                fence.change_trust(|trust, method| trust.follow_annotation(method, &methods, node));
            }
        }
        if self.proven != node.proven || changed && node.proven.is_some() {
            self.proven.clone_from(&node.proven);
            for fence in &mut self.all {
                fence.is_proven = MethodId::of(&fence.method, node).proven_at(node).is_some();
            }
        }
        changed
    }

    fn follow_policy(&mut self, policy: Option<&Policy>, node: &Node) -> bool {
        let methods = policy.and_then(|it| it.spec.fencing.as_ref()).map_or(&[][..], |it| &it.methods);
        let selected = methods.iter().enumerate().filter(|(_, it)| node.labels.satisfy(&it.node_selector));
        let chosen = selected.fold(0, |chosen, (index, _)| chosen | 1 << index);
        let source =
            if chosen == 0 { None } else { policy.map(|it| (it.uid.clone(), it.generation, chosen)) };
        if self.source == source {
            return false;
        }
        self.source = source;
        let mut earlier = std::mem::take(&mut self.all);
        for method in policy.into_iter().flat_map(|policy| policy.methods_for(node)) {
            if self.get_mut(&method).is_none() {
                let known = earlier.extract_if(.., |fence| fence.method == method).next();
                self.all.push(known.unwrap_or_else(|| Fence::new(method)));
            }
        }
        self.all.shrink_to_fit();
        true
    }

    pub fn get_mut(&mut self, method: &Method) -> Option<&mut Fence> {
        self.all.iter_mut().find(|fence| fence.method == *method)
    }

    /// The settings of the first method by which the node fences itself.
    pub fn self_fence(&self) -> Option<SelfFence<'_>> {
        self.all.iter().find_map(|fence| fence.method.self_fence())
    }

    pub fn gate(&self) -> Option<&Fence> {
        self.all.iter().find(|fence| fence.method.gate().is_some())
    }

    pub fn self_fences_mut(&mut self) -> impl Iterator<Item = &mut Fence> {
        self.all.iter_mut().filter(|fence| fence.is_self_fence())
    }

    /// The fences that can be called, and that we have no reason to doubt.
    pub fn usable(&self) -> impl Iterator<Item = &Fence> {
        self.all.iter().filter(|fence| !fence.method.abilities().is_passive && fence.is_trusted())
    }

    pub fn record_probe(&mut self, method: &Method, answer: Answer, node: &Node) {
        if let (Ok(Power::On), Some(silence)) = (&answer.result, answer.silence) {
            self.last_on = Some((answer.at, silence));
        }
        if let Some(fence) = self.get_mut(method) {
            fence.record_probe(answer, node);
        }
    }

    /// Compares what the methods have said with what the node has done since.
    pub fn follow_node(&mut self, node: &Node, heartbeats: Option<&Heartbeats>, now: Moment) {
        self.recall_off_from_checkpoint(node, now);
        self.all.iter_mut().for_each(|fence| fence.follow_node(heartbeats, node));
        // Only a heartbeat that surely came after an answer of On ends that answer. A heartbeat that the watch
        // has missed may have come before, and a Lease that has gone is no heartbeat at all.
        let silence = heartbeats.map_or(Silence::default(), |it| it.silence);
        if heartbeats.is_none_or(Heartbeats::latest_was_missed) {
            self.last_on = self.last_on.map(|(at, _)| (at, silence));
        } else {
            self.last_on.take_if(|(_, during)| *during != silence);
        }
    }

    /// When any method last answered On during this silence.
    pub fn last_on(&self, silence: Silence) -> Option<Moment> {
        self.last_on.filter(|(_, during)| *during == silence).map(|(at, _)| at)
    }

    /// The first fence whose latest answer in this silence is On.
    pub fn saying_on(&self, silence: Silence) -> Option<&Fence> {
        self.usable()
            .find(|fence| fence.probe_in(silence).is_some_and(|answer| answer.result == Ok(Power::On)))
    }

    /// Whether the node has methods with this evidence, and none of them can be believed.
    pub fn distrusts(&self, evidence: Evidence) -> bool {
        let mut fences = self.all.iter().filter(|it| it.method.evidence() == evidence).peekable();
        fences.peek().is_some() && !fences.any(Fence::is_trusted)
    }

    /// Notes the answer of Off behind a checkpoint's proof, even if an earlier leader got it, so that
    /// heartbeats from the same boot show the method to have lied. This is done once for each
    /// checkpoint, so that a person can overrule it.
    fn recall_off_from_checkpoint(&mut self, node: &Node, now: Moment) {
        if let Some(checkpoint) = node.checkpoint().filter(|it| it.boot_id == node.boot_id)
            && let Some(evidence) = checkpoint.proof().filter(|it| *it != Evidence::Gate)
            && checkpoint.lease != self.recalled_checkpoint
        {
            self.recalled_checkpoint = checkpoint.lease;
            let is_source =
                |it: &Fence| it.method.evidence() == evidence && !it.method.abilities().is_passive;
            if !self.all.iter().any(|it| is_source(it) && it.trust.has_said_off()) {
                self.all.iter_mut().filter(|it| is_source(it)).for_each(|it| it.trust.note_off(now, node));
            }
        }
    }
}
