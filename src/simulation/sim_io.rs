//! The pass's way to the modelled cluster. It stops before and after each request, where anything may happen.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::DerefMut;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::cluster::{Cluster, SERVICES, appwrapper_of, is_flagged};
use super::server::{Stored, refused};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::config::settings::Mode;
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::version::Version;
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::{Raw, kept_logs};
use crate::model::ruleset::Ruleset;
use crate::model::store::{Identity, Update};
use crate::model::world::World;
use crate::reconcile::io::{Io, Report};

/// What befalls a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    /// The next one.
    Throttled,
    /// The write after this many others. It takes effect.
    ReplyLost(u8),
    /// The operator is killed once that write has taken effect.
    Killed(u8),
}

/// One operator process.
pub(super) struct SimIo {
    cluster: Rc<RefCell<Cluster>>,
    world: RefCell<World>,
    /// How far each watch has read its collection's log.
    watches: RefCell<Vec<(Collection, usize)>>,
    pub mishap: Cell<Option<Mishap>>,
    pub is_killed: Cell<bool>,
    pub may_watch_services: bool,
    /// A planted fault: the store does not drop what a new list lacks.
    pub keeps_unlisted: Cell<bool>,
}

async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

impl SimIo {
    /// A new leader, each of whose watches is `lag()` changes behind.
    pub fn start(
        cluster: Rc<RefCell<Cluster>>,
        rules: Arc<Ruleset>,
        may_watch_services: bool,
        mut lag: impl FnMut() -> usize,
    ) -> Self {
        let mut world = World::new(rules);
        let has_kueue = cluster.borrow().queue.is_some();
        world.kueue.mode = Some(if has_kueue { Mode::External } else { Mode::Off });
        world.kueue.version = has_kueue.then_some(Version::V1beta2);
        let (watches, mishap, is_killed, keeps_unlisted) = Default::default();
        let io = Self { cluster, world: world.into(), watches, mishap, is_killed, may_watch_services, keeps_unlisted };
        for kind in [Kind::AdmissionCheck, Kind::ResourceFlavor] {
            io.list(&Collection::Catalog(kind), 0);
        }
        io.list(&Collection::Nodes, 0);
        for collection in [
            Collection::Namespaces,
            Collection::AppWrappers,
            Collection::Pods,
            Collection::Placeholders,
            Collection::Workloads,
        ] {
            io.list(&collection, lag());
        }
        io.world().begin_term(io.now());
        io
    }

    /// Starts a collection's watch, or starts it afresh.
    fn list(&self, collection: &Collection, lag: usize) {
        let (cluster, mut world) = (self.cluster.borrow(), self.world());
        let (log, now) = (cluster.server.log(collection), cluster.server.now);
        let seen = &log[..log.len().saturating_sub(lag)];
        world.apply(collection, Update::ListBegan, now);
        let latest = BTreeMap::from_iter(seen.iter().map(|stored| (&stored.key, stored)));
        for stored in latest.values().filter(|stored| !stored.deleted) {
            world.apply(collection, Update::Listed(&stored.raw), now);
        }
        if !self.keeps_unlisted.get() {
            world.apply(collection, Update::ListEnded, now);
        }
        let mut watches = self.watches.borrow_mut();
        watches.retain(|(watched, _)| watched != collection);
        watches.push((collection.clone(), seen.len()));
    }

    /// The collections whose watches have something to deliver.
    pub fn lagging(&self) -> Vec<Collection> {
        let (cluster, watches) = (self.cluster.borrow(), self.watches.borrow());
        let lagging = watches.iter().filter(|(collection, position)| *position < cluster.server.log(collection).len());
        lagging.map(|(collection, _)| collection.clone()).collect()
    }

    /// Skips all that the watch had to deliver.
    pub fn relist(&self, collection: &Collection) {
        let position = self.watches.borrow().iter().find(|(watched, _)| watched == collection).map_or(0, |it| it.1);
        let log = self.cluster.borrow().server.log(collection).to_vec();
        let (seen, skipped) = log.split_at(position);
        let is_unseen = |gone: &Rc<Stored>| gone.deleted && seen.iter().all(|it| it.uid() != gone.uid());
        if *collection == Collection::Pods && skipped.iter().any(is_unseen) {
            self.cluster.borrow_mut().reach("a pod comes and goes unseen");
        }
        self.list(collection, 0);
    }

    /// A pod whose whole life the watch has yet to report looks like one that finished and was collected.
    pub fn note_unseen_deletions(&self) {
        let (mut cluster, world) = (self.cluster.borrow_mut(), self.world.borrow());
        let is_unknown =
            |pod: &Stored| world.inventory(&Collection::Pods).is_some_and(|it| it.identity(&pod.key).is_none());
        for pod in cluster.pods().iter().filter(|pod| pod.is_deleting() && is_unknown(pod)) {
            let facts = cluster.facts_about(pod);
            facts.deletion_may_be_unseen |= facts.unheld_pod_deleted;
        }
    }

    /// Each cache must hold just the objects that exist, once its watch has nothing more to deliver.
    pub fn agrees_with_the_server(&self) -> bool {
        let (cluster, world) = (self.cluster.borrow(), self.world.borrow());
        self.watches.borrow().iter().all(|(collection, _)| {
            let (Some(store), objects) = (world.inventory(collection), cluster.server.list(collection)) else {
                return true;
            };
            store.count() == objects.len()
                && objects.iter().all(|it| store.identity(&it.key) == Some(Identity::of(it.uid())))
        })
    }

    pub fn deliver(&self, collection: &Collection) {
        let (mut cluster, mut watches) = (self.cluster.borrow_mut(), self.watches.borrow_mut());
        let Some((_, position)) = watches.iter_mut().find(|(watched, _)| watched == collection) else { return };
        let Some(stored) = cluster.server.log(collection).get(*position).cloned() else { return };
        *position += 1;
        let is_cleared = || cluster.server.get(collection, &stored.key).is_some_and(|node| !is_flagged(&node));
        let is_later = |pod: &Rc<Stored>| {
            pod.raw.version() > stored.raw.version()
                && !cluster.facts.get(&appwrapper_of(pod)).is_some_and(|it| it.harmed)
        };
        if is_flagged(&stored) && is_cleared() && cluster.pods_on(stored.key.name()).iter().any(is_later) {
            cluster.reach("a cleared flag is seen after a later pod");
        }
        let update = if stored.deleted { Update::Deleted(&stored.raw) } else { Update::Watched(&stored.raw) };
        self.world().apply(collection, update, cluster.server.now);
    }

    async fn send(&self) -> Result<()> {
        pause().await;
        if self.is_killed.get() {
            return Err(ApiError::NotLeading);
        }
        if self.mishap.get() == Some(Mishap::Throttled) {
            self.mishap.take();
            return Err(refused(Refusal::TooManyRequests));
        }
        Ok(())
    }

    /// A reply takes its time, in which its object may go and the watch may start afresh.
    async fn deliver_reply(&self, collection: &Collection, key: &Key) {
        let lists = || self.world().inventory(collection).map(|store| store.lists());
        let exists = || self.cluster.borrow().server.get(collection, key).is_some();
        let (before, existed) = (lists(), exists());
        pause().await;
        if existed && !exists() && lists() != before {
            self.cluster.borrow_mut().reach("a list overtakes the reply about an object that has gone");
        }
    }

    fn answer(&self, query: &Query) -> Vec<String> {
        let mut cluster = self.cluster.borrow_mut();
        let found = match query {
            Query::Get(Collection::Unwatched(resource), key) if resource.plural == "pods" => {
                Vec::from_iter(cluster.server.get(&Collection::Pods, key))
            }
            Query::Get(collection, key) => Vec::from_iter(cluster.server.get(collection, key)),
            Query::List(Collection::Unwatched(resource), _) if resource.plural == "leases" => return cluster.leases(),
            Query::List(_, selection) if selection.fields.starts_with("reason=Killing") => {
                return cluster.stops.clone();
            }
            Query::List(collection, selection) => {
                let (label, value) = selection.labels.split_once('=').unwrap_or_default();
                let all = cluster
                    .server
                    .list(collection)
                    .into_iter()
                    .filter(|found| found.key.namespace() == selection.namespace);
                all.filter(|found| found["metadata"]["labels"][label] == value).collect()
            }
            Query::LogTail { .. } => return vec!["last words".into()],
            Query::LastLogTime { pod, .. } => {
                cluster.reach("log read");
                let found = cluster.server.get(&Collection::Pods, pod);
                if found.as_ref().is_none_or(|pod| !pod.is_live()) {
                    cluster.reach("the log of a stale pod is read");
                }
                let hung = found.and_then(|pod| cluster.hung_since(&pod));
                return vec![hung.unwrap_or(cluster.server.now).to_rfc3339()];
            }
        };
        found.iter().map(|found| found.raw.json().to_owned()).collect()
    }

    fn store(&self, write: &Write) -> Result<Option<Raw>> {
        let mut cluster = self.cluster.borrow_mut();
        if write.collection == Collection::Unwatched(kept_logs()) {
            cluster.reach("log kept");
        }
        let (before, mut kept) = (cluster.server.get(&write.collection, &write.key), cluster.judge_request(write));
        let reply = cluster.server.write(write);
        let after = cluster.server.get(&write.collection, &write.key);
        if let Some((before, after)) = before.zip(after).filter(|_| write.collection == Collection::AppWrappers) {
            kept = cluster.judge_status(&before, &after);
        }
        if write.collection == Collection::Workloads && matches!(write.verb, Verb::PatchStatus(_)) {
            let is_relocated =
                |it: Rc<Stored>| it.is("Evicted") && it["status"]["conditions"].to_string().contains("Kueue placed it");
            if cluster.server.get(&write.collection, &write.key).is_some_and(is_relocated) {
                cluster.reach("relocated");
            }
        }
        cluster.broken = kept.and_then(|()| cluster.check()).err();
        reply
    }
}

fn describe(write: &Write) -> String {
    let verb = match write.verb {
        Verb::Create(_) => "create",
        Verb::Patch(_) => "patch",
        Verb::PatchStatus(_) => "status",
        Verb::Delete { .. } => "delete",
    };
    match &write.collection {
        Collection::Components { .. } | Collection::Pods => format!("{verb} Components"),
        other => format!("{verb} {other:?}"),
    }
}

impl Io for SimIo {
    fn now(&self) -> Time {
        self.cluster.borrow().server.now
    }

    fn random(&self) -> u64 {
        self.cluster.borrow().server.version() * 100
    }

    fn world(&self) -> impl DerefMut<Target = World> {
        self.world.borrow_mut()
    }

    async fn watch(&self, collection: &Collection) -> Result<bool> {
        if *collection == *SERVICES && !self.may_watch_services {
            self.cluster.borrow_mut().reach("unwatched component");
            return Ok(false);
        }
        if self.watches.borrow().iter().all(|(watched, _)| watched != collection) {
            self.list(collection, 0);
        }
        Ok(true)
    }

    async fn read<T>(&self, query: Query, decode: impl Fn(&str) -> serde_json::Result<T>) -> Result<Vec<T>> {
        self.send().await?;
        let answer = self.answer(&query);
        match &query {
            Query::Get(collection, key) => self.deliver_reply(collection, key).await,
            _ => pause().await,
        }
        Ok(answer.iter().map(|json| decode(json)).collect::<Result<_, _>>()?)
    }

    async fn write(&self, write: &Write) -> Result<Option<Raw>> {
        self.send().await?;
        let refunds = || self.cluster.borrow().refunds;
        let (before, reply) = (refunds(), self.store(write)?);
        let what = if refunds() > before { "refund".into() } else { describe(write) };
        // Refunds are too rare to be hit by chance, so a third of them lose their reply.
        let is_struck = refunds() > before && self.now().timestamp() % 3 == 0;
        let mishap = self.mishap.take().or(is_struck.then_some(Mishap::ReplyLost(0)));
        match mishap {
            Some(Mishap::ReplyLost(0)) => self.cluster.borrow_mut().reach(format!("reply lost: {what}")),
            Some(Mishap::Killed(0)) => {
                self.cluster.borrow_mut().reach(format!("killed: {what}"));
                self.is_killed.set(true);
            }
            Some(Mishap::ReplyLost(others)) => self.mishap.set(Some(Mishap::ReplyLost(others - 1))),
            Some(Mishap::Killed(others)) => self.mishap.set(Some(Mishap::Killed(others - 1))),
            _ => self.mishap.set(mishap),
        }
        self.deliver_reply(&write.collection, &write.key).await;
        if mishap == Some(Mishap::ReplyLost(0)) { Err(ApiError::Unanswered("no reply".into())) } else { Ok(reply) }
    }

    /// A healthy watch on pods catches up while a pass sleeps.
    async fn sleep(&self, length: Duration) {
        self.deliver(&Collection::Pods);
        // A request takes two pauses, and a time-out of seconds outlasts a few.
        for _ in 0..=length.as_secs() * 2 {
            pause().await;
        }
    }

    fn report(&self, _: &AppWrapper, _: Report) {}
}
