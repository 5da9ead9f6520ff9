//! What stops a node whose permit has run out. The [`watchdog`] device, which resets it, is the only one.
//!
//! A second kind of self-fence keeps the permits, the witnesses, the reset order, the NodeWatchdog resource
//! and the planner. It needs:
//!
//! 1. A file beside `watchdog.rs` with the methods of [`watchdog::WatchdogMechanism`], which say what it does
//!    with a permit. The field `Agent::mechanism` then holds either one. The agent uses its mechanism only
//!    through that field, and its `Effect` and `Input` carry the mechanism's commands and events.
//! 2. A driver beside `agent/watchdog.rs` that carries out those commands, for `agent/feeder.rs` to call.
//! 3. Its own [`watchdog::Bound`] on how long it takes to act, which `self_fencing/proof.rs` waits out. The
//!    agent's status must say which mechanism it has.
//! 4. An entry in `api/fencing/method.rs`. The planner knows a self-fence by the `self_fence` and the
//!    `abilities` of its settings, and by the `is_self_fence` of its evidence. `fence/watchdog.rs` shows how
//!    it is probed, and `forecast/pace.rs` how long `preflight` takes it to need.

pub mod watchdog;
