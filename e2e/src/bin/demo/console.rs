//! Lets a person operate the nodes' switches from the terminal.

use std::io::stdin;

use anyhow::{Context, Result};
use lab::{Lab, Machine};
use tokio::sync::mpsc;

struct Switch {
    name: &'static str,
    effect: &'static str,
    work: fn(&Machine),
}

const SWITCHES: [Switch; 7] = [
    Switch { name: "off", effect: "cut the power", work: Machine::power_off },
    Switch { name: "on", effect: "restore the power, with a new boot ID", work: Machine::power_on },
    Switch { name: "disconnect", effect: "cut the network", work: Machine::disconnect },
    Switch { name: "reconnect", effect: "restore the network", work: Machine::reconnect },
    Switch {
        name: "stop-runtime",
        effect: "leave the kubelet alive, but NotReady",
        work: Machine::stop_runtime,
    },
    Switch {
        name: "shutdown",
        effect: "begin a graceful shutdown that hangs",
        work: Machine::begin_shutdown,
    },
    Switch { name: "heal", effect: "undo stop-runtime or shutdown", work: Machine::heal },
];

pub async fn run(lab: &Lab) -> Result<()> {
    let plane = &lab.control_plane;
    println!("\nThe cluster stays up. In another terminal:\n");
    println!("  export KUBECONFIG={}", plane.admin_kubeconfig().display());
    println!("  {} get nodes,pods,nrp,nr -o wide\n", plane.programs().kubectl.display());
    print_help();

    let mut lines = typed_lines();
    while let Some(line) = lines.recv().await {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["quit"] => return Ok(()),
            [switch, node] => match work(lab, switch, node) {
                Ok(()) => println!("done"),
                Err(error) => println!("{error}"),
            },
            _ => print_help(),
        }
    }
    // With no input, as when run in the background, only a signal ends it.
    std::future::pending().await
}

fn work(lab: &Lab, name: &str, node: &str) -> Result<()> {
    let switch = SWITCHES.iter().find(|switch| switch.name == name);
    let switch = switch.with_context(|| format!("there is no switch {name}; type help for the list"))?;
    (switch.work)(lab.machine(node)?);
    Ok(())
}

fn print_help() {
    println!("Type a switch and a node here, such as `off spare-1`:\n");
    for Switch { name, effect, .. } in &SWITCHES {
        println!("  {:19}{effect}", format!("{name} NODE"));
    }
    println!("  {:19}remove the cluster, as Ctrl-C does", "quit");
}

/// A plain thread, since the runtime would wait for a blocked read of its own at exit.
fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    receiver
}
