//! Draws a cluster from a seed: its nodes, its workloads, its policy, and which nodes lose their power.

use std::collections::BTreeSet;

use fastrand::Rng;
use lab::Workload;
use lab::stand_ins::DRIVER;
use lab::workload::merge;
use serde_json::{Value, json};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const SIZE: &str = "lab.test/size";
const GPU: &str = "lab.test/gpu";
pub const TAINT: &str = "lab.test/reserved";
pub const PRIORITY_CLASS: &str = "important";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// In the order in which they are applied.
    pub manifests: Vec<Value>,
    pub has_fencing: bool,
    pub dead: BTreeSet<String>,
}

pub struct Node {
    pub name: String,
    pub labels: Value,
    pub allocatable: Value,
    /// The entry for the lab's driver in its CSINode.
    pub driver: Value,
    /// A taint's effect, and whether it is cordoned. Both come once the pods are running.
    pub taint: Option<&'static str>,
    pub is_cordoned: bool,
}

struct Dice {
    random: Rng,
    zones: usize,
    apps: Vec<String>,
    dead: Vec<String>,
}

pub fn cluster(seed: u64, nodes: usize) -> Cluster {
    let mut random = Rng::with_seed(seed);
    let apps = (0..random.usize(nodes + 2..3 * nodes)).map(|app| format!("s{seed}-app{app}")).collect();
    let dead =
        (0..[1, 1, 2][random.usize(..3)]).map(|_| format!("worker-{}", random.usize(1..=nodes))).collect();
    let mut dice = Dice { zones: random.usize(1..4), random, apps, dead };
    let nodes = Vec::from_iter((1..=nodes).map(|number| dice.node(number)));
    let mut manifests = Vec::from_iter(dice.apps.clone().iter().flat_map(|app| dice.workload(app)));
    if dice.one_in(4) {
        manifests.extend(dice.with_first_pod_pinned(&format!("s{seed}-pinned")));
    }
    manifests.sort_by_key(|it| (it["kind"] != "PersistentVolume", it["kind"] != "PersistentVolumeClaim"));
    Cluster { has_fencing: dice.random.bool(), dead: dice.dead.into_iter().collect(), nodes, manifests }
}

impl Dice {
    fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn zone(&mut self) -> String {
        format!("zone-{}", self.random.usize(..self.zones))
    }

    fn node(&mut self, number: usize) -> Node {
        let name = format!("worker-{number}");
        let mut driver = json!({"name": DRIVER, "nodeID": name});
        if self.one_in(4) {
            driver["allocatable"] = json!({"count": self.random.usize(2..5)});
        }
        Node {
            labels: json!({ZONE: format!("zone-{}", number % self.zones), SIZE: self.pick(&["1", "2", "3"])}),
            allocatable: json!({
                "cpu": self.pick(&["2", "4", "8", "8"]),
                "memory": self.pick(&["6Gi", "16Gi", "32Gi"]),
                "pods": self.pick(&["6", "110", "110", "110"]),
                GPU: self.pick(&["0", "1", "2"]),
            }),
            taint: self.one_in(5).then(|| self.pick(&["NoSchedule", "NoSchedule", "PreferNoSchedule"])),
            is_cordoned: self.one_in(12),
            driver,
            name,
        }
    }

    fn workload(&mut self, app: &str) -> Vec<Value> {
        let replicas = self.random.usize(1..5);
        let workload = match self.random.u8(..16) {
            0 => Workload::pod(app),
            1 => Workload::deployment(app).with_a_disk(),
            2..6 => Workload::deployment(app).spec(json!({"replicas": replicas})),
            6..10 => {
                Workload::stateful_set(app, replicas).spec(json!({"podManagementPolicy": "OrderedReady"}))
            }
            10 => Workload::stateful_set(app, 1).with_local_disks("worker-1"),
            _ => Workload::stateful_set(app, replicas),
        };
        let is_stateful_set = workload.manifests().iter().any(|it| it["kind"] == "StatefulSet");
        let mut workload = workload.pod_spec(self.pod_spec(app, is_stateful_set));
        if self.one_in(20) {
            // The operator leaves it, and Kubernetes soon evicts it.
            let toleration = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1});
            workload = workload.pod_spec(json!({"tolerations": [toleration]}));
            workload = workload.pod_metadata(json!({"annotations": {"noderecovery.dev/exclude": "true"}}));
        }
        let (mut manifests, is_zonal) = (workload.manifests(), self.one_in(3));
        for volume in manifests.iter_mut().filter(|it| is_zonal && it["spec"]["csi"].is_object()) {
            let term =
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self.zone()]}]});
            volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
        }
        manifests
    }

    /// A StatefulSet that prefers a node which will die, and has its first disk there.
    fn with_first_pod_pinned(&mut self, app: &str) -> Vec<Value> {
        let there = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [self.dead[0]]}]});
        let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": there}]});
        let workload = Workload::stateful_set(app, 2)
            .spec(json!({"podManagementPolicy": self.pick(&["OrderedReady", "Parallel"])}))
            .pod_spec(json!({"affinity": {"nodeAffinity": preferred}}));
        let mut manifests = workload.manifests();
        manifests[0] = workload.with_local_disks(&self.dead[0]).manifests().swap_remove(0);
        manifests
    }

    fn pod_spec(&mut self, app: &str, is_stateful_set: bool) -> Value {
        let mut spec = json!({"containers": [self.container()]});
        if self.one_in(4) {
            merge(&mut spec, self.node_rule());
        }
        if self.one_in(3) {
            let foe = if self.one_in(4) { self.pick(&self.apps.clone()) } else { app.to_owned() };
            let term = self.pod_term(&foe);
            merge(&mut spec, json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}));
        } else if self.one_in(8) {
            // A Deployment's pod that needs its own kind waits until the old one is gone, and then for the
            // scheduler's next try, which is five minutes later.
            let other = if self.one_in(3) { app.to_owned() } else { self.pick(&self.apps.clone()) };
            let terms = Vec::from_iter((other != app || is_stateful_set).then(|| self.pod_term(&other)));
            merge(&mut spec, json!({"affinity": {"podAffinity": {REQUIRED: terms}}}));
        }
        let keys = [ZONE, HOST].map(|key| self.one_in(6).then(|| self.spread(app, key)));
        spec["topologySpreadConstraints"] = keys.into_iter().flatten().collect();
        match self.random.u8(..40) {
            0 => spec["tolerations"] = json!([{"operator": "Exists"}]),
            // If it could be preempted, its replacement would take the room back, for ever.
            1 => merge(&mut spec, json!({"nodeName": "worker-2", "priorityClassName": PRIORITY_CLASS})),
            2..14 => spec["tolerations"] = json!([{"key": TAINT, "operator": "Exists"}]),
            _ => {}
        }
        if self.one_in(6) {
            spec["priorityClassName"] = json!(PRIORITY_CLASS);
        }
        spec
    }

    fn container(&mut self) -> Value {
        let (cpu, memory) =
            (self.pick(&["0", "100m", "250m", "500m", "1"]), self.pick(&["0", "256Mi", "1Gi", "2Gi"]));
        let mut container = json!({"name": "main", "image": "lab.test/app", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
        match self.random.u8(..12) {
            0 => container["resources"]["limits"] = json!({GPU: "1"}),
            1 => container["ports"] = json!([{"containerPort": 80, "hostPort": self.pick(&[80, 443])}]),
            _ => {}
        }
        container
    }

    fn node_rule(&mut self) -> Value {
        let requirement = match self.random.u8(..4) {
            0 => return json!({"nodeSelector": {ZONE: self.zone()}}),
            1 => json!({"key": SIZE, "operator": self.pick(&["Gt", "Lt"]), "values": ["2"]}),
            2 => json!({"key": SIZE, "operator": "In", "values": ["1", "3"]}),
            _ => json!({"key": HOST, "operator": "NotIn", "values": ["worker-1", "worker-3"]}),
        };
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}}})
    }

    fn pod_term(&mut self, app: &str) -> Value {
        let selector = match self.random.bool() {
            true => json!({"matchLabels": {"app": app}}),
            false => json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, "none"]}]}),
        };
        json!({"labelSelector": selector, "topologyKey": self.pick(&[HOST, HOST, ZONE])})
    }

    fn spread(&mut self, app: &str, key: &str) -> Value {
        json!({
            "labelSelector": {"matchLabels": {"app": app}},
            "topologyKey": key,
            "whenUnsatisfiable": self.pick(&["DoNotSchedule", "DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]),
            "maxSkew": self.pick(&[1, 1, 2]),
            "nodeTaintsPolicy": self.pick(&["Ignore", "Honor"]),
            "nodeAffinityPolicy": self.pick(&["Honor", "Honor", "Ignore"]),
        })
    }
}
