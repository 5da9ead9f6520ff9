//! Agents that are killed or stopped, and machines that shut down, sleep or are paused.

use super::*;

#[test]
fn an_agent_that_is_killed_stalls_or_restarts_in_a_loop_is_reset_within_the_bound() {
    for fault in [Kill(NODE), Stall(NODE, seconds(600)), restart_loop(NODE, seconds(4)), ShutDown(NODE)] {
        let mut site = armed(3);
        site.inflict(All(vec![Partition(vec![NODE]), fault.clone()]));
        site.run_for(time_to_reset(TIMEOUT - DEVICE_TIMEOUT, DEVICE_TIMEOUT));
        assert_eq!(site.resets(), 1, "{fault:?}");
    }
}

#[test]
fn an_agent_that_is_killed_and_back_in_time_takes_the_device_over() {
    for arm in [true, false] {
        let mut site = armed(3);
        site.inflict(All(vec![Kill(NODE), SetArm(NODE, arm), After(seconds(3), Start(NODE).into())]));
        site.run_for(seconds(60));
        assert_eq!((site.resets(), site.status().armed, site.is_ticking()), (0, arm, arm));
    }
}

#[test]
fn an_agent_that_is_stopped_goes_on_feeding_until_its_withdrawal_is_stored() {
    let mut site = armed(3);
    site.inflict(Partition(vec![API]));
    site.tell(NODE, Input::Stop(StopCause::PodDeleted));
    site.run_for(seconds(300));
    assert!(site.is_ticking() && site.resets() == 0);
    site.inflict(Heal);
    site.run_for(seconds(15));
    assert_eq!((site.status().reason, site.is_ticking()), (Arming::Stopped, false));
    assert!(site.nodes[NODE].host.agent.is_none());
}

#[test]
fn an_agent_whose_withdrawal_is_refused_stays_armed_and_is_reset_before_there_is_proof() {
    let mut site = armed(3);
    site.inflict(All(vec![Refuse(NODE, Refused::Everything), DeletePod(NODE)]));
    site.run_for(seconds(300));
    assert!(site.status().armed && site.is_ticking() && site.resets() == 0);
    site.inflict(All(vec![restart(1), restart(2), restart(3), Partition(vec![NODE])]));
    site.run_for(seconds(120));
    assert!(site.resets() == 1 && site.operator.proven_at[NODE].is_some());
}

#[test]
fn a_witness_that_is_needed_stays_until_the_node_has_disarmed() {
    let mut site = armed(1);
    site.inflict(All(vec![Link(NODE, API, Cut), DeletePod(1)]));
    site.run_for(seconds(300));
    assert!(site.is_ticking() && site.resets() == 0 && site.nodes[1].host.agent.is_some());
    site.inflict(Heal);
    site.run_for(seconds(10));
    assert_eq!((site.status().reason, site.is_ticking()), (Arming::WitnessesStopping, false));
    assert!(site.nodes[1].host.agent.is_none());
}

#[test]
fn a_shutdown_gets_its_timeout_and_is_then_proven_with_or_without_the_api_server() {
    for link in [Good, Cut] {
        let mut site = armed(3);
        site.inflict(All(vec![Link(NODE, API, link), ShutDown(NODE), after(seconds(5), Kill(NODE))]));
        site.run_for(seconds(2) + SHUTDOWN_TIMEOUT);
        assert!(site.status().armed && site.resets() == 0, "{link:?}");
        site.run_for(time_to_reset(TIMEOUT, SHUTDOWN_TIMEOUT));
        assert!(site.resets() == 1 && site.operator.proven_at[NODE].is_some(), "{link:?}");
    }
}

#[test]
fn a_shutdown_disarms_a_device_that_cannot_wait_for_it() {
    let mut site = armed(3);
    site.nodes[NODE].host.longest_timeout = seconds(8);
    site.inflict(ShutDown(NODE));
    site.run_for(seconds(60));
    assert_eq!((site.status().reason, site.is_ticking(), site.resets()), (Arming::Stopped, false, 0));
}

#[test]
fn a_witness_that_stays_deaf_does_not_keep_the_others_out_of_use() {
    let mut site = armed(3);
    site.inflict(All(vec![Kill(4), SetWitnesses(NODE, vec![4, 5, 6])]));
    site.run_for(seconds(40));
    assert_eq!((site.nodes[NODE].witnesses(), site.status().armed), (vec![4, 5, 6], true));
    site.inflict(DeletePod(5));
    site.run_for(seconds(15));
    assert!(site.nodes[5].host.agent.is_none() && !site.is_ticking() && site.resets() == 0);
}

#[test]
fn a_machine_that_was_paused_and_proven_off_is_reset_at_once_by_either_way() {
    for hears_the_api_server in [true, false] {
        let mut site = armed_with_one_way_to_hear(hears_the_api_server);
        site.inflict(Pause(NODE, seconds(100)));
        site.run_for(seconds(100));
        assert!(site.resets() == 0 && site.operator.proven_at[NODE].is_some());
        site.run_for(seconds(3));
        assert_eq!(site.resets(), 1, "{hears_the_api_server}");
    }
}

#[test]
fn a_machine_that_slept_through_its_permit_is_reset_although_its_witnesses_vouch() {
    for (slept, resets) in [(20, 0), (100, 1)] {
        let mut site = armed(3);
        site.inflict(All(vec![Partition(vec![API, OPERATOR]), Sleep(NODE, seconds(slept))]));
        site.run_for(seconds(slept + 2));
        assert_eq!(site.resets(), resets, "{slept}");
    }
}
