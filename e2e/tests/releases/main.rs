//! What a release offered and stored keeps working, on a real control plane.
//!
//! To capture a release, check it out and run these tests with `CAPTURE` set to a new folder in
//! `tests/released`.

mod agents;
mod fixtures;
mod outage;
mod outputs;
mod upgrade;
