//! Recoveries that one release begins, and the other carries on.

use std::path::Path;

use anyhow::Result;
use lab::operator::{self, Launch};
use lab::power::{Devices, Fault};
use lab::wait::until;
use lab::{Lab, Operator, Setup};

use crate::{FENCED, ON_A_TIMER, prepare};

pub async fn upgrade_then_roll_back(first_release: &Path) -> Result<()> {
    take_turns([first_release, operator::binary().await?]).await
}

pub async fn roll_back_then_upgrade(first_release: &Path) -> Result<()> {
    take_turns([operator::binary().await?, first_release]).await
}

/// The binary changes at each stage. Between them, the two cases hand over every kind of checkpoint
/// in both directions.
async fn take_turns(binaries: [&Path; 2]) -> Result<()> {
    let lab = Lab::start(Setup::workers(2)).await?;
    let devices = Devices::start(&lab).await?;
    let mut binaries = binaries.into_iter().cycle();
    let mut hand_over = async |previous: Option<Operator>| {
        drop(previous);
        let launch = Launch { flags: &["--leader-elect=false"], ..Launch::default() };
        let binary = binaries.next().expect("a cycle has no end");
        let mut operator = Operator::launch_binary(binary, &lab.control_plane, &lab.cluster, launch).await?;
        operator.until_ready().await.map(|()| operator)
    };
    let nodes = [ON_A_TIMER, FENCED];
    let disk = |node| format!("disk-{node}-0");

    let operator = hand_over(None).await?;
    let databases = prepare(&lab, &devices).await?;
    devices.inject(FENCED, Fault::StaysOn);
    nodes.iter().for_each(|node| lab.disks.fail_detach(&disk(node), "not yet"));
    lab.machine(ON_A_TIMER)?.power_off();
    lab.machine(FENCED)?.disconnect();
    lab.until_reason(ON_A_TIMER, "Clearing", "DetachFailing").await?;
    until("a power-off is ordered", || devices.power_offs(FENCED) > 0).await?;

    devices.repair(FENCED);
    let operator = hand_over(Some(operator)).await?;
    lab.disks.fix_detach(&disk(&ON_A_TIMER));
    lab.until_phase(ON_A_TIMER, "OutOfService").await?;
    lab.until_reason(FENCED, "Clearing", "DetachFailing").await?;

    let _operator = hand_over(Some(operator)).await?;
    lab.disks.fix_detach(&disk(&FENCED));
    lab.until_moved(&databases.each_ref()).await?;
    let fenced = lab.machine(FENCED)?;
    until("the machine is switched on again", || fenced.is_powered()).await?;
    fenced.reconnect();
    lab.machine(ON_A_TIMER)?.power_on();

    for (node, evidence) in nodes.into_iter().zip(["Assumed", "Redfish"]) {
        let record = lab.until_released(node).await?;
        assert_eq!(record.status["evidence"], evidence, "{record}");
        assert_eq!(record.pod(&format!("{node}-0"))["fate"], "ForceDeleted", "{record}");
    }
    assert_eq!(lab.view.records().len(), 2, "a release could not read the other's record");
    lab.finish()
}
