//! Whether a fence method is believed about one node.
//!
//! A method that says Off while the node's kubelet is alive is distrusted. That is stored in an
//! annotation of the Node, as a list of `EVIDENCE:DEVICE:SETTINGS`. The last two are digests: of the
//! method's device, and of all its settings for this node.

use std::time::Duration;

use crate::api::{Method, keys};
use crate::model::{Moment, Name, Node, digest};
use crate::plan::Heartbeats;

/// A heartbeat from just before a power cut can reach us just after the BMC's answer.
const LEASE_LAG: Duration = Duration::from_secs(2);
const RIGHT_ANSWERS_IF_VERIFIED: u8 = 3;
/// Entries for methods that the node no longer has are kept, as a policy's edit may be reverted.
const MAX_ENTRIES: usize = 16;

#[derive(Default)]
pub struct Trust {
    /// How the annotation lists the method, if it does.
    listed: Option<Listing>,
    /// When the method first said Off of the node's present boot, and that boot's ID.
    said_off: Option<(Moment, Name)>,
    /// The kubelet has kept renewing its Lease since, and the annotation does not say so yet. If the boot ID
    /// changes first, the machine had been off after all.
    contradicted: bool,
    /// How many times in a row the method has answered On about a node that is alive.
    right_answers: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    AsConfigured,
    /// The method's settings have been edited since, but its device is the same.
    BeforeAnEdit,
}

/// One item of the annotation.
struct Entry {
    /// The part that stays the same through an edit of anything but the device.
    device: String,
    whole: String,
}

impl Trust {
    pub fn is_trusted(&self) -> bool {
        self.listed.is_none() && !self.contradicted
    }

    /// Whether the node's next heartbeat would show that the method has lied.
    pub fn awaits_heartbeat(&self) -> bool {
        self.said_off.is_some() && !self.contradicted
    }

    pub fn has_said_off(&self) -> bool {
        self.said_off.is_some()
    }

    pub fn note_off(&mut self, at: Moment, node: &Node) {
        self.said_off.get_or_insert_with(|| (at, node.boot_id.clone()));
    }

    pub fn note_check(&mut self, was_right: bool) {
        let counts = was_right && !self.is_trusted();
        self.right_answers = if counts { self.right_answers.saturating_add(1) } else { 0 };
    }

    pub fn follow_heartbeats(&mut self, method: &Method, heartbeats: Option<&Heartbeats>, node: &Node) {
        let Some((at, boot_id)) = &self.said_off else { return };
        let stayed_alive = heartbeats.is_some_and(|it| it.renewed_steadily_after(*at + LEASE_LAG));
        let is_stored = stayed_alive && self.listed == Some(Listing::AsConfigured);
        let is_restored = self.contradicted && self.listed.is_none() && self.is_earned_back(method);
        if *boot_id != node.boot_id || is_stored || is_restored {
            (self.said_off, self.contradicted) = (None, false);
        } else if stayed_alive && !self.contradicted {
            (self.contradicted, self.right_answers) = (true, 0);
        }
    }

    /// Reads the annotation. Those of the node's `methods` that have the same device share one entry.
    pub fn follow_annotation(&mut self, method: &Method, methods: &[Method], node: &Node) {
        let entry = Entry::of(method, node);
        let listed = entries(node).find(|it| it.starts_with(&entry.device));
        let is_current = |listed| methods.iter().any(|method| Entry::of(method, node).whole == listed);
        let listed =
            listed.map(|it| if is_current(it) { Listing::AsConfigured } else { Listing::BeforeAnEdit });
        if listed != self.listed {
            *self = Self { listed, ..Self::default() };
        }
    }

    fn is_earned_back(&self, method: &Method) -> bool {
        let is_edited = self.listed == Some(Listing::BeforeAnEdit) && !self.contradicted;
        is_edited && self.right_answers > 0
            || method.abilities().verifies_identity && self.right_answers >= RIGHT_ANSWERS_IF_VERIFIED
    }

    /// The value that the annotation should have, if this method calls for a change. `Some(None)`
    /// removes the annotation.
    pub fn changed_annotation(&self, method: &Method, node: &Node) -> Option<Option<Name>> {
        let is_restored = self.listed.is_some() && self.is_earned_back(method);
        if !self.contradicted && !is_restored {
            return None;
        }
        let entry = Entry::of(method, node);
        let others = entries(node).filter(|it| !it.starts_with(&entry.device));
        let own = (!is_restored).then_some(entry.whole.as_str());
        let kept = Vec::from_iter(own.into_iter().chain(others).take(MAX_ENTRIES));
        Some((!kept.is_empty()).then(|| kept.join(",").into()))
    }

    /// What is wrong, and how to put it right.
    pub fn problem(&self, method: &Method, node: &Node) -> Option<String> {
        let remedy = match self.listed {
            _ if self.is_trusted() => return None,
            Some(Listing::BeforeAnEdit) => {
                "It has been edited, so an answer of On while the node runs restores it".to_owned()
            }
            _ if method.abilities().verifies_identity => {
                "Three answers of On in a row, while the node runs, restore it".to_owned()
            }
            _ => format!(
                "Once it is repaired, edit the method or run: kubectl annotate node {} {}-",
                node.name,
                keys::DISTRUSTED
            ),
        };
        Some(format!("it said Off while the node renewed its Lease, so it is distrusted. {remedy}"))
    }
}

impl Entry {
    fn of(method: &Method, node: &Node) -> Self {
        let settings = method.settings_for(&node.name).to_string();
        let device = method.device(&node.name).map(|it| format!("{}{}", it.address, it.target));
        let device = format!("{:?}:{}:", method.evidence(), digest(device.as_ref().unwrap_or(&settings), 6));
        Self { whole: format!("{device}{}", digest(&settings, 6)), device }
    }
}

fn entries(node: &Node) -> impl Iterator<Item = &str> {
    node.distrusted.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}
