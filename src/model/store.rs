//! The newest known state of each object, from a watch and from the replies to our own requests.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::meta::Key;

pub(crate) struct Store<T> {
    entries: HashMap<Key, Entry<T>>,
    /// The newest version that the watch has delivered.
    watched: u64,
    /// Counts lists. An entry that the current one has not touched is gone.
    epoch: u32,
}

struct Entry<T> {
    value: Arc<T>,
    version: u64,
    epoch: u32,
    /// It came from a reply, and the watch has yet to catch up with it.
    ahead: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    List,
    Watch,
    Reply,
}

impl<T> Store<T> {
    pub fn new() -> Self {
        Self { entries: HashMap::new(), watched: 0, epoch: 0 }
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.entries.keys()
    }

    /// Notes that a version was seen, and returns whether it is news that must be `put`.
    pub fn offer(&mut self, key: &Key, version: u64, source: Source) -> bool {
        if source != Source::Reply {
            self.watched = self.watched.max(version);
        }
        let Some(entry) = self.entries.get_mut(key) else {
            // If the watch is past this version and has no such object, the object has been deleted since.
            return source != Source::Reply || version > self.watched;
        };
        if source == Source::Reply {
            return version > entry.version;
        }
        entry.epoch = self.epoch;
        // A list is believed even if it goes back in time, as it does after etcd is restored.
        entry.ahead &= source == Source::Watch && version < entry.version;
        !entry.ahead && version != entry.version
    }

    pub fn put(&mut self, key: &Key, value: Arc<T>, version: u64, source: Source) -> Option<Arc<T>> {
        let entry = Entry { value, version, epoch: self.epoch, ahead: source == Source::Reply };
        self.entries.insert(key.clone(), entry).map(|old| old.value)
    }

    /// Unless what is held is a successor of the deleted object.
    pub fn remove(&mut self, key: &Key, version: u64) -> Option<Arc<T>> {
        self.entries.get(key).filter(|entry| !entry.ahead || entry.version <= version)?;
        self.entries.remove(key).map(|entry| entry.value)
    }

    pub fn begin_list(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
        self.watched = 0;
    }

    /// The objects that were deleted while no watch was open.
    pub fn end_list(&mut self) -> Vec<(Key, Arc<T>)> {
        let epoch = self.epoch;
        self.entries.extract_if(|_, entry| entry.epoch != epoch).map(|(key, entry)| (key, entry.value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(store: &mut Store<u64>, name: &str, version: u64, source: Source) -> Option<u64> {
        let key = Key::cluster_wide(name);
        if store.offer(&key, version, source) {
            store.put(&key, Arc::new(version), version, source);
        }
        store.get(&key).map(|value| **value)
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write() {
        let mut store = Store::new();
        see(&mut store, "job", 9, Source::Reply);
        assert_eq!(see(&mut store, "job", 4, Source::Watch), Some(9));
        assert_eq!(store.remove(&Key::cluster_wide("job"), 5), None);
        assert_eq!(see(&mut store, "job", 10, Source::Watch), Some(10));
    }

    #[test]
    fn a_late_reply_does_not_bring_a_deleted_object_back() {
        let mut store = Store::new();
        see(&mut store, "job", 8, Source::Watch);
        store.remove(&Key::cluster_wide("job"), 8);
        assert_eq!(see(&mut store, "job", 7, Source::Reply), None);
    }

    #[test]
    fn a_new_list_finds_what_went_unseen() {
        let mut store = Store::new();
        see(&mut store, "kept", 1, Source::Watch);
        see(&mut store, "gone", 2, Source::Watch);
        store.begin_list();
        see(&mut store, "kept", 1, Source::List);
        assert_eq!(store.end_list(), [(Key::cluster_wide("gone"), Arc::new(2))]);
    }
}
