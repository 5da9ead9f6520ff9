//! One outage, timed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{Api, ListParams};
use lab::audit::Request;
use lab::chart::RELEASE;
use lab::objects::PodExt;
use lab::power::Devices;
use lab::wait::{poll, until};
use lab::{Machine, Operator, Timings};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::baselines::{Baseline, POD_GC_PERIOD, set_out_of_service};
use super::track::Track;
use crate::sample::seconds_between;

/// How many seconds before the benchmark the operator may see a node turn NotReady.
const WATCH_LAG: f64 = 0.05;
const POLICY: &str = "default";
const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Seconds from the moment at which the nodes were due.
pub struct Lap {
    due: Timestamp,
    pub tainted: f64,
    pub important_serving: f64,
    pub all_serving: f64,
}

pub struct OperatorLap {
    pub harm: usize,
    pub lap: Lap,
    pub requests_to_taint: usize,
    pub peak_mib: f64,
}

/// Seconds from the power cut.
pub struct PowerCutLap {
    pub tainted: f64,
    pub all_serving: f64,
    pub not_ready: f64,
    pub harm: usize,
}

impl Track {
    pub async fn lap_with(&mut self, baseline: Baseline) -> Result<Lap> {
        let lap = self.outage(Some(baseline)).await?;
        self.restore_power().await?;
        for machine in &self.home {
            set_out_of_service(&self.lab, machine.name(), None).await?;
        }
        self.change_sides().await?;
        Ok(lap)
    }

    pub async fn lap_with_operator(&mut self) -> Result<OperatorLap> {
        let operator = self.start_operator(self.policy(self.is_a_rack())).await?;
        let lap = self.outage(None).await?;
        let requests_to_taint = requests_to_taint(&self.lab.control_plane.audit().requests()?, lap.due)?;
        // PodGC's next pass could still delete a replacement.
        sleep_until(lap.due + POD_GC_PERIOD + Duration::from_secs(2)).await;
        let peak_mib = self.let_it_release(operator).await?;
        Ok(OperatorLap { lap, requests_to_taint, peak_mib, harm: self.harm() })
    }

    pub async fn lap_with_timer(&mut self) -> Result<PowerCutLap> {
        let operator = self.start_operator(default_policy()).await?;
        self.time_power_cut(operator, None).await
    }

    pub async fn lap_with_bmc(&mut self) -> Result<PowerCutLap> {
        let devices = Devices::start(&self.lab).await?;
        let operator = self.start_operator(policy_with(devices.redfish())).await?;
        self.time_power_cut(operator, None).await
    }

    /// The agents must be running. With `takes_the_leader`, the leading replica dies with the node.
    pub async fn lap_with_self_fence(
        &mut self,
        method: &Value,
        takes_the_leader: bool,
    ) -> Result<PowerCutLap> {
        let mut operator = self.arm(method.clone()).await?;
        let mut leader = None;
        if takes_the_leader {
            leader = Some(std::mem::replace(&mut operator, self.lab.start_operator_with_agents().await?));
        }
        self.time_power_cut(operator, leader).await
    }

    pub async fn arm(&self, method: Value) -> Result<Operator> {
        let operator = self.lab.start_operator_with_agents().await?;
        self.lab.apply_policy(POLICY, policy_with(method)).await?;
        self.lab.until_all_are_armed().await?;
        until("FencingReady is True", || self.lab.view.policy(POLICY).is("FencingReady")).await?;
        Ok(operator)
    }

    /// `dying` is a replica that loses its power with the node.
    async fn time_power_cut(&mut self, operator: Operator, dying: Option<Operator>) -> Result<PowerCutLap> {
        let node = &self.home[0];
        // Kubernetes counts from the last heartbeat and an agent from the cut, so a cut halfway between two
        // heartbeats is the average case.
        self.lab.until_heartbeat(node.name()).await?;
        sleep(Timings::STOCK.lease_renewal / 2).await;
        drop(dying);
        let cut = self.cut_power();
        let (tainted, serving, not_ready) =
            tokio::try_join!(self.when_tainted(), self.when_moved(&self.pods), self.when_not_ready(node))?;
        let [tainted, all_serving, not_ready] =
            [tainted, serving, not_ready].map(|moment| seconds_between(cut, moment));
        eprintln!("all serve after {all_serving:.2} s, and the node is NotReady after {not_ready:.2} s");
        self.let_it_release(operator).await?;
        Ok(PowerCutLap { tainted, all_serving, not_ready, harm: self.harm() })
    }

    /// If no baseline is given, the operator does the recovery.
    async fn outage(&self, baseline: Option<Baseline>) -> Result<Lap> {
        self.cut_power();
        let due = if self.is_a_rack() {
            self.due_together().await?
        } else {
            self.when_not_ready(&self.home[0]).await? + GRACE_PERIOD
        };
        let act = async {
            sleep_until(due).await;
            match baseline {
                Some(baseline) => {
                    try_join_all(self.home.iter().map(|it| baseline.recover(&self.lab, it.name())))
                        .await
                        .map(drop)
                }
                None if self.is_a_rack() => self.lab.apply_policy(POLICY, self.policy(false)).await,
                None => Ok(()),
            }
        };

        let ((), tainted, important, all) = tokio::try_join!(
            act,
            self.when_tainted(),
            self.when_moved(&self.important),
            self.when_moved(&self.pods),
        )?;
        let [tainted, important_serving, all_serving] =
            [tainted, important, all].map(|it| seconds_between(due, it));
        ensure!(tainted > -WATCH_LAG, "the taint came {:.3} s before the node was due", -tainted);
        let contender = baseline.map_or("The operator".to_owned(), |baseline| format!("{baseline:?}"));
        eprintln!("{contender}: all serve after {all_serving:.2} s");
        if !self.important.is_empty() {
            eprintln!("{contender}: the top tenth serves after {important_serving:.2} s");
        }
        Ok(Lap { due, tainted, important_serving, all_serving })
    }

    fn is_a_rack(&self) -> bool {
        self.home.len() > 1
    }

    /// Kubernetes marks a rack's nodes in waves, and then has their StatefulSets to update. The
    /// policy stays suspended until that is over, so that all contenders start from one moment.
    async fn due_together(&self) -> Result<Timestamp> {
        try_join_all(self.home.iter().map(|machine| self.when_not_ready(machine))).await?;
        let sets = Api::<StatefulSet>::default_namespaced(self.lab.cluster.client());
        let is_down = |set: &StatefulSet| set.status.as_ref().is_some_and(|it| it.ready_replicas.is_none());
        let all_are_down =
            async || Ok(sets.list(&ListParams::default()).await?.iter().all(is_down).then_some(()));
        self.when("no pod is Ready", || {
            self.pods.iter().all(|it| self.lab.view.pod(it).is_some_and(|pod| !pod.is_ready()))
        })
        .await?;
        poll("no StatefulSet has a Ready pod", all_are_down).await?;
        Ok(Timestamp::now() + GRACE_PERIOD)
    }

    fn policy(&self, suspend: bool) -> Value {
        json!({
            "gracePeriod": format!("{GRACE_PERIOD:?}"),
            "suspend": suspend,
            "release": {"stableFor": "1s"},
        })
    }

    async fn when_tainted(&self) -> Result<Timestamp> {
        let is_tainted = |machine: &Machine| !self.lab.view.out_of_service(machine.name()).is_empty();
        self.when("the nodes are tainted", || self.home.iter().all(is_tainted)).await
    }

    async fn when_not_ready(&self, machine: &Machine) -> Result<Timestamp> {
        self.when("the node is NotReady", || !self.lab.view.is_ready(machine.name())).await
    }

    /// A new process for each round, so that each has a peak of memory of its own.
    async fn start_operator(&self, policy: Value) -> Result<Operator> {
        let operator = self.lab.start_operator().await?;
        self.lab.apply_policy(POLICY, policy).await?;
        Ok(operator)
    }

    /// Returns the operator's peak of memory.
    async fn let_it_release(&mut self, mut operator: Operator) -> Result<f64> {
        self.restore_power().await?;
        until("the nodes are released", || self.home.iter().all(|it| self.lab.is_unmarked(it.name())))
            .await?;
        let peak_mib = operator.usage()?.peak_mib;
        operator.terminate().await?;
        self.change_sides().await?;
        Ok(peak_mib)
    }
}

/// Only the release is sooner, which no lap times.
fn default_policy() -> Value {
    json!({"release": {"stableFor": "1s"}})
}

fn policy_with(method: Value) -> Value {
    let mut policy = default_policy();
    policy["fencing"] = json!({"methods": [method]});
    policy
}

async fn sleep_until(moment: Timestamp) {
    sleep(Duration::try_from(moment.duration_since(Timestamp::now())).unwrap_or_default()).await;
}

/// Counts the operator's requests around the due time, except for its reports and its own Lease.
fn requests_to_taint(requests: &[Request], due: Timestamp) -> Result<usize> {
    let is_aside = |it: &Request| it.verb == "watch" || it.name == RELEASE || it.is_report();
    let mut on_the_way = requests.iter().filter(|it| it.received > due - GRACE_PERIOD / 2 && !is_aside(it));
    let before = on_the_way.position(|it| it.verb == "patch" && it.resource == "nodes" && it.code == 200);
    Ok(before.context("the audit log shows no taint")? + 1)
}
