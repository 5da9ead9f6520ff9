//! A Redfish BMC and an HTTP power switch for each machine. They act at once, unless a test injects a fault.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::response::{ErrorResponse, Redirect};
use axum::routing::any;
use http::{HeaderMap, Method, StatusCode, Uri, header::AUTHORIZATION};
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
    /// Answers 401 to every second request, although its login is right.
    RefusesEveryOtherLogin,
    /// Takes 5.5 s for each request.
    Slow,
    ListsNoResetTypes,
    /// Answers 403 at the link to its reset types.
    ForbidsActionInfo,
    HasNoResetAction,
    RedirectsToASlash,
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
    requests: usize,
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
            let device = Device {
                machine: machine.clone(),
                uuid,
                fault: None,
                requests: 0,
                power_offs: 0,
                hung_since: None,
            };
            (machine.name().to_owned(), watch::Sender::new(device))
        };
        let rack = Arc::new(machines.iter().map(device).collect::<Rack>());
        let mut server = JoinSet::new();
        let router = Router::new()
            .route("/{protocol}/{node}", any(answer))
            .route("/{protocol}/{node}/", any(answer))
            .route("/forbidden", any(StatusCode::FORBIDDEN))
            .with_state(rack.clone());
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
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Result<String, ErrorResponse> {
    let device = rack.get(&node).ok_or(StatusCode::NOT_FOUND)?;
    device.send_modify(|device| device.requests += 1);
    let Device { machine, uuid, fault, requests, .. } = device.borrow().clone();
    let mut reset = json!({"target": format!("/redfish/{node}")});
    match fault {
        Some(Fault::Hangs) => {
            device.send_modify(|device| device.hung_since = device.hung_since.or(Some(Timestamp::now())));
            return std::future::pending().await;
        }
        Some(Fault::RefusesEveryOtherLogin) if requests % 2 == 0 => {
            return Err(StatusCode::UNAUTHORIZED.into());
        }
        Some(Fault::RedirectsToASlash) if !uri.path().ends_with('/') => {
            return Err(Redirect::permanent(&format!("{}/", uri.path())).into());
        }
        Some(Fault::Slow) => tokio::time::sleep(Duration::from_millis(5500)).await,
        Some(Fault::ListsNoResetTypes) => reset["ResetType@Redfish.AllowableValues"] = json!([]),
        Some(Fault::ForbidsActionInfo) => reset["@Redfish.ActionInfo"] = json!("/forbidden"),
        Some(Fault::HasNoResetAction) => reset = Value::Null,
        _ => {}
    }

    let power = if machine.is_powered() && fault != Some(Fault::SaysOff) { "On" } else { "Off" };
    let (login, [power_on, power_off], state) = if protocol == "redfish" {
        let system = json!({"UUID": uuid, "PowerState": power, "Actions": {"#ComputerSystem.Reset": reset}});
        (format!("Basic {ENCODED_LOGIN}"), ["On", "ForceOff"].map(|it| json!({"ResetType": it})), system)
    } else {
        (format!("Bearer {PASSWORD}"), ["On", "Off"].map(|it| json!({"power": it})), json!({"power": power}))
    };
    if headers.get(AUTHORIZATION).is_none_or(|given| *given != login) {
        return Err(StatusCode::UNAUTHORIZED.into());
    }
    if verb == Method::GET {
        return Ok(state.to_string());
    }
    let order: Option<Value> = serde_json::from_str(&body).ok();
    if order == Some(power_on) {
        machine.power_on();
        return Ok(String::new());
    }
    if order != Some(power_off) {
        return Err(StatusCode::BAD_REQUEST.into());
    }
    device.send_modify(|device| device.power_offs += 1);
    if fault != Some(Fault::StaysOn) {
        machine.power_off();
    }
    Ok(String::new())
}
