//! A node's name, from its index and back.

use crate::model::Name;

pub fn name(index: usize) -> Name {
    format!("node-{index}").into()
}

pub fn index(name: &str) -> usize {
    name["node-".len()..].parse().unwrap()
}
