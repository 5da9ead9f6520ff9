//! Scripted histories of the site. Its rules are checked in these too.

mod gates;
mod stops;

use std::time::Duration;

use super::Site;
use super::chaos::{restart, restart_loop, withdrawal_is_overtaken};
use super::faults::Fault::*;
use super::faults::{Trap, after};
use super::network::Link::{Cut, Good, Late};
use super::network::{API, OPERATOR};
use super::node::Refused;
use crate::api::{Arming, GoDuration, NodeWatchdogStatus};
use crate::self_fencing::agent::{Input, StopCause};
use crate::self_fencing::mechanism::watchdog::{DEVICE_TIMEOUT, DeviceProblem, time_to_reset};
use crate::simulation::host::{Clock, SHUTDOWN_TIMEOUT};
use crate::simulation::seconds;

const NODE: usize = 0;
const TIMEOUT: Duration = seconds(30);

/// Only the first of eight nodes has a watchdog method, with the next so many as its witnesses.
fn around_one_node(seed: u64, witnesses: usize, timeout: Duration) -> Site {
    with_one_method(Site::new(seed, &vec![Vec::new(); 8], timeout, false), witnesses)
}

fn with_one_method(mut site: Site, witnesses: usize) -> Site {
    site.operator.wishes[1..].iter_mut().for_each(|wish| wish.isolation_timeout = None);
    site.operator.wishes[NODE].witnesses = Some(Vec::from_iter(1..=witnesses));
    site
}

fn armed(witnesses: usize) -> Site {
    let mut site = around_one_node(0, witnesses, TIMEOUT);
    site.run_for(seconds(5));
    assert!(site.status().armed && site.is_ticking());
    site
}

fn armed_with_one_way_to_hear(hears_the_api_server: bool) -> Site {
    let mut site = armed(3);
    if hears_the_api_server {
        site.cut_off_from_witnesses()
    } else {
        site.inflict(Link(API, NODE, Cut))
    }
    site
}

impl Site {
    fn status(&self) -> &NodeWatchdogStatus {
        &self.nodes[NODE].stored.as_ref().unwrap().status
    }

    fn is_ticking(&self) -> bool {
        self.nodes[NODE].is_ticking()
    }

    fn resets(&self) -> usize {
        self.nodes[NODE].resets
    }

    fn cut_off_from_witnesses(&mut self) {
        (1..=5).for_each(|witness| self.inflict(Link(NODE, witness, Cut)));
    }
}

#[test]
fn a_node_at_rest_writes_nothing() {
    let mut site = armed(5);
    let writes = site.status().writes;
    site.run_for(seconds(600));
    assert_eq!((site.status().writes, site.resets()), (writes, 0));
}

#[test]
fn a_node_that_is_cut_off_resets_at_its_timeout_and_is_proven_off_later() {
    let mut site = armed(5);
    site.inflict(Partition(vec![NODE]));
    site.run_for(TIMEOUT - seconds(3));
    assert_eq!(site.resets(), 0);
    site.run_for(seconds(4));
    assert_eq!((site.resets(), site.operator.proven_at[NODE]), (1, None));
    site.run_for(seconds(12));
    assert!(site.operator.proven_at[NODE].is_some());
}

#[test]
fn no_node_resets_while_the_api_server_and_a_minority_of_witnesses_are_away() {
    for (witnesses, away) in [(1, 0), (2, 1), (3, 1), (4, 2), (5, 2)] {
        let mut site = armed(witnesses);
        site.inflict(Partition(vec![API]));
        (1..=away).for_each(|witness| site.inflict(Kill(witness)));
        site.run_for(seconds(300));
        assert_eq!(site.resets(), 0, "{witnesses}");
        site.inflict(Kill(away + 1));
        site.run_for(TIMEOUT + seconds(1));
        assert_eq!(site.resets(), 1, "{witnesses}");
    }
}

#[test]
fn a_node_that_is_cut_off_with_a_witness_resets_or_is_never_proven_off() {
    for (witnesses, resets) in [(2, 0), (3, 1), (5, 1)] {
        let mut site = armed(witnesses);
        site.inflict(Partition(vec![NODE, 1]));
        site.run_for(seconds(300));
        assert_eq!(
            (site.resets(), site.operator.proven_at[NODE].is_some()),
            (resets, resets > 0),
            "{witnesses}"
        );
    }
}

#[test]
fn a_firewall_resets_nothing_and_disarms_the_node_until_it_is_opened() {
    let mut site = armed(3);
    site.cut_off_from_witnesses();
    site.run_for(seconds(300));
    assert_eq!((site.status().reason, site.resets(), site.is_ticking()), (Arming::WitnessesSilent, 0, false));
    assert!(site.status().message.contains("UDP port 9473"));
    let writes = site.status().writes;
    site.run_for(seconds(300));
    assert_eq!(site.status().writes, writes);
    site.inflict(Heal);
    site.run_for(seconds(20));
    assert_eq!((site.status().armed, site.status().longest_isolation), (true, None));
}

#[test]
fn an_order_reaches_the_node_by_either_way() {
    for hears_the_api_server in [true, false] {
        let mut site = armed_with_one_way_to_hear(hears_the_api_server);
        site.inflict(OrderReset(NODE, true));
        site.run_for(seconds(15));
        assert!(site.resets() == 1, "{hears_the_api_server}");

        site.inflict(All(vec![Heal, Start(NODE)]));
        site.run_for(seconds(60));
        assert!(site.resets() == 1 && site.is_ticking(), "the next boot obeyed the order too");
    }
}

#[test]
fn a_reset_comes_little_more_than_a_second_before_the_isolation_timeout() {
    for seed in 0..100 {
        let mut site = around_one_node(seed, 3, seconds(10));
        site.nodes[NODE].host.clock = Clock::TRUE;
        site.run_for(Duration::from_millis(5000 + 10 * seed));
        site.inflict(Partition(vec![NODE]));
        site.run_for(Duration::from_millis(8850));
        assert_eq!(site.resets(), 0, "{seed}");
        site.run_for(Duration::from_millis(1150));
        assert_eq!(site.resets(), 1, "{seed}");
    }
}

#[test]
fn a_device_that_fails_as_it_is_taken_over_is_stopped_only_after_the_withdrawal() {
    for link in [Good, Cut] {
        let mut site = armed(3);
        site.nodes[NODE].host.device_problem = Some(DeviceProblem::Fails("no answer".into()));
        site.inflict(All(vec![Link(NODE, API, link), restart(NODE)]));
        site.run_for(seconds(100));
        assert_eq!((site.status().armed, site.resets()), (link == Cut, usize::from(link == Cut)));
    }
}

#[test]
fn an_api_server_that_is_cut_off_with_the_node_and_refuses_it_gives_no_permit() {
    let mut site = armed(3);
    site.inflict(All(vec![Refuse(NODE, Refused::Everything), Partition(vec![NODE, API])]));
    site.run_for(TIMEOUT + seconds(1));
    assert_eq!(site.resets(), 1);
}

#[test]
fn an_agent_whose_key_is_taken_away_disarms() {
    let mut site = armed(3);
    site.inflict(Uninstall { keeps_crd: true });
    site.run_for(seconds(5));
    assert_eq!((site.status().reason, site.is_ticking()), (Arming::NoKey, false));
}

#[test]
fn an_agent_corrects_a_status_that_was_restored_from_a_backup() {
    let mut site = armed(3);
    let mut backup = site.nodes[NODE].stored.clone().unwrap();
    site.inflict(SetArm(NODE, false));
    site.run_for(seconds(5));
    backup.spec = site.nodes[NODE].stored.take().unwrap().spec;
    site.nodes[NODE].stored = Some(backup.clone());
    site.tell(NODE, Input::Listed(Box::new(backup)));
    site.run_for(seconds(5));
    assert_eq!((site.status().reason, site.is_ticking()), (Arming::Observe, false));
}

#[test]
fn new_witnesses_that_do_not_answer_are_not_taken_on() {
    let mut site = armed(3);
    let in_use = site.status().witnesses.clone();
    site.inflict(All(vec![Kill(4), SetWitnesses(NODE, vec![4, 5, 6])]));
    site.inflict(When(NODE, Trap::WriteIsStored, Partition(vec![API]).into()));
    site.run_for(seconds(20));
    assert_eq!(site.status().witnesses, in_use);
    site.run_for(seconds(300));
    assert_eq!(site.resets(), 0);
}

#[test]
fn a_withdrawal_that_is_stored_disarms_even_if_its_reason_has_gone() {
    // The seed decides whether the agent first hears of the new spec, or of its write.
    for seed in 0..10 {
        let mut site = around_one_node(seed, 3, TIMEOUT);
        site.run_for(seconds(5));
        site.inflict(withdrawal_is_overtaken(NODE, SetWitnesses(NODE, vec![1, 2, 3])));
        site.run_for(seconds(300));
        assert_eq!((site.status().armed, site.is_ticking(), site.resets()), (false, false, 0), "{seed}");
        site.inflict(Heal);
        site.run_for(seconds(20));
        assert!(site.status().armed, "{seed}");
    }
}

#[test]
fn a_node_that_is_cut_off_as_it_arms_has_its_whole_timeout_even_if_its_last_write_was_slow() {
    for seed in 0..200 {
        let mut site = around_one_node(seed, 3, seconds(10));
        site.inflict(Link(API, NODE, Late(3000)));
        site.inflict(When(NODE, Trap::BeforeOpen, Partition(vec![NODE]).into()));
        site.run_for(seconds(120));
        assert_eq!(site.resets(), 1, "{seed}");
    }
}

#[test]
fn the_device_is_not_opened_while_a_write_is_in_doubt() {
    let mut site = armed(3);
    site.inflict(SetArm(NODE, false));
    site.run_for(seconds(5));
    site.inflict(All(vec![Link(NODE, API, Cut), SetArm(NODE, true)]));
    site.run_for(seconds(60));
    assert!(!site.is_ticking());
    site.inflict(Heal);
    site.run_for(seconds(20));
    assert!(site.status().armed && site.is_ticking());
}

#[test]
fn an_agent_that_only_observes_counts_what_would_have_reset_its_node() {
    let mut site = armed(3);
    site.inflict(SetArm(NODE, false));
    for outage in [12, 45, 20, 31] {
        site.run_for(seconds(20));
        site.inflict(Partition(vec![NODE]));
        site.run_for(seconds(outage));
        site.inflict(Heal);
    }
    site.run_for(seconds(10));
    site.inflict(ReplacePod(NODE));
    site.run_for(seconds(15));
    let NodeWatchdogStatus { reason, longest_isolation, would_have_reset, .. } = *site.status();
    assert_eq!((reason, would_have_reset, site.resets()), (Arming::Observe, 2, 0));
    assert!((GoDuration::seconds(45)..=GoDuration::seconds(48)).contains(&longest_isolation.unwrap()));
}

#[test]
fn a_device_that_cannot_be_used_is_named_and_tried_again() {
    for (problem, reason, advice) in [
        (DeviceProblem::Missing, Arming::NoDevice, "Load its driver"),
        (DeviceProblem::Busy, Arming::DeviceBusy, "RuntimeWatchdogSec=0"),
        (DeviceProblem::StopsOnClose, Arming::DeviceUnfit, "magic close"),
    ] {
        let mut site = around_one_node(0, 3, TIMEOUT);
        site.nodes[NODE].host.device_problem = Some(problem);
        site.run_for(seconds(10));
        assert_eq!((site.status().reason, site.status().armed), (reason, false));
        assert!(site.status().message.contains(advice));
        let writes = site.status().writes;
        site.run_for(seconds(60));
        assert_eq!(site.status().writes, writes);
        site.nodes[NODE].host.device_problem = None;
        site.run_for(seconds(20));
        assert!(site.status().armed);
    }
}

#[test]
fn a_slow_device_shortens_the_permit_or_is_refused() {
    let mut site = around_one_node(0, 3, TIMEOUT);
    site.nodes[NODE].host.device_timeout = seconds(15);
    site.run_for(seconds(5));
    assert_eq!(site.status().permit_duration, Some(GoDuration::seconds(15)));
    site.inflict(SetTimeout(NODE, seconds(10)));
    site.run_for(seconds(120));
    assert_eq!((site.status().reason, site.resets(), site.is_ticking()), (Arming::DeviceUnfit, 0, false));
    assert!(site.status().message.ends_with("Set isolationTimeout to at least 20s."));
}
