//! How objects are told apart.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! shared_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl<T: Into<Arc<str>>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

shared_text! {
    /// A name, cheap to clone. Names are reused: only a [`Uid`] identifies an object.
    Name
}

shared_text! {
    /// The identity of one object, which its replacement does not share.
    Uid
}

/// A resourceVersion. Versions increase within one kind of object, so a stale watch event can be recognised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

/// The first `bytes` of the data's SHA-256, in hexadecimal.
pub fn digest(data: impl AsRef<[u8]>, bytes: usize) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, data.as_ref());
    let bytes = digest.as_ref().iter().take(bytes);
    bytes.map(|byte| format!("{byte:02x}")).collect()
}
