//! Restarts, dead watches, refused requests, and taints or Nodes that others change.

use super::*;
use crate::plan::Watch;

#[test]
fn a_standby_takes_over_with_its_timers_running() {
    let mut world = cluster(json!({"gracePeriod": "1m"}));
    world.inflict(AddStandby);
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.node(0).is_ready());
    world.run_for(seconds(40));
    world.inflict(Crash);
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 20);
}

#[test]
fn a_restart_begins_the_grace_period_again_but_resumes_from_a_checkpoint_at_once() {
    let mut world = cluster(json!({}));
    world.inflict(PowerCut(0));
    world.run_to(0, Waiting, GracePeriod);
    world.run_for(seconds(15));
    world.inflict(Crash);
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 20);
    world.inflict(Crash);
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(4));
}

#[test]
fn a_new_operator_releases_nodes_that_came_back_while_there_was_none() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(PowerOn(0));
    world.run_until(|world| world.node(0).is_ready());
    world.inflict(Crash);
    world.run_until(|world| !world.is_tainted(0));
    assert_eq!(world.record(0).phase, Released);
    assert_eq!(world.fate(0, "db").0, PodFate::ForceDeleted);
}

#[test]
fn a_dead_watch_cannot_hide_that_a_node_is_back() {
    let mut world = cluster(json!({}));
    world.inflict(Partition(0));
    world.run_to(0, Waiting, GracePeriod);
    world.run_for(seconds(5));
    world.inflict(KillWatch(Watch::Nodes));
    world.inflict(KillWatch(Watch::Leases));
    world.inflict(Reconnect(0));
    world.run_for(seconds(100));
    assert!(!world.actions.is_empty(), "the stale view should have caused a live read");
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn losing_a_watch_starts_the_grace_period_over() {
    let mut world = cluster(json!({"gracePeriod": "1m"}));
    world.inflict(PowerCut(0));
    world.run_to(0, Waiting, GracePeriod);
    world.run_for(seconds(1));
    world.inflict(KillWatch(Watch::Leases));
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 24 + 60);
}

#[test]
fn someone_elses_taint_holds_everything_and_is_never_removed() {
    let mut world = cluster(json!({}));
    world.inflict(AdminTaints(0, true));
    world.inflict(PowerCut(0));
    world.run_to(0, Held, ForeignTaint);
    world.inflict(PowerOn(0));
    world.run_for(seconds(700));
    assert!(world.is_tainted(0) && world.actions.is_empty());
}

#[test]
fn a_taint_that_an_administrator_has_overwritten_is_theirs() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(AdminTaints(0, true));
    world.inflict(PowerOn(0));
    world.run_until(|world| world.node(0).checkpoint().is_none());
    assert!(world.is_tainted(0));
    assert_eq!(world.record(0).reason, TaintNotOurs);
}

#[test]
fn no_taint_is_lost_when_others_write_the_node_at_the_same_moment() {
    let mut world = cluster(json!({}));
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.writes().is_empty());
    world.inflict(ToggleOtherTaint(0));
    world.run_to(0, OutOfService, Cleared);
    assert_eq!(world.node(0).taints.len(), 3);

    for back in [false, true] {
        if back {
            world.inflict(PowerOn(0));
            world.run_to(0, Releasing, Stabilizing);
        }
        world.inflict(DropOurTaint(0));
        assert!(world.run_until(|world| world.is_tainted(0)) < seconds(1));
    }
}

#[test]
fn a_garbled_checkpoint_holds_its_own_node_and_says_what_to_do() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(GarbleCheckpoint(0));
    world.inflict(PowerOn(0));
    world.inflict(PowerCut(1));
    world.run_for(seconds(100));
    assert!(world.is_tainted(0) && world.is_tainted(1));
    assert!(world.record(0).message.contains("kubectl taint node node-0"));
}

#[test]
fn a_node_that_is_deleted_while_clearing_is_still_cleared() {
    let mut world = cluster(json!({"volumes": {"deleteAttachmentsAfter": "5s"}}));
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    world.inflict(DeleteNode(0));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(8));
    let record = world.record(0);
    assert_eq!((record.phase, record.reason), (Retired, NodeDeleted));
}

#[test]
fn a_new_node_of_the_same_name_inherits_nothing() {
    let mut world = cluster(json!({}));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, DeletingPods);
    world.inflict(DeleteNode(0));
    world.inflict(PowerOn(0));
    world.run_until(|world| world.api.nodes[0].is_some());
    world.trouble.deletes_refused_on = None;
    world.run_for(seconds(100));
    assert_eq!((world.node_of("db"), world.is_tainted(0)), (Some(0), false));
}

#[test]
fn refused_deletes_back_off_show_in_the_record_and_delay_no_other_node() {
    let mut world = cluster(json!({}));
    world.add_database("other", 1);
    world.trouble.deletes_refused_on = Some(0);
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_to(0, Clearing, DeletingPods);
    assert!(world.run_until(|world| world.is_serving("other")) < seconds(7));
    world.run_for(seconds(60));
    assert!((6..16).contains(&force_deletes(&world).len()));
    assert_eq!(world.fate(0, "db"), (PodFate::DeleteFailed, "the webhook is down".into()));
    world.trouble.deletes_refused_on = None;
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(18));
}
