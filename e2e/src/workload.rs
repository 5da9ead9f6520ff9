//! Manifests for the things that run on the nodes. All are in the default namespace.

use serde_json::{Value, json};

use crate::stand_ins::DRIVER;

#[derive(Clone)]
pub struct Workload {
    name: String,
    replicas: usize,
    storage: Storage,
    driver: &'static str,
    access_mode: &'static str,
    manifest: Value,
}

#[derive(Clone)]
enum Storage {
    None,
    Network,
    HostPath,
    /// A network disk that exists already.
    Existing {
        handle: String,
    },
    Local {
        node: String,
    },
}

impl Workload {
    /// A Parallel StatefulSet. Its pod `NAME-N` has the ReadWriteOnce disk `disk-NAME-N`.
    pub fn stateful_set(name: &str, replicas: usize) -> Self {
        let spec = json!({"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel"});
        Self { storage: Storage::Network, ..Self::new("apps/v1", "StatefulSet", name, replicas) }
            .selecting()
            .spec(spec)
    }

    pub fn deployment(name: &str) -> Self {
        Self::new("apps/v1", "Deployment", name, 1).selecting()
    }

    /// A DaemonSet that is confined to one node.
    pub fn daemon_set(name: &str, node: &str) -> Self {
        let confined = json!({"nodeSelector": {"kubernetes.io/hostname": node}});
        Self::new("apps/v1", "DaemonSet", name, 1).selecting().pod_spec(confined)
    }

    /// A Job that runs until it is stopped.
    pub fn job(name: &str) -> Self {
        Self::new("batch/v1", "Job", name, 1).pod_spec(json!({"restartPolicy": "Never"}))
    }

    pub fn pod(name: &str) -> Self {
        Self::new("v1", "Pod", name, 1)
    }

    pub fn without_disks(self) -> Self {
        Self { storage: Storage::None, ..self }
    }

    pub fn with_local_disks(self, node: &str) -> Self {
        Self { storage: Storage::Local { node: node.to_owned() }, ..self }
    }

    pub fn with_host_path_disks(self) -> Self {
        Self { storage: Storage::HostPath, ..self }
    }

    /// For a workload of one pod that is no StatefulSet.
    pub fn with_a_disk(self) -> Self {
        let volume =
            json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{}-0", self.name)}});
        Self { storage: Storage::Network, ..self }.pod_spec(json!({"volumes": [volume]}))
    }

    /// For a workload of one pod.
    pub fn with_volume_handle(self, handle: &str) -> Self {
        Self { storage: Storage::Existing { handle: handle.to_owned() }, ..self }
    }

    pub fn with_driver(self, driver: &'static str) -> Self {
        Self { driver, ..self }
    }

    pub fn with_shared_disks(self) -> Self {
        Self { access_mode: "ReadWriteMany", ..self }
    }

    /// Merges fields into the workload's own spec.
    pub fn spec(mut self, fields: Value) -> Self {
        merge(&mut self.manifest["spec"], fields);
        self
    }

    pub fn pod_spec(self, fields: Value) -> Self {
        self.spec(json!({"template": {"spec": fields}}))
    }

    pub fn pod_metadata(self, fields: Value) -> Self {
        self.spec(json!({"template": {"metadata": fields}}))
    }

    /// The name is also the value of its pods' `app` label.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn replicas(&self) -> usize {
        self.replicas
    }

    /// Everything to apply, in order: volumes, claims, and the workload itself.
    pub fn manifests(&self) -> Vec<Value> {
        let mut workload = self.manifest.clone();
        let mut manifests = Vec::new();
        for ordinal in 0..self.replicas {
            let pod = format!("{}-{ordinal}", self.name);
            let disk = format!("disk-{pod}");
            let mut volume = match &self.storage {
                Storage::None => break,
                Storage::Network => csi_volume(&disk, self.driver, &disk),
                Storage::HostPath => volume(&disk, json!({"hostPath": {"path": format!("/mnt/{disk}")}})),
                Storage::Existing { handle } => csi_volume(&disk, self.driver, handle),
                Storage::Local { node } => local_volume(&disk, node),
            };
            volume["spec"]["accessModes"] = json!([self.access_mode]);
            let mut claim = claim(&format!("data-{pod}"));
            merge(&mut claim["spec"], json!({"volumeName": disk, "accessModes": [self.access_mode]}));
            manifests.extend([volume, claim]);
        }
        if !manifests.is_empty() && workload["kind"] == "StatefulSet" {
            let template = json!({"metadata": {"name": "data"}, "spec": claim("data")["spec"]});
            workload["spec"]["volumeClaimTemplates"] = json!([template]);
        }
        if workload["kind"] == "Pod" {
            let template = workload["spec"].take()["template"].take();
            merge(&mut workload, template);
        }
        manifests.push(workload);
        manifests
    }

    fn new(api_version: &str, kind: &str, name: &str, replicas: usize) -> Self {
        let manifest = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "image": "lab.test/app"}]},
            }},
        });
        Self {
            name: name.to_owned(),
            replicas,
            storage: Storage::None,
            driver: DRIVER,
            access_mode: "ReadWriteOnce",
            manifest,
        }
    }

    fn selecting(self) -> Self {
        let selector = json!({"selector": {"matchLabels": {"app": self.name}}});
        self.spec(selector)
    }
}

pub fn network_volume(name: &str) -> Value {
    csi_volume(name, DRIVER, name)
}

fn csi_volume(name: &str, driver: &str, handle: &str) -> Value {
    volume(name, json!({"csi": {"driver": driver, "volumeHandle": handle}}))
}

/// A node selector term that only this node matches.
pub fn only_node(node: &str) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]})
}

pub fn local_volume(name: &str, node: &str) -> Value {
    let affinity = json!({"required": {"nodeSelectorTerms": [only_node(node)]}});
    volume(name, json!({"local": {"path": format!("/mnt/{name}")}, "nodeAffinity": affinity}))
}

fn volume(name: &str, source: Value) -> Value {
    let mut spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]});
    merge(&mut spec, source);
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

fn claim(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "",
            "resources": {"requests": {"storage": "1Gi"}},
        },
    })
}

/// Merges objects field by field. Anything else is replaced.
pub fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, overlay) => *base = overlay,
    }
}
