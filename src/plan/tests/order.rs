//! Which pods are deleted first, when there are more volumes than Kubernetes can move at once.

use super::*;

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
fn the_rest_go_at_once_when_the_most_important_have_arrived() {
    let mut world = World::new(3, json!({}));
    (0..150).for_each(|pod| world.add_database(&format!("db-{pod}"), 0));
    world.add_pod("vital", 0, |pod| pod.rank.priority = 1000);
    world.inflict(PowerCut(0));
    world.run_until(|world| world.node_of("vital") != Some(0) && world.is_serving("vital"));
    world.run_for(seconds(3));
    assert!(force_deletes(&world).len() < 140);
    assert!(world.run_until(|world| force_deletes(world).len() == 151) < seconds(2));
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
