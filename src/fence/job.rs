//! A fence agent, run as a Job. Its success means that the node is off.

mod manifest;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Driver, FenceError, Fencer, Pending, Reading};
use crate::api::{JobSpec, fill_in};
use crate::client::{ApiError, NamespacedClient};
use crate::model::{FenceCall, Power, Uid};

const POLL: Duration = Duration::from_secs(1);

impl Driver for JobSpec {
    /// Checks only that a Job can be built from the PodTemplate.
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async { fencer.jobs.manifest(self, call).await.map(|_| Reading::Power(Power::Untold)) })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power> {
        Box::pin(async { fencer.jobs.run(self, call).await.map(|()| Power::Off) })
    }
}

pub struct Jobs {
    client: NamespacedClient,
    /// Each create request holds a read lock while it is in flight, so that a cancel can wait for it.
    creating: Arc<RwLock<()>>,
}

impl Jobs {
    pub fn new(client: NamespacedClient) -> Self {
        Self { client, creating: Arc::default() }
    }

    async fn run(&self, spec: &JobSpec, call: &FenceCall) -> Result<(), FenceError> {
        let manifest = self.manifest(spec, call).await?;
        let ends = Instant::now() + spec.timeout.0;
        let job = self.start(manifest, ends).await?.ok_or(FenceError::JobTimedOut(spec.timeout))?;
        let outcome = timeout_at(ends, self.outcome(&job, spec)).await;
        // If the delete fails, the Job's `activeDeadlineSeconds` and TTL still stop and remove it.
        if let Err(error) = self.delete(&job).await {
            tracing::warn!(node = %call.node, "{error}");
        }
        outcome.unwrap_or(Err(FenceError::JobTimedOut(spec.timeout)))
    }

    pub async fn cancel_power_off(&self, node: &Uid) -> Result<(), FenceError> {
        drop(self.creating.write().await);
        match self.read(&manifest::name(node)).await? {
            Some(job) => self.delete(&job).await,
            None => Ok(()),
        }
    }

    async fn manifest(&self, spec: &JobSpec, call: &FenceCall) -> Result<Job, FenceError> {
        let (kind, name) = ("PodTemplate", fill_in(&spec.pod_template, &call.node));
        let template = FenceError::unless_found(self.client.get(&name).await, kind, &name)?;
        manifest::build(template, spec, call).map_err(|flaw| FenceError::Unusable { kind, name, flaw })
    }

    /// Creates the Job, or adopts one from before a restart. `None` if an old Job is still in the way
    /// at `ends`.
    async fn start(&self, manifest: Job, ends: Instant) -> Result<Option<Job>, FenceError> {
        let name = manifest.name_any();
        while Instant::now() < ends {
            match self.read(&name).await? {
                Some(job) if manifest::is_same_attempt(&job, &manifest) => return Ok(Some(job)),
                Some(stale) => self.delete(&stale).await?,
                None => {}
            }
            match self.create(manifest.clone()).await {
                Err(error) if error.code() == Some(409) => sleep(POLL).await,
                Err(error) => return Err(FenceError::api("create", "Job", &name, error)),
                Ok(job) => return Ok(Some(job)),
            }
        }
        Ok(None)
    }

    /// A request that has been sent cannot be taken back. So it runs as its own task: even if this call
    /// is dropped, `cancel_power_off` waits until the Job exists, and does not miss it.
    async fn create(&self, job: Job) -> Result<Job, ApiError> {
        let (client, in_flight) = (self.client.clone(), self.creating.clone().read_owned().await);
        let request = tokio::spawn(async move {
            let _in_flight = in_flight;
            client.create_job(&job).await
        });
        request.await.map_err(|error| ApiError::Unsendable(error.to_string()))?
    }

    async fn outcome(&self, started: &Job, spec: &JobSpec) -> Result<(), FenceError> {
        let name = started.name_any();
        loop {
            // A failed read is ignored, because the agent keeps running while the API server is unavailable.
            if let Ok(job) = self.read(&name).await {
                let job = job.filter(|job| job.uid() == started.uid()).ok_or(FenceError::JobDeleted)?;
                if let Some(outcome) = ending(&job, spec) {
                    return outcome;
                }
            }
            sleep(POLL).await;
        }
    }

    async fn read(&self, name: &str) -> Result<Option<Job>, FenceError> {
        self.client.get(name).await.map_err(|error| FenceError::api("read", "Job", name, error))
    }

    async fn delete(&self, job: &Job) -> Result<(), FenceError> {
        let deleted = self.client.delete_job(job).await;
        deleted.map_err(|error| FenceError::api("delete", "Job", &job.name_any(), error))
    }
}

fn ending(job: &Job, spec: &JobSpec) -> Option<Result<(), FenceError>> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    let holds = |kind: &str| conditions.iter().find(|it| it.type_ == kind && it.status == "True");
    match holds("Failed").map(|failed| failed.reason.as_deref()) {
        Some(Some("DeadlineExceeded")) => Some(Err(FenceError::JobTimedOut(spec.timeout))),
        Some(_) => Some(Err(FenceError::JobFailed)),
        None => holds("Complete").map(|_| Ok(())),
    }
}
