//! Randomness for keys, and for telling processes apart.

use std::io;

use ring::rand::{SecureRandom, SystemRandom};

pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("the system gives no random bytes"))?;
    Ok(bytes)
}
