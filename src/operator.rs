//! The operator that `node-recovery run` starts.

pub mod control_loop;
pub mod controller;
pub mod webhook;
