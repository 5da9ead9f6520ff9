//! A machine's SMBIOS UUID, as a Node, a BMC or a hypervisor reports it.

use std::fmt;

/// The UUIDs that firmware reports when the machine was never given one. The last is AMI's default.
const PLACEHOLDERS: [u128; 3] = [0, u128::MAX, 0x03000200_0400_0500_0006_000700080009];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SystemUuid([u8; 16]);

impl SystemUuid {
    /// `None` for a placeholder too, since that identifies nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.trim().replace('-', "");
        let is_hex = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let uuid = Self(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes());
        let is_placeholder = PLACEHOLDERS.iter().any(|it| Self(it.to_be_bytes()).matches(uuid));
        (is_hex && !is_placeholder).then_some(uuid)
    }

    /// Whether the two are equal in either byte order.
    pub fn matches(self, other: Self) -> bool {
        self.canonical() == other.canonical()
    }

    /// A form that is equal for both byte orders. SMBIOS stores the first three fields little-endian,
    /// and not every reader swaps them.
    pub fn canonical(self) -> Self {
        let mut swapped = self;
        for field in [0..4, 4..6, 6..8] {
            swapped.0[field].reverse();
        }
        self.min(swapped)
    }
}

impl fmt::Display for SystemUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, byte)| {
            write!(f, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
        })
    }
}
