//! Bad settings and bad servers never give proof, and the error always names the cause.

use super::*;
use crate::test_server::Authority;

fn off(_: &Request) -> Reply {
    Reply::Json(200, system("Off", json!({})))
}

#[tokio::test]
async fn what_is_wrong_with_a_secret_is_named() {
    let (bench, bmc) = (Bench::new(), Server::plain(off));
    bench.put_secret(&[("username", "admin")]);
    assert_eq!(bench.probe_error(&redfish(&bmc)).await, "the Secret bmc-n1 has no key password");
    bench.put_secret(&[("username", "admin"), ("password", &format!("{PASSWORD}\nmore"))]);
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "not one line");
    bench.put("secrets/bmc-n1", json!({"data": PASSWORD}));
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "cannot read the Secret bmc-n1");
    bench.objects.lock().unwrap().clear();
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "the Secret bmc-n1 does not exist");
    assert!(bmc.requests().is_empty());
}

#[tokio::test]
async fn a_refused_login_is_not_repeated_until_the_credentials_change() {
    for status in [401, 403] {
        let bench = Bench::new();
        let bmc = Server::plain(move |request| match request.authorization.as_str() {
            BASIC => Reply::Json(status, json!({"error": format!("{PASSWORD} is wrong")})),
            _ => off(request),
        });
        assert_mentions(&bench.probe_error(&redfish(&bmc)).await, &format!("login was refused ({status})"));
        assert_eq!(bench.fencer.power_off(&redfish(&bmc)).await, Err(FenceError::LoginRefused(status)));
        assert_eq!(bmc.requests().len(), 1);

        assert_eq!(bench.probe(&redfish(&Server::plain(off))).await, Ok(Power::Off));
        bench.put_secret(&[("username", "admin"), ("password", "rotated")]);
        assert_eq!(bench.probe(&redfish(&bmc)).await, Ok(Power::Off));
    }
}

#[tokio::test]
async fn an_account_that_may_only_read_goes_on_reading_after_a_refused_power_off() {
    let server = Server::plain(|request| match request.verb.as_str() {
        "POST" => Reply::Json(403, json!({})),
        _ => Reply::Json(200, json!({"power": "Off"})),
    });
    let (bench, service) = (Bench::new(), call_to(json!({"http": {"url": server.url}})));
    assert_eq!(bench.fencer.power_off(&service).await, Err(FenceError::MayNotSwitch));
    assert_eq!(bench.probe(&service).await, Ok(Power::Off));
}

#[tokio::test]
async fn a_certificate_must_be_current_for_the_address_and_from_the_secrets_ca() {
    let (bench, ca) = (Bench::new(), Authority::new());
    let trust =
        |pem: &str| bench.put_secret(&[("username", "admin"), ("password", PASSWORD), ("ca.crt", pem)]);
    let good = Server::start(ca.certify("127.0.0.1", 4000), off);
    assert_mentions(&bench.probe_error(&redfish(&good)).await, "ca.crt");
    trust(PASSWORD);
    assert_mentions(&bench.probe_error(&redfish(&good)).await, "not PEM");
    assert!(good.requests().is_empty());
    trust(&ca.pem());
    assert_eq!(bench.probe(&redfish(&good)).await, Ok(Power::Off));

    for (tls, cause) in [
        (Authority::new().certify("127.0.0.1", 4000), "not signed by a trusted CA"),
        (ca.certify(PASSWORD, 4000), "another name"),
        (ca.certify("127.0.0.1", 2001), "expired"),
    ] {
        let bad = Server::start(tls, off);
        assert_mentions(&bench.probe_error(&redfish(&bad)).await, cause);
        assert!(bad.requests().is_empty());
        let careless = redfish_with(&bad, json!({"insecureSkipVerify": true}));
        assert_eq!(bench.probe(&careless).await, Ok(Power::Off));
    }

    let mut plain = Server::plain(off);
    plain.url = plain.url.replace("http:", "https:");
    assert_mentions(&bench.probe_error(&redfish(&plain)).await, "TLS handshake");
}

#[tokio::test]
async fn a_server_that_stalls_is_given_up_on() {
    let bench = Bench::new();
    for start in ["", "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"] {
        let bmc = Server::plain(move |_| Reply::Stall(start));
        let impatient = redfish_with(&bmc, json!({"timeout": "1s"}));
        assert_mentions(
            &bench.probe_error(&impatient).await,
            "no answer in 1s. If the device is just slow, raise",
        );
    }
}

#[tokio::test]
async fn a_redirect_to_another_server_is_not_followed() {
    let (bench, other) = (Bench::new(), Server::plain(off));
    let location = format!("{}/", other.url);
    let bmc = Server::plain(move |_| redirect(307, &location));
    assert_mentions(&bench.probe_error(&redfish(&bmc)).await, "redirect");
    let service = call_to(json!({"http": {"url": bmc.url}}));
    assert_eq!(bench.fencer.power_off(&service).await, Err(FenceError::Redirected(307)));
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_huge_or_malformed_reply_is_an_error() {
    let bench = Bench::new();
    let ok = |body: &str| format!("HTTP/1.1 200 OK\r\n\r\n{body}");
    let says_off = json!({"PowerState": "Off", "power": "Off"}).to_string();
    for (reply, cause) in [
        (ok(&format!("{says_off}{}", " ".repeat(1 << 20))), "larger than 256 KiB"),
        (ok(&format!("<p>{PASSWORD}</p>")), "not JSON"),
        (ok(&"[".repeat(100_000)), "not JSON"),
        (ok(""), "not JSON"),
        (ok(r#"["Off"]"#), "the reply has no"),
        (ok(r#"{"PowerState": null, "power": false}"#), "the reply has no"),
        (format!("HTTP/1.1 500 {PASSWORD}\r\n\r\n{says_off}"), "answered 500"),
        (format!("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{says_off}"), "connection broke"),
        (format!("{PASSWORD}\r\n\r\n"), "did not carry HTTP"),
        (String::new(), "connection broke"),
    ] {
        let server = Server::plain(move |_| Reply::Raw(reply.clone()));
        let bmc = redfish_with(&server, json!({"verifyIdentity": false}));
        assert_mentions(&bench.probe_error(&bmc).await, cause);
        assert_mentions(&bench.probe_error(&call_to(json!({"http": {"url": server.url}}))).await, cause);
    }
}
