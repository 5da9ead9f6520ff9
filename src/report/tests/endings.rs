//! A record says how the outage really ended.

use super::*;
use crate::api::Pause;

#[test]
fn under_observe_it_says_what_would_have_been_deleted_and_when() {
    let mut world = cluster(json!({"mode": "Observe"}));
    world.inflict(Partition(0));
    world.run_to(0, Held, ObserveMode);
    world.run_for(seconds(1));
    world.delete_pod("shop/db", true);
    world.run_for(seconds(1));
    world.inflict(Reconnect(0));
    world.run_until(|world| world.status(0).is_none());
    let record = world.record(0);
    let when = record.started_at.0.strftime("%FT%TZ").to_string();
    assert!(
        ["Observe", "would have deleted shop/db", &when].iter().all(|it| record.message.contains(it)),
        "{record:?}"
    );
}

#[test]
fn a_node_that_is_deleted_after_it_was_cleared_is_retired_and_one_that_was_held_is_not() {
    for (spec, state, ending) in [
        (json!({}), (OutOfService, Cleared), Retired),
        (json!({"suspend": true}), (Held, Suspended), Cancelled),
    ] {
        let mut world = cluster(spec);
        world.inflict(PowerCut(0));
        world.run_to(0, state.0, state.1);
        world.inflict(DeleteNode(0));
        world.run_until(|world| world.status(0).is_none());
        assert_eq!((world.record(0).phase, world.record(0).reason), (ending, NodeDeleted));
    }
}

#[test]
fn a_taint_that_never_went_on_is_not_said_to_have_been_removed() {
    let mut world = cluster(json!({}));
    world.inflict(StripNewTaints(true));
    world.inflict(Partition(0));
    world.run_to(0, Clearing, Tainting);
    world.run_for(seconds(5));
    world.inflict(Reconnect(0));
    world.run_until(|world| world.status(0).is_none());
    assert_eq!((world.record(0).phase, world.record(0).reason), (Cancelled, NodeReturned));
}

#[test]
fn a_machine_is_said_to_be_left_off_only_if_we_switched_it_off_and_will_not_switch_it_on() {
    for (fault, power_on_after, left_off) in
        [(Partition(0), false, true), (Partition(0), true, false), (PowerCut(0), false, false)]
    {
        let mut spec = with_a_bmc(json!({}));
        spec["fencing"]["methods"][0]["redfish"]["powerOnAfter"] = power_on_after.into();
        let mut world = cluster(spec);
        world.inflict(fault);
        world.run_to(0, OutOfService, Cleared);
        world.run_for(seconds(4000));
        let record = world.record(0);
        assert_eq!((record.left_off, record.message.contains("will not switch it on")), (left_off, left_off));
    }
}

#[test]
fn outages_inside_the_grace_period_are_listed_once_on_the_policy_with_their_length() {
    let mut world = cluster(json!({"mode": "Observe", "gracePeriod": "2m"}));
    world.inflict(AddStandby);
    for length in [10, 70, 200] {
        world.inflict(Partition(0));
        world.run_to(0, Waiting, GracePeriod);
        world.run_for(seconds(length));
        world.inflict(Reconnect(0));
        world.run_for(seconds(20));
    }
    world.inflict(Crash);
    world.run_for(seconds(30));
    let lengths =
        Vec::from_iter(world.policy_status("default").short_outages.iter().map(|it| it.lasted.0.as_secs()));
    assert!(matches!(lengths[..], [70..=74, 10..=14]), "{lengths:?}");
}

#[test]
fn a_pause_ends_by_itself_and_the_policy_says_until_when() {
    let mut world = cluster(json!({}));
    world.inflict(PauseFor(100));
    world.inflict(PowerCut(0));
    let until_held = world.run_to(0, Held, Suspended);
    let Some(Pause { until: Some(end), .. }) = world.api.policies["default"].paused else { panic!("no end") };
    let state = |world: &mut World| world.policy_status("default").conditions.remove(0);
    assert!(state(&mut world).message.contains(&end.0.to_string()));
    let until_tainted = until_held + world.run_until(|world| world.is_tainted(0));
    assert!((98..=100).contains(&until_tainted.as_secs()), "{until_tainted:?}");
    assert_eq!(state(&mut world).reason, "Enforcing");
    let reasons = Vec::from_iter(world.record(0).overrides.iter().map(|it| it.reason.clone()));
    assert_eq!(reasons, [Some(format!("upgrade (until {})", end.0))]);
}
