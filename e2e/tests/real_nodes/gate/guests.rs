//! The shipped binary on Debian's kernels, in a virtual machine with a network card.

use std::fs;

use lab::real::{Guest, Kernel};
use lab::{Agents, Setup};

use super::*;

pub const NODE: &str = "worker-1";
const NBD_PORT: u16 = 10809;

pub fn with_a_guest(
    kernel: Kernel,
    mode: &str,
    scenario: impl AsyncFnOnce(&Lab, Guest) -> Result<()>,
) -> Result<()> {
    Enclosure::default().for_a_guest(kernel)?.run(async || {
        let lab = Lab::start(Setup::workers(1)).await?;
        let _network = Guest::lay_network(&lab).await?;
        let _witnesses = Agents::start_on(&lab, &lab.machines()[1..], HUB.into()).await?;
        let _operator = lab.start_operator_with_agents().await?;
        lab.apply_policy("default", policy(mode)).await?;
        let mut guest = Guest::boot(&lab, NODE, kernel).await?;
        guest.start_agent().await?;
        scenario(&lab, guest).await?;
        lab.finish()
    })
}

#[test]
fn no_write_of_the_kernels_nbd_client_arrives_after_the_proof_and_the_guest_reboots_closed() -> Result<()> {
    with_a_guest(Kernel::Linux6_12, "Enforce", async |lab, mut guest| {
        lab.until_all_are_armed().await?;
        a_person_can_remove_the_gate_of_a_dead_agent(lab, &mut guest).await?;
        let disk = lab.control_plane.sandbox.write("disk.img", [0; 1 << 16])?;
        let _server = Guest::serve_disk(lab, &disk)?;
        guest
            .run(&format!("insmod nbd.ko && until nbd-client {HUB} -name disk /dev/nbd0; do sleep 1; done"))
            .await?;
        guest.run("(while dd if=/dev/urandom of=/dev/nbd0 bs=4k count=1 conv=fsync 2>/dev/null; do :; done) & :").await?;
        until_written(&disk).await?;

        // The kernel holds a write from here on, which TCP tries to send again and again.
        guest.disconnect().await?;
        until_ordered(lab, NODE).await?;
        let (content, tap) = (fs::read(&disk)?, Tap::on(lab, Guest::CABLE).await?);
        guest.run("kill -STOP $agent").await?;
        guest.run(BOND).await?;
        guest.reconnect().await?;
        guest.run(&format!("until ping -c 1 -W 1 {HUB}; do sleep 1; done")).await?;
        // By then TCP has tried again, as it waits no longer than it has waited so far.
        let is_unchanged = || fs::read(&disk).is_ok_and(|it| it == content) && !tap.has_seen_port(NBD_PORT);
        throughout(Duration::from_secs(25), "no write has arrived", is_unchanged).await?;
        guest.run(&format!("grep -q ':{NBD_PORT:04X} 01 0000[1-9A-F]' /proc/net/tcp")).await?;
        assert_eq!(lab.until_phase(NODE, "OutOfService").await?.status["evidence"], "Gate");

        guest.run("(sleep 1; kill -CONT $agent) & :").await?;
        until("the guest has rebooted", || guest.has_reset()).await?;
        ensure!(is_unchanged(), "a write has arrived during the reboot");
        ensure_nothing_left(&tap)
    })
}

/// Renames the card, and makes it part of a bond that has its address.
const BOND: &str = "insmod tls.ko; insmod bonding.ko && ip address flush dev eth0 && ip link set eth0 down \
    && ip link set eth0 name uplink && echo +uplink >/sys/class/net/bond0/bonding/slaves \
    && ip address add 10.96.0.9/24 dev bond0 && ip link set bond0 up";

async fn until_written(disk: &std::path::Path) -> Result<()> {
    let before = fs::read(disk)?;
    until("a write arrives", || fs::read(disk).is_ok_and(|content| content != before)).await
}

async fn a_person_can_remove_the_gate_of_a_dead_agent(lab: &Lab, guest: &mut Guest) -> Result<()> {
    let remove = "node-recovery remove-gate --kubeconfig kubeconfig";
    guest
        .run(&format!("! {remove} && kill -9 $agent; wait $agent; test -d /sys/fs/bpf/node-recovery"))
        .await?;
    guest.run(&format!("{remove} && test ! -e /sys/fs/bpf/node-recovery")).await?;
    lab.until_arming(NODE, "Stopped").await?;
    guest.start_agent().await?;
    lab.until_all_are_armed().await
}

#[test]
fn on_linux_6_1_the_agent_says_why_it_cannot_arm() -> Result<()> {
    with_a_guest(Kernel::Linux6_1, "Enforce", async |lab, _guest| {
        assert_eq!(lab.until_arming(NODE, "GateUnfit").await?.status["armed"], false);
        until("FencingReady names the kernel", || {
            let problems = lab.view.policy("default").status["fencingProblems"].to_string();
            problems.contains("needs Linux 6.6 or later, for tcx, and the node runs 6.1.")
        })
        .await
    })
}
