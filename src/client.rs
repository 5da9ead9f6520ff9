//! The connection to the API server, which the operator, the command line and the agent share.
//!
//! Every call has a deadline, none is retried, and every watch reports its interruptions.

mod calls;
mod connection;
mod decode;
mod namespaced;
mod token;
mod transport;
mod watch;
mod watchdog;

pub use calls::{ApiError, BuiltRequest, Cluster, FIELD_MANAGER, causes, patch_params, post_params};
pub use connection::Connection;
pub use decode::{Decoded, FromApiObject, Ignored, Metadata, qualified};
pub use namespaced::{NamespacedClient, agent_key_in};
pub use token::sensitive;
pub use watch::{WatchStream, start_watch};
pub use watchdog::{watchdog_manifest, watchdogs};
