//! Finding a system from a BMC's address, and coping with real firmware.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::*;

/// A BMC whose root is open to anyone. It lists one system a page, and a null system may not be read.
fn chassis(systems: &Arc<Mutex<Vec<Value>>>) -> Server {
    let systems = systems.clone();
    Server::plain(move |request| {
        let systems = systems.lock().unwrap();
        let page: usize = request.query.parse().unwrap_or(0);
        match request.path.trim_end_matches('/') {
            "/redfish/v1" => {
                Reply::Json(200, json!({"UUID": UUID, "Systems": {"@odata.id": "/redfish/v1/Systems/"}}))
            }
            _ if request.authorization != BASIC => Reply::Json(401, json!({})),
            "/redfish/v1/Systems" => {
                let member =
                    systems.get(page).map(|_| json!({"@odata.id": format!("/redfish/v1/Systems/{page}")}));
                let next = systems.get(page + 1).map(|_| format!("/redfish/v1/Systems?{}", page + 1));
                Reply::Json(200, json!({"Members": Vec::from_iter(member), "Members@odata.nextLink": next}))
            }
            "/reset" => Reply::Json(200, json!({})),
            path => match path.rsplit('/').next().unwrap().parse().ok().and_then(|it: usize| systems.get(it))
            {
                Some(Value::Null) => Reply::Json(403, json!({})),
                Some(system) => Reply::Json(200, system.clone()),
                None => Reply::Json(404, json!({})),
            },
        }
    })
}

fn stranger(state: &str) -> Value {
    json!({"UUID": OTHER_UUID, "PowerState": state})
}

fn at(bmc: &Server, path: &str) -> FenceCall {
    redfish_with(bmc, json!({"url": format!("{}{path}", bmc.url)}))
}

#[tokio::test]
async fn the_system_is_found_by_its_uuid_from_any_address_and_then_read_directly() {
    for path in
        ["", "/", "/redfish", "/redfish/v1", "/redfish/v1/", "/redfish/v1/Systems", "/redfish/v1/Systems/2"]
    {
        let systems = Arc::new(Mutex::new(vec![stranger("Off"), Value::Null, switchable("On")]));
        let (bench, bmc) = (Bench::new(), chassis(&systems));
        assert_eq!(bench.probe(&at(&bmc, path)).await, Ok(Power::On), "{path}");
        let searching = bmc.requests().len();
        assert_eq!(bench.fencer.power_off(&at(&bmc, path)).await, Ok(Power::Untold));
        let later = Vec::from_iter(bmc.requests().drain(searching..).map(|request| request.path));
        assert_eq!(later, ["/redfish/v1/Systems/2", "/reset"]);
    }
}

#[tokio::test]
async fn a_system_that_has_changed_places_is_found_again() {
    let systems = Arc::new(Mutex::new(vec![switchable("On"), stranger("Off")]));
    let (bench, bmc) = (Bench::new(), chassis(&systems));
    assert_eq!(bench.probe(&at(&bmc, "")).await, Ok(Power::On));
    systems.lock().unwrap().reverse();
    assert_eq!(bench.probe(&at(&bmc, "")).await, Ok(Power::On));
    systems.lock().unwrap().remove(0);
    assert_eq!(bench.probe(&at(&bmc, "")).await, Ok(Power::On));
}

#[tokio::test]
async fn no_system_is_guessed_at() {
    for (systems, verifies, cause) in [
        (vec![], true, "lists no system"),
        (vec![stranger("Off")], true, "another machine's"),
        (vec![json!({"PowerState": "Off"})], true, "verifyIdentity: false"),
        (vec![switchable("Off"), switchable("On")], true, "several systems"),
        (vec![switchable("Off"), stranger("On")], false, "several systems"),
        (vec![stranger("Off"); 70], true, "several systems"),
    ] {
        let (bench, bmc) = (Bench::new(), chassis(&Arc::new(Mutex::new(systems))));
        let call = redfish_with(&bmc, json!({"url": bmc.url, "verifyIdentity": verifies}));
        assert_mentions(&bench.probe_error(&call).await, cause);
    }
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_although_the_service_root_takes_it() {
    let (bench, bmc) = (Bench::new(), chassis(&Arc::new(Mutex::new(vec![switchable("On")]))));
    bench.put_secret(&[("username", "admin"), ("password", "wrong")]);
    assert_mentions(&bench.probe_error(&at(&bmc, "")).await, "login was refused");
    assert_eq!(bmc.requests().len(), 2);
}

#[tokio::test]
async fn a_login_that_has_worked_gets_past_a_stray_401_but_is_not_tried_over_and_over() {
    let refusals = Arc::new(AtomicUsize::new(0));
    let left = refusals.clone();
    let bmc = Server::plain(move |_| match left.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)) {
        Ok(_) => Reply::Json(401, json!({})),
        Err(_) => Reply::Json(200, switchable("On")),
    });
    let bench = Bench::new();
    assert_eq!(bench.probe(&redfish(&bmc)).await, Ok(Power::On));
    refusals.store(1, SeqCst);
    assert_eq!(bench.fencer.power_off(&redfish(&bmc)).await, Ok(Power::Untold));
    assert_eq!(bmc.received("POST").len(), 1);

    refusals.store(100, SeqCst);
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "login was refused");
    assert_eq!(refusals.load(SeqCst), 98);
}

#[tokio::test]
async fn a_power_off_is_sent_if_the_reset_types_are_empty_or_cannot_be_read() {
    let info = |status| json!({"target": "/reset", "@Redfish.ActionInfo": format!("/info?{status}")});
    let empty = json!({"target": "/reset", "ResetType@Redfish.AllowableValues": []});
    for action in [empty, info(200), info(401), info(403), info(404), info(500)] {
        let bmc = Server::plain(move |request| match request.query.parse() {
            Ok(status) => {
                Reply::Json(status, json!({"Parameters": [{"Name": "ResetType", "AllowableValues": []}]}))
            }
            Err(_) => Reply::Json(200, system("On", action.clone())),
        });
        let bench = Bench::new();
        assert_eq!(bench.probe(&redfish(&bmc)).await, Ok(Power::On));
        assert_eq!(bench.fencer.power_off(&redfish(&bmc)).await, Ok(Power::Untold));
        assert_eq!(bmc.received("POST")[0].body, json!({"ResetType": "ForceOff"}));
    }
}

#[tokio::test]
async fn a_missing_reset_action_fails_the_check_only_where_it_would_be_needed() {
    let (bench, bmc) = (Bench::new(), serving(json!({"UUID": UUID, "PowerState": "On"})));
    assert_mentions(&bench.stuck_on(&redfish(&bmc)).await, "no reset action");
    assert_eq!(bench.probe(&redfish_with(&bmc, json!({"powerOff": false}))).await, Ok(Power::On));
}

#[tokio::test]
async fn a_redirect_on_the_same_server_is_followed_but_never_repeats_a_switch() {
    for status in [301, 302, 307, 308] {
        let bmc = Server::plain(move |request| match request.path.ends_with('/') {
            true => Reply::Json(200, switchable("On")),
            false => redirect(status, &format!("{}/", request.path)),
        });
        assert_eq!(Bench::new().fencer.power_off(&redfish(&bmc)).await, Ok(Power::Untold));
        let post = bmc.requests().pop().unwrap();
        assert_eq!([&post.verb, &post.path, &post.authorization], ["POST", "/reset/", BASIC]);
        assert_eq!(post.body, json!({"ResetType": "ForceOff"}));
    }

    let (bench, circle) = (Bench::new(), Server::plain(|_| redirect(302, "/done")));
    assert_mentions(&bench.probe_error(&redfish(&circle)).await, "redirect (302)");
    let service = call_to(json!({"http": {"url": circle.url}}));
    assert_eq!(bench.fencer.power_off(&service).await, Err(FenceError::Redirected(302)));
    assert_eq!(circle.received("POST").len(), 1);

    // The first leads back to the page of the state, and the second would lose the order.
    for (path, location) in [("/relay", "/relay"), ("/relay?turn=off", "/relay/")] {
        let plug = Server::plain(move |_| redirect(303, location));
        let call = call_to(json!({"http": {"url": plug.url, "switchOff": {"path": path}}}));
        assert_eq!(bench.fencer.power_off(&call).await, Err(FenceError::Redirected(303)));
        assert_eq!(plug.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_400_to_a_host_name_is_told_from_one_to_an_ip_address() {
    let (bench, mut bmc) = (Bench::new(), Server::plain(|_| Reply::Json(400, json!({}))));
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "the server answered 400");
    bmc.url = bmc.url.replace("127.0.0.1", "localhost");
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "host name that it does not know. Use its IP");
}

#[tokio::test]
async fn a_server_with_no_cipher_in_common_is_told_how_to_get_one() {
    let handshake_failure = [21, 3, 3, 0, 2, 2, 40];
    for answer in [handshake_failure.to_vec(), Vec::new()] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(&answer));
            }
        });
        let call =
            call_to(json!({"redfish": {"url": url, "secretName": "bmc-n1", "insecureSkipVerify": true}}));
        assert_mentions(&Bench::new().probe_error(&call).await, "only RSA key exchange");
    }
}
