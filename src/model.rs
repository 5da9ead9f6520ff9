//! The cluster's objects as the planner sees them: validated policies, and only the fields that it
//! needs of everything else.

pub mod drivers;

mod backoff;
mod budget;
mod change;
mod checkpoint;
mod facts;
mod fence_call;
mod fence_request;
mod identity;
mod inventory;
mod labels;
mod method_id;
mod node;
mod placement;
mod pod;
mod policy;
mod quorum;
mod record;
mod replacement;
mod resources;
mod storage;
mod taint;
mod time;
mod uuid;
mod watchdog;

pub use backoff::Backoff;
pub use budget::Budget;
pub use change::{Change, Loss};
#[cfg(test)]
pub use checkpoint::seal_of;
pub use checkpoint::{Checkpoint, CheckpointState, Drill, PowerOff, RecordedPod, RecordedVolume};
pub use facts::{Facts, Machine};
pub use fence_call::{FenceCall, Power, Silence};
pub use fence_request::{FenceRequest, Purpose, RequestEnd};
pub use identity::{Name, Uid, Version, digest};
pub use inventory::{
    Attacher, Inventory, RateLimit, Resolver, SchedulableNode, ScheduledPod, Survey, Unread, VolumeInfo,
    Webhook,
};
pub use labels::{Label, Labels};
pub use method_id::MethodId;
pub use node::{Lease, Node, Readiness};
pub use placement::{NodeAffinity, Placement, PodTerm, Spread};
pub use pod::{Deletion, Namespace, Owner, Pod, Rank, Tolerance, Toleration};
pub use policy::{Policy, Restraint};
pub use quorum::control_plane_survives;
pub use record::{Record, WholeRecord};
pub use replacement::{Demand, LookupResult, PossibleReplacement, Query};
pub use resources::{Resource, Resources};
pub use storage::{Access, Attachment, InUseName, InlineVolume, Volume};
pub use taint::{Effect, Taint};
pub use time::{Moment, Now};
pub use uuid::SystemUuid;
pub use watchdog::Watchdog;
