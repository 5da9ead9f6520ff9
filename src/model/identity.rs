//! How objects are told apart.

use std::borrow::Borrow;
use std::sync::Arc;

use derive_more::{Deref, Display};
use serde::{Deserialize, Serialize};

macro_rules! shared_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(Deref, Display)]
        #[deref(forward)]
        pub struct $name(Arc<str>);

        impl<T: Into<Arc<str>>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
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
