//! What passes a gate and what does not, whatever else happens to the node's network and its agent.

use kube::ResourceExt;
use lab::chart;
use lab::real::{script, shell};
use lab::reports::text;

use super::*;

/// Bits 12, 14, 22 and 39: NET_ADMIN, IPC_LOCK, SYS_BOOT and BPF.
const CAPABILITIES: &str = "0000008000405000";

async fn on(node: &str, commands: &str) -> Result<()> {
    shell(&format!("ip netns exec {node} sh -ec '{commands}'")).await.map(drop)
}

/// Sends a datagram from the node's own network namespace.
async fn send(node: &str, address: &str, port: u16) -> Result<()> {
    on(node, &format!(r#"bash -c "echo >/dev/udp/{address}/{port}""#)).await
}

/// Port 123 always passes, so once that has arrived, a datagram that was sent before it would have too.
async fn passes(lab: &Lab, node: &str, cable: &str, address: &str) -> Result<bool> {
    let tap = Tap::on(lab, cable).await?;
    poll("NTP gets through", async || {
        send(node, address, 3260).await?;
        send(node, address, 123).await?;
        Ok(tap.has_seen_port(123).then_some(()))
    })
    .await?;
    Ok(tap.has_seen_port(3260))
}

async fn until_passing(lab: &Lab, node: &str, cable: &str, address: &str, is_wanted: bool) -> Result<()> {
    let what = format!("the gate on {cable} {}", if is_wanted { "is open" } else { "stops traffic" });
    poll(&what, async || Ok((passes(lab, node, cable, address).await? == is_wanted).then_some(()))).await
}

#[test]
fn no_firewall_plugin_or_new_link_gets_round_a_closed_gate() -> Result<()> {
    Enclosure::default().run(async || {
        let mut lab = RealLab::with(&["node-recovery"], SHORT_TIMINGS).await?;
        let (node, hub) = (SPARE, &HUB.to_string());
        lab.put_api_server_behind_nat(node).await?;
        lab.install_with(&WITH_GATES).await?;
        a_gate_that_observes_names_what_it_would_stop(&lab, node).await?;
        an_api_server_behind_a_tunnel_is_named(&lab, "worker-1").await?;
        arm(&lab).await?;
        assert_eq!(lab.agent_status(node, "CapEff")?, CAPABILITIES);

        // A plugin sends what is routed to one device out of another, and passes it with a program of its own.
        on(node, &format!(
            "ip link add lxc type veth peer name lxc-peer; ip link set lxc up; ip link set lxc-peer up
             ip route add 10.50.0.1 dev lxc; ip neighbour add 10.50.0.1 lladdr 02:00:00:00:00:01 dev lxc
             tc qdisc add dev lxc clsact
             tc filter add dev lxc egress protocol ip u32 match u32 0 0 action mirred egress redirect dev eth0
             /usr/bin/python3 -B {} eth0", script("cni_program.py").display()
        )).await?;
        assert!(passes(&lab, node, node, hub).await? && passes(&lab, node, node, "10.50.0.1").await?);

        on(node, "ip rule add ipproto tcp dport 8443 blackhole").await?;
        lab.block_all_but_workloads(node, true).await?;
        until_ordered(&lab, node).await?;
        assert!(!passes(&lab, node, node, hub).await?, "a plugin's program has let a packet by");
        assert!(!passes(&lab, node, node, "10.50.0.1").await?, "a redirect has gone round the gate");
        on(node, "nft flush ruleset; tc qdisc add dev eth0 clsact; tc qdisc delete dev eth0 clsact").await?;
        assert!(!passes(&lab, node, node, hub).await?, "a flush has opened the gate");

        shell(&format!("ip link add second up type veth peer name eth1 netns {node}; ip address add 10.60.0.1/24 dev second")).await?;
        on(node, "ip address add 10.60.0.2/24 dev eth1; ip link set eth1 up").await?;
        assert!(!passes(&lab, node, "second", "10.60.0.1").await?, "a new link has no gate");

        // The agent can mend nothing from here on.
        lab.signal_agent(node, "STOP").await?;
        on(node, "ip link set eth1 down; ip link set eth1 name storage; ip link set storage up").await?;
        assert!(!passes(&lab, node, "second", "10.60.0.1").await?, "a link has lost its gate with its name");
        lab.close();
        Ok(())
    })
}

async fn a_gate_that_observes_names_what_it_would_stop(lab: &RealLab, node: &str) -> Result<()> {
    lab.apply_policy("default", policy("Observe")).await?;
    lab.until_arming(node, "Observe").await?;
    until("the node has a gate", || lab.has_gate(node)).await?;
    let tap = Tap::on(lab, node).await?;
    // The agent gives a new gate its first deadline after the trial.
    throughout(Duration::from_secs(4), "the node has a gate", || lab.has_gate(node)).await?;
    lab.signal_agent(node, "STOP").await?;
    throughout(Duration::from_secs(11), "the node is not tainted", || lab.is_unmarked(node)).await?;
    send(node, &HUB.to_string(), 2049).await?;
    until("the datagram has arrived", || tap.has_seen_port(2049)).await?;
    lab.signal_agent(node, "CONT").await?;
    poll("the status names the traffic", async || {
        let gate = lab.cluster.watchdog(node).await?.status["gate"].clone();
        let is_named = gate["stopped"].to_string().contains(&format!("UDP to {HUB}:2049"));
        Ok((is_named && gate["closures"] == 1).then_some(()))
    })
    .await
}

async fn an_api_server_behind_a_tunnel_is_named(lab: &RealLab, node: &str) -> Result<()> {
    let tunnel = "ip link add tunnel up type vxlan id 7 dstport 4789";
    shell(&format!("{tunnel}; ip address add 10.70.0.1/24 dev tunnel")).await?;
    let rule = "ipproto tcp dport 443 table 7";
    on(
        node,
        &format!(
            "{tunnel} remote {HUB}; ip address add 10.70.0.2/24 dev tunnel
         ip route add default via 10.70.0.1 table 7; ip rule add {rule}"
        ),
    )
    .await?;
    lab.apply_policy("default", policy("Enforce")).await?;
    let status = lab.until_arming(node, "GateUnfit").await?.status;
    assert!(text(&status["message"]).contains("without a tunnel"), "{status}");
    on(node, &format!("ip rule delete {rule}")).await
}

#[test]
fn a_gate_outlives_its_agent_and_no_upgrade_or_uninstall_closes_or_leaves_one() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery"], SHORT_TIMINGS).await?;
        lab.install_with(&WITH_GATES).await?;
        arm(&lab).await?;
        let (node, hub) = (SPARE, &HUB.to_string());
        let boot = lab.machine(node)?.boot_id();

        // A frozen agent, and then a killed one whose successor cannot ask the API server.
        lab.signal_agent(node, "STOP").await?;
        lab.until_reason(node, "Held", "GateClosed").await?;
        assert!(!passes(&lab, node, node, hub).await? && lab.view.is_ready(node));
        let tap = Tap::on(&lab, node).await?;
        lab.block_api_server(node, true).await?;
        lab.signal_agent(node, "KILL").await?;
        lab.until_phase(node, "Cancelled").await?;
        assert!(
            tap.has_seen_port(9473) && !passes(&lab, node, node, hub).await?,
            "witnesses have opened the gate"
        );
        lab.block_api_server(node, false).await?;
        until_passing(&lab, node, node, hub, true).await?;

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
