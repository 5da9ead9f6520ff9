//! The recipes in `docs/fencing.md`, against servers that answer as each maker's source or
//! manual says, and the rest of what `http` lets a policy spell out.

use super::*;
use crate::manifest::tests::yaml_blocks;
use crate::model::digest;
use crate::test_server::Authority;

/// It has characters that would end a query's value, or be filled in again, unless they are escaped.
const ODD_PASSWORD: &str = "a&b c#{token}";
const ODD_BASIC: &str = "Basic YWRtaW46YSZiIGMje3Rva2VufQ==";

/// Answers a request, and may switch the relay.
type Firmware = fn(&Request, &mut bool) -> Reply;

fn shelly(request: &Request, is_on: &mut bool) -> Reply {
    let field = |name: &str| {
        let mut fields = request.authorization.trim_start_matches("Digest ").split(", ");
        fields.find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default().trim_matches('"')
    };
    let who = digest(format!("admin:shellyplus1:{ODD_PASSWORD}"), 32);
    let what = digest(format!("GET:{}?{}", request.path, request.query), 32);
    if field("response")
        != digest(format!("{who}:60dc59c6:{}:{}:auth:{what}", field("nc"), field("cnonce")), 32)
    {
        let challenge = r#"Digest qop="auth", realm="shellyplus1", nonce="60dc59c6", algorithm=SHA-256"#;
        return Reply::Raw(format!("HTTP/1.1 401 X\r\nWWW-Authenticate: {challenge}\r\n\r\n"));
    }
    match (&*request.path, &*request.query) {
        ("/rpc/Switch.GetStatus", "id=0") => Reply::Json(200, json!({"id": 0, "output": is_on})),
        ("/rpc/Switch.Set", query @ ("id=0&on=true" | "id=0&on=false")) => {
            Reply::Json(200, json!({"was_on": std::mem::replace(is_on, query.ends_with("true"))}))
        }
        _ => Reply::Json(404, Value::Null),
    }
}

fn first_shelly(request: &Request, is_on: &mut bool) -> Reply {
    match (&*request.path, &*request.query) {
        _ if request.authorization != ODD_BASIC => return Reply::Json(401, Value::Null),
        ("/relay/0", "") => {}
        ("/relay/0", query @ ("turn=on" | "turn=off")) => *is_on = query == "turn=on",
        _ => return Reply::Json(404, Value::Null),
    }
    Reply::Json(200, json!({"ison": is_on, "has_timer": false}))
}

/// An older one, which takes its password only in the query, and answers 200 whatever happens.
fn tasmota(request: &Request, is_on: &mut bool) -> Reply {
    if request.header("referer") != format!("http://{}/", request.header("host")) {
        return Reply::Raw(String::new());
    }
    let url = reqwest::Url::parse(&format!("http://plug/?{}", request.query)).unwrap();
    let query = BTreeMap::from_iter(url.query_pairs());
    match (&*request.path, &*query["cmnd"]) {
        _ if query["user"] != "admin" || query["password"] != ODD_PASSWORD => {
            return Reply::Json(200, json!({"WARNING": "Need user and password"}));
        }
        ("/cm", "Power") => {}
        ("/cm", command @ ("Power on" | "Power off")) => *is_on = command == "Power on",
        _ => return Reply::Json(200, json!({"Command": "Unknown"})),
    }
    Reply::Json(200, json!({"POWER": if *is_on { "ON" } else { "OFF" }}))
}

fn pikvm(request: &Request, is_on: &mut bool) -> Reply {
    match (&*request.verb, &*request.path, &*request.query) {
        _ if request.authorization != ODD_BASIC => Reply::Json(403, json!({"ok": false})),
        ("GET", "/api/atx", "") => {
            Reply::Json(200, json!({"ok": true, "result": {"enabled": true, "leds": {"power": is_on}}}))
        }
        ("POST", "/api/atx/power", action @ ("action=on" | "action=off_hard")) => {
            *is_on = action == "action=on";
            Reply::Json(200, json!({"ok": true, "result": {}}))
        }
        _ => Reply::Json(405, Value::Null),
    }
}

/// Starts the device of a recipe's node, and returns the recipe's method with that device's address.
fn recipe(bench: &Bench, node: &str, firmware: Firmware) -> (Server, Value) {
    let blocks = yaml_blocks(include_str!("../../../docs/fencing.md"));
    let lists = blocks.iter().map(|block| block.pointer("/spec/fencing/methods").unwrap_or(block));
    let mut methods = lists.flat_map(|list| list.as_array().unwrap());
    let mut method = methods.find(|it| it["http"]["nodes"].get(node).is_some()).unwrap().clone();
    let address = reqwest::Url::parse(method["http"]["nodes"][node].as_str().unwrap()).unwrap();

    let (ca, is_on) = (Authority::new(), Mutex::new(true));
    let tls = ca.certify("127.0.0.1", 4000).filter(|_| address.scheme() == "https");
    let device = Server::start(tls, move |request| firmware(request, &mut is_on.lock().unwrap()));
    bench.put_secret(&[("username", "admin"), ("password", ODD_PASSWORD), ("ca.crt", &ca.pem())]);
    method["http"]["nodes"] =
        json!({"n1": address.as_str().replace(&address.origin().ascii_serialization(), &device.url)});
    method["http"]["secretName"] = json!("bmc-n1");
    (device, method)
}

#[tokio::test]
async fn each_recipe_reads_its_device_and_switches_it_off_and_on_but_not_with_a_wrong_password() {
    let devices: [Firmware; 4] = [shelly, first_shelly, tasmota, pikvm];
    for (node, firmware) in ["worker-1", "worker-2", "worker-3", "worker-4"].into_iter().zip(devices) {
        let bench = Bench::new();
        let call = call_to(recipe(&bench, node, firmware).1);
        assert_eq!(bench.probe(&call).await, Ok(Power::On), "{node}");
        assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
        assert_eq!(bench.probe(&call).await, Ok(Power::Off), "{node}");
        assert_eq!(bench.fencer.power_on(&call).await, Ok(()));
        assert_eq!(bench.probe(&call).await, Ok(Power::On), "{node}");

        let mut secret = bench.objects.lock().unwrap()["secrets/bmc-n1"].clone();
        secret["data"]["password"] = json!(ByteString(PASSWORD.into()));
        bench.put("secrets/bmc-n1", secret);
        let cause = if node == "worker-3" { "neither whenOn nor whenOff" } else { "login was refused" };
        assert_mentions(&bench.probe_error(&call).await, cause);
    }
}

#[tokio::test]
async fn digest_authentication_is_asked_for_by_name_and_never_sends_the_password() {
    let bench = Bench::new();
    let (device, mut method) = recipe(&bench, "worker-1", shelly);
    assert_eq!(bench.probe(&call_to(method.clone())).await, Ok(Power::On));
    assert!(device.requests().iter().all(|request| !request.authorization.starts_with("Basic")));

    method["http"]["authentication"] = json!("Basic");
    assert_mentions(&bench.probe_error(&call_to(method)).await, "Set authentication: Digest");
}

#[tokio::test]
async fn any_value_but_the_two_is_an_error() {
    let bench = Bench::new();
    for (state, power) in [
        (json!(1), Some(Power::On)),
        (json!(0), Some(Power::Off)),
        (json!("0"), Some(Power::Off)),
        (json!("00"), None),
        (json!(false), None),
        (json!(null), None),
        (json!([0]), None),
        (json!(PASSWORD), None),
    ] {
        let device = serving(json!({"outlets": {"n1": state, "n2": 0}}));
        let read = json!({"pointer": "/outlets/{node}", "whenOn": "1", "whenOff": "0"});
        let call = call_to(json!({"http": {"url": device.url, "read": read}}));
        assert_eq!(bench.probe(&call).await, power.ok_or(FenceError::UnknownPowerState), "{state}");
    }
}

#[tokio::test]
async fn a_body_is_filled_in_and_labelled_and_a_switch_that_cannot_be_made_fails_the_check() {
    let (bench, device) = (Bench::new(), serving(json!({"power": "On"})));
    let with =
        |switch| call_to(json!({"http": {"url": format!("{}/api/", device.url), "switchOff": switch}}));
    for body in [r#"{"entity_id": "switch.{node}"}"#, "outlet={node}"] {
        let call = with(json!({"method": "PUT", "path": "/off", "body": body}));
        assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
    }
    let [json, form] = &device.received("PUT")[..] else { panic!("{:?}", device.requests()) };
    assert_eq!((&*json.path, &json.body), ("/api/off", &json!({"entity_id": "switch.n1"})));
    let kinds = [json, form].map(|request| request.header("content-type"));
    assert_eq!(kinds, ["application/json", "application/x-www-form-urlencoded"]);

    assert_mentions(&bench.stuck_on(&with(json!({"path": "/off?key={token}"}))).await, "has no secretName");
}
