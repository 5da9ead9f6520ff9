//! A machine and its kubelet.

use std::time::Duration;

use super::agents::AgentPod;
use super::devices::Devices;
use super::names::name;
use super::{Event, World, seconds};
use crate::api::{Time, keys};
use crate::model::{Deletion, Labels, Lease, Moment, Name, Node, Readiness, Version};

pub const LEASE_DURATION: Duration = seconds(12);
pub const RENEW_EVERY: Duration = seconds(3);
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const ETCD: &str = "node-role.kubernetes.io/etcd";
pub const ARBITER: &str = "node-role.kubernetes.io/arbiter";
pub const ROLES: [&str; 3] = [CONTROL_PLANE, ETCD, ARBITER];
pub const POOL: &str = "example.com/pool";
/// The first sets the shutdown taint only on a machine that is off, and the second on a suspended one too.
pub const HONEST_CLOUD: &str = "aws:///zone/instance";
pub const DOUBTFUL_CLOUD: &str = "vsphere://vm";

pub struct Machine {
    pub name: Name,
    pub powered: bool,
    pub connected: bool,
    /// Its runtime or network plugin works.
    pub healthy: bool,
    /// Its storage plugin works.
    pub unmounts: bool,
    /// Another controller removes every out-of-service taint from its Node.
    pub loses_taints: bool,
    pub devices: Devices,
    pub agent: AgentPod,
    /// Its kubelet registers with these.
    pub(super) labels: Labels,
    pub(super) system_uuid: Name,
    pub(super) provider_id: Name,
    pub(super) boot: u64,
    registered_boot: Option<u64>,
    pub(super) last_renewal: Moment,
}

impl Machine {
    pub fn is_heard(&self) -> bool {
        self.powered && self.connected
    }
}

impl World {
    pub(super) fn add_machine(&mut self, healthy: bool) {
        let index = self.machines.len();
        self.machines.push(Machine {
            name: name(index),
            powered: true,
            connected: true,
            healthy,
            unmounts: true,
            loses_taints: false,
            devices: Devices::of(index),
            agent: AgentPod::of(index),
            labels: Labels::from_iter([(keys::HOSTNAME, &*name(index))]),
            system_uuid: format!("{:032x}", index + 1).into(),
            provider_id: HONEST_CLOUD.into(),
            boot: 0,
            registered_boot: None,
            last_renewal: self.now,
        });
        self.api.nodes.push(None);
        self.api.leases.push(None);
        self.ledger.add_node();
        self.renew(index, 0);
    }

    /// Adds a label with no value, such as a role.
    pub fn label(&mut self, index: usize, key: &str) {
        let machine = &mut self.machines[index];
        let known =
            ROLES.into_iter().chain([POOL]).filter(|it| *it == key || machine.labels.get(it).is_some());
        let labels = Labels::from_iter(known.map(|key| (key, "")).chain([(keys::HOSTNAME, &*machine.name)]));
        machine.labels = labels.clone();
        self.edit_node(index, |node| node.labels = labels);
    }

    pub fn set_system_uuid(&mut self, index: usize, uuid: &str) {
        self.machines[index].system_uuid = uuid.into();
        self.edit_node(index, |node| node.system_uuid = uuid.into());
    }

    pub fn set_provider_id(&mut self, index: usize, id: &str) {
        self.machines[index].provider_id = id.into();
        self.edit_node(index, |node| node.provider_id = id.into());
    }

    pub(super) fn switch_off(&mut self, index: usize) {
        self.machines[index].powered = false;
        self.machines[index].agent.host.lose_power();
        self.end_writers_on(index);
        self.note_power_loss(index);
    }

    pub(super) fn power_on(&mut self, index: usize) {
        self.edit_node(index, |node| node.taints.retain(|taint| &*taint.key != keys::CLOUD_SHUTDOWN));
        if !std::mem::replace(&mut self.machines[index].powered, true) {
            self.machines[index].boot += 1;
            let (booted, boot) = (self.soon(3000), self.machines[index].boot);
            self.schedule(booted, Event::Renew { machine: index, boot });
        }
    }

    pub(super) fn renew(&mut self, index: usize, boot: u64) {
        let machine = &self.machines[index];
        if !machine.powered || machine.boot != boot {
            return;
        }
        // A kubelet registers once per boot, and renews no Lease without its Node.
        let is_deleted = self.api.nodes[index].is_none() && machine.registered_boot == Some(boot);
        if machine.connected && !is_deleted {
            self.machines[index].registered_boot = Some(boot);
            let (node, renew_time) = (name(index), Some(Time(self.wall())));
            let lease = Lease { node, version: Version::default(), duration: LEASE_DURATION, renew_time };
            self.note_renewal(index);
            self.machines[index].last_renewal = self.now;
            self.put_lease(index, lease);
            self.post_status(index);
        }
        let next = self.soon(100) + RENEW_EVERY;
        self.schedule(next, Event::Renew { machine: index, boot });
    }

    fn post_status(&mut self, index: usize) {
        let machine = &self.machines[index];
        let ready = if machine.healthy { Readiness::True } else { Readiness::False };
        let (name, boot) = (machine.name.clone(), machine.boot);
        let node = match &self.api.nodes[index] {
            Some(node) if node.ready == ready && node.boot_id.parse() == Ok(boot) => {
                return self.sync_pods(index);
            }
            Some(node) => node.clone(),
            None => {
                let (labels, system_uuid) = (machine.labels.clone(), machine.system_uuid.clone());
                let provider_id = machine.provider_id.clone();
                Node { name, uid: self.next_uid(), labels, system_uuid, provider_id, ..Node::default() }
            }
        };
        self.put_node(index, Node { ready, boot_id: boot.to_string().into(), ..node });
    }

    /// Ends Terminating pods, and reports the volumes of the rest as in use.
    pub(super) fn sync_pods(&mut self, index: usize) {
        if !self.machines[index].is_heard() {
            return;
        }
        let ending = self.api.pods_on(index).filter(|pod| pod.deletion == Deletion::Terminating);
        for name in Vec::from_iter(ending.map(|pod| pod.name.clone())) {
            self.delete_pod(&name, true);
        }
        let in_use = || self.api.pods_on(index).filter(|pod| !pod.finished).flat_map(|pod| &pod.claims);
        let is_stale =
            self.api.nodes[index].as_ref().is_some_and(|node| !node.volumes_in_use.iter().eq(in_use()));
        if is_stale && self.machines[index].unmounts {
            let in_use = in_use().cloned().collect();
            self.edit_node(index, |node| node.volumes_in_use = in_use);
        }
        self.sync_writers(index);
    }
}
