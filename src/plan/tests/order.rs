//! Which pods are deleted first, when there are more volumes than Kubernetes can move at once.

use std::time::Duration;

use super::*;
use crate::simulation::STOCK_ATTACHER;

/// Two dead nodes with 20 databases each. The second also has the one that matters most.
fn rack() -> World {
    let mut world = World::new(5, json!({"suspend": true}));
    (0..40).for_each(|pod| world.add_database(&format!("db-{pod}"), pod % 2));
    world.add_pod("vital", 1, |pod| pod.rank.priority = 1000);
    world.add_pod("cache", 0, |pod| (pod.rank.priority, pod.claims) = (-1, Vec::new()));
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(60));
    world
}

#[test]
fn volumes_are_freed_as_fast_as_kubernetes_takes_them_up_and_the_most_important_first() {
    let mut world = rack();
    world.inflict(Suspend(false));
    assert!(world.run_until(|world| force_deletes(world).len() == 42) < seconds(2));
    assert_eq!(force_deletes(&world)[0], "vital");
}

/// Dead nodes with so many databases each, of which every tenth is vital. The policy is suspended.
fn outage(nodes: usize, each: usize, max_concurrent: usize, attacher_takes: Duration) -> World {
    let spec = json!({"suspend": true, "limits": {"maxConcurrent": max_concurrent}});
    let mut world = World::new(2 * nodes + 1, spec);
    for pod in 0..nodes * each {
        world.add_pod(&format!("db-{pod}"), pod / each, |it| it.rank.priority = i32::from(pod % 10 == 0));
    }
    (0..nodes).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(60));
    world.trouble.attacher_takes = attacher_takes;
    world
}

/// Resumes the policy. Returns how long it takes until every tenth database serves, and until all do.
fn recover(world: &mut World, pods: usize) -> (Duration, Duration) {
    let serve =
        |world: &World, step| (0..pods).step_by(step).all(|pod| world.is_serving(&format!("db-{pod}")));
    world.inflict(Suspend(false));
    let vital = world.run_until(|world| serve(world, 10));
    (vital, vital + world.run_until(|world| serve(world, 1)))
}

#[test]
fn the_most_important_volumes_do_not_queue_behind_others_at_a_throttled_attacher() {
    let (_, alone) = recover(&mut outage(1, 10, 10, STOCK_ATTACHER), 10);
    let (vital, all) = recover(&mut outage(1, 100, 10, STOCK_ATTACHER), 100);
    assert!(vital < alone.mul_f64(1.1), "{vital:?} against {alone:?}");
    assert!(all < (STOCK_ATTACHER * 200).mul_f64(1.05), "the attacher was left idle: {all:?}");
}

#[test]
fn the_queue_follows_the_pace_at_which_volumes_arrive() {
    let deleted_in_time = |attacher_takes| {
        let mut world = World::new(3, json!({}));
        (0..120).for_each(|rank| world.add_pod(&format!("db-{rank}"), 0, |pod| pod.rank.priority = rank));
        world.trouble.attacher_takes = attacher_takes;
        world.inflict(PowerCut(0));
        world.run_until(|world| world.is_tainted(0));
        world.run_for(seconds(7));
        force_deletes(&world).len()
    };
    assert!((12..20).contains(&deleted_in_time(STOCK_ATTACHER)));
    assert_eq!(deleted_in_time(Duration::from_millis(1)), 120);
}

#[test]
fn important_pods_whose_node_waits_for_a_slot_do_not_wait_behind_the_others() {
    let mut world = outage(4, 25, 2, STOCK_ATTACHER);
    let (vital, all) = recover(&mut world, 100);
    assert!(vital < all / 4, "{vital:?} of {all:?}");
    assert!(all < (STOCK_ATTACHER * 200).mul_f64(1.05), "the attacher was left idle: {all:?}");
}

#[test]
fn nodes_that_gave_up_their_slots_stay_within_the_limit_after_a_restart() {
    let mut world = outage(4, 25, 2, STOCK_ATTACHER);
    world.inflict(Suspend(false));
    world.run_until(|world| (0..4).all(|node| world.is_tainted(node)));
    world.inflict(Crash);
    let before = force_deletes(&world).len();
    world.run_until(|world| force_deletes(world).len() > before);
    world.run_for(seconds(1));
    let waiting = (0..4).filter(|node| world.status(*node) == Some((Clearing, ConcurrencyLimit)));
    assert_eq!(waiting.count(), 2);
    world.run_until(|world| (0..4).all(|node| world.status(node) == Some((OutOfService, Cleared))));
}

/// There is one slot. The first node has the most important pod, and has given way to the second,
/// which keeps the slot for a minute because its deletes are refused.
fn after_giving_way(prepare: impl FnOnce(&mut World)) -> World {
    let spec =
        json!({"limits": {"maxConcurrent": 1}, "suspend": true, "pods": {"removeFinalizers": ["a.io/b"]}});
    let mut world = World::new(5, spec);
    world.add_pod("first", 0, |pod| (pod.rank.priority, pod.finalizers) = (2, vec!["a.io/b".to_owned()]));
    world.add_pod("second", 1, |pod| pod.rank.priority = 1);
    (0..20).for_each(|pod| world.add_database(&format!("db-{pod}"), 0));
    world.add_pod("cache", 0, |pod| (pod.rank.priority, pod.claims) = (-1, Vec::new()));
    world.trouble.deletes_refused_on = Some(1);
    prepare(&mut world);
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(60));
    world.inflict(Suspend(false));
    world.run_to(1, Held, ConcurrencyLimit);
    world.run_to(0, Clearing, ConcurrencyLimit);
    world
}

#[test]
fn a_node_gives_way_once_it_has_only_volumes_to_free_and_then_deletes_no_pod_until_its_turn() {
    let mut world = after_giving_way(|_| {});
    assert!(force_deletes(&world).contains(&"cache".to_owned()));
    let deleted = |world: &World| force_deletes(world).iter().filter(|pod| pod.starts_with("db-")).count();
    let before = deleted(&world);
    world.inflict(DeleteAPod(0));
    world.run_for(seconds(50));
    assert!(before < 20 && deleted(&world) == before);
    assert!(world.node_of("first") != Some(0) && world.is_serving("first"));
    assert!(world.run_to(0, OutOfService, Cleared) < seconds(25));
}

#[test]
fn a_node_that_has_given_way_still_has_its_overdue_attachments_deleted() {
    let mut world = after_giving_way(|world| world.trouble.attachments_forgotten = true);
    world.run_until(|world| world.node_of("first") != Some(0) && world.is_serving("first"));
    assert_eq!(world.status(0), Some((Clearing, ConcurrencyLimit)));
}

#[test]
fn a_node_that_has_given_way_is_not_forgotten_when_its_node_object_is_deleted() {
    let mut world = after_giving_way(|_| {});
    world.inflict(DeleteNode(0));
    world.run_for(seconds(5));
    world.trouble.deletes_refused_on = None;
    world.run_until(|world| force_deletes(world).contains(&"db-19".to_owned()));
}

#[test]
fn volumes_that_kubernetes_does_not_take_up_delay_others_only_for_a_while_and_pods_without_one_never() {
    let mut world = rack();
    world.trouble.attachments_forgotten = true;
    world.inflict(Suspend(false));
    world.run_for(seconds(4));
    let deleted = force_deletes(&world);
    assert_eq!((deleted.len(), &*deleted[0], &*deleted[10]), (11, "vital", "cache"));
    assert!(world.run_until(|world| force_deletes(world).len() == 42) < seconds(17));
}

#[test]
fn pods_that_nothing_outranks_go_at_once_but_leave_room_for_a_node_that_is_nearly_due() {
    for (other_node_dies, deleted) in [(false, 30), (true, 10)] {
        let mut world = World::new(5, json!({}));
        world.trouble.attachments_forgotten = true;
        (0..30).for_each(|pod| world.add_database(&format!("db-{pod}"), 0));
        world.add_pod("vital", 1, |pod| pod.rank.priority = 1000);
        world.inflict(PowerCut(0));
        world.run_for(seconds(10));
        if other_node_dies {
            world.inflict(PowerCut(1));
        }
        world.run_until(|world| world.is_tainted(0));
        world.run_for(seconds(1));
        assert_eq!(force_deletes(&world).len(), deleted);
    }
}

#[test]
fn the_rest_go_at_once_when_the_new_node_lists_the_most_important_volume() {
    let mut world = World::new(3, json!({}));
    (0..150).for_each(|pod| world.add_database(&format!("db-{pod}"), 0));
    world.add_pod("vital", 0, |pod| pod.rank.priority = 1000);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.node_of("vital") != Some(0) && world.is_serving("vital"));
    let new_node = world.node_of("vital").unwrap();
    world.run_until(|world| world.node(new_node).volumes_attached > 0);
    assert!(force_deletes(&world).len() <= 20);
    assert!(world.run_until(|world| force_deletes(world).len() == 151) < Duration::from_millis(300));
}

#[test]
fn deletes_that_are_refused_on_one_node_do_not_keep_another_waiting() {
    let mut world = rack();
    world.trouble.deletes_refused_on = Some(1);
    world.inflict(Suspend(false));
    assert!(world.run_to(0, OutOfService, Cleared) < seconds(12));
}

#[test]
fn important_deletes_that_hang_on_one_node_do_not_keep_another_waiting() {
    let mut world = rack();
    (0..40).for_each(|pod| world.add_pod(&format!("vital-{pod}"), 1, |pod| pod.rank.priority = 1000));
    (world.trouble.deletes_refused_on, world.trouble.refusals_are_slow) = (Some(1), true);
    world.inflict(Suspend(false));
    assert!(world.run_to(0, OutOfService, Cleared) < seconds(8));
}

#[test]
fn a_node_that_waits_its_turn_keeps_its_slot() {
    let mut world = World::new(7, json!({"suspend": true, "limits": {"maxConcurrent": 2}}));
    world.trouble.attachments_forgotten = true;
    for priority in 1..=150 {
        world.add_pod(&format!("vital-{priority}"), 0, |pod| pod.rank.priority = priority);
    }
    world.add_database("second", 1);
    world.add_pod("third", 2, |pod| pod.rank.priority = -1);
    (0..3).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(60));
    world.inflict(Suspend(false));
    world.run_for(seconds(65));
    assert_eq!((world.node_of("second"), world.status(2)), (Some(1), Some((Held, ConcurrencyLimit))));
}

#[test]
fn pods_that_the_taint_waits_for_are_not_held_back() {
    let mut world = rack();
    world.run_for(seconds(300));
    world.inflict(Suspend(false));
    assert!(world.run_until(|world| world.is_tainted(0) && world.is_tainted(1)) < seconds(1));
    assert_eq!(force_deletes(&world).len(), 42);
}
