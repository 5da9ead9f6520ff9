//! Policies with fencing, and the helpers that their tests share.

mod checks;
mod examples;
mod failures;
mod fallback;
mod gate;
mod power;
mod proof;
mod quorum;
mod requests;
mod said_on;
mod trust;
mod watchdog;
mod witnesses;

use super::*;
use crate::api::{Evidence, Mode, keys};
use crate::model::Labels;
use crate::plan::Watch;
use crate::simulation::Bmc;

fn redfish() -> Value {
    json!({"redfish": {"url": "https://{node}-bmc/redfish/v1/Systems/1", "secretName": "bmc"}})
}

fn left_off() -> Value {
    with(redfish(), "redfish.powerOnAfter", json!(false))
}

fn http() -> Value {
    json!({"http": {"url": "https://pdu/{node}"}})
}

fn job() -> Value {
    json!({"job": {"podTemplate": "fence"}})
}

fn watchdog() -> Value {
    json!({"watchdog": {"isolationTimeout": "10s"}})
}

fn fencing(methods: Value) -> Value {
    json!({"fencing": {"probeAfter": "5s", "methods": methods}})
}

fn with(mut spec: Value, field: &str, value: Value) -> Value {
    *field.split('.').fold(&mut spec, |object, name| &mut object[name]) = value;
    spec
}

fn fencing_ready(world: &mut World) -> (String, String) {
    let status = world.policy_status("default");
    let condition = status.conditions.into_iter().find(|it| it.r#type == "FencingReady").unwrap();
    (condition.status, condition.message)
}

fn until_armed(mut world: World) -> World {
    world.run_until(|world| (0..world.machines.len()).all(|node| world.is_armed(node)));
    world.run_for(seconds(5));
    world
}
