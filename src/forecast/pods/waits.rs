//! Pods that would find a node, but wait for another pod that may not come back.

use std::collections::BTreeSet;

use super::{Fate, PodForecast, PowerCut};
use crate::forecast::storage::attachers_of;
use crate::model::{Access, Name, ScheduledPod};

/// Why a pod waits, and the remedy.
type Wait = (String, &'static str);

/// The last argument has the pods that may stay down.
type Rule = fn(&PowerCut, &ScheduledPod, &BTreeSet<Name>) -> Option<Wait>;

/// `pods` is in the order of the failure's stranded pods.
pub fn apply(failure: &PowerCut, pods: &mut [PodForecast]) {
    // Each rule can add to the pods that a later one waits for.
    for rule in [for_shared_claim as Rule, for_attacher, for_earlier_pod, for_owning_pod] {
        let down =
            pods.iter().filter(|pod| pod.stays_down_once_enforced).map(|pod| pod.name.clone()).collect();
        for (scheduled, pod) in failure.stranded.iter().zip(&mut *pods) {
            if !pod.stays_down_once_enforced
                && let Some((message, remedy)) = rule(failure, scheduled, &down)
            {
                (pod.fate, pod.stays_down_once_enforced) = (Fate::WaitsForAnotherPod, true);
                (pod.message, pod.remedy) = (message, remedy.to_owned());
            }
        }
    }
}

/// A volume that only one node may use follows whichever of its pods is placed first, if it moves at all.
fn for_shared_claim(
    &PowerCut { census, .. }: &PowerCut,
    scheduled: &ScheduledPod,
    _: &BTreeSet<Name>,
) -> Option<Wait> {
    let others = || census.pods_on(&scheduled.pod.node).iter().filter(|it| it.pod.uid != scheduled.pod.uid);
    let mut claims = census
        .attached_volumes(scheduled)
        .filter(|it| it.volume.access == Access::OneNode)
        .map(|it| &it.volume.claim);
    let claim = claims.find(|claim| others().any(|other| other.pod.claims.contains(claim)))?;
    let message =
        format!("Another pod also uses its ReadWriteOnce claim {claim}, and may hold that on another node.");
    Some((message, "Give each pod a claim of its own."))
}

fn for_attacher(
    &PowerCut { census, .. }: &PowerCut,
    scheduled: &ScheduledPod,
    down: &BTreeSet<Name>,
) -> Option<Wait> {
    let mut attachers =
        census.attached_volumes(scheduled).map(|info| attachers_of(census, &info.volume.driver));
    let lost = attachers.find(|all| !all.is_empty() && all.iter().all(|(pod, _)| down.contains(*pod)))?;
    let message = format!("Its volume moves only once the CSI attacher in {} runs again.", lost.first()?.0);
    Some((message, "Run a replica of the CSI controller on another node."))
}

/// Unless it is Parallel, a StatefulSet makes a pod only while all those before it are Ready.
fn for_earlier_pod(failure: &PowerCut, scheduled: &ScheduledPod, down: &BTreeSet<Name>) -> Option<Wait> {
    let parallel_sets = &failure.census.inventory.survey.parallel_sets;
    scheduled
        .pod
        .owner
        .as_ref()
        .filter(|it| it.is("StatefulSet.apps") && !parallel_sets.contains(&*it.uid))?;
    let ordinal = |it: &ScheduledPod| it.pod.name.rsplit('-').next()?.parse::<u64>().ok();
    // A node under a policy that observes stays as it is, even if this pod's own policy acts.
    let is_left = |it: &ScheduledPod| {
        let policy = |pod: &ScheduledPod| failure.census.policy_of(&pod.pod.node).map(|policy| &policy.name);
        policy(it) != policy(scheduled) && failure.with_devices.hold(&it.pod.node).is_some()
    };
    let mut unready =
        failure.census.siblings_of(scheduled).iter().filter(|it| match failure.dead.contains(&it.pod.node) {
            true => down.contains(&it.pod.name) || is_left(it),
            false => !it.is_ready,
        });
    let earlier = &unready.find(|it| ordinal(it) < ordinal(scheduled))?.pod.name;
    let message = format!("Its StatefulSet makes its pods in order, and {earlier} would not be Ready.");
    Some((message, "Mend that pod, or set podManagementPolicy: Parallel."))
}

/// An example is the helper pod of a KubeVirt VM's hot-plugged disk, which is made again beside the VM's new
/// pod.
fn for_owning_pod(
    _: &PowerCut,
    ScheduledPod { pod, .. }: &ScheduledPod,
    down: &BTreeSet<Name>,
) -> Option<Wait> {
    let owner = pod.owner.as_ref().filter(|owner| owner.is("Pod"))?;
    let is_down = down.contains(&*format!("{}/{}", pod.namespace(), owner.name));
    is_down.then(|| ("It comes back only with the pod that owns it.".to_owned(), ""))
}
