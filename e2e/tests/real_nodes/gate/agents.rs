//! What becomes of a gate when its agent fails, is upgraded or is uninstalled.

use kube::ResourceExt;
use lab::chart;
use lab::real::shell;

use super::*;

/// Bits 12, 14, 22 and 39: NET_ADMIN, IPC_LOCK, SYS_BOOT and BPF.
const CAPABILITIES: &str = "0000008000405000";

async fn passes(lab: &Lab, node: &str) -> Result<bool> {
    let run = async |script: &str| shell(&format!("ip netns exec {node} bash -c '{script}'")).await.map(drop);
    gets_out(Tap::on(lab, node).await?, &HUB.to_string(), run).await
}

#[test]
fn a_gate_outlives_its_agent_and_no_upgrade_or_uninstall_closes_or_leaves_one() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery"], SHORT_TIMINGS).await?;
        lab.install_with(&WITH_GATES).await?;
        arm(&lab).await?;
        let node = SPARE;
        assert_eq!(lab.agent_status(node, "CapEff")?, CAPABILITIES);
        let boot = lab.machine(node)?.boot_id();

        // A frozen agent, and then a killed one whose successor cannot ask the API server.
        lab.signal_agent(node, "STOP").await?;
        lab.until_reason(node, "Held", "GateClosed").await?;
        assert!(!passes(&lab, node).await? && lab.view.is_ready(node));
        let tap = Tap::on(&lab, node).await?;
        lab.block_api_server(node, true).await?;
        lab.signal_agent(node, "KILL").await?;
        lab.until_phase(node, "Cancelled").await?;
        assert!(tap.has_seen_port(9473) && !passes(&lab, node).await?, "witnesses have opened the gate");
        lab.block_api_server(node, false).await?;
        poll("the gate is open", async || Ok(passes(&lab, node).await?.then_some(()))).await?;

        lab.until_all_are_armed().await?;
        let closures = async || {
            let all = lab.cluster.watchdogs().list(&Default::default()).await?;
            anyhow::Ok(Vec::from_iter(all.iter().map(|it| it.data["status"]["gate"]["closures"].as_u64())))
        };
        poll("the closure is counted", async || Ok(closures().await?.contains(&Some(1)).then_some(())))
            .await?;
        let (before, old) =
            (closures().await?, Vec::from_iter(lab.view.agent_pods().iter().map(|pod| pod.uid())));
        lab.helm("upgrade", &["--reset-then-reuse-values", "--set", "log.format=text"]).await?;
        until("the old agents are gone", || {
            lab.view.agent_pods().iter().all(|pod| !old.contains(&pod.uid()))
        })
        .await?;
        lab.until_all_are_armed().await?;
        assert_eq!(closures().await?, before);

        uninstall(&lab).await?;
        lab.install_with(&[WITH_GATES[0], WITH_GATES[1], "--set=uninstallHook.enabled=true"]).await?;
        lab.until_all_are_armed().await?;
        uninstall(&lab).await?;
        assert_eq!(lab.machine(node)?.boot_id(), boot);
        lab.close();
        Ok(())
    })
}

async fn uninstall(lab: &RealLab) -> Result<()> {
    let has_a_gate = || lab.machines().iter().any(|machine| lab.has_gate(machine.name()));
    assert!(has_a_gate());
    chart::uninstall(&lab.control_plane).await?;
    until("no agent and no gate is left", || lab.view.agent_pods().is_empty() && !has_a_gate()).await
}
