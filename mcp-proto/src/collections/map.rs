//! Hash tables that take one word until they are used, as most of a session's never are.

use std::hash::{BuildHasher, Hash};

use indexmap::{Equivalent, IndexMap, map};

use super::Shrink;

/// Its order follows from the insertions and removals alone, whatever the hasher.
#[derive(Debug)]
pub(crate) struct Map<K, V, S = Keyed>(Option<Box<IndexMap<K, V, S>>>);

/// A faster map, for ids that we hand out. Its hasher has a secret seed but is weaker, so an id that
/// a peer has made up may stay in it only until it is found to name nothing.
pub(crate) type IdMap<K, V> = Map<K, V, foldhash::fast::RandomState>;

#[expect(clippy::disallowed_types, reason = "a peer picks the keys, and no output shows a hash")]
type Keyed = std::hash::RandomState;

impl<K: Hash + Eq, V, S: BuildHasher + Default> Map<K, V, S> {
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.0.get_or_insert_default().insert(key, value)
    }

    pub(crate) fn entry(&mut self, key: K) -> map::Entry<'_, K, V> {
        self.0.get_or_insert_default().entry(key)
    }

    pub(crate) fn get(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<&V> {
        self.0.as_ref()?.get(key)
    }

    pub(crate) fn get_mut(&mut self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<&mut V> {
        self.0.as_mut()?.get_mut(key)
    }

    pub(crate) fn contains_key(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> bool {
        self.get(key).is_some()
    }

    /// The last entry takes the place of the one removed.
    pub(crate) fn remove(&mut self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<V> {
        self.0.as_mut()?.swap_remove(key)
    }
}

impl<K, V, S> Map<K, V, S> {
    pub(crate) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |map| map.len())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn iter(&self) -> map::Iter<'_, K, V> {
        self.0.as_ref().map(|map| map.iter()).unwrap_or_default()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K, V, S> IntoIterator for Map<K, V, S> {
    type Item = (K, V);
    type IntoIter = map::IntoIter<K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.map(|map| map.into_iter()).unwrap_or_default()
    }
}

impl<K: Hash + Eq, V, S: BuildHasher + Default> Extend<(K, V)> for Map<K, V, S> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| _ = self.insert(key, value));
    }
}

impl<K, V, S> Default for Map<K, V, S> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K, V, S> Shrink for Map<K, V, S> {
    fn shrink(&mut self) {
        self.0.take_if(|map| map.is_empty());
        if let Some(map) = self.0.as_mut().filter(|map| map.len() < map.capacity() / 4) {
            map.shrink_to_fit();
        }
    }
}

/// The keys of a [`Map`].
#[derive(Debug)]
pub(crate) struct Set<K>(Map<K, ()>);

impl<K: Hash + Eq> Set<K> {
    /// Returns whether the key is new.
    pub(crate) fn insert(&mut self, key: K) -> bool {
        self.0.insert(key, ()).is_none()
    }

    pub(crate) fn contains(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> bool {
        self.0.contains_key(key)
    }

    /// Returns whether the key was there.
    pub(crate) fn remove(&mut self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> bool {
        self.0.remove(key).is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }
}

impl<K: Hash + Eq> Extend<K> for Set<K> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| _ = self.insert(key));
    }
}

impl<K: Hash + Eq> FromIterator<K> for Set<K> {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut set = Self::default();
        set.extend(keys);
        set
    }
}

impl<K> Default for Set<K> {
    fn default() -> Self {
        Self(Map::default())
    }
}
