//! Which pods would wait for a person if their node died? This is only reported, as the condition `Protected`.

use super::NodeInfo;
use super::pods::{is_stateful, needs_proof_by_policy, treatment};
use super::writers::{self, Risk};
use crate::api::Method;
use crate::model::{Attachment, Change, Moment, Name, Namespace, Now, Pod, Volume};
use crate::plan::fences::FenceTable;
use crate::plan::fencing::{fallback, health};
use crate::plan::{Cache, CachedNode, Timer};

/// Some pods from anywhere in the cluster, with the storage that they use.
#[derive(Default)]
pub struct Sample {
    pub pods: Vec<Pod>,
    pub volumes: Vec<Volume>,
    pub attachments: Vec<Attachment>,
    pub namespaces: Vec<Namespace>,
}

/// A pod for whose sake its node would be held.
pub struct Exposure {
    pub policy: Name,
    pub node: Name,
    pub pod: Name,
    pub need: Need,
    /// The pod's volumes that could get two writers.
    pub risks: Vec<Risk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The policy has fencing, but no method works for the node.
    WorkingMethod,
    ProofForItsVolumes,
    /// `pods.requireProof` selects the pod.
    ProofByPolicy,
}

/// Judges the pods by the planner's own rules, in a scratch cache that holds only them and their nodes.
pub fn of(cache: &Cache, table: &FenceTable, sample: Sample) -> Vec<Exposure> {
    let mut scratch = Cache::default();
    scratch.volumes.apply(Change::Listed(sample.volumes), |it| (it.claim.clone(), it));
    scratch.attachments.apply(Change::Listed(sample.attachments), |it| (it.key(), it));
    scratch.namespaces.apply(Change::Listed(sample.namespaces), |it| (it.name, it.labels));
    for pod in sample.pods {
        let Some(cached) = cache.nodes.get(&pod.node).filter(|it| may_lack_proof(it, table)) else {
            continue;
        };
        if scratch.nodes.get(&pod.node).is_none() {
            scratch.nodes.store(cached.node.clone(), Moment::default(), false);
        }
        scratch.pods.entry(pod.node.clone()).or_default().insert(pod.uid.clone(), pod);
    }

    let (timer, mut exposures) = (Timer::new(Now::default()), Vec::new());
    for copy in scratch.nodes.existing() {
        let policy = cache.nodes.get(&copy.node.name).and_then(|it| cache.policy_of(it));
        let info = NodeInfo { policy, ..NodeInfo::new(&scratch, copy, &timer) };
        let fences = table.of(&copy.node.name);
        let (can_fall_back, has_gate) =
            (fallback::can_all_be_asked(fences), health::has_gate_alone(fences, &copy.node));
        exposures.extend(info.each_pod().filter_map(|pod| exposure(&info, pod, can_fall_back, has_gate)));
    }
    exposures
}

/// An excluded node is left alone by the user's own choice.
fn may_lack_proof(cached: &CachedNode, table: &FenceTable) -> bool {
    let (node, fences) = (&cached.node, table.of(&cached.node.name));
    cached.deleted.is_none()
        && !node.excluded
        && (!health::has_working_method(fences, node) || health::has_gate_alone(fences, node))
}

fn exposure(info: &NodeInfo, pod: &Pod, can_fall_back: bool, has_gate: bool) -> Option<Exposure> {
    let policy = info.policy?;
    let risks = if has_gate {
        writers::of_pod_beyond_the_gate(info, pod)
    } else {
        writers::risks_of_clearing(info, pod)
    };
    let (treatment, fencing) = (treatment(info, pod), policy.spec.fencing.as_ref());
    let falls_back = can_fall_back && fencing.is_some_and(|it| it.fallback_after.is_some());
    let awaits_deletion = policy.methods_for(info.node).any(|method| method == Method::NodeDeleted);

    let need = if has_gate {
        (!risks.is_empty() && !falls_back).then_some(Need::ProofForItsVolumes)?
    } else if fencing.is_some() && !falls_back && !awaits_deletion {
        let is_stranded = treatment.deletes() && is_stateful(pod, treatment) && !pod.finished;
        is_stranded.then_some(Need::WorkingMethod)?
    } else if needs_proof_by_policy(info, pod) && !awaits_deletion {
        Need::ProofByPolicy
    } else if !risks.is_empty() && policy.checks_storage() && !falls_back {
        Need::ProofForItsVolumes
    } else {
        return None;
    };
    let risks = if need == Need::ProofByPolicy { Vec::new() } else { risks };
    Some(Exposure {
        policy: policy.name.clone(),
        node: info.node.name.clone(),
        pod: pod.name.clone(),
        need,
        risks,
    })
}
