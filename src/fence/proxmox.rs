//! A virtual machine, by way of the API of its Proxmox VE cluster.

mod lookup;
mod state;

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::lookup::{Vm, api_url};
use super::error::ProxmoxError;
use super::login::Login;
use super::secret::Secret;
use super::web::{Purpose, Request, Web};
use super::{Driver, FenceError, Fencer, Pending, Reading, uuid_of};
use crate::api::ProxmoxSpec;
use crate::model::{FenceCall, Power};

/// Each address gets this long before the next is asked as well, so that a dead host costs little time.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long a stop's task is followed. One that cannot lock the VM's configuration fails after 10 s.
const TASK_TIME: Duration = Duration::from_secs(15);
const BETWEEN_TASK_READS: Duration = Duration::from_millis(500);

impl Driver for ProxmoxSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async {
            let vm = find(&fencer.web, self, call).await?;
            Ok(match vm.state.power() {
                Power::On if self.power_off => Reading::on(vm.check_can_stop(call.silence.is_some()).await),
                power => Reading::Power(power),
            })
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power> {
        Box::pin(async {
            let vm = find(&fencer.web, self, call).await?;
            if vm.state.power() != Power::Off {
                vm.stop().await?;
            }
            Ok(Power::Untold)
        })
    }

    fn power_on<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, ()> {
        Box::pin(async {
            let vm = find(&fencer.web, self, call).await?;
            if vm.state.is_stopped() {
                vm.state.check_can_switch(vm.listing.id)?;
                vm.order("start", json!({})).await?;
            }
            Ok(())
        })
    }
}

/// Reads the VM through whichever address answers first. Nothing is switched until one has.
async fn find<'a>(web: &'a Web, spec: &ProxmoxSpec, call: &FenceCall) -> Result<Vm<'a>, FenceError> {
    let (uuid, choice) = (uuid_of(call)?, spec.vm_of(&call.node));
    let secret = web.secret(&spec.secret_name, call).await?;
    let through = async |turn: u32, address: String| {
        let login = login(&secret)?;
        sleep(HEAD_START * turn).await;
        let session = web.session_at(&address, call, &secret, login)?;
        Vm::find(session, &choice, uuid).await
    };
    let attempts = (0..).zip(call.method.urls(&call.node)).map(|(turn, address)| {
        let attempt = through(turn, address);
        async move { (turn, attempt.await) }
    });
    let (mut attempts, mut errors) = (FuturesUnordered::from_iter(attempts), Vec::new());
    while let Some((turn, outcome)) = attempts.next().await {
        match outcome {
            Ok(vm) => return Ok(vm),
            Err(error) => errors.push((turn, error)),
        }
    }
    // A host that has answered knows more than one that is down, and the message must not depend on timing.
    let most_telling = errors.into_iter().min_by_key(|(turn, error)| (error.is_no_answer(), *turn));
    Err(most_telling.map_or(FenceError::BadAddress, |(_, error)| error))
}

fn login(secret: &Secret) -> Result<Login, FenceError> {
    let line = secret.line("token")?;
    let token = line.trim().trim_start_matches("PVEAPIToken=");
    match token.split_once('=') {
        Some((id, _)) if id.contains('@') && id.contains('!') => {
            Ok(Login::Header(format!("PVEAPIToken={token}")))
        }
        _ => Err(secret.unusable("has a token that is not of the form USER@REALM!ID=SECRET")),
    }
}

impl Vm<'_> {
    async fn check_can_stop(&self, is_outage: bool) -> Result<(), FenceError> {
        // A nightly backup is no fault, until the VM has to be stopped.
        if is_outage || !self.state.is_briefly_locked() {
            self.state.check_can_stop(self.listing.id)?;
        }
        match self.may_stop().await {
            Ok(true) => Ok(()),
            Ok(false) => Err(ProxmoxError::MayNotStop(self.listing.id).into()),
            // The stop itself will tell.
            Err(_) if is_outage => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn may_stop(&self) -> Result<bool, FenceError> {
        let path = format!("path=/vms/{}", self.listing.id);
        let url = api_url(&self.session, &["access", "permissions"], Some(&path));
        let reply = self.session.fetch(Request::get(Purpose::Optional, url)).await?;
        let by_path = reply["data"].as_object().ok_or(FenceError::Lacks("permissions"))?;
        // A privilege's value only says whether it propagates, so 0 grants it too.
        Ok(by_path.values().any(|privileges| privileges.get("VM.PowerMgmt").is_some()))
    }

    async fn stop(&self) -> Result<(), FenceError> {
        self.state.check_can_stop(self.listing.id)?;
        let task = self.order_stop().await?;
        // A task that is slow or cannot be read is no failure: the VM's state will tell.
        let exit = timeout(TASK_TIME, self.exit_status_of(&task)).await.ok().flatten();
        match exit.filter(|exit| exit != "OK" && !exit.starts_with("WARNINGS")) {
            Some(exit) if exit.contains("can't lock file") => Err(ProxmoxError::Busy(self.listing.id).into()),
            Some(_) => Err(ProxmoxError::StopFailed(self.listing.id).into()),
            None => Ok(()),
        }
    }

    async fn order_stop(&self) -> Result<Value, FenceError> {
        // A shutdown that hangs would hold up the stop. HA refuses this parameter, as do versions before 8.2.
        if !self.state.is_managed() {
            match self.order("stop", json!({"overrule-shutdown": 1})).await {
                Err(FenceError::Status(400)) => {}
                outcome => return outcome,
            }
        }
        self.order("stop", json!({})).await
    }

    /// Waits for the end of a task. A token may read its own tasks without any privilege.
    async fn exit_status_of(&self, task: &Value) -> Option<String> {
        let path = ["nodes", &self.listing.host, "tasks", task["data"].as_str()?, "status"];
        loop {
            let read = Request::get(Purpose::Optional, api_url(&self.session, &path, None));
            let reply = self.session.fetch(read).await.ok()?;
            if reply["data"]["status"] != "running" {
                return reply["data"]["exitstatus"].as_str().map(str::to_owned);
            }
            sleep(BETWEEN_TASK_READS).await;
        }
    }

    /// The reply names the task that is to carry the order out.
    async fn order(&self, action: &str, parameters: Value) -> Result<Value, FenceError> {
        let url = self.listing.url(&self.session, &["status", action], None);
        self.session.fetch(Request::post(url, parameters)).await
    }
}
