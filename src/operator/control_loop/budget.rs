//! The limit on requests per second. It never queues: what cannot start now is planned again.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::model::Moment;

/// However little budget is left, probes and reports each get one request this often, so neither starves.
const GUARANTEED_EVERY: Duration = Duration::from_secs(5);

/// The kinds of request, in the order in which the control loop serves them.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Recovery,
    Probe,
    /// May use only half of the burst, so that the other half is left for recoveries.
    Report,
}

#[derive(Clone)]
pub struct Budget {
    per_request: Duration,
    burst: u32,
    /// When the budget will be full again. This needs a finer resolution than a [`Moment`] has.
    full_at: Duration,
    last_probe: Moment,
    last_report: Moment,
}

impl Budget {
    pub fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        Self {
            per_request: Duration::from_secs(1) / per_second.get(),
            burst: burst.get(),
            full_at: Duration::ZERO,
            last_probe: Moment::default(),
            last_report: Moment::default(),
        }
    }

    /// When the lane may next start a call. A call of several requests starts as soon as a single
    /// request could, and leaves the budget in debt. Otherwise cheaper calls could overtake it for
    /// ever.
    pub fn affordable_at(&self, lane: Lane) -> Moment {
        match lane {
            Lane::Recovery => self.has_room_at(1),
            Lane::Probe => self.has_room_at(1).min(self.last_probe + GUARANTEED_EVERY),
            Lane::Report => self.has_room_at(self.burst / 2 + 1).min(self.last_report + GUARANTEED_EVERY),
        }
    }

    pub fn spend(&mut self, lane: Lane, requests: u32, now: Moment) {
        self.full_at = self.full_at.max(now.since(Moment::default())) + self.per_request * requests;
        match lane {
            Lane::Recovery => {}
            Lane::Probe => self.last_probe = now,
            Lane::Report => self.last_report = now,
        }
    }

    fn has_room_at(&self, requests: u32) -> Moment {
        let slack = self.per_request * self.burst.saturating_sub(requests);
        let just_under_a_millisecond = Duration::from_nanos(999_999);
        Moment::default() + (self.full_at.saturating_sub(slack) + just_under_a_millisecond)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(per_second: u32, burst: u32) -> Budget {
        Budget::new(NonZeroU32::new(per_second).unwrap(), NonZeroU32::new(burst).unwrap())
    }

    #[test]
    fn reports_stop_at_half_the_burst_and_recoveries_at_all_of_it() {
        let (mut budget, now) = (budget(10, 4), Moment(1000));
        budget.spend(Lane::Report, 1, now);
        assert!(budget.affordable_at(Lane::Report) <= now);
        budget.spend(Lane::Report, 1, now);
        assert!(budget.affordable_at(Lane::Report) > now);

        assert!(budget.affordable_at(Lane::Recovery) <= now);
        budget.spend(Lane::Recovery, 2, now);
        assert_eq!(budget.affordable_at(Lane::Recovery), Moment(1100));
    }

    #[test]
    fn no_lane_starves_and_the_limit_holds_when_all_want_more() {
        let (mut budget, mut served) = (budget(1, 1), [0; 3]);
        for now in (0..100_000).step_by(10).map(Moment) {
            for lane in [Lane::Recovery, Lane::Probe, Lane::Report] {
                if budget.affordable_at(lane) <= now {
                    budget.spend(lane, 1, now);
                    served[lane as usize] += 1;
                }
            }
        }
        assert_eq!(served, [62, 19, 19]);
    }
}
