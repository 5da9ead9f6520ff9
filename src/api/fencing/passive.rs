//! The methods whose proof is a change that Kubernetes or the cloud controller makes to the Node.

use super::MethodSettings;

pub struct CloudShutdownTaint;

impl MethodSettings for CloudShutdownTaint {
    fn is_passive(&self) -> bool {
        true
    }

    fn doubt_about(&self, provider_id: &str) -> Option<&'static str> {
        match provider_id.split_once("://")?.0 {
            "harvester" => Some(
                "Harvester also sets the shutdown taint for a VM that is paused or whose host is cut off, so it can be false proof. Use a method that stops the VM, such as job",
            ),
            "vsphere" => Some(
                "vSphere also sets the shutdown taint for a suspended VM, which resumes with its pods running, so it can be false proof. Use another method, such as job",
            ),
            "kubevirt" => Some(
                "KubeVirt also sets the shutdown taint for a VM that it has given up on a host that is cut off, so it can be false proof. Use another method, such as watchdog",
            ),
            "proxmox" => Some(
                "Proxmox VE's cloud controller also sets the shutdown taint for a hibernated VM, so it can be false proof. Use the proxmox method",
            ),
            _ => None,
        }
    }
}

pub struct NodeDeleted;

impl MethodSettings for NodeDeleted {
    fn is_passive(&self) -> bool {
        true
    }
}
