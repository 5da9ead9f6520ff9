//! Records, events and their retention, tested on the simulated cluster.

mod endings;
mod following;
mod notifying;
mod protection;

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Phase::*;
use crate::api::Reason::*;
use crate::api::{PodFate, Time};
use crate::plan::Watch;
use crate::simulation::Fault::*;
use crate::simulation::{World, budget, seconds};

/// Four nodes, with the database `db` on the first.
fn cluster(spec: Value) -> World {
    let mut world = World::new(4, spec);
    world.add_database("db", 0);
    world
}

fn with_a_bmc(mut spec: Value) -> Value {
    let redfish = json!({"redfish": {"url": "https://{node}/", "secretName": "bmc"}});
    spec["fencing"] = json!({"probeAfter": "5s", "methods": [redfish]});
    spec
}

fn fail_and_return(world: &mut World) {
    world.inflict(PowerCut(0));
    world.run_to(0, OutOfService, Cleared);
    world.inflict(PowerOn(0));
    world.run_until(|world| world.status(0).is_none());
}

#[test]
fn an_outage_leaves_one_record_and_an_event_per_phase_on_node_and_policy() {
    let mut world = World::new(3, json!({}));
    world.add_database("db", 0);
    fail_and_return(&mut world);
    let mut phases = Vec::from_iter(world.record(0).timeline.iter().map(|step| step.phase));
    phases.dedup();
    assert_eq!(phases, [Clearing, OutOfService, Releasing, Released]);
    let mut events = Vec::from_iter(world.api.events.iter().map(|event| event.topic.to_string()));
    assert_eq!(events.extract_if(.., |event| event == "ServingAgain").count(), 1);
    assert_eq!(events, Vec::from_iter(phases.iter().flat_map(|phase| vec![format!("{phase:?}"); 2])));
}

#[test]
fn a_recovery_does_not_wait_for_its_record_and_the_record_catches_up() {
    let time_to_recover = |reports_fail, reports_hang| {
        let mut world = World::new(3, json!({}));
        (0..10).for_each(|pod| world.add_database(&format!("db-{pod}"), 0));
        // The limit is so low that reports would use up a recovery's requests, if they were allowed to.
        world.budget = budget(2, 30);
        world.inflict(Restart);
        (world.trouble.reports_fail, world.trouble.reports_hang) = (reports_fail, reports_hang);
        world.inflict(PowerCut(0));
        world.run_until(|world| !world.node(0).is_ready());
        let took = world.run_until(|world| (0..10).all(|pod| world.is_serving(&format!("db-{pod}"))));

        fail_and_return(&mut world);
        assert_eq!(world.api.records.is_empty(), reports_fail);
        (world.trouble.reports_fail, world.trouble.reports_hang) = (false, false);
        world.run_for(seconds(30));
        assert_eq!((world.record(0).phase, world.fate(0, "db-0").0), (Released, PodFate::ForceDeleted));
        took.as_secs()
    };
    let usual = time_to_recover(false, false);
    assert_eq!([time_to_recover(true, false), time_to_recover(true, true)], [usual; 2]);
}

#[test]
fn no_record_expires_while_the_policy_watch_is_broken() {
    let mut world = World::new(3, json!({"history": {"ttl": "1000h"}}));
    fail_and_return(&mut world);
    world.run_for(seconds(1));
    let (_, ended) = world.api.records.values_mut().next().unwrap().content.as_mut().unwrap();
    ended.ended_at = ended.ended_at.map(|at| Time(at.0 - seconds(500 * 3600)));
    world.inflict(Restart);
    // The second round of writes is due just after the watch breaks.
    world.run_for(Duration::from_millis(50));
    world.inflict(Exclude(1, true));
    world.run_for(Duration::from_millis(50));
    world.inflict(BreakWatch(Watch::Policies, 3000));
    world.run_for(seconds(10));
    assert_eq!(world.api.records.len(), 1);
}

#[test]
fn an_ended_record_is_deleted_when_its_time_is_up() {
    let mut world = World::new(3, json!({"history": {"ttl": "5m"}}));
    fail_and_return(&mut world);
    let kept_for = world.run_until(|world| world.api.records.is_empty());
    assert!((299..=300).contains(&kept_for.as_secs()), "{kept_for:?}");
}

#[test]
fn only_the_newest_ended_records_are_kept() {
    let mut world = World::new(3, json!({}));
    fail_and_return(&mut world);
    world.run_for(seconds(1));
    let (_, oldest) = world.api.records.pop_first().unwrap();
    for copy in 0..super::history::MAX_ENDED {
        let name = crate::model::Name::from(format!("copy-{copy}"));
        world.api.records.insert(name.clone(), crate::model::Record { name, ..oldest.clone() });
    }
    world.inflict(Crash);
    fail_and_return(&mut world);
    world.run_for(seconds(1));
    assert_eq!(world.api.records.len(), super::history::MAX_ENDED);
    assert!(world.api.records.keys().any(|name| name.starts_with("node-0")));
}

#[test]
fn a_flapping_node_cannot_grow_its_record_without_bound() {
    let mut world = World::new(3, json!({"release": {"stableFor": "1h", "cleanupTimeout": "1h"}}));
    for _ in 0..40 {
        world.inflict(PowerCut(0));
        world.run_to(0, OutOfService, Cleared);
        world.inflict(PowerOn(0));
        world.run_to(0, Releasing, Stabilizing);
    }
    let timeline = world.record(0).timeline;
    assert_eq!((timeline.len(), timeline[0].phase, timeline[29].phase), (30, Clearing, Releasing));
}
