//! OpenStack's Redfish emulator as one machine's BMC, with TLS from a private CA and a password.
//!
//! Like real hardware, it takes up to 11 s to switch. It reports each change to the lab's webhook.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::routing::put;
use jiff::Timestamp;
use reqwest::Client;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use super::{Identity, PASSWORD, USERNAME, client_trusting, serve};
use crate::programs::pip::SUSHY_TOOLS;
use crate::sandbox::{Process, output_of};
use crate::wait::poll;
use crate::{Lab, Machine, Port};

const SECRET: &str = "emulator";
/// The hash has the lowest bcrypt cost, because the emulator checks the password on each request.
const HASH: &str =
    "import bcrypt, sys; print(bcrypt.hashpw(sys.argv[1].encode(), bcrypt.gensalt(4)).decode())";

pub struct Emulator {
    url: String,
    wiring: Arc<Wiring>,
    _tasks: JoinSet<()>,
    _process: Process,
    _port: Port,
}

struct Wiring {
    machine: Machine,
    /// Each state that was asked for, and the time from which the emulator reports it.
    orders: watch::Sender<Vec<(String, Timestamp)>>,
    line: Mutex<()>,
}

impl Emulator {
    /// Starts the BMC and creates its Secret.
    pub async fn start(lab: &Lab, node: &str) -> Result<Self> {
        let (sandbox, machine) = (&lab.control_plane.sandbox, lab.machine(node)?.clone());
        let python = spawn_blocking(|| SUSHY_TOOLS.python()).await??;
        let (port, uuid) = (Port::reserve()?, machine.system_uuid().to_owned());
        let wiring = Arc::new(Wiring { machine, orders: watch::Sender::default(), line: Mutex::new(()) });
        let mut tasks = JoinSet::new();
        let hook =
            serve(Router::new().route("/", put(notice)).with_state(wiring.clone()), &mut tasks).await?;

        let mut hash = sandbox.command(&python);
        hash.args(["-c", HASH, PASSWORD]);
        let users = sandbox.write("bmc.users", format!("{USERNAME}:{}", output_of(hash).await?))?;
        let system =
            json!({"uuid": uuid, "name": node, "power_state": "On", "external_notifier": 1, "nics": []});
        let settings = [
            ("SUSHY_EMULATOR_FAKE_SYSTEMS", json!([system])),
            ("SUSHY_EMULATOR_AUTH_FILE", json!(users)),
            ("SUSHY_EMULATOR_STATE_DIR", json!(sandbox.folder().join("bmc"))),
            ("EXTERNAL_NOTIFICATION_URL", json!(hook)),
        ];
        sandbox.write("bmc.conf", settings.map(|(name, value)| format!("{name} = {value}\n")).concat())?;
        let identity = Identity::issue("127.0.0.1")?;
        sandbox.write("bmc.key", identity.key.serialize_pem())?;
        sandbox.write("bmc.crt", identity.certificate.pem())?;

        let mut command = sandbox.command(&python);
        command
            .env("TMPDIR", sandbox.folder())
            .args(["-m", "sushy_tools.emulator.main", "--fake", "--config=bmc.conf", "--interface=127.0.0.1"])
            .args(["--ssl-certificate=bmc.crt", "--ssl-key=bmc.key"])
            .arg(format!("--port={}", port.address().port()));
        let mut process = sandbox.spawn("emulator", &mut command)?;

        let url = format!("https://{}/redfish/v1/Systems/{uuid}", port.address());
        let client = client_trusting(&identity.ca)?;
        poll("the Redfish emulator answers", async || {
            process.ensure_running()?;
            Ok(read(&client, &url).await.ok())
        })
        .await?;
        tasks.spawn(keep_time(client, url.clone(), wiring.orders.subscribe()));
        lab.cluster.apply(identity.login(SECRET)).await?;
        Ok(Self { url, wiring, _tasks: tasks, _process: process, _port: port })
    }

    /// Returns a fence method to put in a policy.
    pub fn redfish(&self) -> Value {
        json!({"redfish": {"nodes": {self.wiring.machine.name(): self.url}, "secretName": SECRET}})
    }

    /// For each order to go `On` or `Off`, the moment at which it takes effect.
    pub fn orders(&self, state: &str) -> Vec<Timestamp> {
        self.wiring.orders.borrow().iter().filter(|order| order.0 == state).map(|order| order.1).collect()
    }

    /// While this is held, the emulator takes orders but does not answer them.
    pub async fn hold_answers(&self) -> MutexGuard<'_, ()> {
        self.wiring.line.lock().await
    }
}

/// The emulator waits for this, so the machine is off before the reply that says so is sent.
async fn notice(State(wiring): State<Arc<Wiring>>, body: String) {
    let system: Value = serde_json::from_str(&body).unwrap_or_default();
    let order = &system["pending_power"];
    let due = order["apply_time"].as_i64().and_then(|second| Timestamp::from_second(second).ok());
    match (order["power_state"].as_str().zip(due), system["power_state"].as_str()) {
        (Some((state, due)), _) => wiring.orders.send_modify(|orders| orders.push((state.to_owned(), due))),
        (None, Some("Off")) => wiring.machine.power_off(),
        (None, _) => wiring.machine.power_on(),
    }
    drop(wiring.line.lock().await);
}

/// The emulator carries out an order only when it is next read.
async fn keep_time(client: Client, url: String, mut orders: watch::Receiver<Vec<(String, Timestamp)>>) {
    while orders.changed().await.is_ok() {
        let due = orders.borrow_and_update().last().map(|order| order.1).unwrap_or_default();
        while Timestamp::now() < due || read(&client, &url).await.is_err() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn read(client: &Client, url: &str) -> reqwest::Result<()> {
    client.get(url).basic_auth(USERNAME, Some(PASSWORD)).send().await?.error_for_status().map(drop)
}
