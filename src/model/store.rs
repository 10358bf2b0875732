//! The newest known state of each object, from a watch and from the replies to our own requests.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tracing::warn;

use super::resource::Raw;
use crate::api::meta::Key;

/// What a watch or a reply has shown.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Update<'a> {
    ListBegan,
    Listed(&'a Raw),
    ListEnded,
    Watched(&'a Raw),
    Deleted(&'a Raw),
    /// A reply stands in until the watch catches up.
    Replied(&'a Raw),
    /// A reply has said that this object, and not some successor, is gone.
    Gone(&'a Key, Identity),
}

/// A digest of a UID.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Identity(u64);

impl Identity {
    pub fn of(uid: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        uid.hash(&mut hasher);
        Self(hasher.finish())
    }
}

pub(crate) struct Change<T> {
    pub key: Key,
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
    /// The change was learnt from a reply, by a pass that is acting on it already.
    pub own: bool,
}

impl<T> Change<T> {
    pub fn states(&self) -> [Option<&Arc<T>>; 2] {
        [self.old.as_ref(), self.new.as_ref()]
    }
}

pub(crate) struct Store<T> {
    entries: HashMap<Key, Entry<T>>,
    /// The newest version that the watch has delivered.
    watched: u64,
    /// Counts lists. An entry that the current one has not touched is gone.
    epoch: u32,
}

struct Entry<T> {
    value: Arc<T>,
    identity: Identity,
    version: u64,
    epoch: u32,
    /// The entry came from a reply, and the watch has yet to catch up with it.
    ahead: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    List,
    Watch,
    Reply,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), watched: 0, epoch: 0 }
    }
}

impl<T: PartialEq> Store<T> {
    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, &Arc<T>)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    /// Returns what changed, in order. `read` cuts an object down to what is kept.
    pub fn apply(&mut self, update: Update, read: impl Fn(&str) -> serde_json::Result<T>) -> Vec<Change<T>> {
        match update {
            Update::ListBegan => {
                (self.epoch, self.watched) = (self.epoch.wrapping_add(1), 0);
                Vec::new()
            }
            Update::Listed(object) => Vec::from_iter(self.put(object, Source::List, read)),
            Update::ListEnded => {
                let epoch = self.epoch;
                let unlisted = self.entries.extract_if(|_, entry| entry.epoch != epoch);
                unlisted.map(|(key, entry)| Change { key, old: Some(entry.value), new: None, own: false }).collect()
            }
            Update::Watched(object) => Vec::from_iter(self.put(object, Source::Watch, read)),
            Update::Deleted(object) => {
                // Its last state can hold news, such as why it went.
                let last = self.put(object, Source::Watch, read);
                let is_no_successor = |entry: &Entry<T>| !entry.ahead || entry.version <= object.version();
                last.into_iter().chain(self.remove(&object.key(), false, is_no_successor)).collect()
            }
            Update::Replied(object) => Vec::from_iter(self.put(object, Source::Reply, read)),
            Update::Gone(key, identity) => Vec::from_iter(self.remove(key, true, |entry| entry.identity == identity)),
        }
    }

    fn put(&mut self, object: &Raw, source: Source, read: impl Fn(&str) -> serde_json::Result<T>) -> Option<Change<T>> {
        let (key, version, own) = (object.key(), object.version(), source == Source::Reply);
        if !self.is_news(&key, version, source) {
            return None;
        }
        let value = read(object.json());
        let value =
            value.inspect_err(|error| warn!(object = %key, %error, "ignoring an object that cannot be read")).ok()?;
        let unchanged = self.get(&key).filter(|old| ***old == value).cloned();
        let new = unchanged.clone().unwrap_or_else(|| Arc::new(value));
        let identity = Identity::of(object.uid());
        let entry = Entry { value: new.clone(), identity, version, epoch: self.epoch, ahead: own };
        let old = self.entries.insert(key.clone(), entry).map(|old| old.value);
        unchanged.is_none().then_some(Change { key, old, new: Some(new), own })
    }

    /// Also notes that the version was seen.
    fn is_news(&mut self, key: &Key, version: u64, source: Source) -> bool {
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
        // A list may go back in time, as it does after etcd is restored, but not behind a reply since it began.
        entry.ahead &= (source == Source::Watch || entry.epoch == self.epoch) && version < entry.version;
        entry.epoch = self.epoch;
        // A list is read afresh, since the rules for reading may have changed.
        !entry.ahead && (source == Source::List || version != entry.version)
    }

    fn remove(&mut self, key: &Key, own: bool, is_it: impl Fn(&Entry<T>) -> bool) -> Option<Change<T>> {
        self.entries.get(key).filter(|entry| is_it(entry))?;
        self.entries.remove_entry(key).map(|(key, entry)| Change { key, old: Some(entry.value), new: None, own })
    }
}

/// A store of any type.
pub(crate) trait Inventory {
    fn identity(&self, key: &Key) -> Option<Identity>;
    fn count(&self) -> usize;
    /// How many lists have begun.
    fn lists(&self) -> u32;
}

impl<T> Inventory for Store<T> {
    fn identity(&self, key: &Key) -> Option<Identity> {
        self.entries.get(key).map(|entry| entry.identity)
    }

    fn count(&self) -> usize {
        self.entries.len()
    }

    fn lists(&self) -> u32 {
        self.epoch
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Update::*;
    use super::*;

    fn job(uid: &str, version: u64) -> Raw {
        let metadata = json!({"name": "job", "uid": uid, "resourceVersion": version.to_string()});
        serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
    }

    #[test]
    fn the_newest_known_state_is_held() {
        let (key, [v4, v7, v9], successor) =
            (Key::cluster_wide("job"), [4, 7, 9].map(|version| job("first", version)), job("second", 12));
        let cases: [(&str, &[Update], Option<u64>); 11] = [
            ("a lagging watch does not undo our write", &[Replied(&v7), Watched(&v4)], Some(7)),
            ("a watch that has caught up is followed", &[Replied(&v7), Watched(&v9)], Some(9)),
            ("a late reply is ignored", &[Watched(&v9), Replied(&v7)], Some(9)),
            ("a late reply brings nothing back", &[Watched(&v4), Deleted(&v9), Replied(&v7)], None),
            ("a deletion spares a successor", &[Watched(&v4), Replied(&successor), Deleted(&v9)], Some(12)),
            ("so does word that it is gone", &[Watched(&successor), Gone(&key, Identity::of("first"))], Some(12)),
            ("word that it is gone is believed", &[Watched(&v4), Gone(&key, Identity::of("first"))], None),
            ("a list finds what went unseen", &[Watched(&v4), ListBegan, ListEnded], None),
            ("a list keeps a reply since it began", &[ListBegan, Replied(&v9), Listed(&v4), ListEnded], Some(9)),
            ("and no earlier one", &[Replied(&v9), ListBegan, Listed(&v4), ListEnded], Some(4)),
            ("a list may go back in time", &[Watched(&v9), ListBegan, Listed(&v4), ListEnded], Some(4)),
        ];
        for (case, updates, expected) in cases {
            let mut store = Store::default();
            for update in updates {
                store.apply(*update, |json| serde_json::from_str::<Value>(json));
            }
            let held = store.get(&key).map(|job| job["metadata"]["resourceVersion"].clone());
            assert_eq!(held, expected.map(|version| json!(version.to_string())), "{case}");
        }
    }
}
