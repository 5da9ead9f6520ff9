//! A node with ten pods that is added to the fleet in order to fail.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::api::DeleteParams;
use lab::sandbox::random_hex;
use lab::wait::poll;
use lab::{Machine, Timings};
use serde_json::json;

use super::cluster::{Fleet, each};
use crate::sample::seconds_between;

pub const GRACE_PERIOD: Duration = Duration::from_secs(5);
pub const PREFIX: &str = "victim-";
const PODS: usize = 10;

/// Its Lease is never renewed.
pub struct Victim<'a> {
    fleet: &'a Fleet,
    machine: Machine,
}

impl<'a> Victim<'a> {
    pub async fn join(fleet: &'a Fleet) -> Result<Self> {
        let machine = Machine::new(format!("{PREFIX}{}", random_hex(4)));
        fleet.add_node(&machine, Timings { lease_duration: GRACE_PERIOD, ..Timings::STOCK }).await?;
        let victim = Self { fleet, machine };
        each(0..PODS, async |index| fleet.add_pod(&victim.owner(index), victim.machine.name()).await).await?;
        Ok(victim)
    }

    pub async fn turn_not_ready(&self) -> Result<()> {
        self.fleet.post_readiness(self.machine.name(), "Unknown").await
    }

    /// Returns the seconds from due until the last pod was deleted.
    pub async fn fall_silent(self) -> Result<f64> {
        let due = Timestamp::now() + GRACE_PERIOD;
        self.turn_not_ready().await?;
        self.seconds_until_cleared(due).await
    }

    /// Returns the seconds from a person's confirmation that it is off until the last pod was deleted.
    pub async fn be_confirmed_off(self) -> Result<f64> {
        let annotations = json!({"noderecovery.dev/confirmed-off": self.machine.system_uuid()});
        let proven = Timestamp::now();
        self.fleet
            .cluster
            .patch_node(self.machine.name(), json!({"metadata": {"annotations": annotations}}))
            .await?;
        self.seconds_until_cleared(proven).await
    }

    /// This also removes the node from the fleet.
    async fn seconds_until_cleared(self, start: Timestamp) -> Result<f64> {
        let (name, pods) = (self.machine.name(), self.fleet.pods());
        for pod in (0..PODS).map(|index| format!("{}-0", self.owner(index))) {
            poll(&format!("{pod} is gone"), async || Ok(pods.get_opt(&pod).await?.is_none().then_some(())))
                .await?;
        }
        let deletes = poll("the audit log has every delete", async || {
            Ok(Some(self.fleet.plane.audit().pod_deletes(name)?).filter(|deletes| deletes.len() >= PODS))
        })
        .await?;
        ensure!(deletes.iter().all(|delete| delete.received > start), "a pod was deleted before its time");
        self.fleet.nodes().delete(name, &DeleteParams::default()).await?;
        self.fleet.leases().delete(name, &DeleteParams::default()).await?;
        Ok(seconds_between(start, deletes.last().context("no pod was deleted")?.received))
    }

    fn owner(&self, index: usize) -> String {
        format!("{}-db{index}", self.machine.name())
    }
}
