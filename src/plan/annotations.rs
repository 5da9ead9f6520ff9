//! The facts about a node that are stored apart from its checkpoint, because they matter before there
//! is one. A restarted operator takes them at their word, so they must be kept true.

use std::time::Duration;

use super::{Step, pulse::Pulse, timer::Timer, view::Tracked};
use crate::{
    api::keys,
    model::{Name, Policy, Silence},
};

/// A node that we powered on, and that is fenced again within this time, stays off.
const FENCED_RECENTLY: Duration = Duration::from_secs(3600);

/// The next change to make, if any.
pub fn next_write(
    tracked: &Tracked,
    policy: Option<&Policy>,
    pulse: Option<&Pulse>,
    timer: &Timer,
) -> Option<Step> {
    let (node, enforcing) = (&tracked.node, policy.filter(|policy| policy.enforces()));
    let write = |key, value| Some(Step::Annotate(key, value, node.version));
    let mut readings = tracked.readings.each.iter();
    if let Some(value) = readings.find_map(|it| it.trust.changed_annotation(&it.method, node)) {
        return write(keys::DISTRUSTED, value);
    }
    if node.confirmed_off.is_some() && tracked.confirmed_since.is_none() && enforcing.is_some() {
        return write(keys::CONFIRMED_OFF, None);
    }

    let has_fallback = enforcing.and_then(|it| it.spec.fencing.as_ref()?.fallback_after).is_some();
    match tracked.silence {
        Some(silence)
            if has_fallback && tracked.readings.last_on(silence).is_some() && !is_seen_on(tracked, pulse) =>
        {
            return write(keys::SEEN_ON, Some(name_of(silence)));
        }
        None if node.seen_on.is_some() && !is_seen_on(tracked, pulse) => return write(keys::SEEN_ON, None),
        _ => {}
    }
    tracked.fenced_since.filter(|since| timer.has_reached(*since + FENCED_RECENTLY))?;
    write(keys::FENCED, None)
}

/// Whether the Node says that a method has answered On, and no heartbeat is known to have followed.
pub fn is_seen_on(tracked: &Tracked, pulse: Option<&Pulse>) -> bool {
    tracked
        .node
        .seen_on
        .as_ref()
        .is_some_and(|seen| pulse.is_none_or(|pulse| name_of(pulse.silence) == *seen))
}

fn name_of(silence: Silence) -> Name {
    silence.0.map_or_else(|| "never".into(), |renew_time| renew_time.0.to_string().into())
}
