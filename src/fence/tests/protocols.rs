//! What Redfish and HTTP send, and what they make of a well-formed answer.

use super::*;
use crate::fence::error::RedfishError;

#[tokio::test]
async fn only_off_is_off_and_a_probe_only_reads() {
    let bench = Bench::new();
    for (state, power) in
        [("Off", Power::Off), ("On", Power::On), ("PoweringOff", Power::On), ("Paused", Power::On)]
    {
        let bmc = serving(switchable(state));
        assert_eq!(bench.probe(&redfish(&bmc)).await, Ok(power), "{state}");
        let [read] = &bmc.requests()[..] else { panic!("{:?}", bmc.requests()) };
        assert_eq!([&read.verb, &read.path, &read.authorization], ["GET", "/Systems/n1", BASIC]);
    }
}

#[tokio::test]
async fn the_identity_may_be_in_either_byte_order_and_case() {
    let bench = Bench::new();
    for uuid in [UUID, "33221100-5544-7766-8899-AABBCCDDEEFF"] {
        let bmc = serving(json!({"UUID": uuid, "PowerState": "Off"}));
        assert_eq!(bench.probe(&redfish(&bmc)).await, Ok(Power::Off), "{uuid}");
    }
}

#[tokio::test]
async fn another_machine_is_neither_believed_nor_switched_unless_the_check_is_waived() {
    let bench = Bench::new();
    let stranger = "00112233-4455-6677-8899-aabbccddee00";
    for (uuid, cause) in
        [(json!(stranger), stranger), (json!(PASSWORD), "no usable UUID"), (json!(null), "UUID")]
    {
        let mut reply = switchable("On");
        reply["UUID"] = uuid;
        let bmc = serving(reply);
        assert_mentions(&bench.probe_error(&redfish(&bmc)).await, cause);
        assert!(bench.fencer.power_off(&redfish(&bmc)).await.is_err());
        assert!(bmc.received("POST").is_empty());
        let waived = redfish_with(&bmc, json!({"verifyIdentity": false}));
        assert_eq!(bench.probe(&waived).await, Ok(Power::On));
    }
}

#[tokio::test]
async fn a_placeholder_uuid_identifies_nothing() {
    let bench = Bench::new();
    for uuid in [
        "",
        "00000000-0000-0000-0000-000000000000",
        "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF",
        "03000200-0400-0500-0006-000700080009",
        "00020003-0004-0005-0006-000700080009",
    ] {
        let bmc = serving(json!({"UUID": uuid, "PowerState": "Off"}));
        let call = FenceCall { system_uuid: uuid.into(), ..redfish(&bmc) };
        assert_eq!(bench.probe(&call).await, Err(FenceError::NodeUnidentified));
    }
}

#[tokio::test]
async fn a_power_off_goes_to_the_advertised_target_if_it_is_allowed() {
    let bench = Bench::new();
    let inline = |allowed| json!({"target": "/odd/reset", "ResetType@Redfish.AllowableValues": [allowed]});
    let linked = |allowed| json!({"target": "/odd/reset", "@Redfish.ActionInfo": format!("/info/{allowed}")});
    for (action, is_allowed) in [
        (inline("ForceOff"), true),
        (linked("ForceOff"), true),
        (json!({"target": "/odd/reset"}), true),
        (inline("GracefulShutdown"), false),
        (linked("GracefulShutdown"), false),
    ] {
        let bmc = Server::plain(move |request| match request.path.strip_prefix("/info/") {
            Some(it) => {
                Reply::Json(200, json!({"Parameters": [{"Name": "ResetType", "AllowableValues": [it]}]}))
            }
            None => Reply::Json(200, system("On", action.clone())),
        });
        let outcome = bench.fencer.power_off(&redfish(&bmc)).await;
        let posts: Vec<_> = bmc.received("POST").into_iter().map(|post| (post.path, post.body)).collect();
        if is_allowed {
            assert_eq!(outcome, Ok(Power::Untold));
            assert_eq!(posts, [("/odd/reset".to_owned(), json!({"ResetType": "ForceOff"}))]);
        } else {
            assert_eq!((outcome, posts), (Err(RedfishError::ResetNotAllowed("ForceOff").into()), vec![]));
            assert_mentions(&bench.stuck_on(&redfish(&bmc)).await, "does not allow the reset type ForceOff");
        }
    }
}

#[tokio::test]
async fn a_link_to_another_server_is_not_followed() {
    let (bench, other) = (Bench::new(), serving(json!({})));
    for action in [
        json!({"target": format!("{}/reset", other.url)}),
        json!({"target": other.url.trim_start_matches("http:")}),
    ] {
        let bmc = serving(system("On", action));
        assert_eq!(bench.fencer.power_off(&redfish(&bmc)).await, Err(RedfishError::ForeignLink.into()));
    }
    let bmc = serving(system("On", json!({"target": "/reset", "@Redfish.ActionInfo": other.url})));
    assert_eq!(bench.fencer.power_off(&redfish(&bmc)).await, Ok(Power::Untold));
    for link in [json!({"Systems": {"@odata.id": other.url}}), json!({"Members": [{"@odata.id": other.url}]})]
    {
        assert_eq!(bench.probe(&redfish(&serving(link))).await, Err(RedfishError::ForeignLink.into()));
    }
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn only_a_machine_that_is_off_is_powered_on() {
    let bench = Bench::new();
    for (state, allowed, sent) in [
        ("Off", json!(["ForceOn", "On"]), json!([{"ResetType": "On"}])),
        ("Off", json!(["ForceOn"]), json!([{"ResetType": "ForceOn"}])),
        ("On", json!(["On"]), json!([])),
    ] {
        let bmc =
            serving(system(state, json!({"target": "/reset", "ResetType@Redfish.AllowableValues": allowed})));
        assert_eq!(bench.fencer.power_on(&redfish(&bmc)).await, Ok(()));
        assert_eq!(Value::from_iter(bmc.received("POST").into_iter().map(|post| post.body)), sent);
    }
}

#[tokio::test]
async fn http_reads_and_posts_at_one_address_with_its_token() {
    let (bench, service) = (Bench::new(), serving(json!({"power": "Off"})));
    let url = format!("{}/nodes/{{node}}", service.url);
    let with_token = call_to(json!({"http": {"url": url, "secretName": "bmc-n1"}}));
    bench.put_secret(&[("tokn", "t0ken")]);
    assert_mentions(&bench.probe_error(&with_token).await, "the Secret bmc-n1 has no key token");

    // This may be a BMC's Secret, which is used here only for its CA.
    bench.put_secret(&[("username", "admin"), ("password", PASSWORD), ("ca.crt", "unused")]);
    let other = serving(json!({"power": "Off"}));
    let mut method = json!({"http": {"url": other.url, "secretName": "bmc-n1"}});
    assert_eq!(bench.probe(&call_to(method.clone())).await, Ok(Power::Off));
    method["http"]["authentication"] = json!("Basic");
    assert_eq!(bench.probe(&call_to(method)).await, Ok(Power::Off));
    assert_eq!(Vec::from_iter(other.requests().into_iter().map(|it| it.authorization)), ["", BASIC]);

    bench.put_secret(&[("token", "t0ken\n")]);
    assert_eq!(bench.fencer.power_off(&with_token).await, Ok(Power::Untold));
    assert_eq!(bench.probe(&call_to(json!({"http": {"url": url}}))).await, Ok(Power::Off));
    let [post, read] = &service.requests()[..] else { panic!("{:?}", service.requests()) };
    assert_eq!([&post.verb, &post.path, &post.authorization], ["POST", "/nodes/n1", "Bearer t0ken"]);
    assert_eq!(post.body, json!({"power": "Off"}));
    assert_eq!([&read.verb, &read.path, &read.authorization], ["GET", "/nodes/n1", ""]);
}
