//! Reads and writes the settings that the kernel's program follows.

use std::error::Error;

use aya::maps::{Array, MapData};

use super::layout::Setting as Slot;
use crate::client::causes;
use crate::self_fencing::mechanism::gate::GateProblem;

/// The map `SETTINGS`.
pub struct Slots(pub Array<MapData, u64>);

impl Slots {
    pub fn get(&self, slot: Slot) -> Result<u64, GateProblem> {
        self.0.get(&(slot as u32), 0).map_err(fails)
    }

    pub fn set(&mut self, slot: Slot, value: u64) -> Result<(), GateProblem> {
        self.0.set(slot as u32, value, 0).map_err(fails)
    }
}

pub fn fails(error: impl Error + 'static) -> GateProblem {
    GateProblem::Fails(Vec::from_iter(causes(&error).map(ToString::to_string)).join(": "))
}
