//! The methods whose proof is a change that Kubernetes or the cloud controller makes to the Node.

use super::{Abilities, MethodSettings, provider_of};

pub struct CloudShutdownTaint;

impl MethodSettings for CloudShutdownTaint {
    fn abilities(&self) -> Abilities {
        Abilities { is_passive: true, ..Abilities::default() }
    }

    fn doubt_about(&self, provider_id: &str) -> Option<&'static str> {
        Some(match provider_of(provider_id) {
            "aws" | "openstack" | "hcloud" | "hrobot" | "digitalocean" => return None,
            "harvester" => {
                "Harvester also sets the shutdown taint for a VM that is paused or whose host is cut off, so it is no proof. Use a method that stops the VM, such as job"
            }
            "vsphere" => {
                "vSphere also sets the shutdown taint for a suspended VM, which resumes with its pods running, so it is no proof. Use another method, such as job"
            }
            "kubevirt" => {
                "KubeVirt also sets the shutdown taint for a VM that it has given up on a host that is cut off, so it is no proof. Use another method, such as watchdog"
            }
            "proxmox" => {
                "Proxmox VE's cloud controller also sets the shutdown taint for a hibernated VM, so it is no proof. Use the proxmox method"
            }
            _ => {
                "the shutdown taint is proof only on AWS, OpenStack, Hetzner and DigitalOcean, by the Node's providerID. Other providers set it on a machine that still runs, or never. Use another method"
            }
        })
    }
}

pub struct NodeDeleted;

impl MethodSettings for NodeDeleted {
    fn abilities(&self) -> Abilities {
        Abilities { is_passive: true, ..Abilities::default() }
    }
}
