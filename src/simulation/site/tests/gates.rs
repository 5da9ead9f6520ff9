//! The first node has a gate.

use super::*;
use crate::self_fencing::mechanism::gate::RebootCause;
use crate::simulation::site::gates::Hold;

fn armed_gate() -> Site {
    let mut site = with_one_method(Site::new(0, &vec![Vec::new(); 8], seconds(10), true), 3);
    site.run_for(seconds(10));
    assert!(site.status().armed);
    site
}

/// Its gate has closed, no order has come, and its witnesses answer again.
fn closed_and_without_the_api_server() -> Site {
    let mut site = armed_gate();
    site.inflict(Partition(vec![OPERATOR]));
    site.inflict(Partition(vec![NODE]));
    site.run_for(seconds(20));
    site.inflict(Partition(Vec::from_iter(0..8)));
    site
}

impl Site {
    fn is_closed(&self) -> bool {
        self.nodes[NODE].host.is_closed(self.now)
    }
}

#[test]
fn only_the_api_server_opens_a_closed_gate() {
    let mut site = closed_and_without_the_api_server();
    site.run_for(seconds(60));
    assert!(site.is_closed());
    site.inflict(ApiReturnsTo(vec![NODE]));
    site.run_for(seconds(5));
    assert_eq!((site.is_closed(), site.nodes[NODE].closures, site.resets()), (false, 1, 0));
}

#[test]
fn a_gate_that_stays_closed_for_five_minutes_reboots_its_node_only_if_witnesses_answer() {
    for witnesses_answer in [true, false] {
        let mut site = closed_and_without_the_api_server();
        if !witnesses_answer {
            site.cut_off_from_witnesses();
        }
        site.run_for(seconds(295));
        assert_eq!((site.is_closed(), site.resets()), (true, 0));
        site.run_for(seconds(15));
        assert_eq!(site.nodes[NODE].rebooted_for, witnesses_answer.then_some(RebootCause::LockedOut));
    }
}

#[test]
fn a_closed_gate_whose_object_was_replaced_does_not_open() {
    let mut site = closed_and_without_the_api_server();
    site.inflict(ReplaceObject(NODE));
    site.inflict(Heal);
    site.run_for(seconds(5));
    assert_eq!(site.nodes[NODE].rebooted_for, Some(RebootCause::OrderUnknown));
}

#[test]
fn a_closure_is_counted_though_it_is_so_long_that_the_agent_withdraws() {
    let mut site = armed_gate();
    site.inflict(Partition(vec![OPERATOR]));
    site.inflict(Partition(vec![NODE]));
    site.run_for(seconds(60));
    site.inflict(ApiReturnsTo(vec![NODE]));
    site.run_for(seconds(5));
    assert_eq!(site.status().gate.as_ref().map(|it| it.closures), Some(1));
}

#[test]
fn a_closed_gate_that_cannot_be_kept_up_reboots_its_node() {
    let mut site = closed_and_without_the_api_server();
    site.inflict(GateFails(NODE));
    assert_eq!(site.nodes[NODE].rebooted_for, Some(RebootCause::Broken));
}

#[test]
fn a_node_that_hears_of_its_order_only_from_witnesses_keeps_the_hold_until_they_lift_it() {
    let mut site = armed_gate();
    site.nodes[NODE].holds_reboot = Some(Hold::FromTheOrder);
    site.inflict(Partition(vec![NODE]));
    site.run_for(seconds(30));
    site.inflict(Partition(Vec::from_iter((0..8).chain([OPERATOR]))));
    site.inflict(ApiReturnsTo(vec![OPERATOR]));
    site.run_for(seconds(400));
    assert!(site.nodes[NODE].is_proven_off() && site.is_closed());

    site.nodes[NODE].holds_reboot = None;
    site.edit_spec(NODE, |spec| spec.hold_reboot = false);
    site.run_for(seconds(20));
    assert_eq!(site.nodes[NODE].rebooted_for, Some(RebootCause::Ordered));
}
