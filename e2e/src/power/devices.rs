//! A Redfish BMC and an HTTP power switch for each machine. They act at once, unless a test injects a fault.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::any;
use http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{ENCODED_LOGIN, PASSWORD, USERNAME, secret, serve};
use crate::{Cluster, Lab, Machine};

const SECRET: &str = "devices";

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Accepts a power-off, and does nothing.
    StaysOn,
    /// Never answers.
    Hangs,
    /// Says Off whatever the machine does.
    SaysOff,
}

pub struct Devices {
    url: String,
    rack: Arc<Rack>,
    _server: JoinSet<()>,
}

type Rack = HashMap<String, watch::Sender<Device>>;

#[derive(Clone)]
struct Device {
    machine: Machine,
    uuid: String,
    fault: Option<Fault>,
    power_offs: usize,
    hung_since: Option<Timestamp>,
}

impl Devices {
    /// Starts the devices and creates their Secret.
    pub async fn start(lab: &Lab) -> Result<Self> {
        Self::start_for(lab.machines(), &lab.cluster).await
    }

    pub async fn start_for(machines: &[Machine], cluster: &Cluster) -> Result<Self> {
        let device = |machine: &Machine| {
            let uuid = machine.system_uuid().to_owned();
            let device =
                Device { machine: machine.clone(), uuid, fault: None, power_offs: 0, hung_since: None };
            (machine.name().to_owned(), watch::Sender::new(device))
        };
        let rack = Arc::new(machines.iter().map(device).collect::<Rack>());
        let mut server = JoinSet::new();
        let router = Router::new().route("/{protocol}/{node}", any(answer)).with_state(rack.clone());
        let url = serve(router, &mut server).await?;
        let login = json!({"username": USERNAME, "password": PASSWORD, "token": PASSWORD});
        cluster.apply(secret(SECRET, login)).await?;
        Ok(Self { url, rack, _server: server })
    }

    pub fn bmc_url(&self, node: &str) -> String {
        format!("{}/redfish/{node}", self.url)
    }

    /// Returns a fence method to put in a policy.
    pub fn redfish(&self) -> Value {
        json!({"redfish": {"url": self.bmc_url("{node}"), "secretName": SECRET}})
    }

    pub fn http(&self) -> Value {
        json!({"http": {"url": format!("{}/http/{{node}}", self.url), "secretName": SECRET}})
    }

    pub fn inject(&self, node: &str, fault: Fault) {
        self.rack[node].send_modify(|device| device.fault = Some(fault));
    }

    pub fn repair(&self, node: &str) {
        self.rack[node].send_modify(|device| device.fault = None);
    }

    /// The BMC gives this as its system's UUID from now on.
    pub fn report_uuid(&self, node: &str, uuid: &str) {
        self.rack[node].send_modify(|device| device.uuid = uuid.to_owned());
    }

    /// How many times it was asked to switch the node off.
    pub fn power_offs(&self, node: &str) -> usize {
        self.rack[node].borrow().power_offs
    }

    /// The arrival time of the first request that it did not answer.
    pub fn hung_since(&self, node: &str) -> Option<Timestamp> {
        self.rack[node].borrow().hung_since
    }
}

async fn answer(
    State(rack): State<Arc<Rack>>,
    Path((protocol, node)): Path<(String, String)>,
    verb: Method,
    headers: HeaderMap,
    body: String,
) -> Result<String, StatusCode> {
    let device = rack.get(&node).ok_or(StatusCode::NOT_FOUND)?;
    let Device { machine, uuid, fault, .. } = device.borrow().clone();
    if fault == Some(Fault::Hangs) {
        device.send_modify(|device| device.hung_since = device.hung_since.or(Some(Timestamp::now())));
        return std::future::pending().await;
    }

    let power = if machine.is_powered() && fault != Some(Fault::SaysOff) { "On" } else { "Off" };
    let (login, power_off, state) = if protocol == "redfish" {
        let actions = json!({"#ComputerSystem.Reset": {"target": format!("/redfish/{node}")}});
        let system = json!({"UUID": uuid, "PowerState": power, "Actions": actions});
        (format!("Basic {ENCODED_LOGIN}"), json!({"ResetType": "ForceOff"}), system)
    } else {
        (format!("Bearer {PASSWORD}"), json!({"power": "Off"}), json!({"power": power}))
    };
    if headers.get(AUTHORIZATION).is_none_or(|given| *given != login) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    if verb == Method::GET {
        return Ok(state.to_string());
    }
    let order: Option<Value> = serde_json::from_str(&body).ok();
    if protocol == "redfish" && order == Some(json!({"ResetType": "On"})) {
        machine.power_on();
        return Ok(String::new());
    }
    if order != Some(power_off) {
        return Err(StatusCode::BAD_REQUEST);
    }
    device.send_modify(|device| device.power_offs += 1);
    if fault != Some(Fault::StaysOn) {
        machine.power_off();
    }
    Ok(String::new())
}
