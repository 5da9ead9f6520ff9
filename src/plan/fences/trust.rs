//! Whether a fence method is believed about one node.
//!
//! A method is distrusted if it says Off while the node's kubelet is alive, or if the kubelet outlives its
//! power-off in a drill. That is stored in an annotation of the Node, as a list of [`MethodId`]s.

use std::time::Duration;

use crate::api::{Method, keys};
use crate::model::{MethodId, Moment, Name, Node};
use crate::plan::Heartbeats;

/// A heartbeat from just before a power cut can reach us just after the BMC's answer.
const LEASE_LAG: Duration = Duration::from_secs(2);
const RIGHT_ANSWERS_IF_VERIFIED: u8 = 3;
/// Ends the entry of a method that has failed a drill.
const FAILED_DRILL: &str = ":failed-drill";

#[derive(Default)]
pub struct Trust {
    /// How the annotation lists the method, if it does.
    listed: Option<Listing>,
    /// When the method first said Off of the node's present boot, and that boot's ID.
    said_off: Option<(Moment, Name)>,
    /// The kubelet has kept renewing its Lease since, and the annotation does not say so yet. If the boot ID
    /// changes first, the machine had been off after all.
    contradicted: bool,
    /// The method has failed a drill, and the annotation does not say so yet.
    has_failed_drill: bool,
    /// How many times in a row the method has answered On about a node that is alive.
    right_answers: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    AsConfigured,
    /// No answer restores such a method, because reading the power says nothing about switching it.
    FailedDrill,
    /// The method's settings have been edited since, but its device is the same.
    BeforeAnEdit,
}

impl Trust {
    pub fn is_trusted(&self) -> bool {
        self.listed.is_none() && !self.contradicted && !self.has_failed_drill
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

    pub fn note_failed_drill(&mut self) {
        self.has_failed_drill |= self.is_trusted();
    }

    pub fn note_check(&mut self, was_right: bool) {
        let counts = was_right && !self.is_trusted();
        self.right_answers = if counts { self.right_answers.saturating_add(1) } else { 0 };
    }

    pub fn follow_heartbeats(&mut self, method: &Method, heartbeats: Option<&Heartbeats>, node: &Node) {
        let Some((at, boot_id)) = &self.said_off else { return };
        let stayed_alive = heartbeats.is_some_and(|it| it.renewed_steadily_after(*at + LEASE_LAG));
        let is_stored =
            stayed_alive && matches!(self.listed, Some(Listing::AsConfigured | Listing::FailedDrill));
        let is_restored = self.contradicted && self.listed.is_none() && self.is_earned_back(method);
        if *boot_id != node.boot_id || is_stored || is_restored {
            (self.said_off, self.contradicted) = (None, false);
        } else if stayed_alive && !self.contradicted {
            (self.contradicted, self.right_answers) = (true, 0);
        }
    }

    /// Reads the annotation. Those of the node's `methods` that have the same device share one entry.
    pub fn follow_annotation(&mut self, method: &Method, methods: &[Method], node: &Node) {
        let is_current = |id| methods.iter().any(|method| MethodId::of(method, node).whole == id);
        let listed = MethodId::of(method, node).entry_in(node.distrusted.as_ref()).map(|entry| {
            match entry.strip_suffix(FAILED_DRILL) {
                Some(id) if is_current(id) => Listing::FailedDrill,
                None if is_current(entry) => Listing::AsConfigured,
                _ => Listing::BeforeAnEdit,
            }
        });
        if listed != self.listed {
            *self = Self { listed, ..Self::default() };
        }
    }

    fn is_earned_back(&self, method: &Method) -> bool {
        if self.listed == Some(Listing::FailedDrill) {
            return false;
        }
        let is_edited = self.listed == Some(Listing::BeforeAnEdit) && !self.contradicted;
        is_edited && self.right_answers > 0
            || method.abilities().verifies_identity && self.right_answers >= RIGHT_ANSWERS_IF_VERIFIED
    }

    /// The value that the annotation should have, if this method calls for a change. `Some(None)`
    /// removes the annotation.
    pub fn changed_annotation(&self, method: &Method, node: &Node) -> Option<Option<Name>> {
        let is_restored = self.listed.is_some() && self.is_earned_back(method);
        if !self.contradicted && !self.has_failed_drill && !is_restored {
            return None;
        }
        let id = MethodId::of(method, node);
        let entry = format!("{}{}", id.whole, if self.has_failed_drill { FAILED_DRILL } else { "" });
        Some(id.put_in(node.distrusted.as_ref(), if is_restored { None } else { Some(&entry) }))
    }

    /// What is wrong, and how to put it right.
    pub fn problem(&self, method: &Method, node: &Node) -> Option<String> {
        let has_failed_drill = self.has_failed_drill || self.listed == Some(Listing::FailedDrill);
        let remedy = match self.listed {
            _ if self.is_trusted() => return None,
            Some(Listing::BeforeAnEdit) => {
                "It has been edited, so an answer of On while the node runs restores it".to_owned()
            }
            _ if method.abilities().verifies_identity && !has_failed_drill => {
                "Three answers of On in a row, while the node runs, restore it".to_owned()
            }
            _ => format!(
                "Once it is repaired, edit the method or run: kubectl annotate node {} {}-",
                node.name,
                keys::DISTRUSTED
            ),
        };
        let fault = if has_failed_drill {
            "it failed a drill"
        } else {
            "it said Off while the node renewed its Lease"
        };
        Some(format!("{fault}, so it is distrusted. {remedy}"))
    }
}
