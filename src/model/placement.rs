//! What a pod demands of the node that the scheduler gives it. Preferences are left out.

use serde::Deserialize;

use super::{Effect, Label, Name, Node, Resources, Taint, Toleration};
use crate::api::Selector;

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub requests: Resources,
    pub node_selector: Selector,
    pub node_affinity: NodeAffinity,
    pub tolerations: Vec<Toleration>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub spreads: Vec<Spread>,
    pub never_preempts: bool,
    /// The pod has ResourceClaims, for dynamic resource allocation.
    pub claims_devices: bool,
}

/// A node must match one of the terms, unless there are none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeAffinity {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: Vec<NodeRequirement>,
    match_fields: Vec<NodeRequirement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeRequirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

/// Some pods, and the node label whose values divide the cluster into domains, such as zones.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// `None` selects no pod.
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

/// A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    pub term: PodTerm,
    pub max_skew: usize,
    pub min_domains: usize,
    /// Whether nodes that the pod's selector or affinity rules out are left out of the count.
    pub honors_affinity: bool,
    /// Whether nodes with a taint that the pod does not tolerate are left out too. Otherwise a dead node
    /// still counts.
    pub honors_taints: bool,
}

impl Placement {
    pub fn selects(&self, node: &Node) -> bool {
        node.labels.satisfy(&self.node_selector) && self.node_affinity.allows(node)
    }

    pub fn depends_on_other_pods(&self) -> bool {
        self.affinity.len() + self.anti_affinity.len() + self.spreads.len() > 0
    }

    pub fn tolerates(&self, key: &str, value: &str, effect: &Effect) -> bool {
        let is_a_preference = matches!(effect, Effect::Other(_));
        is_a_preference || self.tolerations.iter().any(|it| it.covers(key, value, effect))
    }

    pub fn tolerates_all(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| self.tolerates(&taint.key, &taint.value, &taint.effect))
    }
}

impl NodeAffinity {
    /// The labels that every term asks for. Zones and regions are left out, because they pin nothing to one node.
    pub fn required_labels(&self) -> Vec<Label> {
        let per_term = self.node_selector_terms.iter().map(|term| {
            let requirements = term.match_expressions.iter().chain(&term.match_fields);
            let single = requirements.filter(|it| it.operator == "In" && it.values.len() == 1);
            Vec::from_iter(
                single.map(|it| Label::new(&it.key, &it.values[0])).filter(|it| !it.is_zone_or_region()),
            )
        });
        per_term
            .reduce(|common, term| common.into_iter().filter(|it| term.contains(it)).collect())
            .unwrap_or_default()
    }

    pub fn allows(&self, node: &Node) -> bool {
        self.node_selector_terms.is_empty() || self.node_selector_terms.iter().any(|term| term.allows(node))
    }
}

impl NodeTerm {
    /// An empty term matches no node.
    fn allows(&self, node: &Node) -> bool {
        let Self { match_expressions: by_label, match_fields: by_field } = self;
        by_label.len() + by_field.len() > 0
            && by_label.iter().all(|it| it.allows(node.labels.get(&it.key)))
            && by_field.iter().all(|it| it.allows((it.key == Label::NODE_NAME).then_some(&node.name)))
    }
}

impl NodeRequirement {
    fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(&**listed) == value);
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match &*self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}
