//! A PodDisruptionBudget, for a drill that takes pods down without evicting them.

use super::{Name, Pod};
use crate::api::Selector;

pub struct Budget {
    /// `namespace/name`
    pub name: Name,
    pub selector: Selector,
    pub disruptions_allowed: usize,
}

impl Budget {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.name.split('/').next() == Some(pod.namespace()) && pod.labels.satisfy(&self.selector)
    }
}
