//! Stand-ins for machines, kubelets, storage and watchdog devices. Everything else in the lab is the real program.

mod attacher;
mod disks;
mod kubelet;
mod machine;
mod statuses;
mod throttle;
mod watchdog;

pub(crate) use attacher::Attacher;
pub(crate) use attacher::DRIVERS;
pub use attacher::{ATTACHER_FINALIZER, CEPH, CSI_CONTROLLER, DRIVER, LONGHORN, UNLISTED_DRIVER};
pub use disks::Disks;
pub(crate) use kubelet::Kubelet;
pub(crate) use machine::Health;
pub use machine::Machine;
pub(crate) use throttle::Throttle;
pub use watchdog::Watchdog;
