//! What a pod's containers request, and the flags of a CSI attacher among them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Error, Result};

use super::super::pod::is_csi_attacher;
use crate::model::{Attacher, RateLimit, Resource, Resources};

/// The API server writes every quantity as a string.
type Quantities = Option<BTreeMap<String, String>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Containers {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    command: Vec<String>,
    args: Vec<String>,
    ports: Vec<Port>,
    resources: Requirements,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: usize,
    protocol: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    allocated_resources: Quantities,
    resources: Option<Requirements>,
}

/// What the kubelet has given a pod's containers. That differs from the spec while the pod is being resized.
#[derive(Default)]
pub struct Allocations<'a> {
    pub containers: Vec<&'a ContainerStatus>,
    pub resize_is_infeasible: bool,
}

impl Containers {
    /// What the scheduler reserves for the pod.
    pub fn requests(&self, allocations: &Allocations) -> Result<Resources> {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let mut while_it_runs = running.clone();
            while_it_runs.add_all(&container.requests(allocations)?);
            peak.raise_to(&while_it_runs);
            // A sidecar runs on beside all that starts after it.
            if container.restart_policy == "Always" {
                running = while_it_runs;
            }
        }
        for container in &self.containers {
            running.add_all(&container.requests(allocations)?);
        }
        peak.raise_to(&running);
        // The API server lets a pod's own requests be no less than those of its containers.
        peak.raise_to(&resources(&self.resources.requests)?);
        peak.add_all(&resources(&self.overhead)?);
        peak.add(&Resource::Listed("pods".into()), Resources::ONE);
        Ok(peak)
    }

    pub fn attacher(&self, spec: impl FnOnce() -> String) -> Option<Attacher> {
        let attacher = self.containers.iter().find(|it| is_csi_attacher(&it.name, &it.image))?;
        // As in client-go, zero means the default, and less than that means no limit.
        let limit = |name, default| match attacher.flag(name).and_then(|it| it.parse::<f64>().ok()) {
            Some(number) if number > 0.0 => number,
            Some(number) if number < 0.0 => f64::INFINITY,
            _ => default,
        };
        let stock = RateLimit::OF_A_STOCK_ATTACHER;
        let is_in_a_name = |it: char| it.is_ascii_alphanumeric() || matches!(it, '.' | '-' | '_');
        let mut flags = self.containers.iter().flat_map(Container::flags);
        Some(Attacher {
            limit: RateLimit {
                per_second: limit("kube-api-qps", stock.per_second),
                burst: limit("kube-api-burst", stock.burst),
            },
            blocklists: flags.any(|it| matches!(it, "enable-fencing" | "enable-fencing=true")),
            words: spec().split(|it| !is_in_a_name(it)).map(Into::into).collect(),
        })
    }
}

impl Container {
    fn requests(&self, allocations: &Allocations) -> Result<Resources> {
        let mut requests = resources(&self.resources.requests)?;
        if let Some(status) = allocations.containers.iter().find(|it| it.name == self.name)
            && let Some(actual) = &status.resources
        {
            if allocations.resize_is_infeasible {
                requests = Resources::default();
            }
            requests.raise_to(&resources(&status.allocated_resources)?);
            requests.raise_to(&resources(&actual.requests)?);
        }
        for Port { host_port, protocol } in self.ports.iter().filter(|it| it.host_port != 0) {
            let port = Resource::HostPort(format!("{host_port}/{protocol}").into());
            // A port may be listed once for each of the node's addresses.
            if requests.get(&port).is_none() {
                requests.add(&port, Resources::ONE);
            }
        }
        Ok(requests)
    }

    /// The words of the container's command line. Go's flags begin with one dash or two, so those are taken
    /// off.
    fn flags(&self) -> impl Iterator<Item = &str> {
        let words = self.command.iter().chain(&self.args).flat_map(|it| it.split_whitespace());
        words.map(|word| word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or(word))
    }

    /// The value of `--name=value` or `--name value`. The last one counts.
    fn flag(&self, name: &str) -> Option<&str> {
        let values = self.flags().zip(self.flags().skip(1).chain([""])).filter_map(|(word, next)| {
            let rest = word.strip_prefix(name)?;
            if rest.is_empty() { Some(next) } else { rest.strip_prefix('=') }
        });
        values.last()
    }
}

pub fn resources(list: &Quantities) -> Result<Resources> {
    let mut resources = Resources::default();
    for (name, text) in list.iter().flatten() {
        let amount =
            quantity(text).ok_or_else(|| Error::custom(format!("{name} {text:?} is not a quantity")))?;
        resources.add(&Resource::Listed(name.as_str().into()), (amount * Resources::ONE).round());
    }
    Ok(resources)
}

fn quantity(text: &str) -> Option<f64> {
    let scaled = |base: f64, suffixes: &[&str]| {
        let mut powers = suffixes.iter().zip(1..);
        powers.find_map(|(suffix, power)| {
            Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * base.powi(power))
        })
    };
    (text.parse().ok())
        .or_else(|| scaled(1024.0, &["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]))
        .or_else(|| scaled(1000.0, &["k", "M", "G", "T", "P", "E"]))
        .or_else(|| scaled(0.001, &["m", "u", "n"]))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn quantities_are_read_in_each_notation() {
        let read = ["2", "500m", "1Ki", "1.5G", "12e3", "lots"].map(quantity);
        assert_eq!(read, [Some(2.0), Some(0.5), Some(1024.0), Some(1.5e9), Some(12e3), None]);
    }

    #[test]
    fn a_pods_requests_are_added_up_as_the_scheduler_does() {
        let asks = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": asks("2")["resources"]});
        for (mut spec, cores, bytes) in [
            (json!({}), 2.0, 2.0),
            (json!({"initContainers": [sidecar]}), 4.0, 4.0),
            (json!({"initContainers": [asks("5"), sidecar]}), 5.0, 5.0),
            (json!({"initContainers": [sidecar, asks("5")]}), 7.0, 7.0),
            (json!({"resources": {"requests": {"cpu": "8"}}, "overhead": {"cpu": "1"}}), 9.0, 2.0),
        ] {
            spec["containers"] = json!([asks("1"), asks("1")]);
            let requests =
                from_value::<Containers>(spec.clone()).unwrap().requests(&Allocations::default()).unwrap();
            let amounts = ["cpu", "memory", "pods"].map(|name| requests.get(&Resource::Listed(name.into())));
            assert_eq!(amounts, [cores, bytes, 1.0].map(|it| Some(it * Resources::ONE)), "{spec}");
        }
    }

    #[test]
    fn an_attachers_limit_is_read_however_its_flags_are_written() {
        for (args, per_second, burst) in [
            (json!([]), 5.0, 10.0),
            (json!(["--kube-api-qps=20", "--kube-api-burst=100"]), 20.0, 100.0),
            (json!(["-kube-api-qps", "0.5", "--v=2"]), 0.5, 10.0),
            (json!(["--kube-api-qps=20", "--kube-api-qps=30"]), 30.0, 10.0),
            (json!(["-c", "exec /csi-attacher --kube-api-burst 40"]), 5.0, 40.0),
            (json!(["--kube-api-qps=$(QPS)", "--kube-api-burst=0", "--kube-api-qps-x=9"]), 5.0, 10.0),
            (json!(["--kube-api-qps=-1"]), f64::INFINITY, 10.0),
        ] {
            let provisioner = json!({"name": "csi-provisioner", "args": ["--kube-api-qps=999"]});
            let spec = json!({"containers": [provisioner, {"name": "csi-attacher", "args": args}]});
            let attacher = from_value::<Containers>(spec).unwrap().attacher(String::new).unwrap();
            assert_eq!(attacher.limit, RateLimit { per_second, burst }, "{args}");
        }
    }
}
