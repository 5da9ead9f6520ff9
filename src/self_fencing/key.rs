//! The key that authenticates messages. A datagram is a message in JSON, followed by its HMAC-SHA256.

use std::sync::Arc;

use ring::digest::SHA256_OUTPUT_LEN;
use ring::hmac;

use super::message::Message;
use crate::model::digest;

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Key {
    key: hmac::Key,
    /// The agent keeps these bytes on its node for its next process.
    pub bytes: Vec<u8>,
    /// Tells one key from another, and reveals nothing of it.
    pub id: Arc<str>,
}

impl Key {
    /// The Secret in the operator's namespace, and its one entry. The chart creates it empty, so that it
    /// goes with the agents' permissions and the next installation gets another key.
    pub const SECRET: &str = "node-recovery-agent-key";
    pub const ENTRY: &str = "key";
    pub const LENGTH: usize = 32;
    /// Holds a message with two of the longest node names.
    pub const LONGEST_DATAGRAM: usize = 1400;

    /// `None` if the bytes are too few to be safe.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        let id = digest(hmac::sign(&key, b"key ID"), 8).into();
        (bytes.len() >= Self::LENGTH).then_some(Self { key, bytes: bytes.to_vec(), id })
    }

    pub fn seal(&self, message: &Message) -> Vec<u8> {
        let mut datagram = serde_json::to_vec(message).unwrap_or_default();
        datagram.extend(hmac::sign(&self.key, &datagram).as_ref());
        datagram
    }

    /// `None` for anything that was not sealed with this key. Such bytes are never parsed.
    pub fn open(&self, datagram: &[u8]) -> Option<Message> {
        let (json, tag) = datagram.split_last_chunk::<SHA256_OUTPUT_LEN>()?;
        hmac::verify(&self.key, json, tag).ok()?;
        serde_json::from_slice(json).ok()
    }
}
