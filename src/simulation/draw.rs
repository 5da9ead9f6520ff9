//! Random clusters, policies and faults.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::machine::POOL;
use super::{
    ARBITER, Bmc, CONTROL_PLANE, DOUBTFUL_CLOUD, ETCD, Fault, STOCK_ATTACHER, Storage, Watch, World, budget,
    names, seconds,
};
use crate::api::{Mode, ReleaseMode, keys};
use crate::model::{Label, Labels, Owner, Pod, Tolerance};

const MAX_NODES: usize = 8;

pub fn world(seed: u64) -> World {
    let random = &mut Rng::with_seed(!seed);
    let nodes = random.usize(3..7);
    let swaps_bmcs = one_in(12, random);
    let budget = match one_in(4, random) {
        true => budget(pick([1, 2, 5], random), pick([1, 2, 3, 10], random)),
        false => budget(200, 400),
    };
    let mut spec = policy(swaps_bmcs, random);
    // Agents take a step every second, which makes a history slow.
    if one_in(6, random) {
        add_self_fence(&mut spec, random);
    }
    let mut world = World::seeded(seed, nodes, spec, one_in(8, random), budget);
    if one_in(4, random) {
        // It outranks the default policy, or takes over when that is deleted.
        let mut spec = policy(swaps_bmcs, random);
        spec["priority"] = json!(pick([-1, 1], random));
        spec["nodeSelector"] = json!({"matchLabels": {POOL: ""}});
        (0..nodes).filter(|_| random.bool()).for_each(|node| world.label(node, POOL));
        world.add_policy("pool", spec);
    }
    if one_in(3, random) {
        give_roles(&mut world, random);
    }
    if swaps_bmcs {
        (world.machines[0].devices.bmc_of, world.machines[1].devices.bmc_of) = (1, 0);
    }
    if one_in(if swaps_bmcs { 2 } else { 24 }, random) {
        (0..2).for_each(|node| world.set_system_uuid(node, &"5".repeat(32)));
    }
    if one_in(6, random) {
        (0..nodes).for_each(|node| world.set_provider_id(node, DOUBTFUL_CLOUD));
    }
    world.trouble.attachments_forgotten = one_in(8, random);
    world.trouble.binding_takes = pick([Duration::ZERO, Duration::ZERO, seconds(1), seconds(4)], random);

    // Some histories have enough volumes for the operator to pace its deletes.
    let crowd = if one_in(32, random) { 30 } else { 0 };
    let has_mixed_storage = random.bool();
    for number in 0..random.usize(2..6) + crowd {
        let storage = if has_mixed_storage { pick(Storage::ALL, random) } else { Storage::CloudDisk };
        let node = if number < 2 { number } else { random.usize(..nodes).saturating_sub(1) };
        world.add_pod_on(storage, &format!("pod-{number}"), node, |it| pod(it, node, random));
        world.api.volumes.last_mut().expect("each pod has one").is_local = one_in(12, random);
    }
    if one_in(8, random) {
        let owner = Owner { uid: world.pod("pod-0").uid.clone(), ..Owner::of_kind("Pod", "") };
        world.add_pod("helper", 0, |it| it.owner = Some(owner));
    }
    if one_in(12, random) {
        world.add_backup_of("pod-0");
    }
    world.trouble.attacher_takes = pick([Duration::ZERO, Duration::from_millis(50), STOCK_ATTACHER], random);
    world
}

fn give_roles(world: &mut World, random: &mut Rng) {
    let layouts: [&[&str]; 5] = [
        &[CONTROL_PLANE; 3],
        &[CONTROL_PLANE; 4],
        &[ETCD; 3],
        &[ETCD, ETCD, ETCD, CONTROL_PLANE, CONTROL_PLANE],
        &[ARBITER, CONTROL_PLANE, CONTROL_PLANE],
    ];
    (0..world.machines.len()).zip(pick(layouts, random)).for_each(|(node, role)| world.label(node, role));
}

fn pod(pod: &mut Pod, node: usize, random: &mut Rng) {
    pod.rank.priority = random.i32(0..2);
    if random.bool() {
        pod.unreachable_toleration = Some(seconds(random.u64(..30)));
    }
    match random.u8(..22) {
        0 => {
            (pod.out_of_service, pod.unreachable_toleration, pod.tolerates_no_execute) =
                (Tolerance::Blanket, None, true)
        }
        1 => pod.required_labels = vec![Label::new(keys::HOSTNAME, &names::name(node))],
        2 => pod.finalizers = vec!["example.com/listed".to_owned()],
        3 | 4 => pod.owner = Some(Owner::of_kind("ReplicaSet", "apps")),
        5 | 6 => pod.labels = Labels::from_iter([("kind", "vm")]),
        7 => pod.termination_grace = seconds(pick([20, 7 * 86_400], random)),
        8 => (pod.owner, pod.claims) = (None, vec!["shop/unbound".into()]),
        // With a short toleration, Kubernetes itself would replace it in a loop.
        9 => (pod.bypassed_scheduler, pod.unreachable_toleration) = (true, Some(seconds(300))),
        10 => pod.excluded = true,
        11 => (pod.owner, pod.claims) = (Some(Owner::of_kind("ReplicaSet", "apps")), Vec::new()),
        12 => pod.ephemeral_claims.clone_from(&pod.claims),
        13 => pod.has_data_on_host = true,
        14 => pod.read_only_claims.clone_from(&pod.claims),
        _ => {}
    }
}

/// A field is written only with a value other than its default, so that it counts as reached.
fn policy(swaps_bmcs: bool, random: &mut Rng) -> Value {
    let mut spec = json!({
        "gracePeriod": pick(["1s", "8s", "20s"], random),
        "limits": {"maxConcurrent": random.u8(1..4)},
        "volumes": {"deleteAttachmentsAfter": "5s"},
        "release": {"stableFor": "6s", "cleanupTimeout": "40s"},
    });
    let not_vms = json!({"matchExpressions": [{"key": "kind", "operator": "DoesNotExist"}]});
    let rare = [
        ("mode", 24, json!("Observe")),
        ("suspend", 24, json!(true)),
        ("limits.maxUnhealthy", 2, pick([json!(1), json!(3), json!("80%"), json!("100%")], random)),
        ("withoutProof", 6, json!("Always")),
        ("volumes.fencedOnDetach", 2, json!([Storage::Blocklisting.driver()])),
        ("taint.addNoExecute", 4, json!(true)),
        ("pods.namespaceSelector", 12, json!({"matchLabels": {"team": pick(["sales", "ops"], random)}})),
        ("pods.selector", 12, not_vms),
        ("pods.forceDeleteOwners", 12, json!(["StatefulSet", "ReplicaSet.apps"])),
        ("pods.others", 12, json!("Leave")),
        ("pods.removeFinalizers", 2, json!(["example.com/listed"])),
        ("pods.requireProof", 6, json!({"matchLabels": {"kind": "vm"}})),
        ("release.mode", 16, json!("Manual")),
        ("release.requireReboot", 8, json!(true)),
        (
            "notify",
            3,
            json!([{"secretName": "chat", "events": ["Recovered", "NeedsAction"], "format": "Discord"}]),
        ),
        ("history.ttl", 8, json!("1m")),
    ];
    sometimes_set(&mut spec, rare, random);
    if swaps_bmcs || !one_in(3, random) {
        spec["fencing"] = fencing(swaps_bmcs, random);
    }
    spec
}

fn fencing(swaps_bmcs: bool, random: &mut Rng) -> Value {
    let mut redfish = json!({"redfish": {"url": "https://{node}/system", "secretName": "bmc"}});
    let rare = [
        ("redfish.nodes", 8, json!({"node-0": pick(["https://other/", "https://node-1/system"], random)})),
        ("redfish.insecureSkipVerify", 8, json!(true)),
        ("redfish.powerOff", 8, json!(false)),
        ("redfish.powerOnAfter", 2, json!(false)),
        ("redfish.timeout", 2, json!("10s")),
    ];
    sometimes_set(&mut redfish, rare, random);
    // Without the UUID check, the operator cannot tell that an address reaches another running machine.
    if !swaps_bmcs {
        sometimes_set(&mut redfish, [("redfish.verifyIdentity", 6, json!(false))], random);
    }
    let mut job = json!({"job": {"podTemplate": "fence"}});
    sometimes_set(&mut job, [("job.timeout", 4, json!("1m"))], random);

    let mut methods = vec![
        pick([redfish.clone(), redfish, proxmox(random)], random),
        http(random),
        job,
        json!({"cloudShutdownTaint": {}}),
        json!({"nodeDeleted": {}}),
    ];
    methods.retain(|_| random.bool());
    random.shuffle(&mut methods);
    for method in &mut methods {
        sometimes_set(method, [("nodeSelector", 12, json!({"matchLabels": {POOL: ""}}))], random);
    }
    let mut fencing = json!({"probeAfter": "5s", "methods": methods});
    let rare = [
        ("maxPoweredOff", 3, json!(pick([0, 1, 1, 3], random))),
        ("hungAfter", 3, json!(pick(["5s", "30s"], random))),
        ("fallbackAfter", 2, json!(pick(["1s", "15s"], random))),
    ];
    sometimes_set(&mut fencing, rare, random);
    fencing
}

fn proxmox(random: &mut Rng) -> Value {
    let mut proxmox = json!({"proxmox": {"urls": ["https://pve1", "https://pve2"], "secretName": "pve"}});
    let rare = [
        ("proxmox.vmName", 4, json!("k8s-{node}")),
        ("proxmox.nodes", 4, json!({"node-0": 100, "node-1": pick([100, 101], random)})),
        ("proxmox.insecureSkipVerify", 8, json!(true)),
        ("proxmox.powerOff", 8, json!(false)),
        ("proxmox.powerOnAfter", 2, json!(false)),
        ("proxmox.timeout", 2, json!("10s")),
    ];
    sometimes_set(&mut proxmox, rare, random);
    proxmox
}

fn http(random: &mut Rng) -> Value {
    let mut http = json!({"url": "https://pdu/{node}"});
    let switch = |state| json!({"method": "PUT", "path": "/relay", "body": state});
    let rare = [
        ("nodes", 8, json!({"node-0": "https://plug"})),
        ("secretName", 2, json!("pdu")),
        ("authentication", 8, json!("Digest")),
        ("insecureSkipVerify", 8, json!(true)),
        ("read", 3, json!({"path": "/relay", "pointer": "/state", "whenOn": "on", "whenOff": "off"})),
        ("switchOff", 2, switch("off")),
        ("powerOff", 6, json!(false)),
        ("timeout", 2, json!("10s")),
    ];
    sometimes_set(&mut http, rare, random);
    if one_in(3, random) {
        http["switchOn"] = switch("on");
        sometimes_set(&mut http, [("powerOnAfter", 2, json!(false))], random);
    }
    json!({"http": http})
}

fn watchdog(random: &mut Rng) -> Value {
    let mut watchdog = json!({"watchdog": {}});
    let rare = [
        ("watchdog.isolationTimeout", 2, json!(pick(["10s", "15s"], random))),
        ("watchdog.powerOff", 6, json!(false)),
        ("watchdog.topologyKeys", 4, json!([])),
    ];
    sometimes_set(&mut watchdog, rare, random);
    watchdog
}

fn gate(random: &mut Rng) -> Value {
    let mut gate = json!({"gate": {}});
    let rare = [
        ("gate.isolationTimeout", 2, json!(pick(["3s", "5s"], random))),
        ("gate.keepOpen", 4, json!([22, 9100])),
        ("gate.drivers", 4, json!(["nas.example.com"])),
        ("gate.powerOff", 6, json!(false)),
        ("gate.topologyKeys", 4, json!([])),
    ];
    sometimes_set(&mut gate, rare, random);
    gate
}

fn add_self_fence(spec: &mut Value, random: &mut Rng) {
    let mut methods = spec["fencing"]["methods"].as_array().cloned().unwrap_or_default();
    let method = pick([watchdog, gate], random)(random);
    methods.insert(random.usize(..=methods.len()), method);
    (spec["fencing"]["methods"], spec["fencing"]["probeAfter"]) = (json!(methods), json!("5s"));
}

/// Each entry is a field's path, an `n` for a chance of one in `n`, and the value to set.
fn sometimes_set<const N: usize>(object: &mut Value, entries: [(&str, u8, Value); N], random: &mut Rng) {
    for (path, _, value) in entries.into_iter().filter(|(_, odds, _)| one_in(*odds, random)) {
        *path.split('.').fold(&mut *object, |object, name| &mut object[name]) = value;
    }
}

/// The faults with which one node fails at the start of a history.
pub fn outage(node: usize, has_gate: bool, random: &mut Rng) -> Vec<Fault> {
    if one_in(8, random) {
        return vec![pick([Fault::Fence(node), Fault::Drill { node, drains: random.bool() }], random)];
    }
    if one_in(60, random) {
        return vec![Fault::ControllerManagerStalls(true), Fault::PowerCut(node)];
    }
    match random.u8(..if has_gate { 12 } else { 8 }) {
        11 => vec![Fault::PartitionUntilTheOrder(node)],
        8.. => vec![Fault::AgentIsDown(node, true)],
        0..=2 => vec![Fault::PowerCut(node)],
        3 => {
            let dead = pick([Bmc::Unreachable, Bmc::Hangs], random);
            let devices = [Fault::SetBmc(node, dead), Fault::SetPdu(node, dead), Fault::SetAgent(node, dead)];
            [Fault::PowerCut(node)].into_iter().chain(devices).collect()
        }
        4 => vec![Fault::RuntimeWorks(node, false)],
        5 => vec![Fault::KubeletDies(node)],
        _ => vec![Fault::Partition(node)],
    }
}

pub fn fault(nodes: usize, random: &mut Rng) -> Fault {
    let node = if random.bool() { 0 } else { random.usize(..nodes) };
    let watch = pick(
        [
            Watch::Policies,
            Watch::Nodes,
            Watch::Leases,
            Watch::Attachments,
            Watch::Watchdogs,
            Watch::Pods(names::name(node)),
        ],
        random,
    );
    let behaviour = pick(
        [
            Bmc::Works,
            Bmc::Unreachable,
            Bmc::Hangs,
            Bmc::StaysOn,
            Bmc::SaysOn,
            Bmc::CannotSwitch,
            Bmc::SaysOff,
            Bmc::SaysOffOnce,
        ],
        random,
    );
    let yes = random.bool();
    let faults = [
        (10, Fault::PowerCut(node)),
        (10, Fault::PowerOn(node)),
        (6, Fault::Partition(node)),
        (6, Fault::Reconnect(node)),
        (1, Fault::KubeletDies(node)),
        (1, Fault::Firewall(node, yes)),
        (2, Fault::AgentIsDown(node, yes)),
        (1, Fault::DeleteWatchdog(node)),
        (1, Fault::RefuseWatchdogSpecs(yes)),
        (1, Fault::WebhookOnAgents(yes)),
        (2, Fault::RuntimeWorks(node, yes)),
        (1, Fault::StoragePluginWorks(node, false)),
        (2, Fault::DeleteNode(node)),
        (2 * usize::from(nodes < MAX_NODES), Fault::Join),
        (2, Fault::DeleteAPod(node)),
        (4, Fault::BindAPodTo(node)),
        (2, Fault::LabelLease(node)),
        (1, Fault::DeleteLease(node)),
        (2, Fault::AdminTaints(node, yes)),
        (3, Fault::ToggleOtherTaint(node)),
        (2, Fault::DropOurTaint(node)),
        (2, Fault::KeepRemovingTaints(node, yes)),
        (1, Fault::GarbleCheckpoint(node)),
        (1, Fault::DropSeal(node)),
        (2, Fault::ExtendCheckpoint { node, must_be_understood: yes }),
        (2, Fault::Exclude(node, yes)),
        (2, Fault::Cordon(node, yes)),
        (2, Fault::AllowRelease(node)),
        (4, Fault::Fence(node)),
        (3, Fault::Drill { node, drains: yes }),
        (1, Fault::DrillDiesInDrain(node)),
        (2, Fault::InterruptDrill(node)),
        (2, Fault::ForgeRequest(node)),
        (1, Fault::ControllerManagerStalls(yes)),
        (2, Fault::Confirm(node)),
        (3, Fault::ConfirmAgainstOn(node)),
        (2, Fault::CloudTaints(node)),
        (3, Fault::SetBmc(node, behaviour)),
        (2, Fault::SetPdu(node, behaviour)),
        (2, Fault::SetAgent(node, behaviour)),
        (1, Fault::RemoveDistrust(node)),
        (1, Fault::DetachFails(yes)),
        (1, Fault::RefuseDeletes { on: Some(node), slowly: yes }),
        (1, Fault::RefuseStatusPatches(true)),
        (1, Fault::RefuseTolerationEdits),
        (1, Fault::StripNewTaints(yes)),
        (1, Fault::Suspend(yes)),
        (1, Fault::Pause(yes)),
        (1, Fault::PauseFor(random.u64(1..60))),
        (1, Fault::SetMode(if yes { Mode::Observe } else { Mode::Enforce })),
        (1, Fault::SetReleaseMode(ReleaseMode::Manual)),
        (1, Fault::StallPolicy),
        (2, Fault::DeletePolicy),
        (2, Fault::RemoveFencing),
        (2, Fault::RecreatePolicy),
        (6, Fault::KillWatch(watch.clone())),
        (6, Fault::BreakWatch(watch, random.u64(..8000))),
        (5, Fault::Crash),
        (4, Fault::Restart),
        (2, Fault::AddStandby),
    ];
    weighted(faults, random)
}

pub fn weighted<T, const N: usize>(choices: [(usize, T); N], random: &mut Rng) -> T {
    let mut lot = random.usize(..choices.iter().map(|(weight, _)| weight).sum::<usize>());
    let drawn =
        choices.into_iter().find(|(weight, _)| lot.checked_sub(*weight).map(|rest| lot = rest).is_none());
    drawn.expect("the lot is less than the sum of the weights").1
}

pub fn one_in(odds: u8, random: &mut Rng) -> bool {
    random.u8(..odds) == 0
}

pub fn pick<T, const N: usize>(choices: [T; N], random: &mut Rng) -> T {
    random.choice(choices).expect("there is a choice")
}
