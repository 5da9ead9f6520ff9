//! Stand-ins for machines, kubelets and storage. Everything else in the lab is the real program.

mod attacher;
mod disks;
mod kubelet;
mod machine;
mod statuses;
mod throttle;

pub(crate) use attacher::Attacher;
pub use attacher::{ATTACHER_FINALIZER, CSI_CONTROLLER, DRIVER};
pub use disks::Disks;
pub(crate) use kubelet::Kubelet;
pub use machine::Machine;
pub(crate) use throttle::Throttle;
