//! The cached objects of one kind.

use std::collections::BTreeMap;

use derive_more::{Deref, DerefMut};

use crate::model::{Change, Name};

#[derive(Default, Deref, DerefMut)]
pub struct Table<K, V> {
    #[deref]
    #[deref_mut]
    items: BTreeMap<K, V>,
    /// Whether a watch has listed the objects, and still follows them.
    pub is_current: bool,
}

impl<K: Default + Ord, V: Default> Table<K, V> {
    /// `entry` makes a key and a value of an object.
    pub fn apply<T>(&mut self, change: Change<T>, entry: impl Fn(T) -> (K, V)) {
        match change {
            Change::Listed(items) => {
                (self.items, self.is_current) = (items.into_iter().map(entry).collect(), true)
            }
            Change::Applied(item) => self.extend([entry(item)]),
            Change::Deleted(item) => drop(self.remove(&entry(item).0)),
            Change::Lost(_) => *self = Self::default(),
        }
    }
}

/// Looks up names that come in ascending order. A search for each of thousands of nodes would be most of
/// a plan's cost.
pub fn in_order<'a, V>(table: impl Iterator<Item = (&'a Name, V)>) -> impl FnMut(&Name) -> Option<V> {
    let mut rest = table.peekable();
    move |name| {
        while rest.next_if(|(other, _)| *other < name).is_some() {}
        rest.next_if(|(other, _)| *other == name).map(|(_, value)| value)
    }
}
