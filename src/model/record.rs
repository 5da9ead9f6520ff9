//! A NodeRecovery as the cluster stores it.

use serde_json::{Value, json};

use super::{Name, Uid, UnknownFields, Version};
use crate::api::{RecordSpec, RecordStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    /// `None` if it cannot be read. Such a record is left alone.
    pub content: Option<(RecordSpec, RecordStatus)>,
    /// The unknown fields of its [`Self::body`]. They are kept only while the record is open.
    pub unknown: UnknownFields,
}

impl Record {
    /// The record without its `apiVersion`, `kind` and `metadata`.
    pub fn body((spec, status): &(RecordSpec, RecordStatus)) -> Value {
        json!({"spec": spec, "status": status})
    }
}
