//! A machine's SMBIOS UUID, as a Node, a BMC or a hypervisor reports it.

use derive_more::Display;
use uuid::Uuid;

/// The UUIDs that firmware reports when the machine was never given one. The last is AMI's default.
const PLACEHOLDERS: [Uuid; 3] =
    [Uuid::nil(), Uuid::max(), uuid::uuid!("03000200-0400-0500-0006-000700080009")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub struct SystemUuid(Uuid);

impl SystemUuid {
    /// Returns `None` for a placeholder too, since that identifies nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let uuid = Self(text.trim().replace('-', "").parse().ok()?);
        (!PLACEHOLDERS.into_iter().any(|it| Self(it).matches(uuid))).then_some(uuid)
    }

    /// Whether the two are equal in either byte order.
    pub fn matches(self, other: Self) -> bool {
        self.canonical() == other.canonical()
    }

    /// A form that is equal for both byte orders. SMBIOS stores the first three fields little-endian,
    /// and not every reader swaps them.
    pub fn canonical(self) -> Self {
        self.min(Self(Uuid::from_bytes_le(self.0.into_bytes())))
    }
}
