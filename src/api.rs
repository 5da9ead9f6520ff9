//! The custom resources: what users write, what the operator writes back, and their schemas.

pub mod crd;
pub mod keys;

mod advice;
mod detail;
mod duration;
mod fencing;
mod notify;
mod outcome;
mod pause;
mod policy;
mod policy_status;
mod problem;
mod reason;
mod record;
mod selector;
mod text;
mod watchdog;

pub use advice::Advice;
pub use detail::{Detail, TimerRule};
pub use duration::{BadDuration, GoDuration};
pub use fencing::*;
pub use notify::*;
pub use outcome::*;
pub use pause::Pause;
pub use policy::*;
pub use policy_status::*;
pub use problem::Problem;
pub use reason::Reason;
pub use record::*;
pub use selector::{Operator, Requirement, Selector};
pub use text::{LABEL_KEY, LABEL_VALUE, MAX_NAME, is_domain};
pub use watchdog::*;

pub const GROUP: &str = "noderecovery.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "noderecovery.dev/v1alpha1";
pub const POLICY_KIND: &str = "NodeRecoveryPolicy";
pub const RECORD_KIND: &str = "NodeRecovery";
pub const WATCHDOG_KIND: &str = "NodeWatchdog";

/// Gives each type the `Default` that the CRD makes of these required fields, so that no default is written twice.
macro_rules! default_from_crd {
    ($($type:ident $required:tt)*) => {$(
        impl Default for $type {
            fn default() -> Self {
                serde_json::from_value(serde_json::json!($required)).expect("these are all the required fields")
            }
        }
    )*};
}

default_from_crd! {
    HttpSpec {}
    JobSpec {"podTemplate": ""}
    ProxmoxSpec {"urls": [], "secretName": ""}
    RedfishSpec {"secretName": ""}
    SinkSpec {"secretName": ""}
}
