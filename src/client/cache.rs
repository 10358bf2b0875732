//! A watched collection. Each object is cut down as it arrives, and every change is reported once, in order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use prometheus::IntGauge;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{debug, warn};

use super::requests::{Cluster, PAGE_SIZE};
use crate::api::meta::Key;
use crate::model::resource::{Raw, Resource};
use crate::model::store::{Source, Store};
use crate::util::lock;

/// The client has no read timeout, so a list could otherwise hang for ever.
const PAGE_DEADLINE: Duration = Duration::from_secs(90);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(crate) struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a Arc<T>>,
    pub new: Option<&'a Arc<T>>,
    /// It was learnt from a reply, by a pass that is acting on it already.
    pub own: bool,
}

/// What to watch.
pub(crate) struct Subject {
    pub resource: Resource,
    /// "" is all.
    pub namespace: String,
    pub options: watcher::Config,
    /// Kept at the number of objects held.
    pub size: Option<IntGauge>,
}

impl Subject {
    pub fn all(resource: Resource) -> Self {
        Self {
            resource,
            namespace: String::new(),
            options: watcher::Config::default().page_size(PAGE_SIZE),
            size: None,
        }
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { options: self.options.labels(label), ..self }
    }

    pub fn only(self, key: &Key) -> Self {
        Self {
            namespace: key.namespace().to_owned(),
            options: self.options.fields(&format!("metadata.name={}", key.name())),
            ..self
        }
    }

    pub fn counted(self, size: IntGauge) -> Self {
        Self { size: Some(size), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Listing,
    /// The first list has failed at least once.
    Refused,
    Synced,
}

/// Dropping it ends the watch.
pub(crate) struct Cache<T> {
    shared: Arc<Shared<T>>,
    progress: watch::Receiver<Progress>,
    _stop: DropGuard,
}

type Reader<T> = Box<dyn Fn(&str) -> serde_json::Result<T> + Send + Sync>;
type Listener<T> = Box<dyn Fn(Change<T>) + Send + Sync>;

struct Shared<T> {
    store: Mutex<Store<T>>,
    read: Reader<T>,
    listener: Listener<T>,
    size: Option<IntGauge>,
}

impl<T: PartialEq + Send + Sync + 'static> Cache<T> {
    /// `listener` runs under the cache's lock, so it must not use this cache.
    pub fn watch(
        cluster: &Cluster,
        subject: Subject,
        read: impl Fn(&str) -> serde_json::Result<T> + Send + Sync + 'static,
        listener: impl Fn(Change<T>) + Send + Sync + 'static,
    ) -> Self {
        let store = Mutex::new(Store::new());
        let shared =
            Arc::new(Shared { store, read: Box::new(read), listener: Box::new(listener), size: subject.size.clone() });
        let (report, progress) = watch::channel(Progress::Listing);
        let (stop, sink) = (CancellationToken::new(), shared.clone());
        let feed = follow(cluster.client.clone(), subject, report, Box::new(move |event| sink.handle(event)));
        tokio::spawn(stop.clone().run_until_cancelled_owned(feed));
        Self { shared, progress, _stop: stop.drop_guard() }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.shared.store).get(key).cloned()
    }

    pub fn keys(&self) -> Vec<Key> {
        lock(&self.shared.store).keys().cloned().collect()
    }

    /// Lets a reply stand in until the watch catches up.
    pub fn note(&self, reply: &Raw) {
        self.shared.put(reply, Source::Reply);
    }

    /// Drops an object that the API server has just said is gone, if `is_it` accepts what is held.
    pub fn forget(&self, key: &Key, is_it: impl Fn(&T) -> bool) {
        let mut store = lock(&self.shared.store);
        if store.get(key).is_some_and(|held| is_it(held)) {
            let old = store.remove(key, u64::MAX);
            self.shared.report(&store, Change { key, old: old.as_ref(), new: None, own: true });
        }
    }

    pub async fn synced(&self) {
        let _ = self.progress.clone().wait_for(|progress| *progress == Progress::Synced).await;
    }

    /// Waits for the first list to end, one way or the other. Returns whether the cache is filled.
    pub async fn settled(&self) -> bool {
        self.progress
            .clone()
            .wait_for(|progress| *progress != Progress::Listing)
            .await
            .is_ok_and(|progress| *progress == Progress::Synced)
    }
}

impl<T: PartialEq> Shared<T> {
    fn handle(&self, event: Event<Raw>) {
        match event {
            Event::Init => lock(&self.store).begin_list(),
            Event::InitApply(object) => self.put(&object, Source::List),
            Event::Apply(object) => self.put(&object, Source::Watch),
            Event::Delete(object) => {
                // Its last state can hold news, such as why it went.
                self.put(&object, Source::Watch);
                let (key, mut store) = (object.key(), lock(&self.store));
                let old = store.remove(&key, object.version());
                self.report(&store, Change { key: &key, old: old.as_ref(), new: None, own: false });
            }
            Event::InitDone => {
                let mut store = lock(&self.store);
                for (key, old) in store.end_list() {
                    self.report(&store, Change { key: &key, old: Some(&old), new: None, own: false });
                }
            }
        }
    }

    fn put(&self, object: &Raw, source: Source) {
        let (key, mut store) = (object.key(), lock(&self.store));
        if !store.offer(&key, object.version(), source) {
            return;
        }
        match (self.read)(object.json()) {
            Ok(value) => {
                let new = store.get(&key).filter(|old| ***old == value).cloned().unwrap_or_else(|| Arc::new(value));
                let old = store.put(&key, new.clone(), object.version(), source);
                if old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &new)) {
                    self.report(
                        &store,
                        Change { key: &key, old: old.as_ref(), new: Some(&new), own: source == Source::Reply },
                    );
                }
            }
            Err(error) => warn!(object = %key, %error, "ignoring an object that cannot be read"),
        }
    }

    fn report(&self, store: &Store<T>, change: Change<T>) {
        if let Some(size) = &self.size {
            size.set(store.keys().len() as i64);
        }
        if change.old.is_some() || change.new.is_some() {
            (self.listener)(change);
        }
    }
}

async fn follow(
    client: kube::Client,
    subject: Subject,
    progress: watch::Sender<Progress>,
    sink: Box<dyn Fn(Event<Raw>) + Send + Sync>,
) {
    let api = match subject.namespace.as_str() {
        "" => kube::Api::<Raw>::all_with(client, &subject.resource),
        namespace => kube::Api::namespaced_with(client, namespace, &subject.resource),
    };
    let open = || watcher::watcher(api.clone(), subject.options.clone()).boxed();
    let (mut events, mut listing, mut failures, mut last_failure) = (open(), true, 0, tokio::time::Instant::now());
    loop {
        let next = tokio::time::timeout(if listing { PAGE_DEADLINE } else { Duration::MAX }, events.next()).await;
        match next {
            Ok(Some(Ok(event))) => {
                listing = matches!(event, Event::Init | Event::InitApply(_));
                let filled = matches!(event, Event::InitDone);
                sink(event);
                if filled {
                    progress.send_replace(Progress::Synced);
                }
            }
            Ok(Some(Err(error))) => {
                failures = if last_failure.elapsed() > LONGEST_BACKOFF * 2 { 1 } else { failures + 1 };
                last_failure = tokio::time::Instant::now();
                // A lone failure is routine: an expired version, or a CRD that is a moment old.
                match failures {
                    3 => warn!(resource = subject.resource.plural, %error, "cannot watch; trying on"),
                    _ => debug!(resource = subject.resource.plural, %error, "watch failed"),
                }
                progress.send_if_modified(|progress| {
                    *progress == Progress::Listing && std::mem::replace(progress, Progress::Refused) != *progress
                });
                let backoff = Duration::from_millis(100 << failures.min(10)).min(LONGEST_BACKOFF);
                tokio::time::sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            }
            Ok(None) | Err(_) => events = open(),
        }
    }
}
