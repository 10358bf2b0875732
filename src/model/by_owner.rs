//! Cached objects, listed under the AppWrapper that they belong to.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::meta::Key;

pub(crate) struct ByOwner<T>(HashMap<Key, Vec<Arc<T>>>);

impl<T> Default for ByOwner<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ByOwner<T> {
    pub fn of(&self, owner: &Key) -> &[Arc<T>] {
        self.0.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn owners(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub fn insert(&mut self, owner: &Key, item: &Arc<T>) {
        self.0.entry(owner.clone()).or_default().push(item.clone());
    }

    pub fn remove(&mut self, owner: &Key, item: &Arc<T>) {
        let Some(list) = self.0.get_mut(owner) else { return };
        list.retain(|held| !Arc::ptr_eq(held, item));
        if list.is_empty() {
            self.0.remove(owner);
        }
    }
}
