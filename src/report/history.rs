//! Which ended records to delete.

use std::cmp::Reverse;
use std::time::Duration;

use crate::api::HistorySpec;
use crate::model::{Moment, Now, Record};
use crate::plan::{Planner, Target};

pub const MAX_ENDED: usize = 500;

/// The records to delete now, and when the next one expires.
///
/// Records outlive the process, so this is the one wait that uses the wall clock. No recovery depends on it.
pub fn expire<'a>(
    records: impl Iterator<Item = &'a Record>,
    planner: &Planner,
    now: Now,
) -> (Vec<Target>, Option<Moment>) {
    // A record whose policy is gone gets the default TTL. Without the list of policies, all would seem gone.
    if !planner.sees_policies() {
        return (Vec::new(), None);
    }
    let ended = records.filter_map(|record| {
        let (spec, status) = record.content.as_ref()?;
        Some((status.ended_at?, record, &spec.policy_name))
    });
    let mut ended: Vec<_> = ended.collect();
    ended.sort_by_key(|(ended_at, ..)| Reverse(*ended_at));

    let mut expired = Vec::new();
    let mut expiries = Vec::new();
    for (newer, (ended_at, record, policy)) in ended.into_iter().enumerate() {
        let ttl = match planner.policies().find(|it| *it.name == **policy) {
            // Keep the record: the policy's TTL cannot be read, and may be far longer than the default.
            Some(policy) if policy.stalled.is_some() => Duration::MAX,
            Some(policy) => policy.spec.history.ttl.0,
            None => HistorySpec::default().ttl.0,
        };
        let age = Duration::try_from(now.wall.duration_since(ended_at.0)).unwrap_or_default();
        if age >= ttl || newer >= MAX_ENDED {
            expired.push(Target::new(&record.name, &record.uid));
        } else {
            expiries.push(now.moment + (ttl - age));
        }
    }
    (expired, expiries.into_iter().min())
}
