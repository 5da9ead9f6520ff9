//! Going on without proof.

use super::*;

fn with_fallback(methods: Value) -> World {
    cluster(with(fencing(methods), "fencing.fallbackAfter", json!("15s")))
}

#[test]
fn the_job_runs_first_and_the_fallback_counts_from_the_one_due_moment() {
    for (agent, evidence, wait) in
        [(Bmc::Works, Evidence::Job, 30), (Bmc::Unreachable, Evidence::Assumed, 35)]
    {
        let mut world = with_fallback(json!([job()]));
        world.inflict(SetAgent(0, agent));
        world.inflict(RuntimeWorks(0, false));
        world.run_until(|world| !world.node(0).is_ready());
        world.run_for(seconds(22));
        let renewed = world.api.leases[0].clone();
        world.run_until(|world| world.api.leases[0] != renewed);
        world.inflict(Partition(0));
        let waited = world.run_until(|world| world.is_tainted(0)).as_secs();
        assert_eq!((waited, world.record(0).evidence), (wait, Some(evidence)));
        assert_eq!(world.machines[0].devices.jobs_made.len(), 1);
    }
}

#[test]
fn a_job_that_outlasts_the_fallback_is_waited_for() {
    let mut world = cluster(with(fencing(json!([job()])), "fencing.fallbackAfter", json!("1s")));
    world.inflict(Partition(0));
    world.run_until(|world| world.is_tainted(0));
    assert_eq!((world.machines[0].powered, world.record(0).evidence), (false, Some(Evidence::Job)));
}

#[test]
fn a_job_that_may_not_run_is_untried_and_holds_the_node() {
    let mut world = with_fallback(json!([job()]));
    world.inflict(Cordon(0, true));
    world.inflict(Partition(0));
    world.run_for(seconds(300));
    assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, Cordoned)), false));
}

#[test]
fn a_new_leader_finishes_what_the_fallback_began() {
    let mut world = cluster(with(fencing(json!([job()])), "fencing.fallbackAfter", json!("3m")));
    world.inflict(SetAgent(0, Bmc::Unreachable));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, DeletingPods);
    world.inflict(Restart);
    world.trouble.deletes_refused_on = None;
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(2));
}

#[test]
fn an_answer_of_on_from_before_the_node_was_due_outlasts_a_restart_until_the_next_heartbeat() {
    let mut world = with_fallback(json!([redfish()]));
    world.inflict(Partition(0));
    world.run_until(|world| world.node(0).seen_on.is_some());
    world.inflict(SetBmc(0, Bmc::Unreachable));
    world.inflict(Restart);
    world.run_for(seconds(300));
    assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, NoProof)), false));

    world.inflict(Reconnect(0));
    world.run_until(|world| world.node(0).seen_on.is_none() && world.status(0).is_none());
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_serving("db") && world.is_tainted(0));
}
