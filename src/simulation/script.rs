//! What scripted tests use to set up a world and to inspect it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Chore, Fault, Storage, Trouble, Workload, World, budget, names, seconds};
use crate::api::{Phase, PodFate, PolicyStatus, Reason, RecordStatus, keys};
use crate::model::{
    Change, InUseName, Label, Labels, Moment, Name, Namespace, Node, Owner, Pod, Policy, Volume,
};
use crate::operator::control_loop::Budget;
use crate::plan::{Step, Watch, WatchEvent, WatchSet};

impl World {
    /// Ready nodes, a leading operator, and a policy named `default`. Unless its spec says
    /// otherwise, the grace period is 20 s and the stable time 10 s.
    pub fn new(nodes: usize, spec: Value) -> Self {
        Self::seeded(0, nodes, spec, true, budget(200, 400))
    }

    pub(super) fn seeded(seed: u64, nodes: usize, spec: Value, writes_reports: bool, budget: Budget) -> Self {
        let mut world = Self {
            now: Moment(0),
            api: Default::default(),
            machines: Vec::new(),
            replicas: Vec::new(),
            workloads: Vec::new(),
            writers: Vec::new(),
            trouble: Trouble::default(),
            ledger: Default::default(),
            reached: Default::default(),
            digest: Default::default(),
            budget,
            writes_reports,
            actions: Vec::new(),
            has_agents: ["watchdog", "gate"].iter().any(|method| spec.to_string().contains(method)),
            faults: Vec::new(),
            seed,
            random: fastrand::Rng::with_seed(seed),
            agenda: BTreeMap::new(),
            serial: 0,
            reconcile_due: false,
            attacher_queue: BTreeMap::new(),
        };
        world.add_policy("default", spec);
        world
            .api
            .namespaces
            .push(Namespace { name: "shop".into(), labels: Labels::from_iter([("team", "sales")]) });
        (0..nodes).for_each(|_| world.add_machine(true));
        let (monitor, collect) = (world.soon(5000), world.soon(20_000));
        world.plan_chore(monitor, Chore::MonitorNodes);
        world.plan_chore(collect, Chore::PodGc);
        if world.has_agents {
            world.run_agents();
        }
        world.start_replica();
        world.elect(Duration::ZERO);
        world.run_for(seconds(1));
        world
    }

    pub fn add_policy(&mut self, name: &str, mut spec: Value) {
        let or = |field: &mut Value, default| {
            if field.is_null() {
                *field = json!(default);
            }
        };
        or(&mut spec["gracePeriod"], "20s");
        or(&mut spec["release"]["stableFor"], "10s");
        let policy = Policy::read(name.into(), self.next_uid(), &spec);
        self.put_policy(Policy { generation: 1, ..policy });
        self.reached.specs.insert(name.into(), spec);
    }

    /// A StatefulSet's pod in the namespace `shop`, with a cloud disk of the same name.
    pub fn add_database(&mut self, name: &str, node: usize) {
        self.add_pod(name, node, |_| {});
    }

    /// As [`Self::add_database`], with changes.
    pub fn add_pod(&mut self, name: &str, node: usize, change: impl FnOnce(&mut Pod)) {
        self.add_pod_on(Storage::CloudDisk, name, node, change);
    }

    pub fn add_pod_on(&mut self, storage: Storage, name: &str, node: usize, change: impl FnOnce(&mut Pod)) {
        let name = Name::from(format!("shop/{name}"));
        let mut template = Pod {
            name: name.clone(),
            owner: Some(Owner::of_kind("StatefulSet", "apps")),
            unreachable_toleration: Some(seconds(300)),
            termination_grace: seconds(5),
            claims: vec![name.clone()],
            ..Pod::default()
        };
        change(&mut template);
        for owner in template.owner.iter_mut().filter(|owner| owner.uid.is_empty()) {
            (owner.name, owner.uid) = (name.trim_start_matches("shop/").into(), self.next_uid());
        }
        let in_use_name = Some(InUseName::ending_in(name.clone()));
        self.api.storage.insert(name.clone(), storage);
        let mut volume =
            Volume { name: name.clone(), claim: name, bound: true, in_use_name, ..Volume::default() };
        storage.describe(&mut volume);
        self.announce(Watch::Volumes, || WatchEvent::Volumes(Change::Applied(volume.clone())));
        self.api.volumes.push(volume);
        self.workloads.push(Workload { template, last_node: node, is_being_bound: false, is_wanted: true });
        self.start_pod(self.workloads.len() - 1, node);
        self.do_chore(Chore::Reconcile);
    }

    /// A Job's pod that uses this pod's volume, and is pinned to its node. It is not replaced.
    pub fn add_backup_of(&mut self, pod: &str) {
        let (node, claims) = (self.node_of(pod).unwrap(), self.pod(pod).claims.clone());
        self.add_pod("backup", node, |it| {
            (it.owner, it.claims) = (Some(Owner::of_kind("Job", "batch")), claims);
            it.required_labels = vec![Label::new(keys::HOSTNAME, &names::name(node))];
        });
        self.scale_to_zero("backup");
    }

    pub fn scale_to_zero(&mut self, name: &str) {
        let workloads = self.workloads.iter_mut().filter(|it| *it.template.name == format!("shop/{name}"));
        workloads.for_each(|workload| workload.is_wanted = false);
    }

    /// A hypervisor pauses the machine. For the invariants it is as good as off, though its BMC says On.
    pub fn pause(&mut self, index: usize) {
        self.inflict(Fault::Partition(index));
        self.machines[index].agent.is_frozen = true;
        self.end_writers_on(index);
        self.note_power_loss(index);
    }

    /// Its clock and its watchdog have stood still.
    pub fn resume(&mut self, index: usize, paused_for: Duration) {
        let agent = &mut self.machines[index].agent;
        agent.is_frozen = false;
        agent.host.clock.lag += paused_for;
        agent.host.resets_at = agent.host.resets_at.map(|at| at + paused_for);
        self.inflict(Fault::Reconnect(index));
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, mut condition: impl FnMut(&Self) -> bool) -> Duration {
        let start = self.now;
        if self.run_while(seconds(900), |world| !condition(world)) {
            self.fail("the awaited condition never came");
        }
        self.now.since(start)
    }

    #[track_caller]
    pub fn run_to(&mut self, node: usize, phase: Phase, reason: Reason) -> Duration {
        self.run_until(|world| world.status(node) == Some((phase, reason)))
    }

    pub fn status(&self, node: usize) -> Option<(Phase, Reason)> {
        let mut statuses = self.replicas[0].statuses.iter();
        statuses.find(|(index, _)| *index == node).map(|(_, status)| (status.phase, status.reason))
    }

    pub fn node(&self, node: usize) -> &Node {
        self.api.nodes[node].as_ref().unwrap()
    }

    pub fn is_tainted(&self, node: usize) -> bool {
        self.api.nodes[node].iter().flat_map(|node| &node.taints).any(|taint| taint.is_out_of_service())
    }

    pub fn pod(&self, name: &str) -> &Pod {
        &self.api.pods[&*format!("shop/{name}")].1
    }

    pub fn node_of(&self, pod: &str) -> Option<usize> {
        self.api.pods.get(&*format!("shop/{pod}")).map(|(node, _)| *node)
    }

    /// On a running machine, with its volumes.
    pub fn is_serving(&self, pod: &str) -> bool {
        self.node_of(pod).is_some_and(|node| {
            self.machines[node].is_heard() && self.pod(pod).claims.iter().all(|it| self.is_attached(node, it))
        })
    }

    /// What the operator has sent besides reads, as `step` or `step object`.
    pub fn writes(&self) -> Vec<String> {
        let writes = self
            .actions
            .iter()
            .map(|(_, action)| &action.step)
            .filter(|step| !matches!(step, Step::LiveRead | Step::Probe(_)));
        let describe = |step: &Step| match step.object() {
            Some(object) => format!("{} {}", step.name(), object.name.trim_start_matches("shop/")),
            None => step.name().to_owned(),
        };
        writes.map(describe).collect()
    }

    pub fn watches(&self) -> WatchSet {
        self.replicas[0].watches()
    }

    pub fn records(&self, node: usize) -> Vec<&RecordStatus> {
        let records = self.api.records.values().filter_map(|record| record.content.as_ref());
        records.filter(|(spec, _)| *spec.node_name == *names::name(node)).map(|(_, status)| status).collect()
    }

    /// The node's only record, after pending writes have had time to finish.
    #[track_caller]
    pub fn record(&mut self, node: usize) -> RecordStatus {
        self.run_for(Duration::from_millis(600));
        match self.records(node)[..] {
            [record] => record.clone(),
            _ => self.fail("the node has no record, or several"),
        }
    }

    #[track_caller]
    pub fn fate(&mut self, node: usize, pod: &str) -> (PodFate, String) {
        let entry = self.record(node).pods.into_iter().find(|entry| entry.name == format!("shop/{pod}"));
        entry.map(|entry| (entry.fate, entry.message)).expect("the record lists the pod")
    }

    pub fn policy_status(&mut self, name: &str) -> PolicyStatus {
        self.run_for(Duration::from_millis(600));
        self.api.policies[name].status.clone()
    }
}
