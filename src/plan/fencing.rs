//! Making sure that a machine is off.
//!
//! A [`Fence`] is one of the policy's fence methods, applied to one node. Each goes the same way:
//!
//! - [`probes`] reads the machine's power, and [`trust`] and [`sharing`] say whether to believe it.
//! - The Fencing state engages a fence to switch the machine off, unless [`power_off`] forbids that.
//! - [`proof`] says when the machine is proven off. For a watchdog, [`countdown`] knows that beforehand.
//! - [`undo`] powers the machine on again, or cancels a fence Job that is no longer wanted.
//!
//! [`fallback`] says when to give up on proof, and [`health`] which fences would fail if needed.

pub mod annotations;
pub mod countdown;
pub mod fallback;
mod fence;
mod fences;
pub mod health;
pub mod power_off;
pub mod probes;
pub mod proof;
pub mod sharing;
mod signs;
mod trust;
pub mod undo;

pub use fence::{Answer, Fence, PowerOffState};
pub use fences::Fences;
pub use power_off::Blocker;
pub use signs::Signs;
