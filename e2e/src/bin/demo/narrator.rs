//! Prints what changes in the cluster, as it is seen to change.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use lab::objects::{NodeExt, PodExt};
use lab::reports::text;
use lab::{Lab, Workload};

pub struct Narrator<'a> {
    lab: &'a Lab,
    node: &'a str,
    workload: &'a Workload,
    start: Instant,
    known: RefCell<Vec<String>>,
}

impl<'a> Narrator<'a> {
    pub fn new(lab: &'a Lab, node: &'a str, workload: &'a Workload) -> Self {
        let narrator = Self { lab, node, workload, start: Instant::now(), known: RefCell::default() };
        narrator.known.replace(narrator.facts());
        narrator
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn say(&self, line: &str) {
        self.catch_up();
        self.print(line);
    }

    /// Narrates until `story` ends.
    pub async fn during<T>(&self, story: impl Future<Output = T>) -> T {
        let mut story = std::pin::pin!(story);
        loop {
            let ending = tokio::time::timeout(Duration::from_millis(50), &mut story).await;
            self.catch_up();
            if let Ok(ending) = ending {
                return ending;
            }
        }
    }

    fn catch_up(&self) {
        let known = self.known.replace(self.facts());
        self.known.borrow().iter().filter(|fact| !known.contains(fact)).for_each(|fact| self.print(fact));
    }

    fn print(&self, line: &str) {
        println!("{:6.1}s  {line}", self.elapsed().as_secs_f64());
    }

    fn facts(&self) -> Vec<String> {
        let mut facts = self.node_facts();
        facts.extend(self.operator_fact());
        facts.extend(self.disk_facts());
        facts.extend(self.pod_facts());
        facts
    }

    fn node_facts(&self) -> Vec<String> {
        let name = self.node;
        let Some(node) = self.lab.view.node(name) else {
            return Vec::new();
        };
        let readiness = if node.is_ready() { "Ready" } else { "NotReady" };
        let taint = match node.out_of_service().first() {
            Some(taint) => format!("has the taint out-of-service={taint}"),
            None => "has no out-of-service taint".to_owned(),
        };
        vec![format!("node      {name} is {readiness}"), format!("node      {name} {taint}")]
    }

    fn operator_fact(&self) -> Option<String> {
        let Some(record) = self.lab.view.record(self.node) else {
            let summary = self.lab.view.policy("default").node(self.node).clone();
            let is_agent_silent = summary["reason"] == "AgentSilent";
            let why =
                if is_agent_silent { "its witnesses miss the node" } else { "the grace period has begun" };
            return (summary["phase"] == "Waiting").then(|| format!("operator  Waiting: {why}."));
        };
        Some(format!("operator  {}: {}", record.phase(), text(&record.status["message"])))
    }

    fn disk_facts(&self) -> impl Iterator<Item = String> {
        (0..self.workload.replicas()).map(|ordinal| {
            let disk = format!("disk-{}-{ordinal}", self.workload.name());
            match self.lab.disks.holders(&disk).as_slice() {
                [] => format!("storage   {disk} is detached"),
                holders => format!("storage   {disk} is attached to {}", holders.join(" and ")),
            }
        })
    }

    fn pod_facts(&self) -> impl Iterator<Item = String> {
        self.lab.view.pods_of(self.workload.name()).into_iter().filter_map(|pod| {
            let state = match (pod.is_ready(), pod.phase()) {
                (true, _) => "is Ready",
                (false, "Pending") => "is replaced, and waits for its disk",
                (false, _) => "is stranded",
            };
            Some(format!("pod       {} {state} on {}", pod.name_any(), pod.node()?))
        })
    }
}
