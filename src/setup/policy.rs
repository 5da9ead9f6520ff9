//! The proposed policy, with the reason for each choice. No text from the cluster goes into its YAML, only
//! into its comments.

use std::collections::BTreeSet;

use super::choice::{Choice, Proof};
use crate::api::{API_VERSION, POLICY_KIND, keys};
use crate::model::{Facts, Name};
use crate::report::some_of;

pub const NAME: &str = "default";
/// Each operator's name, its API group, and the kind that owns its pods.
const OPERATORS: [(&str, &str, &str); 3] = [
    ("CloudNativePG", "postgresql.cnpg.io", "Cluster"),
    ("Strimzi", "core.strimzi.io", "StrimziPodSet"),
    ("KubeVirt", KUBEVIRT, "VirtualMachineInstance"),
];
const KUBEVIRT: &str = "kubevirt.io";
const RACK: &str = "topology.rook.io/rack";

/// One line of YAML, and the comment above it. Either may be empty.
pub struct Entry {
    pub indent: usize,
    pub comment: String,
    pub yaml: String,
}

#[derive(Default)]
struct Writer(Vec<Entry>);

impl Writer {
    fn line(&mut self, indent: usize, yaml: &str) {
        self.because(indent, yaml, "");
    }

    fn because(&mut self, indent: usize, yaml: &str, comment: &str) {
        self.0.push(Entry { indent, comment: comment.to_owned(), yaml: yaml.to_owned() });
    }
}

pub fn entries(facts: &Facts, choice: &Choice) -> Vec<Entry> {
    let mut out = Writer::default();
    out.line(0, &format!("apiVersion: {API_VERSION}"));
    out.line(0, &format!("kind: {POLICY_KIND}"));
    out.line(0, "metadata:");
    out.line(2, &format!("name: {NAME}"));
    out.line(0, "spec:");
    out.because(
        2,
        "mode: Observe",
        "This only records what it would do. Change it to Enforce when you agree.",
    );
    if choice.proof != Proof::Timer && facts.machines.iter().any(|it| !it.runs_linux) {
        out.because(
            2,
            "nodeSelector:",
            "The agents run only on Linux. Give the other nodes a policy of their own.",
        );
        out.line(4, "matchLabels: {kubernetes.io/os: linux}");
    }
    add_owners(&mut out, facts);
    if choice.has_ceph && choice.ceph_blocklists {
        out.line(2, "taint:");
        out.because(
            4,
            "addNoExecute: true",
            "Ceph's driver blocklists a tainted node, and Rook asks for both effects.",
        );
        out.line(2, "release:");
        out.because(
            4,
            "stableFor: 5m",
            "Rook lifts the blocklist after five minutes. Until then the node can mount no volume.",
        );
    }
    match choice.proof {
        Proof::Timer => add_timer(&mut out, choice),
        Proof::Gate | Proof::Watchdog => add_fencing(&mut out, facts, choice),
    }
    out.0
}

fn add_owners(out: &mut Writer, facts: &Facts) {
    let runs = |group: &str, kind: &str| {
        facts.api_groups.contains(group)
            || facts.pods.iter().any(|pod| pod.is_owned_by(&format!("{kind}.{group}")))
    };
    let found = Vec::from_iter(OPERATORS.into_iter().filter(|(_, group, kind)| runs(group, kind)));
    if found.is_empty() {
        return;
    }
    out.line(2, "pods:");
    out.line(4, "forceDeleteOwners:");
    out.line(6, "- StatefulSet");
    for (operator, group, kind) in &found {
        out.because(
            6,
            &format!("- {kind}.{group}"),
            &format!("{operator} makes a pod again only once the old one is gone."),
        );
    }
    if found.iter().any(|(_, group, _)| *group == KUBEVIRT) {
        out.because(
            4,
            "requireProof:",
            "A virtual machine's disk is often ReadWriteMany, so only proof stops a second writer.",
        );
        out.line(6, "matchLabels: {kubevirt.io: virt-launcher}");
    }
}

fn add_timer(out: &mut Writer, choice: &Choice) {
    let mut why = match (choice.fenced.is_empty(), choice.unfenced.is_empty()) {
        (_, false) => format!(
            "The timer never moves a volume of {}, so a node that has one waits for a person. Add a fence device, such as a BMC or a smart plug.",
            listed(&choice.unfenced)
        ),
        (false, true) => {
            format!("The timer is safe here, because {} cuts the old node off.", listed(&choice.fenced))
        }
        (true, true) => "No volume was found that could get two writers, so the timer is safe.".to_owned(),
    };
    why += &format!(" {}", against_the_gate(choice));
    if choice.trusts_shutdown_taint && choice.unfenced.is_empty() {
        why += " With cloudShutdownTaint alone, an instance that hangs would wait for a person.";
    }
    out.because(
        2,
        "gracePeriod: 2m",
        &format!("A node counts as dead once it is not Ready and silent for this long. {why}"),
    );
}

fn add_fencing(out: &mut Writer, facts: &Facts, choice: &Choice) {
    out.line(2, "fencing:");
    out.because(
        4,
        "hungAfter: 1m",
        "A node that runs, and has been not Ready for this long, is fenced so that its pods move.",
    );
    out.line(4, "methods:");
    let need = match choice.unfenced.is_empty() {
        true => "Proof spares the wait for the timer.".to_owned(),
        false => format!(
            "A node that is only cut off could write on to {}, so its pods move only on proof.",
            listed(&choice.unfenced)
        ),
    };
    if choice.proof == Proof::Gate {
        out.because(
            6,
            "- gate:",
            &format!(
                "{need} The gate gives it in seconds with no hardware, and every kernel here is new enough."
            ),
        );
        match choice.has_longhorn {
            true => out.because(
                10,
                "isolationTimeout: 5s",
                "Longhorn goes on with a node's own replica alone after 8 s, so this is shorter.",
            ),
            false => out.because(
                10,
                "isolationTimeout: 10s",
                "A node that is cut off for this long stops its own traffic, and must then reboot.",
            ),
        }
    } else {
        out.because(6, "- watchdog:", &format!("{need} {}", against_the_gate(choice)));
        out.because(10, "isolationTimeout: 30s", "A node that is cut off for this long resets itself.");
    }
    add_topology(out, facts);
    if choice.trusts_shutdown_taint {
        out.because(
            6,
            "- cloudShutdownTaint: {}",
            "This cloud taints only an instance that is off, which covers a node that is not armed.",
        );
    } else if facts.machines.iter().any(|it| it.node.provider_id.starts_with("proxmox://")) {
        out.because(
            6,
            "# - proxmox:",
            "Proxmox VE can also stop a VM whose kernel hangs. Fill in its address, and create the Secret.",
        );
        out.line(6, "#     urls: [https://pve.example.com:8006]");
        out.line(6, "#     secretName: proxmox");
    } else if facts
        .machines
        .iter()
        .all(|it| !it.node.provider_id.contains("://") || it.node.provider_id.starts_with("metal"))
    {
        let why = "If these machines have BMCs, add them for a node that is not armed. Then set gracePeriod above the time that a reboot takes.";
        out.because(6, "# - redfish:", why);
        out.line(6, "#     url: https://{node}-bmc.example.com");
        out.line(6, "#     secretName: bmc");
    }
}

fn add_topology(out: &mut Writer, facts: &Facts) {
    let domains =
        |key| BTreeSet::from_iter(facts.machines.iter().filter_map(|it| it.node.labels.get(key))).len();
    let (keys, why) = match (domains(keys::ZONE), domains(RACK)) {
        (_, racks @ 3..) => (format!("{}, {RACK}", keys::ZONE), format!("Each node's witnesses are spread over the {racks} racks.")),
        (zones @ 3.., _) => (keys::ZONE.to_owned(), format!("Each node's witnesses are spread over the {zones} zones.")),
        (2, _) => (keys::ZONE.to_owned(), "Two zones are too few for proof when a whole zone fails. FencingReady says what that would do.".to_owned()),
        _ => (keys::ZONE.to_owned(), "If some nodes share a rack, a host or a power supply, give them this label, so that witnesses are spread.".to_owned()),
    };
    out.because(10, &format!("topologyKeys: [{keys}]"), &why);
}

fn against_the_gate(choice: &Choice) -> String {
    if !choice.has_witnesses {
        "There are too few nodes for a gate or a watchdog, which need witnesses.".to_owned()
    } else if !choice.beyond_the_gate.is_empty() {
        format!("The gate would be faster, but is not known to cut off {}.", listed(&choice.beyond_the_gate))
    } else {
        format!("The gate would be faster, but needs Linux 6.6, which {} lacks.", listed(&choice.old_kernels))
    }
}

fn listed(names: &BTreeSet<Name>) -> String {
    let names = names.iter().map(|name| if name.is_empty() { "an unknown driver" } else { name });
    some_of(&Vec::from_iter(names), str::to_owned)
}

/// The policy without its comments.
pub fn as_yaml(entries: &[Entry]) -> String {
    entries.iter().map(|entry| format!("{}{}\n", " ".repeat(entry.indent), entry.yaml)).collect()
}
