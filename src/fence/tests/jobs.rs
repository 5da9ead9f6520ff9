//! How a fence Job is created, adopted, cancelled and deleted.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::*;

const JOB: &str = "jobs/fence-u1";

fn agent(timeout: &str) -> FenceCall {
    call_to(json!({"job": {"podTemplate": "agent", "timeout": timeout}}))
}

impl Bench {
    fn with_template() -> Self {
        let bench = Self::new();
        bench.put_template(json!({"containers": [{"name": "agent"}]}));
        bench
    }

    fn put_template(&self, pod: Value) {
        self.put("podtemplates/agent", json!({"template": {"spec": pod}}));
    }

    fn job(&self) -> Option<Value> {
        self.objects.lock().unwrap().get(JOB).cloned()
    }

    fn fence(&self, call: FenceCall) -> JoinHandle<Result<Power, FenceError>> {
        let fencer = self.fencer.clone();
        tokio::spawn(async move { fencer.power_off(&call).await })
    }

    /// Leaves a Job behind, as a crash does.
    async fn abandon(&self, call: FenceCall) -> Value {
        let task = self.fence(call);
        until(|| self.job().is_some()).await;
        task.abort();
        self.job().unwrap()
    }

    fn end_job(&self, kind: &str, reason: &str) {
        let mut job = self.job().unwrap();
        job["status"] = json!({"conditions": [{"type": kind, "status": "True", "reason": reason}]});
        self.put(JOB, job);
    }
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(30), wait).await.unwrap();
}

#[tokio::test]
async fn a_probe_checks_the_template_and_starts_nothing() {
    let bench = Bench::new();
    assert_mentions(&bench.probe_error(&agent("2m")).await, "the PodTemplate agent does not exist");
    bench.put_template(json!({"nodeName": "n1", "containers": [{"name": "agent"}]}));
    assert_mentions(&bench.probe_error(&agent("2m")).await, "nodeName");
    bench.put_template(json!({"containers": [{"name": "agent"}]}));
    assert_eq!(bench.probe(&agent("2m")).await, Ok(Power::Untold));
    assert!(bench.api.received("POST").is_empty());
}

#[tokio::test]
async fn the_job_names_its_node_literally_and_keeps_off_it() {
    let bench = Bench::new();
    let zone = |zone| json!([{"key": "zone", "operator": "In", "values": [zone]}]);
    let affinity = |terms| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let variable = |name, value| json!({"name": name, "value": value});
    bench.put_template(json!({
        "restartPolicy": "Always",
        "initContainers": [{"name": "first"}],
        "containers": [{"name": "agent", "env": [variable("BMC", "$(NODE_NAME)"), variable("NODE_NAME", "n2")]}],
        "affinity": affinity(json!([{"matchExpressions": zone("a")}, {"matchExpressions": zone("b")}])),
    }));
    let job = bench.abandon(FenceCall { provider_id: "$(PASSWORD)$$".into(), ..agent("90s") }).await;

    let (name, id) = (variable("NODE_NAME", "n1"), variable("NODE_PROVIDER_ID", "$$(PASSWORD)$$$$"));
    let elsewhere = json!([{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]);
    let terms = ["a", "b"].map(|it| json!({"matchExpressions": zone(it), "matchFields": elsewhere}));
    let pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "initContainers": [{"name": "first", "env": [name, id]}],
        "containers": [{"name": "agent", "env": [name, id, variable("BMC", "$(NODE_NAME)")]}],
        "affinity": affinity(json!(terms)),
    });
    assert_eq!(
        job["spec"],
        json!({"backoffLimit": 0, "activeDeadlineSeconds": 90, "ttlSecondsAfterFinished": 300, "template": {"spec": pod}})
    );
}

#[tokio::test]
async fn a_power_off_takes_the_result_of_a_job_that_exists_for_the_same_silence_and_deletes_it() {
    for (kind, reason, outcome) in [
        ("Complete", "CompletionsReached", Ok(Power::Off)),
        ("Failed", "BackoffLimitExceeded", Err("the fence Job failed")),
        ("Failed", "DeadlineExceeded", Err("the fence Job did not end in 2m")),
    ] {
        let bench = Bench::with_template();
        bench.abandon(agent("2m")).await;
        bench.end_job(kind, reason);
        let ended = bench.fencer.power_off(&agent("2m")).await;
        assert_eq!(ended.map_err(|error| error.to_string()), outcome.map_err(str::to_owned));
        assert_eq!((bench.api.received("POST").len(), bench.job()), (1, None));
        assert_eq!(bench.api.received("DELETE")[0].body["propagationPolicy"], "Background");
    }
}

#[tokio::test]
async fn the_success_of_a_job_for_another_silence_or_template_is_no_proof() {
    for (before, after, container) in
        [(Some(6), Some(7), "agent"), (None, None, "agent"), (Some(7), Some(7), "edited")]
    {
        let bench = Bench::with_template();
        let old = bench.abandon(FenceCall { silence: before.map(silence), ..agent("2m") }).await;
        bench.end_job("Complete", "CompletionsReached");
        bench.put_template(json!({"containers": [{"name": container}]}));

        let task = bench.fence(FenceCall { silence: after.map(silence), ..agent("2m") });
        until(|| bench.job().is_some_and(|job| job["metadata"]["uid"] != old["metadata"]["uid"])).await;
        bench.end_job("Failed", "BackoffLimitExceeded");
        assert_eq!(task.await.unwrap(), Err(FenceError::JobFailed));
    }
}

#[tokio::test]
async fn a_job_is_deleted_at_its_timeout() {
    let bench = Bench::with_template();
    let error = bench.fencer.power_off(&agent("1s")).await.unwrap_err();
    assert_eq!(error.to_string(), "the fence Job did not end in 1s");
    assert_eq!((bench.api.received("DELETE").len(), bench.job()), (1, None));
}

#[tokio::test]
async fn a_job_that_is_cancelled_is_no_proof() {
    let bench = Bench::with_template();
    let task = bench.fence(agent("2m"));
    until(|| bench.job().is_some()).await;
    assert_eq!(bench.fencer.cancel_power_off(&"u1".into()).await, Ok(()));
    assert_eq!(task.await.unwrap(), Err(FenceError::JobDeleted));
    assert_eq!(bench.fencer.cancel_power_off(&"u1".into()).await, Ok(()));
}

#[tokio::test]
async fn cancelling_catches_a_job_whose_create_was_still_on_its_way() {
    let (bench, node) = (Bench::with_template(), Uid::from("u1"));
    let slow_api_server = bench.gate.lock().await;
    let task = bench.fence(agent("2m"));
    until(|| !bench.api.received("POST").is_empty()).await;
    task.abort();

    let mut cancel = std::pin::pin!(bench.fencer.cancel_power_off(&node));
    assert!(timeout(Duration::from_millis(300), &mut cancel).await.is_err(), "it did not wait");
    drop(slow_api_server);
    assert_eq!(cancel.await, Ok(()));
    assert_eq!((bench.api.received("DELETE").len(), bench.job()), (1, None));
}
