//! The `powerOnAfter` of the methods that switch a machine's power.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The field has no default in the CRD, so that a field that was left out can be told from one that says
/// true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PowerOnAfter(pub Option<bool>);

impl PowerOnAfter {
    pub(crate) fn is_wanted(self) -> bool {
        self.0.unwrap_or(true)
    }

    /// Whether the policy itself says true. This is what goes into the digest of a method's settings: the
    /// digests on Nodes were made when the default was false, and a changed one would restore a
    /// distrusted method.
    pub(crate) fn is_asked_for(self) -> bool {
        self.0 == Some(true)
    }
}
