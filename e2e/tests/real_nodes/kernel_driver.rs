//! The shipped binary on a real kernel's watchdog driver, in a virtual machine.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::real::{Enclosure, Guest, HUB, Kernel};
use lab::reports::text;
use lab::wait::{throughout, until};
use lab::{Agents, Lab, Setup};
use serde_json::json;

use crate::{ISOLATION_TIMEOUT, with_watchdog};

const NODE: &str = "worker-1";
/// The permit and three of the device's timeouts, which is when the operator begins to count on the reset.
const BOUND: Duration = Duration::from_secs(20);

const LOAD_CHIPSET_TIMER: &str =
    "for it in lpc_ich intel_pmc_bxt iTCO_vendor_support iTCO_wdt; do insmod $it.ko; done";

#[test]
fn a_real_watchdog_driver_resets_within_the_bound_and_not_after_a_withdrawal() -> Result<()> {
    Enclosure::default().for_a_guest(Kernel::Linux6_1)?.run(async || {
        let lab = Lab::start(Setup::workers(1)).await?;
        let _network = Guest::lay_network(&lab).await?;
        let _witnesses = Agents::start_on(&lab, &lab.machines()[1..], HUB.into()).await?;
        let _operator = lab.start_operator_with_agents().await?;
        lab.apply_policy("default", with_watchdog(json!({}))).await?;

        let mut guest = Guest::boot(&lab, NODE, Kernel::Linux6_1).await?;
        assert_eq!(lab.cluster.watchdog(NODE).await?.reason(), "NoAgent");
        the_charts_listen_address_works_without_ipv6(&mut guest).await?;
        devices_that_cannot_be_used_are_named(&lab, &mut guest).await?;

        guest.start_agent().await?;
        let status = lab.until_arming(NODE, "Armed").await?.status;
        assert_eq!((text(&status["driver"]), text(&status["deviceTimeout"])), ("i6300ESB timer", "5s"));
        guest.run("grep -q '^VmLck:.*[0-9]\\{5\\} kB' /proc/$agent/status").await?;
        throughout(ISOLATION_TIMEOUT, "a guest that is fed runs", || !guest.has_reset()).await?;
        guest.stop_agent().await?;
        guest.run("grep -qx inactive /sys/class/watchdog/watchdog0/state").await?;
        throughout(ISOLATION_TIMEOUT, "a guest that has withdrawn runs", || !guest.has_reset()).await?;

        guest.start_agent().await?;
        lab.until_arming(NODE, "Armed").await?;
        a_stop_with_no_api_server_lengthens_the_timeout_until_the_next_agent_comes(&mut guest).await?;
        guest.run("kill -9 $agent").await?;
        until_reset("killed", &mut guest).await?;

        lab.machine(NODE)?.power_off();
        lab.machine(NODE)?.power_on();
        let mut guest = Guest::boot(&lab, NODE, Kernel::Linux6_1).await?;
        // The chipset's timer comes first, and so is /dev/watchdog.
        guest.run(&format!("{LOAD_CHIPSET_TIMER} && insmod i6300esb.ko")).await?;
        guest.start_agent().await?;
        lab.until_all_are_armed().await?;
        assert_eq!(lab.cluster.watchdog(NODE).await?.status["driver"], "i6300ESB timer");
        lab.until_nodes_are_ready().await?;
        guest.disconnect().await?;
        until_reset("cut off", &mut guest).await?;
        assert!(lab.is_unmarked(NODE), "the node was tainted while it ran");
        assert_eq!(lab.until_phase(NODE, "OutOfService").await?.status["evidence"], "Watchdog");
        lab.finish()
    })
}

/// This operator is given no API server, so that it stays out of the rest of the scenario.
async fn the_charts_listen_address_works_without_ipv6(guest: &mut Guest) -> Result<()> {
    guest.run(&format!("test ! -e /proc/net/if_inet6 && sed s/{HUB}/127.0.0.1/ kubeconfig >nowhere")).await?;
    guest.run("node-recovery run --kubeconfig nowhere --listen '[::]:8080' & operator=$!").await?;
    let probe = "wget -q -O - http://10.96.0.9:8080/healthz";
    guest.run(&format!("until {probe} || ! kill -0 $operator; do sleep 0.2; done")).await?;
    guest.run("kill $operator && wait $operator").await
}

async fn a_stop_with_no_api_server_lengthens_the_timeout_until_the_next_agent_comes(
    guest: &mut Guest,
) -> Result<()> {
    let until_timeout = |seconds| {
        format!("until grep -qx {seconds} /sys/class/watchdog/watchdog0/timeout; do sleep 0.2; done")
    };
    guest.run("kill -9 $agent; wait $agent; mv kubeconfig real && cp nowhere kubeconfig").await?;
    guest.start_agent().await?;
    throughout(ISOLATION_TIMEOUT, "an agent with no API server feeds", || !guest.has_reset()).await?;
    guest.run(&format!("kill $agent && {}", until_timeout(120))).await?;
    guest.run("kill -9 $agent; wait $agent; mv real kubeconfig").await?;
    guest.start_agent().await?;
    guest.run(&until_timeout(5)).await
}

/// It leaves the i6300esb's driver loaded, and the device free.
async fn devices_that_cannot_be_used_are_named(lab: &Lab, guest: &mut Guest) -> Result<()> {
    for (set_up, reason, advice) in [
        ("true", "NoDevice", "Load its driver"),
        (LOAD_CHIPSET_TIMER, "DeviceUnfit", "may never reset this virtual machine"),
        ("rmmod lpc_ich && insmod softdog.ko nowayout=1", "DeviceUnfit", "nowayout=0"),
        (
            "rmmod softdog && insmod i6300esb.ko heartbeat=600 && exec 3>/dev/watchdog",
            "DeviceBusy",
            "RuntimeWatchdogSec=0",
        ),
    ] {
        guest.run(set_up).await?;
        guest.start_agent().await?;
        lab.until_arming(NODE, reason).await?;
        until(&format!("FencingReady says: {advice}"), || {
            lab.view.policy("default").status["fencingProblems"].to_string().contains(advice)
        })
        .await?;
        guest.stop_agent().await?;
    }
    guest.run("printf V >&3 && exec 3>&-").await
}

async fn until_reset(after_what: &str, guest: &mut Guest) -> Result<()> {
    let start = Instant::now();
    until("the guest has reset", || guest.has_reset()).await?;
    println!("The guest reset {:.1?} after its agent was {after_what}.", start.elapsed());
    ensure!(start.elapsed() < BOUND, "that is beyond the bound");
    Ok(())
}
