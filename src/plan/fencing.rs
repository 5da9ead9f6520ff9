//! Making sure that a machine is off.
//!
//! - [`probes`] reads the machine's power, and [`answers`](super::answers) notes what each call has said.
//! - The Fencing state has a fence switch the machine off, unless [`power_off`] forbids that.
//! - [`proof`] says when the machine is proven off.
//! - [`gate`](super::gate) says when a node whose gate has closed is ordered, which counts as proof too.
//! - [`undo`] powers the machine on again, or cancels a fence Job that is no longer wanted.
//!
//! [`trigger`] says when a node is fenced before it is due, and [`drill`] what a rehearsal has shown.
//! [`fallback`] says when to give up on proof, and [`health`] which fences would fail if needed.

pub mod annotations;
pub mod drill;
pub mod fallback;
pub mod health;
pub mod power_off;
pub mod probes;
pub mod proof;
pub mod trigger;
pub mod undo;

pub use power_off::Blocker;
pub use trigger::Trigger;
