//! Which way to get proof suits a cluster?
//!
//! The gate, wherever it can run and cuts off all the storage that needs it. Otherwise the timer, if the
//! storage fences by itself, and else the watchdog. A device needs an address and a password, which the
//! cluster does not show.

use std::collections::BTreeSet;

use crate::api::Method;
use crate::model::drivers::{self, Detach, LONGHORN};
use crate::model::{Access, Facts, Machine, Name, Volume};

/// The first release of Linux with tcx.
const GATE_NEEDS: (u32, u32) = (6, 6);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Gate,
    Watchdog,
    Timer,
}

pub struct Choice {
    pub proof: Proof,
    /// The drivers that cut the old node off when they detach a volume, and those that do not.
    pub fenced: BTreeSet<Name>,
    pub unfenced: BTreeSet<Name>,
    /// Those of the unfenced that a gate does not cut off either.
    pub beyond_the_gate: BTreeSet<Name>,
    /// The nodes whose kernel is too old for a gate.
    pub old_kernels: BTreeSet<Name>,
    pub has_witnesses: bool,
    /// The cloud's shutdown taint is proof on every node.
    pub trusts_shutdown_taint: bool,
    pub has_longhorn: bool,
    pub has_ceph: bool,
    pub ceph_blocklists: bool,
}

impl Choice {
    pub fn of(facts: &Facts) -> Self {
        let (mut fenced, mut unfenced, mut beyond_the_gate) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut add = |driver: &Name, is_fenced: bool, uses_rdma: bool| {
            if is_fenced { &mut fenced } else { &mut unfenced }.insert(driver.clone());
            if !is_fenced && (uses_rdma || !drivers::is_on_the_network(driver)) {
                beyond_the_gate.insert(driver.clone());
            }
        };
        let moves = |volume: &&Volume| volume.bound && !volume.is_local && !is_on_one_node(volume, facts);
        for volume in facts.volumes.iter().filter(moves) {
            add(
                &volume.driver,
                volume.detach != Detach::Unfenced && volume.access == Access::OneNode,
                volume.uses_rdma,
            );
        }
        for volume in facts.pods.iter().flat_map(|pod| &pod.written_inline_volumes) {
            add(&volume.driver, false, volume.uses_rdma);
        }
        // A class that has no volume yet says what is to come. Most of the unknown ones make local volumes.
        for driver in facts.provisioners.iter().filter(|it| drivers::is_known(it)) {
            add(driver, drivers::is_built_in(driver), false);
        }

        let linux = || facts.machines.iter().filter(|machine| machine.runs_linux);
        let is_old = |machine: &&Machine| machine.kernel < Some(GATE_NEEDS);
        let old_kernels = BTreeSet::from_iter(linux().filter(is_old).map(|it| it.node.name.clone()));
        // A sole witness will do only if the control plane is elsewhere.
        let has_witnesses =
            linux().count() >= if linux().any(|it| it.node.is_control_plane()) { 3 } else { 2 };
        let proof = if has_witnesses && old_kernels.is_empty() && beyond_the_gate.is_empty() {
            Proof::Gate
        } else if has_witnesses && !unfenced.is_empty() {
            Proof::Watchdog
        } else {
            Proof::Timer
        };
        let is_ceph = |driver: &Name| driver.ends_with("csi.ceph.com");
        let of_ceph =
            || facts.attachers.iter().filter(|(_, it)| it.words.iter().any(|word| word.contains("ceph")));
        Self {
            proof,
            trusts_shutdown_taint: linux().next().is_some()
                && linux().all(|it| Method::CloudShutdownTaint.doubt_about(&it.node.provider_id).is_none()),
            has_longhorn: unfenced.contains(LONGHORN),
            has_ceph: unfenced.iter().any(is_ceph),
            ceph_blocklists: of_ceph().any(|(_, attacher)| attacher.blocklists),
            fenced,
            unfenced,
            beyond_the_gate,
            old_kernels,
            has_witnesses,
        }
    }
}

/// Drivers for a node's own disks, such as TopoLVM, tie each volume to that node by a label.
fn is_on_one_node(volume: &Volume, facts: &Facts) -> bool {
    let is_a_name = |value: &str| facts.machines.binary_search_by(|it| (*it.node.name).cmp(value)).is_ok();
    volume
        .required_labels
        .iter()
        .any(|label| is_a_name(&label.value) || &*label.key == crate::api::keys::HOSTNAME)
}
