//! Many nodes behind one address, and under one Secret.

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::*;

fn calls(bmc: &Server, nodes: usize) -> Vec<FenceCall> {
    let method = json!({"redfish": {"url": format!("{}/Systems/{{node}}", bmc.url), "secretName": "bmc-n1"}});
    (0..nodes).map(|node| FenceCall { node: format!("n{node}").into(), ..call_to(method.clone()) }).collect()
}

/// A BMC that refuses whatever `refuses` selects, and the count of its refusals.
fn refusing(refuses: fn(&Request) -> bool) -> (Server, Arc<AtomicUsize>) {
    let refusals = Arc::new(AtomicUsize::new(0));
    let counted = refusals.clone();
    let bmc = Server::plain(move |request| {
        if !refuses(request) {
            return Reply::Json(200, switchable("Off"));
        }
        counted.fetch_add(1, Ordering::Relaxed);
        Reply::Json(401, json!({}))
    });
    (bmc, refusals)
}

#[tokio::test]
async fn a_wrong_password_that_twelve_nodes_share_is_tried_three_times_by_two_replicas() {
    let (bmc, refusals) = refusing(|_| true);
    for is_leading in [true, false] {
        let (bench, calls) = (Bench::new(), calls(&bmc, 12));
        bench.fencer.set_leading(is_leading);
        for _ in 0..2 {
            assert!(join_all(calls.iter().map(|call| bench.probe(call))).await.iter().all(Result::is_err));
        }
    }
    assert_eq!(refusals.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_device_that_is_slow_to_refuse_gets_no_more_logins() {
    let (bmc, refusals) = refusing(|_| {
        std::thread::sleep(Duration::from_secs(3));
        true
    });
    let (bench, calls) = (Bench::new(), calls(&bmc, 12));
    bench.fencer.set_leading(true);
    assert!(join_all(calls.iter().map(|call| bench.probe(call))).await.iter().all(Result::is_err));
    assert!(refusals.load(Ordering::Relaxed) <= 3, "{refusals:?}");
}

#[tokio::test]
async fn a_refusal_at_one_nodes_url_does_not_lock_the_others_out() {
    let (bench, (bmc, _)) = (Bench::new(), refusing(|request| request.path.ends_with("/n0")));
    let calls = calls(&bmc, 12);
    let answers = join_all(calls.iter().map(|call| bench.probe(call))).await;
    assert!(answers[0].is_err() && answers[1..].iter().all(|it| *it == Ok(Power::Off)), "{answers:?}");
}

#[tokio::test]
async fn a_hundred_nodes_share_their_reads_of_a_secret_and_soon_use_a_new_password() {
    let (bench, (bmc, _)) = (Bench::new(), refusing(|_| false));
    let (calls, began) = (calls(&bmc, 100), Instant::now());
    assert!(join_all(calls.iter().map(|call| bench.probe(call))).await.iter().all(Result::is_ok));
    assert!(bench.api.requests().len() as u64 <= 1 + began.elapsed().as_secs() / 3);

    bench.objects.lock().unwrap().insert("secrets/bmc-n1".to_owned(), json!({"data": {}}));
    while bench.probe(&calls[0]).await.is_ok() {
        assert!(began.elapsed() < Duration::from_secs(60), "the old password is still in use");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
