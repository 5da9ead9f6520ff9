//! What the webhooks are told, and when.

use super::*;
use crate::api::Condition;
use crate::api::NotifyEvent::{self, NeedsAction, Recovered, Recovering};
use crate::simulation::STOCK_ATTACHER;

fn to_chat() -> Value {
    json!({"notify": [{"secretName": "chat"}]})
}

/// Each message's event, and how many nodes it names.
fn received(world: &World, secret: &str) -> Vec<(NotifyEvent, usize)> {
    let own = world.api.messages.iter().filter(|(to, _)| to == secret);
    own.map(|(_, message)| (message.event, message.nodes.len())).collect()
}

#[test]
fn a_rack_is_one_message_for_each_event_although_its_nodes_take_turns() {
    let mut world = World::new(45, with_a_bmc(to_chat()));
    (0..60).for_each(|pod| world.add_database(&format!("db-{pod}"), pod % 20));
    world.trouble.attacher_takes = STOCK_ATTACHER;
    for fault in [PowerCut, PowerOn] {
        for node in 0..20 {
            world.inflict(fault(node));
            world.run_for(Duration::from_millis(500));
        }
        world.run_for(seconds(200));
    }
    assert_eq!(received(&world, "chat"), [(Recovering, 20), (Recovered, 20), (NotifyEvent::Released, 20)]);
    assert_eq!(world.api.messages[1].1.workloads.len(), 60);
}

#[test]
fn a_new_leader_neither_repeats_a_message_nor_loses_one_that_was_not_sent_yet() {
    let mut world = cluster(to_chat());
    world.inflict(PowerCut(0));
    world.run_to(0, OutOfService, Cleared);
    world.run_for(seconds(1));
    for _ in 0..2 {
        world.inflict(Restart);
        world.run_for(seconds(60));
        assert_eq!(received(&world, "chat"), [(Recovering, 1), (Recovered, 1)]);
    }
}

#[test]
fn a_hold_is_told_only_if_it_lasts_and_a_pod_that_stays_down_is_never_called_recovered() {
    let mut world = cluster(to_chat());
    (1..4).for_each(|node| world.inflict(AdminTaints(node, true)));
    world.inflict(Suspend(true));
    world.inflict(PowerCut(0));
    world.run_to(0, Held, Suspended);
    world.run_for(seconds(5));
    world.inflict(Suspend(false));
    world.run_for(seconds(600));
    assert_eq!(received(&world, "chat"), [(Recovering, 1), (NeedsAction, 1)]);
    let message = &world.api.messages[1].1;
    assert!(message.text.contains("Not serving: `shop/db` `0/4 nodes are available.`"), "{}", message.text);
    assert_eq!((&*message.workloads[0], &*message.next), ("shop/db", "node-recovery explain node-0"));
}

#[test]
fn a_dead_webhook_delays_no_other_shows_on_the_policy_and_gets_its_messages_later() {
    let sinks = json!([{"secretName": "dead"}, {"secretName": "pager", "events": ["Recovered"]}]);
    let mut world = cluster(json!({"notify": sinks}));
    world.trouble.dead_webhook = Some("dead");
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_serving("db"));
    assert!(world.run_until(|world| !world.api.messages.is_empty()) < seconds(16));
    world.run_for(seconds(60));
    let condition = |world: &mut World| {
        world.policy_status("default").condition(Condition::NOTIFY_READY).cloned().unwrap()
    };
    assert_eq!(condition(&mut world).message, "The webhook of Secret dead fails: no answer in 10s.");

    world.trouble.dead_webhook = None;
    world.run_for(seconds(150));
    assert_eq!(received(&world, "pager"), [(Recovered, 1)]);
    assert_eq!(received(&world, "dead"), [(Recovering, 1), (Recovered, 1)]);
    assert_eq!(condition(&mut world).status, "True");
}

#[test]
fn a_dead_webhooks_queue_is_bounded_and_it_is_told_that_messages_were_lost() {
    let mut world = cluster(to_chat());
    world.trouble.dead_webhook = Some("chat");
    for _ in 0..10 {
        fail_and_return(&mut world);
        world.run_for(seconds(30));
    }
    world.trouble.dead_webhook = None;
    world.run_for(seconds(300));
    assert_eq!(world.api.messages.len(), 20 + 1);
    assert!(world.api.messages[20].1.text.contains("could not be delivered"));

    world.trouble.dead_webhook = Some("chat");
    fail_and_return(&mut world);
    world.run_for(seconds(3 * 3600));
    world.trouble.dead_webhook = None;
    world.run_for(seconds(300));
    assert_eq!(received(&world, "chat")[21..], [(NeedsAction, 0)]);
    assert_eq!(world.policy_status("default").condition(Condition::NOTIFY_READY).unwrap().status, "True");
}
