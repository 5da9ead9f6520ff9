//! The workloads that would wait for a person under a policy, even if its fence methods work.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::PodFate;
use crate::model::{Change, Facts, Name, Now, Policy};
use crate::plan::{Need, Planner, Sample, Treatment, WatchEvent, is_stateful};

/// Pods that have one cause in common.
pub struct Leftover {
    pub pods: BTreeSet<Name>,
    pub cause: String,
}

pub fn under(policy: Policy, facts: Facts) -> Vec<Leftover> {
    let Facts { machines, mut pods, volumes, attachments, .. } = facts;
    let mut planner = Planner::default();
    let lists = [
        WatchEvent::Policies(Change::Listed(vec![Box::new(policy)])),
        WatchEvent::Nodes(Change::Listed(machines.into_iter().map(|machine| machine.node).collect())),
        WatchEvent::Leases(Change::Listed(Vec::new())),
        WatchEvent::Volumes(Change::Listed(volumes.clone())),
    ];
    lists.into_iter().for_each(|list| _ = planner.observe(list, Now::default().moment));
    planner.plan(Now::default());

    let mut by_cause = BTreeMap::<String, BTreeSet<Name>>::new();
    pods.retain(|pod| !pod.node.is_empty());
    for pod in &pods {
        if let Some(treatment @ Treatment::Skip(skip)) = planner.treatment(&pod.node, pod)
            && is_stateful(pod, treatment)
        {
            let fate =
                if skip.fate() == PodFate::Pinned { "It waits for its node." } else { "It is not moved." };
            by_cause.entry(format!("{} {fate}", skip.meaning())).or_default().insert(pod.name.clone());
        }
    }
    let volumes = volumes.into_iter().filter(|volume| volume.bound).collect();
    for exposure in planner.exposures(Sample { pods, volumes, attachments, namespaces: Vec::new() }) {
        let cause = match (exposure.need, exposure.risks.first()) {
            (Need::ProofForItsVolumes, Some(risk)) => risk.explanation(),
            _ => "It moves only on proof, and no fence method gives that.".to_owned(),
        };
        by_cause.entry(cause).or_default().insert(exposure.pod);
    }
    by_cause.into_iter().map(|(cause, pods)| Leftover { pods, cause }).collect()
}
