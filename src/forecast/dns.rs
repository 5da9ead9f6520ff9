//! The warning that fencing needs the cluster's DNS, and that this would die with the nodes.

use std::{collections::BTreeSet, net::IpAddr};

use http::Uri;

use super::{
    Forecaster,
    hazards::{Hazard, Kind, is_operator},
    rehearsal::Rehearsal,
};
use crate::{
    api::{Method, fill_in},
    model::{Name, Pod, Resolver},
    report::some_of,
};

/// The namespace and the label of the cluster's DNS pods: on most clusters, and on OpenShift.
const DNS_PODS: [(&str, &str, &str); 2] = [
    ("kube-system", "k8s-app", "kube-dns"),
    ("openshift-dns", "dns.operator.openshift.io/daemonset-dns", "default"),
];
const FOR_HOSTS: &str = "the operator could not look these up, so they would give no proof. Run DNS on \
    another node too, or use IP addresses, or set the chart's hostAliases or dnsPolicy.";
const FOR_JOBS: &str = "the Jobs of these PodTemplates could not look up a host name. Run DNS on another \
    node too, or give the PodTemplates hostAliases or dnsPolicy: Default.";

impl Forecaster<'_> {
    pub(super) fn lost_dns(&self, dead: &BTreeSet<Name>, rehearsal: &Rehearsal) -> Vec<Hazard> {
        if self.dns_nodes.is_empty() || self.dns_nodes.iter().any(|node| !dead.contains(*node)) {
            return Vec::new();
        }
        let operators =
            Vec::from_iter(self.pods_by_node.values().flatten().filter(|it| is_operator(&it.pod)));
        let (mut hosts, mut templates) = (BTreeSet::new(), BTreeSet::new());
        for node in self.inventory.nodes.iter().map(|it| &it.node).filter(|it| dead.contains(&it.name)) {
            for method in rehearsal.policy(&node.name).into_iter().flat_map(|it| it.methods_for(node)) {
                let named = method.urls(&node.name).into_iter().filter_map(|url| host_name(&url));
                hosts.extend(
                    named.filter(|host| operators.iter().any(|it| it.resolver.asks_cluster_for(host))),
                );
                if let Method::Job(job) = method {
                    let template = fill_in(&job.pod_template, &node.name);
                    if operators.iter().any(|it| self.job_needs_dns(it.pod.namespace(), &template)) {
                        templates.insert(template);
                    }
                }
            }
        }
        let affected = [(hosts, FOR_HOSTS), (templates, FOR_JOBS)].into_iter().filter(|it| !it.0.is_empty());
        let hazards = affected.map(|(names, advice)| {
            let names = some_of(&Vec::from_iter(names.iter().map(String::as_str)), str::to_owned);
            let message = format!("Every cluster DNS pod is on the lost nodes. {names}: {advice}");
            Hazard { reason: Kind::OnlyClusterDns, message }
        });
        hazards.collect()
    }

    /// Only the Job's own command knows what it looks up, so any alias is taken to be the right one. A
    /// template that could not be read is taken to have Kubernetes' defaults.
    fn job_needs_dns(&self, namespace: &str, template: &str) -> bool {
        let resolver = self.inventory.pod_templates.get(&*format!("{namespace}/{template}"));
        resolver.is_none_or(|Resolver { uses_cluster_dns, aliases }| *uses_cluster_dns && aliases.is_empty())
    }
}

pub(super) fn serves_dns(pod: &Pod) -> bool {
    let mut kinds = DNS_PODS.into_iter().filter(|(namespace, ..)| pod.namespace() == *namespace);
    !pod.pending && kinds.any(|(_, key, value)| pod.labels.get(key) == Some(value))
}

/// `None` if the URL has an IP address.
fn host_name(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let host = url.host()?;
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_err().then(|| host.to_ascii_lowercase())
}
