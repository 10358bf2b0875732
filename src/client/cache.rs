//! A watched collection that stands by itself, outside the operator's world.

use std::sync::{Arc, Mutex};

use super::requests::Cluster;
use super::watch::{Subject, Watch};
use crate::api::meta::Key;
use crate::model::store::{Change, Store};
use crate::util::lock;

/// Dropping it ends the watch.
pub(crate) struct Cache<T> {
    store: Arc<Mutex<Store<T>>>,
    watch: Watch,
}

impl<T: PartialEq + Send + Sync + 'static> Cache<T> {
    pub fn watch(
        cluster: &Cluster,
        subject: Subject,
        read: fn(&str) -> serde_json::Result<T>,
        listener: impl Fn(Change<T>) + Send + Sync + 'static,
    ) -> Self {
        let store = Arc::new(Mutex::new(Store::default()));
        let fed = store.clone();
        let watch = Watch::start(cluster, subject, move |update| {
            let changes = update.map_or(Vec::new(), |update| lock(&fed).apply(update, read));
            changes.into_iter().for_each(&listener);
        });
        Self { store, watch }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.store).get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        lock(&self.store).iter().map(|(_, value)| value.clone()).collect()
    }

    pub async fn synced(&self) {
        self.watch.synced().await;
    }

    /// Waits for the first list to end, one way or the other. Returns whether the cache is filled.
    pub async fn settled(&self) -> bool {
        self.watch.settled().await
    }
}
