//! What becomes of each stranded pod, why, and what would bring it back.

mod waits;

use serde::Serialize;

use super::scheduler::{Fit, Scheduler};
use super::{PowerCut, is_by_choice};
use crate::api::{Evidence, PodFate, Reason, keys};
use crate::model::{Effect, Name, Pod, ScheduledPod, Tolerance};
use crate::plan::{Skip, Treatment, is_stateful, note_on_skipped_pod};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodForecast {
    pub name: Name,
    pub workload: Workload,
    pub stateful: bool,
    pub excluded: bool,
    pub fate: Fate,
    /// This is false only if the pod is sure to come back.
    pub stays_down: bool,
    /// What `stays_down` would be if the policy neither observed nor were suspended.
    pub stays_down_once_enforced: bool,
    /// The pod may find room only by evicting pods of a lower priority.
    #[serde(skip)]
    pub preempts: bool,
    pub message: String,
    pub remedy: String,
}

/// The pod's controller, or the pod itself if it has none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Workload {
    /// `namespace/name`
    pub name: String,
    pub kind: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    Held,
    Pinned,
    /// The policy skips the pod, and the operator keeps Kubernetes from evicting it.
    Stays,
    KeptByFinalizer,
    LandsOnDeadNode,
    NoNodeFits,
    MayNotFit,
    WaitsForAnotherPod,
    LeftToKubernetes,
    Moved,
}

/// What the operator and Kubernetes do with a pod, before the scheduler has its say.
struct Departure<'a> {
    scheduled: &'a ScheduledPod,
    treatment: Treatment,
    /// The rule that holds the pod's node, unless the user can lift that at will.
    held: Option<Reason>,
    /// The operator would cancel the pod's eviction.
    stays: bool,
    /// The finalizers that nobody is known to remove.
    kept_by: Vec<String>,
    /// The pod's owner is another of the stranded pods, and the pod follows wherever that one goes.
    follows_owner: bool,
}

pub fn forecast(failure: &PowerCut) -> Vec<PodForecast> {
    let departures = Vec::from_iter(failure.stranded.iter().map(|pod| Departure::of(pod, failure)));
    let those =
        |test: fn(&Departure) -> bool| departures.iter().filter(move |it| test(it)).map(|it| it.scheduled);
    let scheduler = Scheduler::new(failure, those(|it| it.frees_its_place()), those(|it| it.is_replaced()));
    let mut pods = Vec::from_iter(departures.iter().map(|it| it.forecast(failure, &scheduler)));
    waits::apply(failure, &mut pods);
    for (scheduled, pod) in failure.stranded.iter().zip(&mut pods) {
        pod.stays_down_once_enforced |= failure.loses_control_plane;
        pod.stays_down =
            pod.stays_down_once_enforced || failure.with_devices.hold(&scheduled.pod.node).is_some();
    }
    pods
}

impl<'a> Departure<'a> {
    fn of(scheduled: &'a ScheduledPod, failure: &PowerCut) -> Self {
        let treatment = failure.with_devices.treatment(scheduled);
        let policy = if treatment.deletes() { failure.census.policy_of(&scheduled.pod.node) } else { None };
        let mut kept_by = scheduled.pod.finalizers_kept(policy);
        kept_by.retain(|finalizer| finalizer != keys::JOB_FINALIZER);
        let held = failure.with_devices.hold(&scheduled.pod.node).filter(|it| !is_by_choice(*it));
        let owner = scheduled.pod.owner.as_ref().filter(|owner| owner.is("Pod"));
        let follows_owner =
            owner.is_some_and(|owner| failure.stranded.iter().any(|it| it.pod.uid == owner.uid));
        let stays = held.is_none() && failure.with_devices.keeps(scheduled);
        Self { scheduled, treatment, held, stays, kept_by, follows_owner }
    }

    fn is_deleted(&self) -> bool {
        self.treatment.deletes() && self.held.is_none()
    }

    /// Whether the pod is soon gone from the dead node, with no replacement there.
    fn frees_its_place(&self) -> bool {
        self.is_deleted() && self.kept_by.is_empty() && !self.scheduled.pod.ignores_taints()
    }

    /// Whether a replacement comes to the scheduler. Kubernetes evicts a pod that we leave in the end, too.
    fn is_replaced(&self) -> bool {
        let pod = &self.scheduled.pod;
        let is_pinned =
            matches!(self.treatment, Treatment::Skip(Skip::PinnedByAffinity | Skip::PinnedByVolume));
        let is_tied = is_pinned || pod.bypassed_scheduler || self.is_per_node() || self.follows_owner;
        let is_evicted = pod.unreachable_toleration.is_some() && !self.stays;
        pod.owner.is_some() && !is_tied && (self.is_deleted() || is_evicted)
    }

    fn is_per_node(&self) -> bool {
        self.scheduled.pod.mirror || self.scheduled.pod.is_owned_by("DaemonSet")
    }

    fn forecast(&self, failure: &PowerCut, scheduler: &Scheduler) -> PodForecast {
        let (pod, fit) = (&self.scheduled.pod, scheduler.fit(self.scheduled));
        let (fate, message, remedy) = self.fate(failure, fit);
        let is_placed = matches!(fit, Some(Fit::Sure | Fit::ByPreemption));
        let is_replaced_late = is_placed && self.kept_by.is_empty() && !pod.ignores_taints();
        let stays_down = !(fate == Fate::Moved || fate == Fate::LeftToKubernetes && is_replaced_late);
        PodForecast {
            name: pod.name.clone(),
            workload: Workload::of(pod),
            stateful: is_stateful(pod, self.treatment),
            excluded: pod.excluded,
            fate,
            stays_down,
            stays_down_once_enforced: stays_down,
            preempts: fate == Fate::Moved && fit == Some(&Fit::ByPreemption),
            message,
            remedy,
        }
    }

    /// Returns the pod's fate, with its cause and its remedy.
    fn fate(&self, failure: &PowerCut, fit: Option<&Fit>) -> (Fate, String, String) {
        let pod @ Pod { node, .. } = &self.scheduled.pod;
        let note = |skip| note_on_skipped_pod(pod, skip, false);
        let (fate, message, remedy): (_, &str, &str) = match (self.treatment, self.held) {
            (_, Some(reason)) if !self.is_per_node() => {
                let (message, remedy) = explain_hold(failure, node, reason);
                return (Fate::Held, message, remedy.to_owned());
            }
            (Treatment::Skip(skip), _) if self.stays => (
                if skip.fate() == PodFate::Pinned { Fate::Pinned } else { Fate::Stays },
                skip.meaning(),
                remedy_for(skip),
            ),
            (Treatment::Skip(skip), _) if skip.fate() == PodFate::Pinned => {
                (Fate::Pinned, &note(skip), remedy_for(skip))
            }
            (Treatment::Skip(skip), _) => match fit {
                Some(Fit::Never(obstacle) | Fit::Unsure(obstacle)) => (
                    Fate::LeftToKubernetes,
                    &format!("{} {}", note(skip), obstacle.cause()),
                    obstacle.remedy(),
                ),
                _ => (Fate::LeftToKubernetes, &note(skip), remedy_for(skip)),
            },
            (treatment, _)
                if !self.kept_by.is_empty() && (treatment.is_forced() || pod.is_owned_by("StatefulSet")) =>
            {
                (
                    Fate::KeptByFinalizer,
                    &format!("Kept by {}, until its controller removes that.", self.kept_by.join(", ")),
                    "If it is safe to skip that controller's work, list the finalizer in pods.removeFinalizers.",
                )
            }
            _ if self.follows_owner => (Fate::Moved, "", ""),
            _ if pod.bypassed_scheduler => (
                Fate::LandsOnDeadNode,
                "It was created with nodeName set, so its replacement would be put on the dead node too.",
                "Remove nodeName from its template.",
            ),
            _ if pod.out_of_service == Tolerance::Blanket => (
                Fate::LandsOnDeadNode,
                "It tolerates every taint, so its replacement may well be put on the dead node again.",
                "Give each of its tolerations a key.",
            ),
            _ if self.may_land_on_held_node(failure) => (
                Fate::LandsOnDeadNode,
                "Its replacement may be put on another node that is down, and that the operator would hold.",
                "Give that node a policy with a fence method that works.",
            ),
            _ => match fit {
                Some(Fit::Never(obstacle)) => (Fate::NoNodeFits, &obstacle.cause(), obstacle.remedy()),
                Some(Fit::Unsure(obstacle)) => (Fate::MayNotFit, &obstacle.cause(), obstacle.remedy()),
                Some(Fit::Sure | Fit::ByPreemption) | None => (Fate::Moved, "", ""),
            },
        };
        (fate, message.to_owned(), remedy.to_owned())
    }

    /// A node that is held has no taint of ours. Nor has that node Kubernetes' own taint yet, if this pod's
    /// node is proven off before the other is marked unreachable.
    fn may_land_on_held_node(&self, failure: &PowerCut) -> bool {
        let ScheduledPod { placement, pod: Pod { node, .. }, .. } = self.scheduled;
        let is_early = failure.with_devices.verdict(node).is_ok_and(|it| it != Evidence::Assumed);
        let ignores_unreachable = [Effect::NoSchedule, Effect::NoExecute]
            .iter()
            .all(|it| placement.tolerates(keys::UNREACHABLE, "", it));
        let held = if is_early || ignores_unreachable { &failure.held_nodes[..] } else { &[] };
        let mut traps = held.iter().chain(&failure.census.not_ready);
        traps.any(|other| other.name != *node && failure.census.admits(other, self.scheduled))
    }
}

const ADD_A_METHOD: &str = "Add a fence method to the policy.";
const ADD_A_METHOD_OR_DECLARE: &str = "Add a fence method to the policy. Or, if the driver does fence as you run it, list it in volumes.fencedOnDetach.";

fn explain_hold(failure: &PowerCut, node: &Name, reason: Reason) -> (String, &'static str) {
    let remedy = match reason {
        Reason::NoPolicy => return ("No policy selects the node.".to_owned(), "Apply one that does."),
        Reason::Tainting => {
            let refusal = failure.census.inventory.survey.taint_refusals.get(node).map_or("", String::as_str);
            // Without the node's name, the refusals of all nodes read the same, and are shown once.
            let refusal = refusal.split_once(&format!("\"{node}\" is ")).map_or(refusal, |(_, rest)| rest);
            let message = format!("In a dry run, the API server refused the operator's taint: {refusal}");
            return (message, "Let the operator's service account change the taints of nodes.");
        }
        Reason::NoProof if let Some(risk) = failure.with_devices.beyond_the_gate(node) => {
            return (
                format!("{reason:?}. {}", risk.explanation()),
                "Give the node a method that shows the machine to be off.",
            );
        }
        Reason::NoProof => "Give the node a fence method that works, or set fencing.fallbackAfter.",
        Reason::ProofRequired => {
            let Some(risk) = failure.with_devices.risk_on(node) else {
                return (format!("{reason:?}. pods.requireProof selects a pod on the node."), ADD_A_METHOD);
            };
            let message = format!(
                "{reason:?}. A node that is only cut off keeps writing, and a volume on it is not fenced on detach. {}",
                risk.explanation()
            );
            return (message, if risk.may_be_declared() { ADD_A_METHOD_OR_DECLARE } else { ADD_A_METHOD });
        }
        Reason::Cordoned => "Uncordon it when the maintenance is over.",
        Reason::ControlPlaneAtRisk => "Add a method that proves a power cut without powering off.",
        // The meanings of the other reasons name their remedies.
        _ => "",
    };
    (format!("{reason:?}. {}", reason.meaning()), remedy)
}

fn remedy_for(skip: Skip) -> &'static str {
    match skip {
        Skip::PinnedByVolume | Skip::PinnedByDataAlone => {
            "Use storage that other nodes can attach, or run a replica on another node."
        }
        Skip::PinnedByAffinity => "Widen its nodeSelector or node affinity.",
        Skip::NoController => "Run it in a StatefulSet or a Deployment.",
        Skip::ToleratesByName => "To have it moved, remove that toleration.",
        Skip::Excluded => "To have it moved, remove that label or annotation.",
        Skip::NotSelected => "To have it moved, widen pods.selector or pods.namespaceSelector.",
        Skip::LeftByPolicy => "To have it moved, add its owner's kind to pods.forceDeleteOwners.",
        Skip::Mirror | Skip::DaemonSet | Skip::Finished | Skip::WithOwner(_) | Skip::MeantToStay => "",
    }
}

impl Workload {
    fn of(pod: &Pod) -> Self {
        let Some(owner) = &pod.owner else { return Self { name: pod.name.to_string(), kind: "Pod".into() } };
        let hash = if owner.is("ReplicaSet.apps") { pod.labels.get("pod-template-hash") } else { None };
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        let (name, kind) = deployment.map_or((&*owner.name, &*owner.kind), |name| (name, "Deployment"));
        Self { name: format!("{}/{name}", pod.namespace()), kind: kind.into() }
    }
}
