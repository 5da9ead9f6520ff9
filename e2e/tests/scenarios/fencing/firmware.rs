//! BMCs that work, but not as the standard would have them.

use anyhow::Result;
use lab::power::{Devices, Fault};
use lab::wait::until;
use lab::{Lab, Setup, cases};

use super::{
    fenced_by, is_left_alone, moves_on_evidence, prepare, until_held_because, until_the_policy_reports,
};

#[tokio::test]
async fn a_bmc_passes_its_check_exactly_if_it_can_be_switched_off() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    let is_switched_off = async |node: &str, fault| {
        devices.inject(node, fault);
        let db = prepare(&lab, node, fenced_by(devices.redfish())).await?;
        until("the BMC has passed its check", || lab.view.policy(node).is("FencingReady")).await?;
        lab.machine(node)?.disconnect();
        moves_on_evidence(&lab, node, &db, "Redfish").await?;
        assert_eq!(devices.power_offs(node), 1);
        Ok(())
    };
    cases![
        is_switched_off("worker-1", Fault::RefusesEveryOtherLogin),
        is_switched_off("worker-2", Fault::Slow),
        is_switched_off("worker-3", Fault::ListsNoResetTypes),
        is_switched_off("worker-4", Fault::ForbidsActionInfo),
        is_switched_off("worker-5", Fault::RedirectsToASlash),
        a_bmc_with_no_reset_action_fails_its_check(&lab, &devices, "worker-6"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_bmc_with_no_reset_action_fails_its_check(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    devices.inject(node, Fault::HasNoResetAction);
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    until_the_policy_reports(lab, node, "no reset action").await?;
    lab.machine(node)?.disconnect();
    until_held_because(lab, node, "no reset action").await?;
    is_left_alone(lab, node, &db).await?;
    lab.machine(node)?.power_off();
    moves_on_evidence(lab, node, &db, "Redfish").await
}
