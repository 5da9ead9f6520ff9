//! Controllers and people who edit what a recovery relies on.

use super::*;
use crate::api::WarningReason;
use crate::model::{CheckpointState, Effect};

fn taints_added(world: &World) -> usize {
    world.writes().iter().filter(|write| ["claim_and_taint", "amend_claim"].contains(&write.as_str())).count()
}

#[test]
fn a_taint_that_is_removed_within_its_first_second_is_put_back_before_any_more_deletes() {
    let mut world = cluster(json!({}));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    let first = world.node(0).taints.clone();
    world.inflict(DropOurTaint(0));
    assert!(world.run_until(|world| world.is_tainted(0)).as_millis() < 50);
    assert_eq!(world.node(0).taints, first, "it is no test unless both have the same time");
    world.trouble.deletes_refused_on = None;
    let sent = force_deletes(&world).len();
    assert!(world.run_until(|world| force_deletes(world).len() > sent) >= seconds(1));
    world.run_until(|world| world.is_serving("db"));
}

#[test]
fn a_webhook_that_strips_the_taint_meets_backoff_and_is_named() {
    let mut world = cluster(json!({}));
    world.inflict(StripNewTaints(true));
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, Tainting);
    world.run_for(seconds(15));
    assert!(taints_added(&world) <= 8 && force_deletes(&world).is_empty(), "{:?}", world.writes());
    assert!(world.record(0).message.contains("mutating admission webhook"));
    world.inflict(StripNewTaints(false));
    world.run_until(|world| world.is_serving("db"));
}

#[test]
fn the_taint_is_put_back_on_a_cleared_node_whose_pods_are_no_longer_watched() {
    let mut world = World::new(103, json!({"limits": {"maxUnhealthy": "100%"}}));
    (0..103).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(200));
    let unwatched =
        (0..103).find(|node| !world.watches().pods_on.contains(&world.machines[*node].name)).unwrap();
    world.inflict(DropOurTaint(unwatched));
    assert!(world.run_until(|world| world.is_tainted(unwatched)) < seconds(1));
}

#[test]
fn a_writer_that_keeps_removing_the_taint_meets_backoff_and_a_warning() {
    for is_back in [false, true] {
        let mut world = after_power_cut(cluster(json!({"release": {"mode": "Manual"}})));
        if is_back {
            world.inflict(PowerOn(0));
            world.run_to(0, Releasing, ManualRelease);
        }
        world.inflict(KeepRemovingTaints(0, true));
        world.inflict(DropOurTaint(0));
        world.run_for(seconds(15));
        assert!((4..=8).contains(&taints_added(&world)), "{:?}", world.writes());
        assert_eq!(world.record(0).warnings[0].reason, WarningReason::TaintContested);

        world.run_for(seconds(600));
        assert!(taints_added(&world) < 30);
        world.inflict(KeepRemovingTaints(0, false));
        assert!(world.run_until(|world| world.node(0).has_our_taint(Effect::NoSchedule)) <= seconds(60));
    }
}

#[test]
fn an_edit_of_a_dead_nodes_lease_is_no_heartbeat_even_to_a_new_leader() {
    let mut world = cluster(json!({}));
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.node(0).is_ready());
    world.run_for(seconds(10));
    world.inflict(LabelLease(0));
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 10);

    world.run_to(0, OutOfService, Cleared);
    world.run_for(seconds(5));
    let (record, writes) = (world.record(0), world.writes());
    for fault in [LabelLease(0), LabelLease(0), Restart, LabelLease(0)] {
        world.inflict(fault);
        world.run_for(seconds(3));
    }
    assert_eq!((world.record(0), world.writes()), (record, writes));
}

#[test]
fn a_node_whose_seal_or_whole_checkpoint_was_dropped_is_still_reported_with_the_remedy() {
    let drops: [fn(&mut World); 2] = [
        |world| world.inflict(DropSeal(0)),
        |world| world.edit_node(0, |node| node.checkpoint = CheckpointState::None),
    ];
    for drop in drops {
        let mut world = after_power_cut(cluster(json!({})));
        drop(&mut world);
        world.inflict(PowerOn(0));
        world.inflict(Restart);
        world.run_for(seconds(100));
        assert!(world.is_tainted(0) && world.node(0).is_ready());
        assert_eq!(world.policy_status("default").nodes[0].reason, ClaimUnreadable);
        assert!(world.record(0).message.contains("kubectl taint node node-0"));
        world.inflict(DropOurTaint(0));
        world.run_until(|world| world.status(0).is_none());
    }
}

#[test]
fn a_later_releases_checkpoint_is_finished_unless_it_has_something_that_must_be_understood() {
    for must_be_understood in [false, true] {
        let mut world = after_power_cut(cluster(json!({})));
        world.inflict(ExtendCheckpoint { node: 0, must_be_understood });
        world.inflict(DropOurTaint(0));
        world.inflict(PowerOn(0));
        world.run_for(seconds(100));
        let outcome = (world.status(0), world.writes().len());
        assert_eq!(outcome, if must_be_understood { (Some((Held, UpgradeRequired)), 2) } else { (None, 4) });
    }
}
