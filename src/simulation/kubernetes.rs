//! Kubernetes' own controllers, as far as they affect a dead node's pods.

use std::time::Duration;

use super::{Event, World, seconds};
use crate::api::{Time, keys};
use crate::model::{Deletion, Effect, Label, Moment, Name, Node, Pod, Readiness, Taint, Uid};

const MONITOR_GRACE: Duration = seconds(15);
const MONITOR_EVERY: Duration = seconds(5);
const POD_GC_EVERY: Duration = seconds(20);
const ORPHAN_QUARANTINE: Duration = seconds(40);
/// The longest that a controller's rate limit delays one of its requests.
const THROTTLE_MILLIS: u64 = 2000;

/// A controller that keeps one pod running under a fixed name, like a StatefulSet of one.
pub struct Workload {
    pub template: Pod,
    pub last_node: usize,
    pub is_being_bound: bool,
    /// False once it has been scaled to zero.
    pub is_wanted: bool,
}

pub enum Chore {
    Reconcile,
    MonitorNodes,
    PodGc,
    /// The garbage collector deletes the Lease of a Node that is gone.
    CollectLease(usize),
    /// A BMC carries out the power-off that it accepted, unless a power-on has come since.
    SwitchOff {
        machine: usize,
        boot: u64,
    },
    /// The fence Job that was made at this moment has run.
    EndFenceJob(usize, Moment),
    /// Another controller takes every out-of-service taint off.
    RemoveTaints(usize),
    /// A new node's network plugin has started.
    BecomeReady(usize),
    Bind {
        workload: usize,
        node: usize,
    },
    TolerationEnds(Name, Uid, Taint),
    /// The next three act on a pod by name, as Kubernetes does. The UID is that of the pod that was meant.
    MarkEvicted(Name, Uid),
    MarkFailed(Name, Uid),
    DeleteByName {
        name: Name,
        meant: Uid,
        force: bool,
    },
}

impl World {
    pub(super) fn plan_chore(&mut self, at: Moment, chore: Chore) {
        self.schedule(at, Event::Kubernetes(chore));
    }

    fn throttled(&mut self, chore: Chore) {
        let at = self.soon(THROTTLE_MILLIS);
        self.plan_chore(at, chore);
    }

    pub(super) fn reconcile_soon(&mut self) {
        if !std::mem::replace(&mut self.reconcile_due, true) {
            self.plan_chore(self.now + Duration::from_millis(300), Chore::Reconcile);
        }
    }

    pub(super) fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Reconcile => {
                self.reconcile_due = false;
                self.replace_pods();
                (0..self.machines.len()).for_each(|index| self.sync_pods(index));
                self.move_volumes();
                if self.writes_reports {
                    self.note_ready_pods();
                }
            }
            Chore::MonitorNodes => {
                if !self.trouble.nodes_unmonitored {
                    (0..self.machines.len()).for_each(|index| self.monitor(index));
                }
                self.plan_chore(self.now + MONITOR_EVERY, chore);
            }
            Chore::PodGc => {
                self.run_pod_gc();
                self.plan_chore(self.now + POD_GC_EVERY, chore);
            }
            Chore::CollectLease(index) if self.api.nodes[index].is_none() => self.delete_lease(index),
            Chore::CollectLease(_) => {}
            Chore::SwitchOff { machine, boot } if self.machines[machine].boot == boot => {
                self.switch_off(machine)
            }
            Chore::SwitchOff { .. } => {}
            Chore::EndFenceJob(index, created) => self.end_fence_job(index, created),
            Chore::RemoveTaints(index) => {
                self.edit_node(index, |node| node.taints.retain(|taint| !taint.is_out_of_service()))
            }
            Chore::BecomeReady(index) => self.machines[index].healthy = true,
            Chore::Bind { workload, node } => self.start_pod(workload, node),
            Chore::TolerationEnds(name, uid, taint) => {
                let is_still_timed =
                    |pod: &Pod| taint.is_out_of_service() || pod.unreachable_toleration.is_some();
                let pod = self.api.pods.get(&name).filter(|(_, pod)| pod.uid == uid && is_still_timed(pod));
                if pod
                    .and_then(|(on, _)| self.api.nodes[*on].as_ref())
                    .is_some_and(|it| it.taints.contains(&taint))
                {
                    self.throttled(Chore::MarkEvicted(name, uid));
                }
            }
            Chore::MarkEvicted(name, meant) => {
                if self.api.pods.contains_key(&name) {
                    let pod = &self.api.pods[&name].1;
                    self.ledger
                        .deleted_apart_from_eviction
                        .extend((pod.deletion != Deletion::None).then(|| pod.uid.clone()));
                    self.edit_pod(&name, |pod| (pod.disrupted, pod.being_evicted) = (true, true));
                    self.throttled(Chore::DeleteByName { name, meant, force: false });
                }
            }
            Chore::MarkFailed(name, meant) => {
                if self.api.pods.get(&name).is_some_and(|(_, pod)| pod.uid == meant) {
                    self.edit_pod(&name, |pod| pod.finished = true);
                    self.throttled(Chore::DeleteByName { name, meant, force: true });
                }
            }
            Chore::DeleteByName { name, meant, force } => {
                self.check_delete_by_name(&name, &meant, force);
                self.delete_pod(&name, force);
            }
        }
    }

    /// The taint comes one pass after the condition, as it does in Kubernetes.
    fn monitor(&mut self, index: usize) {
        let Some(node) = &self.api.nodes[index] else {
            return;
        };
        let silent = self.now.since(self.machines[index].last_renewal) >= MONITOR_GRACE;
        match (node.eviction_taint().cloned(), node.ready) {
            (_, Readiness::True | Readiness::False) if silent => {
                self.edit_node(index, |node| node.ready = Readiness::Unknown)
            }
            (Some(taint), Readiness::True) => {
                self.edit_node(index, |node| node.taints.retain(|it| *it != taint))
            }
            (None, Readiness::Unknown) => {
                let time_added = Some(Time::in_seconds(self.wall()));
                let taint = Taint {
                    key: keys::UNREACHABLE.into(),
                    value: Name::default(),
                    effect: Effect::NoExecute,
                    time_added,
                };
                self.edit_node(index, |node| node.taints.push(taint.clone()));
                self.start_evictions(index, &taint);
            }
            _ => {}
        }
    }

    pub(super) fn start_evictions(&mut self, index: usize, taint: &Taint) {
        for pod in Vec::from_iter(self.api.pods_on(index).cloned()) {
            self.start_eviction(pod, taint);
        }
    }

    fn start_eviction(&mut self, pod: Pod, taint: &Taint) {
        // If the pod is already marked, that is from an earlier eviction and says nothing about this one.
        self.ledger.deleted_apart_from_eviction.extend(pod.being_evicted.then(|| pod.uid.clone()));
        let toleration = match taint.is_out_of_service() {
            true => (!pod.tolerates_no_execute).then_some(Duration::ZERO),
            false => pod.unreachable_toleration,
        };
        if let Some(toleration) = toleration {
            self.plan_chore(self.now + toleration, Chore::TolerationEnds(pod.name, pod.uid, taint.clone()));
        }
    }

    fn run_pod_gc(&mut self) {
        let doomed = self.api.pods.values().filter(|(on, pod)| match &self.api.nodes[*on] {
            Some(node) => pod.deletion != Deletion::None && !node.is_ready() && is_out_of_service(node),
            None => self.ledger.deleted_for(*on, self.now) >= ORPHAN_QUARANTINE,
        });
        for (node, name, uid) in
            Vec::from_iter(doomed.map(|(on, pod)| (*on, pod.name.clone(), pod.uid.clone())))
        {
            if self.api.nodes[node].is_none() || self.has_taint_of_others(node) {
                self.note_removal_by_others(&uid);
            }
            self.throttled(Chore::MarkFailed(name, uid));
        }
    }

    fn replace_pods(&mut self) {
        for workload in 0..self.workloads.len() {
            let Workload { template, last_node, is_being_bound, is_wanted } = &self.workloads[workload];
            if *is_being_bound || !is_wanted || self.api.pods.contains_key(&template.name) {
                continue;
            }
            let fits = |index: &usize| {
                self.api.nodes[*index].as_ref().is_some_and(|node| {
                    let welcome = node.is_ready() && !is_out_of_service(node);
                    let has = |label: &Label| node.labels.get(&label.key) == Some(&label.value);
                    (welcome || template.ignores_taints()) && template.required_labels.iter().all(has)
                })
            };
            // The old node comes first, as a pod that can land there again is the hard case.
            if let Some(node) = [*last_node].into_iter().chain((0..self.machines.len()).rev()).find(fits) {
                self.bind(workload, node);
            }
        }
    }

    fn bind(&mut self, workload: usize, node: usize) {
        if self.trouble.binding_takes.is_zero() {
            return self.start_pod(workload, node);
        }
        self.workloads[workload].is_being_bound = true;
        self.plan_chore(self.now + self.trouble.binding_takes, Chore::Bind { workload, node });
    }

    /// A pod that arrives on a tainted node gets its own countdown.
    pub(super) fn start_pod(&mut self, workload: usize, node: usize) {
        let pod = Pod {
            uid: self.next_uid(),
            pending: !self.machines[node].is_heard(),
            ..self.workloads[workload].template.clone()
        };
        (self.workloads[workload].last_node, self.workloads[workload].is_being_bound) = (node, false);
        self.ledger.born.insert(pod.uid.clone(), self.now);
        let taints = self.api.nodes[node].iter().flat_map(|node| &node.taints);
        for taint in Vec::from_iter(taints.filter(|taint| taint.effect == Effect::NoExecute).cloned()) {
            self.start_eviction(pod.clone(), &taint);
        }
        self.put_pod(node, pod);
    }

    pub(super) fn has_taint_of_others(&self, node: usize) -> bool {
        let mut taints = self.api.nodes[node].iter().flat_map(|node| &node.taints);
        taints.any(|taint| taint.is_out_of_service() && !self.ledger.nodes[node].our_taints.contains(taint))
    }

    pub(super) fn wants(&self, node: usize, volume: &Name) -> Option<&Pod> {
        self.api.pods_on(node).find(|pod| !pod.finished && pod.claims.contains(volume))
    }
}

pub(super) fn is_out_of_service(node: &Node) -> bool {
    node.taints.iter().any(Taint::is_out_of_service)
}
