//! What passes a gate and what does not, whatever else happens to the node's network.
//!
//! This rearranges a kernel's programs, filters and devices, so it is done to a guest's.

use lab::real::{Guest, Kernel, shell};
use lab::reports::text;

use super::guests::{NODE, with_a_guest};
use super::*;

/// A plugin sends what is routed to this address out of another device than the route's.
const REDIRECTED: &str = "10.50.0.1";

async fn passes(lab: &Lab, guest: &mut Guest, address: &str) -> Result<bool> {
    let run = async |script: &str| guest.run_with_tools(script).await;
    gets_out(Tap::on(lab, Guest::CABLE).await?, address, run).await
}

#[test]
fn no_firewall_plugin_or_new_link_gets_round_a_closed_gate() -> Result<()> {
    with_a_guest(Kernel::Linux6_12, "Observe", async |lab, mut guest| {
        let (guest, hub) = (&mut guest, &HUB.to_string());
        guest.mount_tools().await?;
        a_gate_that_observes_names_what_it_would_stop(lab, guest).await?;
        an_api_server_behind_a_tunnel_is_named(lab, guest).await?;
        let _endpoint = guest.put_api_server_behind_nat(lab).await?;
        guest.start_agent().await?;
        arm(lab).await?;

        // The hub's address must be known while the guest is off the bridge.
        let know_the_hub = format!("ip neighbour replace {HUB} lladdr 02:00:00:00:00:01 dev eth0");
        let plugin = format!(
            "{know_the_hub}
             ip link add lxc type veth peer name lxc-peer; ip link set lxc up; ip link set lxc-peer up
             ip route add {REDIRECTED} dev lxc; ip neighbour add {REDIRECTED} lladdr 02:00:00:00:00:01 dev lxc
             tc qdisc add dev lxc clsact
             tc filter add dev lxc egress protocol ip u32 match u32 0 0 action mirred egress redirect dev eth0
             python3 -B /lab/cni_program.py eth0"
        );
        guest.run_with_tools(&plugin).await?;
        assert!(passes(lab, guest, hub).await? && passes(lab, guest, REDIRECTED).await?);

        guest.disconnect().await?;
        until_ordered(lab, NODE).await?;
        assert!(!passes(lab, guest, hub).await?, "a plugin's program has let a packet by");
        assert!(!passes(lab, guest, REDIRECTED).await?, "a redirect has gone round the gate");
        let flush = "nft flush ruleset; tc qdisc add dev eth0 clsact; tc qdisc delete dev eth0 clsact";
        guest.run_with_tools(flush).await?;
        assert!(!passes(lab, guest, hub).await?, "a flush has opened the gate");

        guest.run("echo 1 >/sys/class/net/eth0/device/remove && echo 1 >/sys/bus/pci/rescan").await?;
        let set_up = format!("ip address add 10.96.0.9/24 dev eth0; ip link set eth0 up; {know_the_hub}");
        guest.run_with_tools(&set_up).await?;
        assert!(!passes(lab, guest, hub).await?, "a new card has no gate");
        Ok(())
    })
}

async fn a_gate_that_observes_names_what_it_would_stop(lab: &Lab, guest: &mut Guest) -> Result<()> {
    lab.until_arming(NODE, "Observe").await?;
    let tap = Tap::on(lab, Guest::CABLE).await?;
    guest.run("until test -e /sys/fs/bpf/node-recovery/link-2; do sleep 1; done").await?;
    // A new gate gets its first deadline after its trial, and that passes while the agent is frozen.
    guest.run("sleep 4; kill -STOP $agent; sleep 11").await?;
    guest.run_with_tools(&format!("echo >/dev/udp/{HUB}/2049")).await?;
    until("the datagram has arrived", || tap.has_seen_port(2049)).await?;
    guest.run("kill -CONT $agent").await?;
    poll("the status names the traffic", async || {
        let gate = lab.cluster.watchdog(NODE).await?.status["gate"].clone();
        let is_named = gate["stopped"].to_string().contains(&format!("UDP to {HUB}:2049"));
        Ok((is_named && gate["closures"] == 1).then_some(()))
    })
    .await?;
    guest.stop_agent().await
}

async fn an_api_server_behind_a_tunnel_is_named(lab: &Lab, guest: &mut Guest) -> Result<()> {
    let tunnel = "ip link add tunnel up type vxlan id 7 dstport 4789 remote";
    shell(&format!("{tunnel} 10.96.0.9; ip address add 10.70.0.1/24 dev tunnel")).await?;
    let rule = "ipproto 6 dport 443 table 7";
    let through_the_tunnel = format!(
        "{tunnel} {HUB}; ip address add 10.70.0.2/24 dev tunnel
         ip route add default via 10.70.0.1 table 7; ip rule add {rule}"
    );
    guest.run_with_tools(&through_the_tunnel).await?;
    lab.apply_policy("default", policy("Enforce")).await?;
    guest.start_agent().await?;
    let status = lab.until_arming(NODE, "GateUnfit").await?.status;
    assert!(text(&status["message"]).contains("without a tunnel"), "{status}");
    guest.stop_agent().await?;
    guest.run_with_tools(&format!("ip rule delete {rule}")).await
}
