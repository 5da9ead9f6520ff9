//! `fence` and `drill`, on nodes whose kubelets are alive.

use anyhow::Result;
use lab::power::Fault;
use lab::real::{Enclosure, RealLab, SHORT_TIMINGS, SPARE};
use lab::wait::until;

use crate::{database_on, fence_with_bmc, gate, quick_policy, until_handed_over};

#[test]
fn a_bmc_fences_a_live_kubelet_and_passes_a_drill_unless_it_does_not_switch() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::start().await?;
        let (node, leading) = (lab.other_worker().await?, lab.leading_worker().await?);
        let bmc = fence_with_bmc(&lab, quick_policy()).await?;
        let db = database_on(&lab, &node).await?;

        lab.run(&format!("fence {node} --yes")).await?.shows(0, &["has been asked"]);
        until_handed_over(&lab, &node, &db).await?;
        assert_eq!(lab.until_released(&node).await?.status["evidence"], "Redfish");

        lab.run(&format!("drill {leading} --yes")).await?.shows(0, &["Get proof", "PASSED"]);
        assert_eq!([&node, &leading].map(|it| bmc.devices.power_offs(it)), [1, 1]);

        bmc.devices.inject(SPARE, Fault::StaysOn);
        lab.run(&format!("drill {SPARE} --live --yes")).await?.shows(3, &["FAILED", "distrusted"]);
        until_handed_over(&lab, &node, &db).await?;
        lab.finish()
    })
}

#[test]
fn a_gate_fences_a_live_kubelet_and_passes_a_drill() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery"], SHORT_TIMINGS).await?;
        lab.install_with(&gate::WITH_GATES).await?;
        gate::arm(&lab).await?;
        let (node, leading) = (lab.other_worker().await?, lab.leading_worker().await?);
        let db = database_on(&lab, &node).await?;
        lab.machines().iter().for_each(|machine| machine.reboot_slowly());

        lab.run(&format!("fence {node} --yes")).await?.shows(0, &["its gate reboots it"]);
        until_handed_over(&lab, &node, &db).await?;
        lab.machine(&node)?.power_on();
        assert_eq!(lab.until_released(&node).await?.status["evidence"], "Gate");
        lab.until_all_are_armed().await?;
        until("the gates are known to work", || lab.view.policy("default").is("FencingReady")).await?;

        let drill = lab.begin(&format!("drill {leading} --yes")).await?;
        lab.until_phase(&leading, "OutOfService").await?;
        lab.machine(&leading)?.power_on();
        drill.end().await?.shows(0, &["Get proof", "PASSED: the gate method"]);
        until("the node is uncordoned", || !lab.is_cordoned(&leading)).await?;
        lab.finish()
    })
}
