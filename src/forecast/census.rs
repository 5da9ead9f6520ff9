//! The inventory, indexed once for any number of forecasts.

pub mod peers;

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use smart_default::SmartDefault;

use crate::api::{Operator, Selector};
use crate::model::{
    Attachment, Inventory, Labels, Lease, Name, Namespace, Node, Pod, PodTerm, Policy, Resource, Resources,
    SchedulableNode, ScheduledPod, VolumeInfo,
};

/// The namespace and the label of the cluster's DNS pods: on most clusters, and on OpenShift.
const DNS_PODS: [(&str, &str, &str); 2] = [
    ("kube-system", "k8s-app", "kube-dns"),
    ("openshift-dns", "dns.operator.openshift.io/daemonset-dns", "default"),
];

/// A label's key and value.
pub type Label<'a> = (&'a str, &'a str);

pub struct Census<'a> {
    pub inventory: &'a Inventory,
    /// The hosts are in the order of their UIDs, which is random. So a search soon meets a node of each pool
    /// and zone.
    pub hosts: Vec<Host<'a>>,
    /// The pods that wait for a node.
    pub unscheduled: Vec<&'a ScheduledPod>,
    pub attachers: Vec<&'a ScheduledPod>,
    /// The drivers of the bound volumes.
    pub drivers: BTreeSet<&'a Name>,
    /// The CSI drivers that have an attachment limit on some node.
    pub limited_drivers: BTreeSet<&'a Name>,
    /// The Ready nodes on which a pod of the cluster's DNS runs.
    pub dns_nodes: Vec<&'a Name>,
    pub control_plane: Vec<&'a Node>,
    pub not_ready: Vec<&'a Node>,
    pub peers: peers::Peers,
    host_names: HashMap<&'a str, usize>,
    host_labels: Index<Label<'a>, usize>,
    /// The values that each label key has on nodes.
    domains: Index<&'a str, &'a str>,
    pod_labels: Index<Label<'a>, &'a ScheduledPod>,
    /// By the owner's UID.
    siblings: Index<&'a str, &'a ScheduledPod>,
    /// The pods with an anti-affinity term: by the term's domain, and a label that it requires, if any.
    repellers: Index<(Label<'a>, Option<Label<'a>>), &'a ScheduledPod>,
    repelling_keys: Vec<&'a str>,
    /// The bound volumes, by claim.
    volumes: HashMap<&'a str, &'a VolumeInfo>,
    without_driver: Index<&'a str, &'a Node>,
    namespaces: HashMap<&'a str, &'a Namespace>,
}

/// A node, with what is on it.
pub struct Host<'a> {
    pub node: &'a Node,
    pub policy: Option<&'a Policy>,
    pub lease: Option<&'a Lease>,
    /// Finished pods use no resources or volumes, and are left out.
    pub pods: Vec<&'a ScheduledPod>,
    pub attachments: Vec<&'a Attachment>,
    capacity: Resources,
    /// What the node's pods request, by their priority.
    requested: Vec<(i32, Resources)>,
}

#[derive(SmartDefault)]
pub struct Index<K, V>(HashMap<K, Vec<V>>);

impl<'a> Census<'a> {
    pub fn of(inventory: &'a Inventory) -> Self {
        let mut hosts = Vec::from_iter(inventory.nodes.iter().map(|listed| Host::new(listed, inventory)));
        hosts.sort_unstable_by(|a, b| a.node.uid.cmp(&b.node.uid));
        let nodes = || hosts.iter().map(|host| host.node);
        let bound = inventory.volumes.iter().filter(|info| info.volume.bound);
        let mut census = Self {
            inventory,
            unscheduled: Vec::new(),
            attachers: Vec::new(),
            drivers: bound.clone().map(|info| &info.volume.driver).filter(|it| !it.is_empty()).collect(),
            limited_drivers: BTreeSet::new(),
            without_driver: Index::default(),
            dns_nodes: Vec::new(),
            control_plane: nodes().filter(|node| node.is_control_plane()).collect(),
            not_ready: nodes().filter(|node| !node.is_ready()).collect(),
            peers: peers::Peers::among(&hosts, &inventory.policies),
            host_names: nodes().zip(0..).map(|(node, index)| (&*node.name, index)).collect(),
            host_labels: Index::default(),
            domains: Index::default(),
            pod_labels: Index::default(),
            siblings: Index::default(),
            repellers: Index::default(),
            repelling_keys: Vec::new(),
            volumes: bound.map(|info| (&*info.volume.claim, info)).collect(),
            namespaces: inventory.namespaces.iter().map(|it| (&*it.name, it)).collect(),
            hosts,
        };
        census.index_hosts();
        census.index_drivers();
        let pods = || inventory.pods.iter().filter(|it| !it.pod.finished);
        pods().for_each(|pod| census.index_pod(pod));
        // This needs to know how common each label is, so it comes last.
        pods().for_each(|pod| census.index_anti_affinity(pod));
        census
    }

    fn index_hosts(&mut self) {
        for (index, node) in self.hosts.iter().map(|host| host.node).enumerate() {
            for (key, value) in node.labels.iter() {
                if self.host_labels.get(&(key, value)).is_empty() {
                    self.domains.add(key, value);
                }
                self.host_labels.add((key, value), index);
            }
        }
        for lease in &self.inventory.leases {
            if let Some(host) = self.host_mut(&lease.node) {
                host.lease = Some(lease);
            }
        }
        for attachment in &self.inventory.attachments {
            if let Some(host) = self.host_mut(&attachment.node) {
                host.attachments.push(attachment);
            }
        }
    }

    fn index_drivers(&mut self) {
        for &driver in &self.drivers {
            let volumes = Resource::Volumes(driver.clone());
            if self.hosts.iter().any(|it| it.capacity.get(&volumes).is_some_and(f64::is_finite)) {
                self.limited_drivers.insert(driver);
            }
            let lacking = Vec::from_iter(self.hosts.iter().filter(|it| it.capacity.get(&volumes).is_none()));
            if lacking.len() < self.hosts.len() {
                for host in lacking {
                    self.without_driver.add(driver, host.node);
                }
            }
        }
    }

    fn index_pod(&mut self, scheduled: &'a ScheduledPod) {
        let (pod, requests) = (&scheduled.pod, self.requests_of(scheduled));
        if let Some(owner) = &pod.owner {
            self.siblings.add(&owner.uid, scheduled);
        }
        if scheduled.pod.node.is_empty() {
            self.unscheduled.push(scheduled);
        }
        let Some(host) = self.host_mut(&scheduled.pod.node) else { return };
        host.add(scheduled, requests);
        if host.node.is_ready() && serves_dns(pod) {
            self.dns_nodes.push(&scheduled.pod.node);
        }
        self.attachers.extend(scheduled.attacher.is_some().then_some(scheduled));
        pod.labels.iter().for_each(|label| self.pod_labels.add(label, scheduled));
    }

    fn index_anti_affinity(&mut self, scheduled: &'a ScheduledPod) {
        for term in &scheduled.placement.anti_affinity {
            let Some(domain) = self.host(&scheduled.pod.node).and_then(|host| host.domain(term)) else {
                continue;
            };
            self.repellers.add((domain, self.rarest_label(term)), scheduled);
            if !self.repelling_keys.contains(&domain.0) {
                self.repelling_keys.push(domain.0);
            }
        }
    }

    pub fn host(&self, name: &str) -> Option<&Host<'a>> {
        self.hosts.get(*self.host_names.get(name)?)
    }

    fn host_mut(&mut self, name: &str) -> Option<&mut Host<'a>> {
        self.hosts.get_mut(*self.host_names.get(name)?)
    }

    /// The nodes that have all these labels.
    pub fn hosts_with<'s>(&'s self, labels: &'s [Label<'s>]) -> impl Iterator<Item = &'s Host<'a>> {
        let fewest = labels.iter().map(|label| self.host_labels.get(label)).min_by_key(|hosts| hosts.len());
        let listed = fewest.into_iter().flatten().filter_map(|index| self.hosts.get(*index));
        let all = self.hosts.iter().take(if labels.is_empty() { usize::MAX } else { 0 });
        listed
            .filter(|host| labels.iter().all(|(key, value)| host.node.labels.get(key) == Some(value)))
            .chain(all)
    }

    pub fn domains<'s>(&'s self, key: &'s str) -> impl ExactSizeIterator<Item = Label<'s>> {
        self.domains.get(&key).iter().map(move |value| (key, *value))
    }

    /// The node, with the policy that governs it.
    pub fn governed(&self, node: &str) -> Option<(&'a Node, &'a Policy)> {
        self.host(node).and_then(|host| Some((host.node, host.policy?)))
    }

    pub fn policy_of(&self, node: &str) -> Option<&'a Policy> {
        self.host(node)?.policy
    }

    pub fn pods_on(&self, node: &str) -> &[&'a ScheduledPod] {
        self.host(node).map_or(&[], |host| &host.pods)
    }

    /// The pods of this pod's owner, itself included.
    pub fn siblings_of<'s>(&'s self, scheduled: &'s ScheduledPod) -> &'s [&'s ScheduledPod] {
        scheduled.pod.owner.as_ref().map_or(&[], |owner| self.siblings.get(&&*owner.uid))
    }

    pub fn namespace(&self, name: &str) -> Option<&'a Namespace> {
        self.namespaces.get(name).copied()
    }

    pub fn volume(&self, claim: &str) -> Option<&'a VolumeInfo> {
        self.volumes.get(claim).copied()
    }

    /// The volumes that outlive the pod, and that its replacement will use.
    pub fn volumes_of(&self, scheduled: &ScheduledPod) -> impl Iterator<Item = &'a VolumeInfo> {
        scheduled.pod.lasting_claims().filter_map(|claim| self.volume(claim))
    }

    pub fn is_attached(&self, info: &VolumeInfo, node: &str) -> bool {
        self.host(node)
            .is_some_and(|host| host.attachments.iter().any(|it| *it.volume_name() == info.volume.name))
    }

    pub fn attached_volumes(&self, scheduled: &ScheduledPod) -> impl Iterator<Item = &'a VolumeInfo> {
        self.volumes_of(scheduled).filter(|info| self.is_attached(info, &scheduled.pod.node))
    }

    /// The nodes on which this CSI driver has not registered, although it has on others.
    pub fn nodes_without<'s>(&'s self, driver: &'s str) -> &'s [&'s Node] {
        self.without_driver.get(&driver)
    }

    /// What the pod requests, with one attachment for each of its volumes.
    pub fn requests_of(&self, scheduled: &ScheduledPod) -> Resources {
        let mut requests = scheduled.placement.requests.clone();
        for info in scheduled.pod.claims.iter().filter_map(|claim| self.volume(claim)) {
            requests.add(&Resource::Volumes(info.volume.driver.clone()), Resources::ONE);
        }
        requests
    }

    pub fn selects(&self, term: &PodTerm, scheduled: &ScheduledPod) -> bool {
        let (pod, none) = (&scheduled.pod, Labels::default());
        let labels = || self.namespace(pod.namespace()).map_or(&none, |it| &it.labels);
        term.label_selector.as_ref().is_some_and(|selector| pod.labels.satisfy(selector))
            && (term.namespaces.iter().any(|name| **name == *pod.namespace())
                || term.namespace_selector.as_ref().is_some_and(|selector| labels().satisfy(selector)))
    }

    /// The pods that the term selects, on the nodes that have all these labels.
    pub fn pods_selected<'s>(&'s self, term: &'s PodTerm, within: &'s [Label<'s>]) -> Vec<&'s ScheduledPod> {
        let is_one_node = self.hosts_with(within).nth(1).is_none();
        let is_within = |pod: &&ScheduledPod| {
            let labels = self.host(&pod.pod.node).map(|host| &host.node.labels);
            within.iter().all(|(key, value)| labels.and_then(|it| it.get(key)) == Some(value))
        };
        let mut pods: Vec<_> = match self.rarest_label(term) {
            Some(label) if !is_one_node => {
                self.pod_labels.get(&label).iter().copied().filter(is_within).collect()
            }
            _ => self.hosts_with(within).flat_map(|host| &host.pods).copied().collect(),
        };
        pods.retain(|pod| self.selects(term, pod));
        pods
    }

    /// The pods whose own anti-affinity keeps this pod off the node.
    pub fn pods_repelling<'s>(
        &'s self,
        scheduled: &'s ScheduledPod,
        host: &'s Host,
    ) -> Vec<&'s ScheduledPod> {
        let mut pods = Vec::new();
        for domain in self.repelling_keys.iter().filter_map(|key| Some((*key, host.node.labels.get(key)?))) {
            let labels = scheduled.pod.labels.iter().map(Some).chain([None]);
            let repels = |term: &PodTerm| *term.topology_key == *domain.0 && self.selects(term, scheduled);
            let likely = labels.flat_map(|label| self.repellers.get(&(domain, label)));
            pods.extend(likely.filter(|other| other.placement.anti_affinity.iter().any(repels)));
        }
        pods
    }

    /// Of the labels that the term requires, the one that the fewest pods have.
    fn rarest_label<'t>(&self, term: &'t PodTerm) -> Option<Label<'t>> {
        let Selector { match_labels, match_expressions } = term.label_selector.as_ref()?;
        let single = match_expressions.iter().filter_map(|it| match (it.operator, &it.values[..]) {
            (Operator::In, [value]) => Some((&it.key, value)),
            _ => None,
        });
        let required = match_labels.iter().chain(single).map(|(key, value)| (key.as_str(), value.as_str()));
        required.min_by_key(|label| self.pod_labels.get(label).len())
    }
}

impl<'a> Host<'a> {
    fn new(SchedulableNode { node, allocatable }: &'a SchedulableNode, inventory: &'a Inventory) -> Self {
        let mut capacity = allocatable.clone();
        if let Some(limits) = inventory.survey.volume_limits.get(&node.name) {
            capacity.add_all(limits);
        }
        let policy = Policy::governing(&inventory.policies, node);
        Self {
            node,
            policy,
            lease: None,
            pods: Vec::new(),
            attachments: Vec::new(),
            capacity,
            requested: Vec::new(),
        }
    }

    fn add(&mut self, scheduled: &'a ScheduledPod, requests: Resources) {
        self.pods.push(scheduled);
        match self.requested.iter_mut().find(|(priority, _)| *priority == scheduled.pod.rank.priority) {
            Some((_, requested)) => requested.add_all(&requests),
            None => self.requested.push((scheduled.pod.rank.priority, requests)),
        }
    }

    /// What would be left of a resource if the pods below this priority were preempted.
    pub fn free(&self, resource: &Resource, preempting_below: i32) -> f64 {
        let is_freed = |priority| priority < preempting_below && resource.is_freed_by_preemption();
        let staying = self.requested.iter().filter(|(priority, _)| !is_freed(*priority));
        let used: f64 = staying.filter_map(|(_, requested)| requested.get(resource)).sum();
        self.capacity.get(resource).unwrap_or(resource.unlisted_amount()) - used
    }

    pub fn domain<'t>(&self, term: &'t PodTerm) -> Option<Label<'t>>
    where
        'a: 't,
    {
        Some((&term.topology_key, self.node.labels.get(&term.topology_key)?))
    }
}

impl<K: Eq + Hash, V> Index<K, V> {
    pub fn add(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().push(value);
    }

    pub fn get(&self, key: &K) -> &[V] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }
}

fn serves_dns(pod: &Pod) -> bool {
    let mut kinds = DNS_PODS.into_iter().filter(|(namespace, ..)| pod.namespace() == *namespace);
    !pod.pending && kinds.any(|(_, key, value)| pod.labels.get(key) == Some(value))
}
