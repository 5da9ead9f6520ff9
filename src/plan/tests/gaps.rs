//! Watches that break, and come back.

use super::*;
use crate::plan::Watch;

fn in_its_grace_period(spec: Value) -> World {
    let mut world = cluster(spec);
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.node(0).is_ready());
    world
}

#[test]
fn a_short_gap_stops_the_clock_and_a_long_one_starts_it_over() {
    for watch in [Watch::Policies, Watch::Nodes, Watch::Leases] {
        for (gap, left) in [(4000, 4 + 10), (6000, 6 + 20)] {
            let mut world = in_its_grace_period(json!({}));
            world.run_for(seconds(10));
            world.inflict(BreakWatch(watch.clone(), gap));
            assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), left, "{watch:?}");
        }
    }
}

#[test]
fn a_heartbeat_within_a_short_gap_is_not_missed() {
    let mut world = cluster(json!({}));
    world.inflict(RuntimeWorks(0, false));
    world.run_until(|world| !world.node(0).is_ready());
    world.inflict(Partition(0));
    world.run_for(seconds(10));
    world.inflict(BreakWatch(Watch::Leases, 4500));
    world.inflict(Reconnect(0));
    world.run_for(seconds(4));
    world.inflict(Partition(0));
    assert!(world.run_until(|world| world.is_tainted(0)) >= seconds(20));
}

#[test]
fn a_node_is_fenced_cleared_and_released_though_some_watch_breaks_every_few_seconds() {
    let fenced = json!({"fencing": {"probeAfter": "5s", "methods": [{"job": {"podTemplate": "fence"}}]}});
    let mut world = cluster(fenced);
    world.inflict(Partition(0));
    let feeds = [Watch::Policies, Watch::Nodes, Watch::Leases, Watch::Volumes, Watch::Pods("node-0".into())];
    let mut feeds = feeds.iter().cycle();
    let mut suffer = |world: &mut World, rounds| {
        for watch in feeds.by_ref().take(rounds) {
            world.inflict(BreakWatch(watch.clone(), 400));
            world.run_for(seconds(3));
        }
    };
    suffer(&mut world, 19);
    assert!(world.is_serving("db"));
    assert_eq!(world.machines[0].devices.jobs_made.len(), 1);

    world.inflict(Reconnect(0));
    world.inflict(PowerOn(0));
    suffer(&mut world, 7);
    assert!(!world.is_tainted(0));
}

#[test]
fn a_node_that_long_gaps_keep_waiting_is_on_record_as_held() {
    let mut world = in_its_grace_period(json!({}));
    for _ in 0..8 {
        world.inflict(BreakWatch(Watch::Leases, 7000));
        world.run_for(seconds(15));
    }
    let record = world.record(0);
    assert_eq!((record.phase, record.reason, world.is_tainted(0)), (Held, GracePeriod, false));
    assert!(record.message.contains("watches keep breaking"), "{record:?}");
    assert_eq!(world.status(0), Some((Held, GracePeriod)));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(15));
}
