//! One pass over the cluster's pods, a page at a time, to find those that would wait for a person.
//!
//! No pod outlives its page. Of each volume, only a hash of its claim and a number are kept meanwhile.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use crate::model::drivers::Detach;
use crate::model::{Attachment, Name, Namespace, Pod, Volume};
use crate::plan::{Exposure, Planner, Sample};

/// A request for one page of a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub of: Listed,
    /// The API server's `continue` token. It is empty for the first page.
    pub token: String,
}

/// In the order in which they are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Listed {
    #[default]
    Attachments,
    Volumes,
    Namespaces,
    Pods,
}

pub struct Page {
    /// Only the part that was asked for is filled.
    pub items: Sample,
    /// Empty on the last page.
    pub token: String,
}

/// What one policy leaves unprotected.
#[derive(Default)]
pub struct Unprotected {
    pub nodes: BTreeSet<Name>,
    pub drivers: BTreeSet<Name>,
    pub example: Option<Exposure>,
}

#[derive(Default)]
pub struct Scan {
    pub next: Listing,
    pub pages: u32,
    /// By policy name.
    pub gaps: BTreeMap<Name, Unprotected>,
    hasher: RandomState,
    /// The hashed names of the volumes that have a VolumeAttachment.
    attached: HashSet<u64>,
    /// By the hash of a claim. Volumes that differ only in their names share one entry of `kinds`.
    volumes: HashMap<u64, Rc<KindOfVolume>>,
    kinds: HashSet<Rc<KindOfVolume>>,
    namespaces: BTreeMap<Name, Namespace>,
}

#[derive(PartialEq, Eq, Hash)]
struct KindOfVolume {
    nameless: Volume,
    is_attached: bool,
}

impl Scan {
    /// Takes in the page that [`Self::next`] asked for, and returns whether the scan is complete.
    pub fn take(&mut self, Page { items, token }: Page, planner: &Planner) -> bool {
        self.pages += 1;
        let attached = items.attachments.iter().filter_map(|it| it.volume.as_ref());
        self.attached.extend(attached.map(|volume| self.hasher.hash_one(volume)));
        for volume in items.volumes.into_iter().filter(|volume| volume.bound) {
            self.index(volume);
        }
        self.namespaces.extend(items.namespaces.into_iter().map(|it| (it.name.clone(), it)));
        for exposure in planner.exposures(self.sample(items.pods)) {
            let gaps = self.gaps.entry(exposure.policy.clone()).or_default();
            let drivers = exposure.risks.iter().map(|risk| &risk.driver).filter(|it| !it.is_empty());
            gaps.drivers.extend(drivers.cloned());
            gaps.nodes.insert(exposure.node.clone());
            if gaps.example.as_ref().is_none_or(|example| exposure.need < example.need) {
                gaps.example = Some(exposure);
            }
        }

        let selects_namespaces =
            || planner.policies().any(|it| it.spec.pods.namespace_selector != Default::default());
        let of = match self.next.of {
            same if !token.is_empty() => same,
            Listed::Attachments => Listed::Volumes,
            Listed::Volumes if selects_namespaces() => Listed::Namespaces,
            Listed::Volumes | Listed::Namespaces => Listed::Pods,
            Listed::Pods => return true,
        };
        self.next = Listing { of, token };
        false
    }

    fn index(&mut self, volume: Volume) {
        let claim = self.hasher.hash_one(&volume.claim);
        // A built-in driver attaches each volume that is in use, even if it had not when we looked.
        let is_attached =
            volume.detach != Detach::Unfenced || self.attached.contains(&self.hasher.hash_one(&volume.name));
        let nameless = Volume { name: Name::default(), claim: Name::default(), in_use_name: None, ..volume };
        let kind = KindOfVolume { nameless, is_attached };
        let shared = self.kinds.get(&kind).cloned().unwrap_or_else(|| Rc::new(kind));
        self.kinds.insert(Rc::clone(&shared));
        self.volumes.insert(claim, shared);
    }

    /// The pods with their storage, in which each volume is named after its claim. A pod that has yet
    /// to start, or whose volume is newer than our list, is left to the next scan.
    fn sample(&self, pods: Vec<Pod>) -> Sample {
        let mut sample = Sample::default();
        for pod in pods.into_iter().filter(|it| !it.pending) {
            let kind_of = |claim| Some((claim, self.volumes.get(&self.hasher.hash_one(claim))?));
            let Some(kinds) = pod.claims.iter().map(kind_of).collect::<Option<Vec<_>>>() else {
                continue;
            };
            for (claim, kind) in kinds {
                sample.volumes.push(Volume {
                    name: claim.clone(),
                    claim: claim.clone(),
                    ..kind.nameless.clone()
                });
                if kind.is_attached {
                    let (name, node, volume) = (claim.clone(), pod.node.clone(), Some(claim.clone()));
                    sample.attachments.push(Attachment { name, node, volume, ..Attachment::default() });
                }
            }
            sample.namespaces.extend(self.namespaces.get(pod.namespace()).cloned());
            sample.pods.push(pod);
        }
        sample
    }
}
