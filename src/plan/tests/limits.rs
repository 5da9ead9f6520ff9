//! The limits that span nodes: storms, slots, pod watches and the request rate.

use super::*;
use crate::model::{Change, Labels, Loss, Node, Now, Policy, Readiness};
use crate::plan::{Planner, Watch, WatchEvent};
use crate::simulation::budget;

fn with_a_database_each(nodes: usize, spec: Value) -> World {
    let mut world = World::new(nodes, spec);
    (0..nodes).for_each(|node| world.add_database(&format!("db-{node}"), node));
    world
}

fn tainted(world: &World) -> Vec<usize> {
    (0..world.machines.len()).filter(|node| world.is_tainted(*node)).collect()
}

#[test]
fn a_broken_network_touches_nothing_the_stragglers_included() {
    let mut world = with_a_database_each(6, json!({}));
    (0..5).for_each(|node| world.inflict(Partition(node)));
    world.run_for(seconds(200));
    assert_eq!(world.status(0), Some((Held, Storm)));
    let status = world.policy_status("default");
    assert!(
        status
            .conditions
            .iter()
            .any(|it| it.r#type == "StormHold" && it.message.starts_with("5 of the cluster's"))
    );
    assert!(world.watches().pods_on.is_empty());
    for node in 0..5 {
        world.inflict(Reconnect(node));
        world.run_for(seconds(15));
    }
    assert_eq!(world.writes(), NOTHING);
}

#[test]
fn no_pods_are_watched_for_nodes_that_a_storm_will_hold() {
    let mut world = World::new(6, json!({"gracePeriod": "2m"}));
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(30));
    assert_eq!(world.watches().pods_on.len(), 2);
    (2..4).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(30));
    assert_eq!((world.status(0), world.watches().pods_on.len()), (Some((Waiting, GracePeriod)), 0));
    assert!(world.watches().storage);
}

#[test]
fn after_a_blackout_only_the_nodes_that_stay_down_are_recovered() {
    let mut world = with_a_database_each(6, json!({}));
    (0..6).for_each(|node| world.inflict(PowerCut(node)));
    world.inflict(Crash);
    world.run_for(seconds(100));
    for node in 2..6 {
        world.inflict(PowerOn(node));
        world.run_for(seconds(15));
    }
    world.run_until(|world| world.is_serving("db-0") && world.is_serving("db-1"));
    assert_eq!((tainted(&world), force_deletes(&world).len()), (vec![0, 1], 2));
}

#[test]
fn the_limit_is_a_count_or_a_share_that_rounds_down_to_no_less_than_one() {
    for (limit, nodes, dead, recovered) in [
        (json!("50%"), 4, 2, true),
        (json!("50%"), 5, 3, false),
        (json!("10%"), 3, 1, true),
        (json!(1), 6, 2, false),
        (json!(3), 4, 3, true),
    ] {
        let mut world = World::new(nodes, json!({"limits": {"maxUnhealthy": limit}}));
        (0..dead).for_each(|node| world.inflict(PowerCut(node)));
        world.run_for(seconds(100));
        assert_eq!(
            tainted(&world).len(),
            if recovered { dead } else { 0 },
            "{dead} of {nodes} under {limit}"
        );
    }
}

#[test]
fn a_percentage_must_hold_among_the_selected_and_in_the_whole_cluster() {
    for dead in [&[0, 1][..], &[0, 2, 3, 4]] {
        let mut world = World::new(6, json!({"nodeSelector": {"matchLabels": {"pool": "db"}}}));
        (0..2)
            .for_each(|node| world.edit_node(node, |node| node.labels = Labels::from_iter([("pool", "db")])));
        dead.iter().for_each(|node| world.inflict(PowerCut(*node)));
        world.run_for(seconds(100));
        assert_eq!(world.status(0), Some((Held, Storm)), "{dead:?}");
    }
}

#[test]
fn recovered_nodes_count_towards_a_storm() {
    let mut world = after_power_cut(World::new(3, json!({})));
    world.inflict(PowerCut(1));
    world.run_for(seconds(100));
    assert_eq!((world.status(0), world.status(1)), (Some((OutOfService, Cleared)), Some((Held, Storm))));
}

#[test]
fn the_most_important_node_goes_first_and_a_stuck_one_gives_up_its_slot() {
    let mut world = with_a_database_each(4, json!({"limits": {"maxConcurrent": 1}, "suspend": true}));
    world.add_pod("vital", 1, |pod| pod.rank.priority = 1000);
    world.trouble.deletes_refused_on = Some(1);
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(100));
    world.inflict(Suspend(false));
    world.run_to(0, Held, ConcurrencyLimit);
    assert_eq!(world.run_until(|world| world.is_tainted(0)).as_secs(), 60);
}

#[test]
fn a_slot_is_passed_on_at_once() {
    let mut world = with_a_database_each(4, json!({"limits": {"maxConcurrent": 1}}));
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_until(|world| !tainted(world).is_empty());
    assert!(world.run_until(|world| tainted(world).len() == 2) < seconds(2));
}

#[test]
fn pods_are_listed_for_a_few_nodes_at_a_time_and_for_none_while_the_node_watch_is_broken() {
    let (mut planner, now) = (Planner::default(), Now::default());
    let nodes = (0..9).map(|n| Node {
        name: n.to_string().into(),
        uid: n.to_string().into(),
        ready: Readiness::Unknown,
        ..Node::default()
    });
    let policy = Policy::read("p".into(), "p".into(), &json!({"limits": {"maxUnhealthy": "100%"}}));
    let mut watched_after = |event| {
        planner.observe(event, now.moment);
        planner.plan(now).watches.pods_on.iter().map(|node| &**node).collect::<String>()
    };
    watched_after(WatchEvent::Policies(Change::Listed(vec![Box::new(policy)])));
    watched_after(WatchEvent::Leases(Change::Listed(Vec::new())));
    assert_eq!(watched_after(WatchEvent::Nodes(Change::Listed(nodes.collect()))), "0123");
    assert_eq!(watched_after(WatchEvent::Pods("2".into(), Change::Listed(Vec::new()))), "01234");
    assert_eq!(watched_after(Watch::Nodes.lost(Loss::Broken)), "2");
}

#[test]
fn watches_records_and_status_stay_bounded_however_many_nodes_die() {
    let mut world = World::new(105, json!({"limits": {"maxUnhealthy": "100%"}, "mode": "Observe"}));
    (0..105).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(45));
    assert_eq!((world.watches().pods_on.len(), world.api.records.len()), (100, 100));
    assert_eq!(world.policy_status("default").nodes.len(), 25);
    world.inflict(SetMode(crate::api::Mode::Enforce));
    world.run_until(|world| world.is_tainted(0));
    world.run_for(seconds(1));
    assert_eq!(tainted(&world).len(), 105);
}

#[test]
fn excluded_nodes_count_as_neither_up_nor_down_in_a_storm() {
    for (parked, dead, recovered) in [(true, 1, true), (false, 3, false)] {
        let mut world = with_a_database_each(8, json!({}));
        (4..8).for_each(|node| world.inflict(Exclude(node, true)));
        (4..8).filter(|_| parked).chain(0..dead).for_each(|node| world.inflict(PowerCut(node)));
        world.run_for(seconds(100));
        assert_eq!(world.status(0), Some(if recovered { (OutOfService, Cleared) } else { (Held, Storm) }));
    }
}

/// Ten nodes with four databases each, due together. Kubernetes would never evict them.
fn rack_at(per_second: u32, burst: u32) -> World {
    let mut world = World::new(21, json!({"suspend": true}));
    (0..40).for_each(|pod| {
        world.add_pod(&format!("db-{pod}"), pod % 10, |pod| pod.unreachable_toleration = None)
    });
    world.budget = budget(per_second, burst);
    world.inflict(Restart);
    (0..10).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(60));
    world
}

#[test]
fn everything_moves_at_any_request_limit() {
    for (per_second, burst) in [(1, 1), (1, 3), (2, 2), (5, 1), (5, 10), (20, 40)] {
        let mut world = rack_at(per_second, burst);
        world.inflict(Suspend(false));
        let took = world.run_until(|world| (0..40).all(|pod| world.is_serving(&format!("db-{pod}"))));
        // At worst, each taint and each delete has a live read of its own, and reports get their share.
        let requests = (10 + 40) * 3 * 5 / 4;
        assert!(took < seconds(requests) / per_second + seconds(5), "{took:?} at {per_second} and {burst}");
        assert!(took > seconds((50 - u64::from(burst)) / u64::from(per_second)), "the limit was not kept");
    }
}

#[test]
fn important_deletes_that_always_fail_do_not_use_up_a_low_request_limit() {
    let mut world = rack_at(1, 1);
    (0..10).for_each(|pod| {
        world.add_pod(&format!("vital-{pod}"), 0, |pod| {
            (pod.rank.priority, pod.unreachable_toleration) = (1, None)
        })
    });
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(Suspend(false));
    world.run_until(|world| (1..10).all(|node| world.status(node) == Some((OutOfService, Cleared))));
    assert_eq!(world.fate(0, "vital-0").0, PodFate::DeleteFailed);
}
