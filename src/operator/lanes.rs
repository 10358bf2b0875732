//! A bound, for each namespace, on the requests whose cost to the API server its tenants can raise.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::util::lock;

#[derive(Default)]
pub(super) struct Lanes(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Lanes {
    /// Waits until the namespace's earlier requests have been answered.
    pub async fn enter(&self, namespace: &str) -> Option<OwnedSemaphorePermit> {
        let lane = {
            let mut lanes = lock(&self.0);
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let lane = lanes.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(1)));
            lanes.insert(namespace.to_owned(), Arc::downgrade(&lane));
            lane
        };
        lane.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_waits_only_for_itself_and_leaves_nothing_behind() {
        let lanes = Lanes::default();
        let first = lanes.enter("a").await;
        assert_eq!(["a", "b"].map(|namespace| lanes.enter(namespace).now_or_never().is_some()), [false, true]);
        drop(first);
        assert!(lanes.enter("a").now_or_never().is_some());
        assert_eq!(lock(&lanes.0).len(), 1);
    }
}
