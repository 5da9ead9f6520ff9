//! A NodeRecovery as the cluster stores it.

use super::{Name, Uid, UnknownFields, Version};
use crate::api::{RecordSpec, RecordStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    /// `None` if it cannot be read. Such a record is left alone.
    pub content: Option<(RecordSpec, RecordStatus)>,
    /// Of the pair in `content`, while the record is open.
    pub unknown: UnknownFields,
}
