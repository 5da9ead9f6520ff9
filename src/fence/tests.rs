//! Tests the fence methods against servers on loopback, one of which acts as the API server.

mod bmcs;
mod digest;
mod faults;
mod jobs;
mod plugs;
mod protocols;
mod proxmox;
mod recordings;
mod sharing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::*;
use crate::api::Time;
use crate::model::Silence;
use crate::test_server::{Reply, Request, Server};

const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";
const OTHER_UUID: &str = "00112233-4455-6677-8899-aabbccddee00";
const PASSWORD: &str = "open-sesame";
/// `admin:open-sesame`
const BASIC: &str = "Basic YWRtaW46b3Blbi1zZXNhbWU=";

/// By path within the namespace, such as `secrets/bmc`.
type Objects = Arc<Mutex<BTreeMap<String, Value>>>;

struct Bench {
    fencer: Fencer,
    api: Server,
    objects: Objects,
    /// Creates wait while this is held.
    gate: Arc<tokio::sync::Mutex<()>>,
}

impl Bench {
    fn new() -> Self {
        let (objects, gate) = (Objects::default(), Arc::new(tokio::sync::Mutex::new(())));
        let (stored, creates) = (objects.clone(), gate.clone());
        let api = Server::plain(move |request| {
            let _turn = (request.verb == "POST").then(|| creates.blocking_lock());
            act_as_api_server(&mut stored.lock().unwrap(), request)
        });
        let bench = Self { fencer: Fencer::new(api.as_cluster(), "home"), api, objects, gate };
        bench.fencer.set_leading(true);
        bench.put_secret(&[("username", "admin"), ("password", PASSWORD)]);
        bench
    }

    fn put(&self, path: &str, object: Value) {
        self.objects.lock().unwrap().insert(path.to_owned(), object);
        self.fencer.web.secrets.forget(path.trim_start_matches("secrets/"));
    }

    fn put_secret(&self, entries: &[(&str, &str)]) {
        let data = entries.iter().map(|(key, value)| (key, ByteString(value.as_bytes().to_vec())));
        self.put("secrets/bmc-n1", json!({"data": data.collect::<BTreeMap<_, _>>()}));
    }

    async fn probe(&self, call: &FenceCall) -> Result<Power, FenceError> {
        match self.fencer.probe(call).await? {
            Reading::Power(power) => Ok(power),
            reading => panic!("{reading:?}"),
        }
    }

    /// The message of a probe that finds the machine on, and that it could not be switched off.
    async fn stuck_on(&self, call: &FenceCall) -> String {
        match self.fencer.probe(call).await {
            Ok(Reading::StuckOn(why)) => why.to_string(),
            outcome => panic!("{outcome:?}"),
        }
    }

    /// A failing probe's message. It must be the same on a second probe, and contain no credential.
    async fn probe_error(&self, call: &FenceCall) -> String {
        let message = self.fencer.probe(call).await.unwrap_err().to_string();
        assert_eq!(self.fencer.probe(call).await.unwrap_err().to_string(), message);
        assert!(!message.contains(PASSWORD) && !message.contains(&BASIC[6..]), "{message}");
        message
    }
}

fn act_as_api_server(objects: &mut BTreeMap<String, Value>, request: &Request) -> Reply {
    let (_, path) = request.path.split_once("/namespaces/home/").unwrap();
    let refuse = |code| Reply::Json(code, json!({"message": "refused", "details": {"name": path}}));
    match (request.verb.as_str(), objects.get(path)) {
        ("POST", _) => {
            let mut object = request.body.clone();
            object["metadata"]["uid"] = json!(fastrand::u64(..).to_string());
            let path = format!("{path}/{}", object["metadata"]["name"].as_str().unwrap());
            if objects.contains_key(&path) {
                return refuse(409);
            }
            objects.insert(path, object.clone());
            Reply::Json(201, object)
        }
        (_, None) => refuse(404),
        ("GET", Some(object)) => Reply::Json(200, object.clone()),
        (_, Some(object)) if request.body["preconditions"]["uid"] != object["metadata"]["uid"] => refuse(409),
        _ => Reply::Json(200, objects.remove(path).unwrap()),
    }
}

fn silence(after_second: i64) -> Silence {
    Silence(Some(Time(jiff::Timestamp::from_second(after_second).unwrap())))
}

fn call_to(method: Value) -> FenceCall {
    FenceCall {
        kubelet_port: None,
        is_urgent: false,
        method: serde_json::from_value::<crate::api::MethodSpec>(method).unwrap().method().unwrap(),
        node: "n1".into(),
        node_uid: "u1".into(),
        boot_id: "b1".into(),
        system_uuid: UUID.into(),
        provider_id: "metal://n1".into(),
        silence: Some(silence(7)),
    }
}

fn redfish(bmc: &Server) -> FenceCall {
    redfish_with(bmc, json!({}))
}

fn redfish_with(bmc: &Server, mut settings: Value) -> FenceCall {
    if settings["url"].is_null() {
        settings["url"] = json!(format!("{}/Systems/{{node}}", bmc.url));
    }
    settings["secretName"] = json!("bmc-{node}");
    call_to(json!({"redfish": settings}))
}

fn system(state: &str, reset: Value) -> Value {
    json!({"UUID": UUID, "PowerState": state, "Actions": {"#ComputerSystem.Reset": reset}})
}

/// A system that takes its resets at `/reset`.
fn switchable(state: &str) -> Value {
    system(state, json!({"target": "/reset"}))
}

fn redirect(status: u16, location: &str) -> Reply {
    Reply::Raw(format!("HTTP/1.1 {status} X\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n"))
}

fn serving(body: Value) -> Server {
    Server::plain(move |_| Reply::Json(200, body.clone()))
}

#[track_caller]
fn assert_mentions(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} does not mention {part:?}");
}
