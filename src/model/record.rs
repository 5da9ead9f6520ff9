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
    /// Of its [`Self::body`], while the record is open.
    pub unknown: UnknownFields,
}

impl Record {
    /// All of a record but its type and its metadata.
    pub fn body((spec, status): &(RecordSpec, RecordStatus)) -> Value {
        json!({"spec": spec, "status": status})
    }
}
