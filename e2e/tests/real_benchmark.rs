//! Measures the real gate on real kubelets, and prints the figures. `docs/performance.md` has the method.
//!
//! It needs root and a machine with nothing else to do: `cargo test --test real_benchmark -- --test-threads 1 --show-output`

use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::Timings;
use lab::real::{Ceph, Enclosure, HUB, Postgres, RealLab, RedfishBmc, SPARE};
use lab::stand_ins::UNLISTED_DRIVER;
use lab::wait::until;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};
use tokio::time::sleep;

const WITH_GATES: [&str; 2] = ["--set", "agent.enabled=true,agent.namespace=kube-system,agent.device="];
/// The two nodes take turns so often that the machine's drift affects both alike.
const TURN: Duration = Duration::from_millis(50);
const TURNS: usize = 200;

fn gate(timeout: &str) -> Value {
    json!({"gate": {"isolationTimeout": timeout, "drivers": [UNLISTED_DRIVER]}})
}

fn gate_on(node: &str, timeout: &str) -> Value {
    let mut method = gate(timeout);
    method["nodeSelector"] = json!({"matchLabels": {"kubernetes.io/hostname": node}});
    method
}

async fn fence_with(lab: &RealLab, methods: Value) -> Result<()> {
    lab.apply_policy("default", json!({"fencing": {"methods": methods}})).await
}

#[test]
fn postgresql_on_ceph_with_the_blocklist() -> Result<()> {
    let has_gate = std::env::var_os("WITH_GATE").is_some();
    let scenario = async || {
        let lab = RealLab::with(&["node-recovery", "postgres"], Timings::STOCK).await?;
        let (ceph, ()) = tokio::try_join!(Ceph::start(&lab), lab.install_with(&WITH_GATES))?;
        ceph.enable_blocklist(&lab);
        let (node, bmc) = (lab.other_worker().await?, RedfishBmc::start(&lab).await?);
        fence_with(&lab, json!([if has_gate { gate("3s") } else { bmc.method() }])).await?;
        if has_gate {
            lab.until_all_are_armed().await?;
        }
        until("FencingReady is True", || lab.view.policy("default").is("FencingReady")).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        // A cut halfway between two heartbeats is the average case for a BMC.
        lab.until_heartbeat(&node).await?;
        sleep(Timings::STOCK.lease_renewal / 2).await;
        lab.machine(&node)?.power_off();
        postgres.commits.until_acknowledged_by(SPARE).await?;
        let method = if has_gate { "a gate at 3 s" } else { "a BMC" };
        println!("With {method}, the client could not commit for {:.1?}.", postgres.commits.downtime());
        ensure!(postgres.find_damage().await?.is_empty(), "the database is damaged");
        lab.finish()
    };
    Enclosure::default().run(scenario)?;
    if Enclosure::is_inside() { Ok(()) } else { Enclosure::default().with("WITH_GATE", "1").run(scenario) }
}

#[test]
fn traffic_through_an_open_gate_and_the_agent_at_rest() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery"], Timings::STOCK).await?;
        lab.install_with(&WITH_GATES).await?;
        let nodes = ["worker-1", "worker-2"];
        for [gated, plain] in [nodes, [nodes[1], nodes[0]]] {
            fence_with(&lab, json!([gate_on(gated, "10s")])).await?;
            lab.until_arming(gated, "Armed").await?;
            until("the other node has no gate", || !lab.has_gate(plain)).await?;
            for (what, rate) in
                [("TCP throughput", tcp_rate as fn(&str) -> _), ("Small-packet rate", udp_rate)]
            {
                let ratios = (0..TURNS).map(|_| Ok(rate(gated)? / rate(plain)?));
                let mut ratios = tokio::task::block_in_place(|| ratios.collect::<io::Result<Vec<f64>>>())?;
                ratios.sort_by(f64::total_cmp);
                println!("{what} on {gated}, against a node with no gate: {:.3}", ratios[TURNS / 2]);
            }
        }

        let writes =
            async || anyhow::Ok(lab.cluster.watchdog(nodes[1]).await?.status["writes"].as_u64().unwrap_or(0));
        let (before, written, rest) = (lab.agent_usage(nodes[1])?, writes().await?, Duration::from_secs(60));
        sleep(rest).await;
        let after = lab.agent_usage(nodes[1])?;
        println!(
            "The agent at rest: {:.1} MiB (at most {:.1}), {:.2}% of a core, {} writes.",
            after.resident_mib,
            after.peak_mib,
            (after.cpu - before.cpu).div_duration_f64(rest) * 100.0,
            writes().await? - written
        );
        lab.finish()
    })
}

/// Opens a socket in the node's network namespace.
fn on<T: Send>(node: &str, open: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let namespace = File::open(format!("/run/netns/{node}"))?;
    let inside = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
        open()
    };
    thread::scope(|scope| scope.spawn(inside).join().expect("it does not panic"))
}

fn rate_of(mut send: impl FnMut() -> io::Result<usize>) -> io::Result<f64> {
    let (began, mut sent) = (Instant::now(), 0);
    while began.elapsed() < TURN {
        sent += send()?;
    }
    Ok(sent as f64 / began.elapsed().as_secs_f64())
}

fn tcp_rate(node: &str) -> io::Result<f64> {
    let listener = TcpListener::bind((HUB, 0))?;
    let mut sender = on(node, || TcpStream::connect(listener.local_addr()?))?;
    let mut receiver = io::BufReader::with_capacity(1 << 18, listener.accept()?.0);
    thread::spawn(move || io::copy(&mut receiver, &mut io::sink()));
    let block = vec![0; 1 << 18];
    rate_of(|| sender.write(&block))
}

/// Nobody reads the datagrams, so the sender's core does all the work.
fn udp_rate(node: &str) -> io::Result<f64> {
    let (receiver, sender) = (UdpSocket::bind((HUB, 0))?, on(node, || UdpSocket::bind("0.0.0.0:0"))?);
    sender.connect(receiver.local_addr()?)?;
    rate_of(|| sender.send(&[0; 18]))
}

#[test]
fn ten_minutes_with_every_core_saturated() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::with(&["node-recovery"], Timings::STOCK).await?;
        lab.install_with(&WITH_GATES).await?;
        fence_with(&lab, json!([gate_on("worker-1", "3s"), gate("10s")])).await?;
        lab.until_all_are_armed().await?;
        let boots = Vec::from_iter(lab.machines().iter().map(|machine| machine.boot_id()));

        let end = Instant::now() + Duration::from_secs(600);
        for _ in 0..4 * thread::available_parallelism()?.get() {
            thread::spawn(move || while Instant::now() < end {});
        }
        tokio::time::sleep_until(end.into()).await;
        for (machine, boot) in lab.machines().iter().zip(boots) {
            let watchdog = lab.cluster.watchdog(machine.name()).await?;
            let (timeout, closures) =
                (&watchdog.spec["isolationTimeout"], &watchdog.status["gate"]["closures"]);
            println!("At {timeout}: {closures} closures. Rebooted: {}.", machine.boot_id() != boot);
        }
        lab.finish()
    })
}
