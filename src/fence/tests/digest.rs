//! Digest authentication, against a device that rations its nonces as Shelly's firmware 2.0 is reported to.

use std::time::{Duration, Instant};

use super::*;
use crate::model::digest;

const SLOTS: usize = 32;
const THROTTLE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Plug {
    /// Each nonce that is still valid, oldest first, with the highest count that it was used with.
    nonces: Vec<(String, u32)>,
    issued: usize,
    throttled_since: Option<Instant>,
    /// So many right answers are still to be called stale.
    stale_answers: usize,
    /// It then refuses an old nonce as it would a wrong password.
    never_says_stale: bool,
    has_new_password: bool,
    switches: usize,
}

impl Plug {
    fn start(self) -> (Arc<Mutex<Self>>, Server, FenceCall) {
        let plug = Arc::new(Mutex::new(self));
        let shared = plug.clone();
        let server = Server::plain(move |request| shared.lock().unwrap().answer(request));
        let call = call_to(json!({"http": {
            "url": server.url, "secretName": "bmc-n1", "authentication": "Digest",
            "read": {"path": "/status", "pointer": "/output", "whenOn": "true", "whenOff": "false"},
            "switchOff": {"method": "GET", "path": "/off"},
        }}));
        (plug, server, call)
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let field = |name: &str| {
            let mut fields = request.authorization.trim_start_matches("Digest ").split(", ");
            fields.find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).unwrap_or("").trim_matches('"')
        };
        let [nonce, nc, cnonce] = ["nonce", "nc", "cnonce"].map(field);
        let who = digest(format!("admin:plug:{PASSWORD}"), 32);
        let what = digest(format!("GET:{}", request.path), 32);
        let right = digest(format!("{who}:{nonce}:{nc}:{cnonce}:auth:{what}"), 32);
        if field("response") != right || self.has_new_password {
            return self.challenge(false);
        }
        let count = u32::from_str_radix(nc, 16).unwrap();
        match self.nonces.iter_mut().find(|it| it.0 == nonce) {
            Some(_) if self.stale_answers > 0 => {
                self.stale_answers -= 1;
                return self.challenge(true);
            }
            Some((_, last)) if count > *last && (*last > 0 || count == 1) => *last = count,
            Some(_) => return self.challenge(false),
            None => return self.challenge(!self.never_says_stale),
        }
        self.switches += usize::from(request.path == "/off");
        Reply::Json(200, json!({"output": self.switches == 0}))
    }

    fn challenge(&mut self, is_stale: bool) -> Reply {
        if self.nonces.len() == SLOTS {
            if self.throttled_since.get_or_insert_with(Instant::now).elapsed() < THROTTLE {
                return Reply::Json(429, Value::Null);
            }
            self.throttled_since = None;
            self.nonces.remove(0);
        }
        self.issued += 1;
        let nonce = format!("n{}", self.issued);
        let stale = if is_stale { ", stale=true" } else { "" };
        let challenge =
            format!(r#"Digest qop="auth", realm="plug", nonce="{nonce}", algorithm=SHA-256{stale}"#);
        self.nonces.push((nonce, 0));
        Reply::Raw(format!("HTTP/1.1 401 X\r\nWWW-Authenticate: {challenge}\r\n\r\n"))
    }
}

#[tokio::test]
async fn the_reads_of_a_long_grace_period_and_the_power_off_share_one_nonce() {
    let (bench, (plug, server, call)) = (Bench::new(), Plug::default().start());
    for read in 0..60 {
        assert_eq!(bench.probe(&call).await, Ok(Power::On), "read {read}");
    }
    assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
    assert_eq!(bench.probe(&call).await, Ok(Power::Off));
    assert_eq!((plug.lock().unwrap().issued, server.requests().len()), (1, 63));
}

#[tokio::test]
async fn calls_at_the_same_time_do_not_spoil_each_others_count() {
    let (bench, (plug, server, call)) = (Bench::new(), Plug::default().start());
    assert_eq!(bench.probe(&call).await, Ok(Power::On));
    let answers = futures::future::join_all((0..8).map(|_| bench.probe(&call))).await;
    assert_eq!(answers, vec![Ok(Power::On); 8]);
    let unsigned = server.requests().iter().filter(|it| it.authorization.is_empty()).count();
    assert_eq!(plug.lock().unwrap().issued, unsigned, "a signed request was refused");
}

#[tokio::test]
async fn a_nonce_that_the_device_has_forgotten_is_replaced_at_once() {
    for never_says_stale in [false, true] {
        let (bench, (plug, server, call)) =
            (Bench::new(), Plug { never_says_stale, ..Plug::default() }.start());
        // A standby would not retry a login that it took for refused.
        bench.fencer.set_leading(false);
        assert_eq!(bench.probe(&call).await, Ok(Power::On));
        plug.lock().unwrap().nonces.clear();
        assert_eq!(bench.probe(&call).await, Ok(Power::On));
        assert_eq!(bench.probe(&call).await, Ok(Power::On));
        assert_eq!(server.requests().len(), 5);
    }
}

#[tokio::test]
async fn stale_is_a_new_challenge_and_never_a_refused_login() {
    let (bench, (plug, server, call)) = (Bench::new(), Plug { stale_answers: 1, ..Plug::default() }.start());
    assert_eq!(bench.probe(&call).await, Ok(Power::On));

    plug.lock().unwrap().stale_answers = usize::MAX;
    assert_mentions(&bench.probe_error(&call).await, "stale");
    assert_eq!(server.requests().len(), 9);
    plug.lock().unwrap().stale_answers = 0;
    assert_eq!(bench.probe(&call).await, Ok(Power::On));
}

#[tokio::test]
async fn a_changed_password_costs_only_one_more_failed_login_for_the_kept_nonce() {
    let (bench, (plug, server, call)) = (Bench::new(), Plug::default().start());
    bench.fencer.set_leading(false);
    assert_eq!(bench.probe(&call).await, Ok(Power::On));
    plug.lock().unwrap().has_new_password = true;
    assert_mentions(&bench.probe_error(&call).await, "login was refused");
    assert_eq!(server.requests()[2..].iter().filter(|it| !it.authorization.is_empty()).count(), 2);
}

#[tokio::test]
async fn a_power_off_waits_out_a_table_that_other_clients_have_filled() {
    let nonces = vec![("another client's".to_owned(), 1); SLOTS];
    let (bench, (plug, server, call)) = (Bench::new(), Plug { nonces, ..Plug::default() }.start());
    assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
    assert_eq!((plug.lock().unwrap().switches, server.requests().len()), (1, 3));
}

#[tokio::test]
async fn a_device_that_goes_on_answering_429_is_given_up_on() {
    let (bench, device) = (Bench::new(), Server::plain(|_| Reply::Json(429, Value::Null)));
    let error = bench.fencer.power_off(&call_to(json!({"http": {"url": device.url}}))).await.unwrap_err();
    assert_mentions(&error.to_string(), "429. It is limiting");
    assert_eq!(device.requests().len(), 3);
}
