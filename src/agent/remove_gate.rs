//! `remove-gate`: does for a person what an agent does when it disarms. It runs on the node.

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::gate::Gate;
use super::options::Places;
use super::state_file::StateFile;
use super::watchdog::WatchdogDevice;
use crate::api::Arming;
use crate::client::{Cluster, Connection};
use crate::self_fencing::agent::{StatusWrite, Written};

const DEADLINE: Duration = Duration::from_secs(10);
const REBOOT: &str = "Reboot this node, which ends its gate safely";

/// Take the gate off this node, if its agent cannot. Run it on the node, as root
#[derive(clap::Args)]
#[command(after_help = "\
It needs a kubeconfig that may list NodeWatchdogs and update their status. It refuses if the node's pods may
have been moved, because the writes that the node holds would then destroy their data.")]
pub struct RemoveGate {
    #[command(flatten)]
    places: Places,
}

impl RemoveGate {
    /// Returns what to tell the person.
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<&'static str> {
        let (gate, boot_id) = (Gate::at(&self.places)?, WatchdogDevice::at(&self.places)?.boot_id()?);
        let file = StateFile::new(&self.places.state_dir, boot_id.clone());
        // Only root can see into the BPF file system, and anyone else would seem to have no gate.
        let places = &self.places;
        let folder = places.emulator().unwrap_or(&places.bpf_dir);
        folder
            .read_dir()
            .with_context(|| format!("cannot read {}. Run this on the node, as root", folder.display()))?;
        let _lock = file.lock().context(
            "the agent is running. Pause the policy, and it takes the gate away itself. If it hangs, kill it",
        )?;
        let Some(setting) = gate.read()? else { return Ok("This node has no gate.") };
        if setting.stops_traffic {
            withdraw(&connection.open().await?, &boot_id).await?;
            ensure!(file.remove(), "cannot remove the agent's memory from --state-dir");
        }
        gate.remove()?;
        Ok("The gate is removed. The node is not armed until its agent runs again.")
    }
}

/// The write carries the resourceVersion that had no order, so no order can be stored before it or after it.
async fn withdraw(cluster: &Cluster, boot_id: &str) -> anyhow::Result<()> {
    let unknown = || format!("an order may stand, so the gate stays. {REBOOT}. The API server cannot say");
    let Some(mut object) = cluster.watchdog_of_boot(boot_id).await.with_context(unknown)? else {
        bail!(
            "this boot's NodeWatchdog is gone, and an order may have gone with it, so the gate stays. {REBOOT}"
        );
    };
    ensure!(
        !object.orders_reset_of(boot_id),
        "the operator has ordered a reboot, so the gate stays. {REBOOT}"
    );
    let status = &mut object.status;
    (status.armed, status.reason, status.writes) = (false, Arming::Stopped, status.writes.wrapping_add(1));
    status.message = "A person has removed the gate.".to_owned();
    match cluster.write_watchdog_status(&StatusWrite { object: *object, deadline: DEADLINE }).await {
        (Written::Stored(stored), _) if !stored.status.armed => Ok(()),
        (_, Some(error)) => Err(error).context("cannot store that the node is not armed, so the gate stays"),
        _ => bail!("the node's NodeWatchdog has just changed, so the gate stays. Run this again"),
    }
}
