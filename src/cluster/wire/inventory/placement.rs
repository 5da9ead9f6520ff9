//! The fields of a pod's spec that restrict where it is scheduled.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::api::Selector;
use crate::cluster::wire::Rules;
use crate::model::{Name, NodeAffinity, Placement, Pod, PodTerm, Resources, Spread};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraints {
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    topology_spread_constraints: Vec<SpreadConstraint>,
    preemption_policy: String,
    resource_claims: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Rules<NodeAffinity>,
    pod_affinity: Rules<Vec<PodTerm>>,
    pod_anti_affinity: Rules<Vec<PodTerm>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpreadConstraint {
    when_unsatisfiable: String,
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
    topology_key: Name,
    max_skew: usize,
    min_domains: usize,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl Constraints {
    pub fn of(self, pod: &Pod, requests: Resources) -> Placement {
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = self.affinity;
        let terms =
            |rules: Rules<Vec<_>>| Vec::from_iter(rules.required.into_iter().map(|it| scoped(it, pod)));
        let spreads = self.topology_spread_constraints.into_iter();
        let spreads = spreads.filter(|it| it.when_unsatisfiable == "DoNotSchedule");
        Placement {
            requests,
            node_selector: Selector { match_labels: self.node_selector, ..Selector::default() },
            node_affinity: node_affinity.required,
            tolerations: pod.tolerations.clone(),
            affinity: terms(pod_affinity),
            anti_affinity: terms(pod_anti_affinity),
            spreads: spreads.map(|it| it.of(pod)).collect(),
            never_preempts: self.preemption_policy == "Never",
            claims_devices: !self.resource_claims.is_empty(),
        }
    }
}

impl SpreadConstraint {
    fn of(self, pod: &Pod) -> Spread {
        let Self { mut label_selector, topology_key, max_skew, min_domains, .. } = self;
        // Before Kubernetes 1.34, the API server leaves it to the scheduler to add these.
        for key in self.match_label_keys {
            if let Some((selector, value)) = label_selector.as_mut().zip(pod.labels.get(&key)) {
                selector.match_labels.insert(key, value.to_owned());
            }
        }
        Spread {
            term: scoped(PodTerm { label_selector, topology_key, ..PodTerm::default() }, pod),
            max_skew,
            min_domains,
            honors_affinity: self.node_affinity_policy != "Ignore",
            honors_taints: self.node_taints_policy == "Honor",
        }
    }
}

/// A term that names no namespace means the pod's own.
fn scoped(mut term: PodTerm, pod: &Pod) -> PodTerm {
    if term.namespaces.is_empty() && term.namespace_selector.is_none() {
        term.namespaces.push(pod.namespace().into());
    }
    term
}
