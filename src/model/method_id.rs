//! How a Node's annotations `distrusted` and `proven` name one of its fence methods.

use super::{Name, Node, digest};
use crate::api::{Method, Time};

/// Entries for methods that the node no longer has are kept, as a policy's edit may be reverted.
const MAX_ENTRIES: usize = 16;

/// `EVIDENCE:DEVICE:SETTINGS`. The last two are digests: of the method's device, and of all its settings for
/// this node.
pub struct MethodId {
    /// The part that stays the same through an edit of anything but the device.
    pub device: String,
    pub whole: String,
}

impl MethodId {
    pub fn of(method: &Method, node: &Node) -> Self {
        let settings = method.settings_for(&node.name).to_string();
        let device = method.device(&node.name).map(|it| format!("{}{}", it.address, it.target));
        let device = format!("{:?}:{}:", method.evidence(), digest(device.as_ref().unwrap_or(&settings), 6));
        Self { whole: format!("{device}{}", digest(&settings, 6)), device }
    }

    /// The annotation's entry for this method's device.
    pub fn entry_in<'a>(&self, annotation: Option<&'a Name>) -> Option<&'a str> {
        entries(annotation).find(|entry| entry.starts_with(&self.device))
    }

    /// The annotation with this entry for the method's device, or with none. `None` if nothing is left.
    pub fn put_in(&self, annotation: Option<&Name>, entry: Option<&str>) -> Option<Name> {
        let others = entries(annotation).filter(|it| !it.starts_with(&self.device));
        let kept = Vec::from_iter(entry.into_iter().chain(others).take(MAX_ENTRIES));
        (!kept.is_empty()).then(|| kept.join(",").into())
    }

    /// When the method last passed a drill on the node, with its present settings.
    pub fn proven_at(&self, node: &Node) -> Option<Time> {
        let (id, time) = self.entry_in(node.proven.as_ref())?.split_once('@')?;
        if id == self.whole { time.parse().ok().map(Time) } else { None }
    }

    /// The node's annotation `proven`, once the method has passed a drill at this time.
    pub fn proven(&self, node: &Node, at: Time) -> Option<Name> {
        self.put_in(node.proven.as_ref(), Some(&format!("{}@{}", self.whole, at.0)))
    }
}

fn entries(annotation: Option<&Name>) -> impl Iterator<Item = &str> {
    annotation.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}
