//! An object's labels, and matching them against a selector.

use super::Name;
use crate::api::{Operator, Requirement, Selector};

/// Packed as `key=value,` in one allocation: a map per node would be most of the operator's memory.
/// The API server allows neither separator in a label.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: Name,
    pub value: Name,
}

impl Label {
    /// A node affinity can require this field of a Node, as if it were a label.
    pub const NODE_NAME: &str = "metadata.name";

    pub fn new(key: &str, value: &str) -> Self {
        Self { key: key.into(), value: value.into() }
    }

    /// CSI drivers have keys of their own for these, such as `topology.ebs.csi.aws.com/zone`.
    pub fn is_zone_or_region(&self) -> bool {
        self.key.ends_with("/zone") || self.key.ends_with("/region")
    }
}

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split_terminator(',').filter_map(|label| label.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let mut labels = self.0.split_terminator(',');
        labels.find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn satisfy(&self, selector: &Selector) -> bool {
        let mut wanted = selector.match_labels.iter();
        wanted.all(|(key, value)| self.get(key) == Some(value))
            && selector.match_expressions.iter().all(|term| self.meet(term))
    }

    fn meet(&self, requirement: &Requirement) -> bool {
        let value = self.get(&requirement.key);
        let listed = requirement.values.iter().any(|listed| Some(&**listed) == value);
        match requirement.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let mut packed = String::new();
        for (key, value) in labels {
            packed.extend([key.as_ref(), "=", value.as_ref(), ","]);
        }
        Self(packed.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubernetes() {
        let labels = Labels::from_iter([("tier-b", "x"), ("tier", "db"), ("edge", "")]);
        let term = |key, operator, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for (selector, selects) in [
            (json!({}), true),
            (json!({"matchLabels": {"tier": "db", "edge": ""}}), true),
            (json!({"matchLabels": {"tier": "x"}}), false),
            (term("tier", "In", json!(["web", "db"])), true),
            (term("zone", "In", json!([""])), false),
            (term("zone", "NotIn", json!(["a"])), true),
            (term("tier", "NotIn", json!(["db"])), false),
            (term("edge", "Exists", json!([])), true),
            (term("tie", "Exists", json!([])), false),
            (term("edge", "DoesNotExist", json!([])), false),
        ] {
            let parsed = serde_json::from_value(selector.clone()).unwrap();
            assert_eq!(labels.satisfy(&parsed), selects, "{selector}");
        }
    }
}
