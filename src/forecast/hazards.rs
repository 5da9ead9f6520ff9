//! Warnings about what would stall or endanger a recovery, apart from the fates of individual pods.

use std::collections::{BTreeMap, BTreeSet};

use super::census::Census;
use super::{
    Fate, Fencing, NodeForecast, PodForecast, PowerCut, Remark, RemarkKind, dns, methods, storage, survives,
};
use crate::model::{Name, ScheduledPod, control_plane_survives};
use crate::self_fencing::rules::needed_for_permit;

const CONTROL_PLANE_LOST: &str = "etcd would lose its quorum, or no API server would be left, so nothing \
    would move. Run three control-plane nodes that do not share their power.";
const WATCHDOGS_RESET: &str = "these would reach neither the API server nor enough witnesses, so their \
    watchdogs would reset them too, or their gates would close.";
const HELD_WITHOUT_DEVICE: &str = "If the power cut takes the fence device too, the node is held until a \
    person confirms that it is off. Add the gate or the watchdog method, or give the device power of its own.";
const PREEMPTS: &str = "these may find room only by preempting pods of a lower priority, which may then stay \
    down. Add room for them.";
const ONLY_WEBHOOK: &str = "these webhooks run only on the lost nodes, and while they are down they refuse \
    requests that a recovery needs. Run a replica on another node.";

pub fn of<'a>(
    failure: &PowerCut,
    nodes: impl Iterator<Item = &'a NodeForecast>,
    pods: &[(&ScheduledPod, PodForecast)],
) -> Vec<Remark> {
    let preempting = pods.iter().filter(|(_, pod)| pod.preempts).map(|(_, pod)| pod.name.to_string());
    let needs_device = |(scheduled, pod): &(&ScheduledPod, PodForecast)| {
        let verdict = failure.without_devices.as_ref().map(|it| it.verdict(&scheduled.pod.node));
        pod.stateful && pod.fate == Fate::Moved && verdict.is_some_and(|it| it.is_err())
    };
    let mut remarks = lost_workloads(failure, pods);
    if failure.loses_control_plane {
        remarks.push(Remark::new(RemarkKind::ControlPlaneLost, CONTROL_PLANE_LOST));
        remarks.extend(Remark::about(
            stranded_watchdogs(failure),
            RemarkKind::WatchdogsReset,
            WATCHDOGS_RESET,
        ));
    }
    if pods.iter().any(needs_device) {
        remarks.push(Remark::new(RemarkKind::HeldWithoutDevice, HELD_WITHOUT_DEVICE));
    }
    for node in nodes {
        if let Fencing::Failing(why) = &node.fencing {
            remarks.extend(Remark::about([node.name.to_string()].into(), RemarkKind::FencingFails, why));
        }
    }
    remarks.extend(Remark::about(preempting.collect(), RemarkKind::Preempts, PREEMPTS));
    remarks.extend(lost_webhooks(failure));
    remarks.extend(dns::hazards(failure));
    remarks.extend(storage::hazards(failure));
    remarks
}

pub fn loses_control_plane(census: &Census, dead: &BTreeSet<Name>) -> bool {
    let members = || census.control_plane.iter().copied();
    members().any(|node| dead.contains(&node.name))
        && !control_plane_survives(members().map(|node| (node, survives(node, dead))))
}

/// The armed nodes that are left with too few witnesses for a permit.
fn stranded_watchdogs(&PowerCut { census, dead, .. }: &PowerCut) -> BTreeSet<String> {
    let watchdogs = census.inventory.survey.watchdogs.iter().flat_map(|all| all.values());
    let stranded = watchdogs.filter(|it| {
        let witnesses = &it.status.witnesses;
        !dead.contains(&it.node)
            && census.host(&it.node).is_some_and(|host| it.is_armed_for(&host.node.boot_id))
            && methods::surviving(census, dead, it, witnesses) < needed_for_permit(witnesses.len())
    });
    stranded.map(|it| it.node.to_string()).collect()
}

fn lost_workloads(failure: &PowerCut, pods: &[(&ScheduledPod, PodForecast)]) -> Vec<Remark> {
    let mut by_owner = BTreeMap::new();
    for (scheduled, forecast) in pods {
        let Some(owner) = &scheduled.pod.owner else { continue };
        by_owner.entry(&owner.uid).or_insert((owner, scheduled, forecast, 0)).3 += 1;
    }
    let hazards = by_owner.into_values().filter_map(|(owner, scheduled, forecast, lost)| {
        let (pod, siblings) = (&scheduled.pod, failure.census.siblings_of(scheduled));
        // Beyond twice as many pods as are lost, their number makes no difference.
        let total = siblings.iter().filter(|it| !it.pod.node.is_empty()).take(2 * lost).count();
        // The pods of these owners stand in for one another, and keep no quorum.
        let interchangeable = ["ReplicaSet.apps", "ReplicationController", "DaemonSet.apps", "Job.batch"];
        let may_have_quorum = !interchangeable.iter().chain(&["Node", "Pod"]).any(|kind| owner.is(kind));
        let (reason, consequence) = if lost == total && pod.is_operator() {
            let consequence = "Nothing is recovered until Kubernetes replaces the operator, and its grace \
                period starts then. Run a replica on another node.";
            (RemarkKind::OnlyOperator, consequence)
        } else if lost == total && pod.rank.attaches_volumes {
            let consequence = "No volume of its driver moves until this CSI controller runs again. Run a \
                replica on another node.";
            (RemarkKind::OnlyCsiController, consequence)
        } else if total > 1 && lost * 2 > total && (may_have_quorum || forecast.stateful) {
            let consequence = "If they keep a quorum, it is lost until they are back. Spread them with pod \
                anti-affinity.";
            (RemarkKind::MostReplicasLost, consequence)
        } else {
            return None;
        };
        Some(Remark::new(
            reason,
            &format!("{} loses {lost} of {total} pods. {consequence}", forecast.workload.name),
        ))
    });
    hazards.collect()
}

fn lost_webhooks(&PowerCut { census, dead, .. }: &PowerCut) -> Option<Remark> {
    let Some(webhooks) = &census.inventory.survey.webhooks else {
        let message = "Admission webhooks or their EndpointSlices could not be listed.";
        return Some(Remark::new(RemarkKind::WebhooksUnchecked, message));
    };
    let are_dead = |nodes: &[Name]| !nodes.is_empty() && nodes.iter().all(|node| dead.contains(node));
    let lost = webhooks.iter().filter(|it| are_dead(&it.served_from)).map(|it| it.name.to_string());
    Remark::about(lost.collect(), RemarkKind::OnlyWebhook, ONLY_WEBHOOK)
}
