//! What stops a node whose permit has run out. The [`watchdog`] device, which resets it, is the only one.
//!
//! A second kind of self-fence keeps the permits, the witnesses, the reset order and the planner. It needs:
//!
//! 1. A file beside `watchdog.rs` that says what it does with a permit. `self_fencing/agent/guarding.rs` decides when to
//!    start and stop it, and the `Effect` and `Input` of `self_fencing/agent.rs` carry its commands and events.
//! 2. Its own [`watchdog::Bound`] on how long it takes to act, which `self_fencing/proof.rs` waits out. The
//!    agent's status must say which mechanism it has.
//! 3. A driver beside `agent/watchdog.rs` that carries out its commands.
//! 4. An entry in `api/fencing/method.rs`, whose settings answer `self_fence`, and whose evidence answers
//!    `is_self_fence`. The planner asks only those two. `fence/watchdog.rs` shows how it is probed, and
//!    `forecast/pace.rs` how long `preflight` takes it to need.

pub mod watchdog;
