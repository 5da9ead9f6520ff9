//! Warnings about what would stall or endanger a recovery, apart from the fates of individual pods.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Forecaster, rehearsal::Rehearsal};
use crate::{
    api::Evidence,
    model::{Name, Pod, ScheduledPod, VolumeInfo, control_plane_survives},
    report::some_of,
};

#[derive(Debug, Serialize)]
pub struct Hazard {
    pub reason: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Kind {
    ControlPlaneLost,
    OnlyCsiController,
    OnlyWebhook,
    OnlyOperator,
    OnlyClusterDns,
    MostReplicasLost,
    NoAttachment,
    SharedWriteOnTimer,
    CephWithoutReboot,
    WebhooksUnchecked,
}

pub(super) fn is_operator(pod: &Pod) -> bool {
    pod.labels.get("app.kubernetes.io/name") == Some("node-recovery")
}

impl<'a> Forecaster<'a> {
    pub(super) fn hazards(
        &self,
        dead: &BTreeSet<Name>,
        stranded: &[&'a ScheduledPod],
        rehearsal: &Rehearsal,
    ) -> Vec<Hazard> {
        let mut hazards = self.lost_workloads(stranded);
        if self.loses_control_plane(dead) {
            let message =
                "etcd would lose its quorum, or no API server would be left, so nothing would move.";
            hazards.push(Hazard { reason: Kind::ControlPlaneLost, message: message.to_owned() });
        }
        hazards.extend(self.lost_webhooks(dead));
        hazards.extend(self.lost_dns(dead, rehearsal));

        let attachments = self.inventory.attachments.iter().filter(|it| dead.contains(&it.node));
        let attached: BTreeSet<_> = attachments.map(|it| (&it.node, it.volume_name())).collect();
        let moving = || stranded.iter().filter(|scheduled| rehearsal.treatment(scheduled).deletes());
        let on_a_timer = |node: &Name| rehearsal.verdict(node) == Ok(Evidence::Assumed);
        let lacks_reboot =
            |node: &Name| rehearsal.policy(node).is_some_and(|it| !it.spec.release.require_reboot);
        let mut warn_of = |reason, applies: &dyn Fn(&Name, &VolumeInfo) -> bool, advice: &str| {
            let claims = moving().flat_map(|it| self.volumes_of(it).filter(|info| applies(&it.node, info)));
            let claims: BTreeSet<&str> = claims.map(|info| &*info.volume.claim).collect();
            if !claims.is_empty() {
                hazards.push(Hazard {
                    reason,
                    message: format!("{}: {advice}", some_of(&Vec::from_iter(claims), str::to_owned)),
                });
            }
        };
        warn_of(
            Kind::NoAttachment,
            &|node, info| !attached.contains(&(node, &info.volume.name)),
            "these have no VolumeAttachment, so the old pod can write for as long as its machine runs.",
        );
        warn_of(
            Kind::SharedWriteOnTimer,
            &|node, info| info.shared_write && on_a_timer(node),
            "shared-write volumes, and only a timer says that the node is off. Add fencing or pods.requireProof.",
        );
        warn_of(
            Kind::CephWithoutReboot,
            &|node, info| info.ceph && lacks_reboot(node),
            "Ceph volumes, whose old client stops only when its node reboots. Set release.requireReboot.",
        );
        hazards
    }

    pub(super) fn loses_control_plane(&self, dead: &BTreeSet<Name>) -> bool {
        let nodes = || self.inventory.nodes.iter().map(|it| &it.node);
        let after = nodes().map(|node| (node, node.is_ready() && !dead.contains(&node.name)));
        nodes().any(|node| dead.contains(&node.name) && node.is_control_plane())
            && !control_plane_survives(after)
    }

    fn lost_workloads(&self, stranded: &[&'a ScheduledPod]) -> Vec<Hazard> {
        let workload = |scheduled: &'a ScheduledPod| {
            Some((scheduled.pod.namespace(), &scheduled.pod.owner.as_ref()?.name))
        };
        let mut lost: BTreeMap<_, (&ScheduledPod, usize, usize)> = BTreeMap::new();
        for (scheduled, workload) in stranded.iter().filter_map(|it| Some((it, workload(it)?))) {
            lost.entry(workload).or_insert((scheduled, 0, 0)).1 += 1;
        }
        for workload in self.pods_by_node.values().flatten().filter_map(|it| workload(it)) {
            lost.entry(workload).and_modify(|(.., total)| *total += 1);
        }
        let hazards = lost.into_iter().filter_map(|((namespace, owner), (sample, lost, total))| {
            let pod = &sample.pod;
            let (reason, consequence) = if lost == total && is_operator(pod) {
                (Kind::OnlyOperator, "Nothing is recovered until Kubernetes replaces the operator, and its grace period starts then.")
            } else if lost == total && pod.rank.attaches_volumes {
                (Kind::OnlyCsiController, "No volume of its driver moves until this CSI controller runs again.")
            } else if total > 1 && lost * 2 > total && pod.owner.as_ref()?.is("StatefulSet") {
                (Kind::MostReplicasLost, "A quorum would be lost until they are back.")
            } else {
                return None;
            };
            Some(Hazard { reason, message: format!("{namespace}/{owner} loses {lost} of {total} pods. {consequence}") })
        });
        hazards.collect()
    }

    fn lost_webhooks(&self, dead: &BTreeSet<Name>) -> Vec<Hazard> {
        let Some(webhooks) = &self.inventory.webhooks else {
            let message = "Admission webhooks or their EndpointSlices could not be listed.".to_owned();
            return vec![Hazard { reason: Kind::WebhooksUnchecked, message }];
        };
        let are_dead = |nodes: &[Name]| !nodes.is_empty() && nodes.iter().all(|node| dead.contains(node));
        let consequence = "while it is down it refuses requests that a recovery needs.";
        let lost = webhooks.iter().filter(|it| are_dead(&it.served_from)).map(|webhook| Hazard {
            reason: Kind::OnlyWebhook,
            message: format!("Webhook {} runs only on the lost nodes, and {consequence}", webhook.name),
        });
        lost.collect()
    }
}
