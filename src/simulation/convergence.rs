//! The end of a history: the faults stop, and every recovery must then finish, at any request limit.

use super::{Fault, Storage, Trouble, World, seconds};
use crate::api::{Method, Mode, Phase, Reason};
use crate::model::{CheckpointState, Deletion, Name, Node, Policy, Taint};

impl World {
    /// Undoes the faults, brings back all machines but up to two, and runs until the cluster has settled.
    pub(super) fn converge(&mut self) {
        self.run_for(seconds(3));
        let stay_down = self.random.usize(..3);
        self.end_faults(stay_down);

        let activity = |world: &Self| (world.writes().len(), world.api.reports_written);
        let mut before = None;
        for round in 0..60 {
            self.run_for(seconds(25));
            // A power-off that was under way may have switched any of them off since.
            for node in 0..self.machines.len() {
                if node >= stay_down || self.api.nodes[node].is_none() {
                    self.power_on(node);
                }
            }
            if round > 0 {
                (0..self.machines.len()).for_each(|node| self.do_what_only_a_person_can(node));
            }
            let settled = self.has_converged().then(|| activity(self));
            if settled.is_some() && settled == before {
                return;
            }
            before = settled;
        }
        self.fail(if self.has_converged() {
            "the writes never stop"
        } else {
            "the recoveries make no progress"
        });
    }

    fn end_faults(&mut self, stay_down: usize) {
        self.trouble = Trouble::default();
        self.reconcile_soon();
        if self.api.policies.get("default").is_none_or(|it| it.stalled.is_some()) {
            self.inflict(Fault::RecreatePolicy);
        }
        for mut policy in Vec::from_iter(self.api.policies.values().cloned()) {
            if policy.restraints(&Node::default()).next().is_some() {
                (policy.spec.mode, policy.spec.suspend, policy.paused) = (Mode::Enforce, false, None);
                self.put_policy(Policy { generation: policy.generation + 1, ..policy });
            }
        }
        for node in 0..self.machines.len() {
            let machine = &mut self.machines[node];
            (machine.healthy, machine.unmounts, machine.loses_taints) = (true, true, false);
            machine.devices.repair(node);
            (machine.agent.is_firewalled, machine.agent.down_since) = (false, None);
            let is_deleted = self.api.nodes[node].is_none();
            if is_deleted {
                self.switch_off(node);
            }
            if node >= stay_down || is_deleted {
                self.reconnect(node);
                self.power_on(node);
            }
            // The operator must take a drill's cordon off.
            self.edit_node(node, |node| {
                node.excluded = false;
                node.cordoned &= node.request.as_ref().is_some_and(|it| it.uncordon);
            });
            self.remove_taints_of_others(node);
        }
    }

    fn remove_taints_of_others(&mut self, node: usize) {
        self.edit_node(node, |node| {
            let is_theirs = |taint: &&Taint| taint.is_out_of_service() && !node.is_ours(taint);
            let theirs = Vec::from_iter(node.taints.iter().filter(is_theirs).cloned());
            node.taints.retain(|taint| !theirs.contains(taint));
            if node.checkpoint == CheckpointState::FromLaterRelease {
                node.checkpoint = CheckpointState::None;
            }
        });
    }

    fn do_what_only_a_person_can(&mut self, index: usize) {
        let (Some(node), Some(policy)) = (&self.api.nodes[index], self.ledger.nodes[index].governor()) else {
            return;
        };
        let holds_reboot = self.is_gate_closed(index) && self.api.watchdogs[&index].spec.hold_reboot;
        let faults = match self.status(index) {
            _ if holds_reboot && self.machines[index].is_heard() => {
                vec![Fault::PowerCut(index), Fault::PowerOn(index)]
            }
            Some((_, Reason::ManualRelease)) => vec![Fault::AllowRelease(index)],
            Some((_, Reason::RebootRequired)) => vec![Fault::PowerCut(index), Fault::PowerOn(index)],
            Some((_, Reason::DataOnNode)) => {
                let leaving = self.api.pods_on(index).filter(|pod| pod.deletion == Deletion::Terminating);
                let leaving = Vec::from_iter(leaving.map(|pod| pod.name.clone()));
                self.inflict(Fault::PowerCut(index));
                return leaving.iter().for_each(|pod| self.delete_pod(pod, true));
            }
            Some((Phase::Held, _))
                if !self.machines[index].is_heard() && !self.needs_no_help(index, node, policy) =>
            {
                vec![Fault::PowerCut(index), Fault::Confirm(index)]
            }
            _ => Vec::new(),
        };
        faults.into_iter().for_each(|fault| self.inflict(fault));
    }

    /// Whether the operator can certainly recover this dead node without a person.
    fn needs_no_help(&self, index: usize, node: &Node, policy: &Policy) -> bool {
        let is_down = |other: usize| !self.machines[other].is_heard();
        if self.is_storm(policy, |other, _| is_down(other)) {
            return false;
        }
        let last_renewal = Some(&self.machines[index].last_renewal);
        let said_on = self.replicas[0].received.said_on_after.get(&index) == last_renewal;
        let Some(fencing) = &policy.spec.fencing else {
            let selector = policy.spec.pods.require_proof.as_ref();
            let had_fencing = self.reached.specs.values().any(|spec| spec.get("fencing").is_some());
            let is_on_cloud_disks = self.api.storage.values().all(|it| *it == Storage::CloudDisk);
            return selector.is_none_or(|it| !self.api.pods_on(index).any(|pod| pod.labels.satisfy(it)))
                && (is_on_cloud_disks || !policy.checks_storage())
                && !(had_fencing
                    && (said_on
                        || node.seen_on.is_some()
                        || node.checkpoint().is_some_and(|it| it.said_on)));
        };
        let down = (0..self.machines.len()).filter(|other| is_down(*other)).count();
        let may_power_off = down <= fencing.max_powered_off.try_into().unwrap()
            && self.has_quorum_without(index, |other| !is_down(other));
        let may_be_shared = index < 2
            && (self.machines[0].system_uuid == self.machines[1].system_uuid
                || self
                    .reached
                    .specs
                    .values()
                    .map(|spec| spec.to_string())
                    .any(|spec| spec.contains("https://node-1/") || spec.contains(r#""node-1":100"#)));
        let gives_proof = |method: Method| {
            let reads_off = !method.abilities().is_passive
                && !method.abilities().only_switches
                && !self.machines[index].powered;
            // A watchdog or a gate may not have been armed when its node failed.
            let is_in_doubt = may_be_shared && matches!(method, Method::Redfish(_) | Method::Proxmox(_))
                || method.self_fence().is_some();
            !is_in_doubt && (reads_off || method.abilities().powers_off && may_power_off)
        };
        // A BMC that said On before it was found to be shared is not asked again, so that answer stands.
        node.distrusted.is_none() && !(may_be_shared && said_on) && policy.methods_for(node).any(gives_proof)
    }

    fn has_converged(&self) -> bool {
        let nodes_right = self.machines.iter().enumerate().all(|(index, machine)| {
            let Some(node) = &self.api.nodes[index] else {
                return false;
            };
            let open_records = self.records(index).iter().filter(|record| record.ended_at.is_none()).count();
            if node.request.is_some() || node.cordoned {
                return false;
            }
            let dead = !machine.is_heard();
            if dead && self.status(index) == Some((Phase::Held, Reason::NothingStranded)) {
                return true;
            }
            self.is_tainted(index) == dead
                && matches!(node.checkpoint, CheckpointState::Ours(_)) == dead
                && open_records == usize::from(dead && self.writes_reports)
        });
        // Pods with a finalizer are left out: on a live node, only the finalizer's controller removes it.
        let mut movable = self.workloads.iter().filter(|workload| {
            let pod = &workload.template;
            self.api.policies.values().all(|policy| self.is_deletable(pod, policy))
                && !pod.ignores_taints()
                && !pod.is_owned_by("Pod")
                && pod.finalizers.is_empty()
                && self.api.pods.get("shop/backup").is_none_or(|(_, backup)| backup.claims != pod.claims)
        });
        // A real ReplicaSet replaces a pod as soon as it is Terminating.
        let is_replaced = |name: &Name| {
            let pod = self.api.pods.get(name).map(|(_, pod)| pod);
            pod.is_some_and(|it| {
                let needs_no_detach =
                    it.claims.iter().all(|claim| self.storage_of(claim) == Some(Storage::Nfs));
                it.is_owned_by("ReplicaSet") && needs_no_detach && it.deletion != Deletion::None
            })
        };
        let serves = |name: &Name| self.is_serving(name.trim_start_matches("shop/")) || is_replaced(name);
        let records = self.api.records.values().filter_map(|record| record.content.as_ref());
        let is_ready = |name: &str| {
            let is_ending =
                self.api.pods.get(name).is_some_and(|(_, it)| it.finished || it.deletion != Deletion::None);
            self.is_serving(name.trim_start_matches("shop/")) && !is_ending
        };
        let is_true = records.flat_map(|(_, status)| status.pods_down()).all(|pod| !is_ready(&pod.name));
        nodes_right && is_true && movable.all(|it| serves(&it.template.name))
    }
}
