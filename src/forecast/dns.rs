//! The warning that fencing needs the cluster's DNS, and that this would die with the nodes.

use std::collections::BTreeSet;
use std::net::IpAddr;

use http::Uri;

use super::census::Census;
use super::methods::methods_of;
use super::{PowerCut, Remark, RemarkKind};
use crate::api::{Method, fill_in};
use crate::model::Resolver;

const FOR_HOSTS: &str = "every cluster DNS pod is on the lost nodes, so the operator could not look these up, \
    and they would give no proof. Run DNS on another node too, or use IP addresses, or set the chart's \
    hostAliases or dnsPolicy.";
const FOR_JOBS: &str = "every cluster DNS pod is on the lost nodes, so the Jobs of these PodTemplates could \
    not look up a host name. Run DNS on another node too, or give the PodTemplates hostAliases or \
    dnsPolicy: Default.";

pub fn hazards(&PowerCut { census, dead, .. }: &PowerCut) -> Vec<Remark> {
    if census.dns_nodes.is_empty() || census.dns_nodes.iter().any(|node| !dead.contains(*node)) {
        return Vec::new();
    }
    let pods = census.hosts.iter().flat_map(|host| &host.pods);
    let operators = Vec::from_iter(pods.filter(|it| it.pod.is_operator()));
    let (mut hosts, mut templates) = (BTreeSet::new(), BTreeSet::new());
    for node in dead {
        for method in methods_of(census, node) {
            let named = method.urls(node).into_iter().filter_map(|url| host_name(&url));
            hosts.extend(named.filter(|host| operators.iter().any(|it| it.resolver.asks_cluster_for(host))));
            if let Method::Job(job) = method {
                let template = fill_in(&job.pod_template, node);
                if operators.iter().any(|it| job_needs_dns(census, it.pod.namespace(), &template)) {
                    templates.insert(template);
                }
            }
        }
    }
    let affected = [(hosts, FOR_HOSTS), (templates, FOR_JOBS)].into_iter();
    affected.filter_map(|(names, text)| Remark::about(names, RemarkKind::OnlyClusterDns, text)).collect()
}

/// Only the Job's own command knows what it looks up, so any alias is taken to be the right one. A
/// template that could not be read is taken to have Kubernetes' defaults.
fn job_needs_dns(census: &Census, namespace: &str, template: &str) -> bool {
    let resolver = census.inventory.survey.pod_templates.get(&*format!("{namespace}/{template}"));
    resolver.is_none_or(|Resolver { uses_cluster_dns, aliases }| *uses_cluster_dns && aliases.is_empty())
}

/// `None` if the URL has an IP address.
fn host_name(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let host = url.host()?;
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_err().then(|| host.to_ascii_lowercase())
}
