//! The fields of a pod's spec that say how it looks up host names.

use k8s_openapi::api::core::v1::HostAlias;
use serde::Deserialize;

use crate::model::Resolver;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsSettings {
    dns_policy: String,
    host_network: bool,
    host_aliases: Vec<HostAlias>,
}

impl From<DnsSettings> for Resolver {
    fn from(settings: DnsSettings) -> Self {
        let uses_cluster_dns = match &*settings.dns_policy {
            "Default" | "None" => false,
            "ClusterFirstWithHostNet" => true,
            // On the host's network, the kubelet takes ClusterFirst for Default.
            _ => !settings.host_network,
        };
        let aliases = settings.host_aliases.into_iter().flat_map(|alias| alias.hostnames).flatten().collect();
        Self { uses_cluster_dns, aliases }
    }
}
