//! Amounts of whatever a node has only so much of.

use super::Name;

/// By name, in thousandths. These are whole numbers, so that sums are exact.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(Vec<(Resource, f64)>);

#[derive(Clone, Debug, PartialEq)]
pub enum Resource {
    /// A resource that a Node lists as allocatable, such as `cpu` or `pods`.
    Listed(Name),
    /// Such as `8080/TCP`. A node has one of each.
    HostPort(Name),
    /// The volumes that the CSI driver of this name can attach.
    Volumes(Name),
}

impl Resources {
    pub const ONE: f64 = 1000.0;

    pub fn iter(&self) -> impl Iterator<Item = &(Resource, f64)> {
        self.0.iter()
    }

    pub fn get(&self, resource: &Resource) -> Option<f64> {
        self.0.iter().find(|(own, _)| own == resource).map(|(_, amount)| *amount)
    }

    pub fn add(&mut self, resource: &Resource, amount: f64) {
        self.combine(resource, amount, |a, b| a + b);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|(resource, amount)| self.add(resource, *amount));
    }

    pub fn remove(&mut self, resource: &Resource) {
        self.0.retain(|(own, _)| own != resource);
    }

    /// Keeps the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        other.iter().for_each(|(resource, amount)| self.combine(resource, *amount, f64::max));
    }

    fn combine(&mut self, resource: &Resource, amount: f64, with: fn(f64, f64) -> f64) {
        match self.0.iter_mut().find(|(own, _)| own == resource) {
            Some((_, own)) => *own = with(*own, amount),
            None => self.0.push((resource.clone(), amount)),
        }
    }
}

impl Resource {
    /// The scheduler counts VolumeAttachments too, and does not expect them to go with a pod that it evicts.
    pub fn is_freed_by_preemption(&self) -> bool {
        !matches!(self, Self::Volumes(_))
    }

    /// How much a node has if it does not say.
    pub fn unlisted_amount(&self) -> f64 {
        match self {
            Self::Listed(_) => 0.0,
            Self::HostPort(_) => Resources::ONE,
            Self::Volumes(_) => f64::INFINITY,
        }
    }
}
