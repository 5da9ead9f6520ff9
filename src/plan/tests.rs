//! Scripted tests of the planner on the simulated cluster, whose invariants are checked throughout.

mod clearing;
mod detection;
mod faults;
mod fencing;
mod gaps;
mod kept;
mod limits;
mod moving;
mod order;
mod other_writers;
mod policies;
mod release;
mod without_proof;

use serde_json::{Value, json};

use crate::api::Phase::*;
use crate::api::Reason::*;
use crate::api::{PodFate, keys};
use crate::model::{Label, Owner, Pod};
use crate::simulation::Fault::*;
use crate::simulation::{Storage, World, seconds};

const NOTHING: [&str; 0] = [];

/// Four nodes, with the database `db` on the first.
fn cluster(spec: Value) -> World {
    let mut world = World::new(4, spec);
    world.add_database("db", 0);
    world
}

/// The first node has lost its power and been cleared.
fn after_power_cut(mut world: World) -> World {
    world.inflict(PowerCut(0));
    world.run_to(0, OutOfService, Cleared);
    world
}

/// The first node is tainted and alive, and still has `db`.
fn back_before_its_pod_was_deleted() -> World {
    let mut world = cluster(json!({}));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(Partition(0));
    world.run_to(0, Clearing, DeletingPods);
    world.inflict(Reconnect(0));
    world.run_to(0, Releasing, Stabilizing);
    world.trouble.deletes_refused_on = None;
    world
}

fn owned_by(kind: &str, group: &str) -> impl FnOnce(&mut Pod) {
    |pod| pod.owner = Some(Owner::of_kind(kind, group))
}

/// A Deployment's pod with no volume.
fn stateless(pod: &mut Pod) {
    owned_by("ReplicaSet", "apps")(pod);
    pod.claims.clear();
}

fn hostname(node: &str) -> Vec<Label> {
    vec![Label::new(keys::HOSTNAME, node)]
}

fn force_deletes(world: &World) -> Vec<String> {
    let writes = world.writes();
    writes.iter().filter_map(|write| Some(write.strip_prefix("force_delete_pod ")?.to_owned())).collect()
}
