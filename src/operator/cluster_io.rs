//! The pass's way to the real cluster, which all other parts of the operator share.

use std::collections::HashMap;
use std::ops::DerefMut;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::Utc;
use kube::api::LogParams;
use tokio::sync::{broadcast, watch};

use super::events::Events;
use super::gpu_time::GpuMeter;
use super::lanes::Lanes;
use super::metrics::Metrics;
use super::outbox::Outbox;
use super::shared_world::SharedWorld;
use super::transitions;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::{Time, names};
use crate::client::backoff;
use crate::client::discovery::Discovery;
use crate::client::requests::Cluster;
use crate::client::watch::{Interruption, Subject, Watch};
use crate::config::settings::Settings;
use crate::decide::notices::Notice;
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::gang::placeholder;
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::{self, Raw, Resource};
use crate::model::ruleset::Ruleset;
use crate::model::world::World;
use crate::reconcile::io::{Io, Report};
use crate::util::lock;

/// In bytes of templates.
const LARGE: usize = 64 << 10;

pub(super) struct ClusterIo {
    pub cluster: Cluster,
    pub discovery: Discovery,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub outbox: Outbox,
    pub gpu_meter: GpuMeter,
    pub shared: Arc<SharedWorld>,
    /// The jobs whose agents are to halt or to start.
    pub new_orders: broadcast::Sender<Key>,
    /// One for each wrapped kind in use, begun when it is first needed.
    component_watches: Mutex<HashMap<Collection, Arc<Watch>>>,
    /// Nodes and components are cached as the rules read them, so new rules need a new list.
    readings_changed: watch::Sender<()>,
    /// The API server may read a whole namespace from etcd for a list, whatever its selector.
    lists: Lanes,
    /// The API server decodes and stores the whole AppWrapper for any write.
    large_writes: Lanes,
    /// The leader holds a clone, from when the world is ready for its term.
    term: Arc<()>,
}

impl ClusterIo {
    pub fn new(cluster: Cluster, rules: Ruleset, metrics: Arc<Metrics>) -> Self {
        Self {
            shared: Arc::new(SharedWorld::new(World::new(Arc::new(rules)))),
            discovery: Discovery::new(cluster.clone()),
            events: Events::new(metrics.dropped_events.clone()),
            outbox: Outbox::default(),
            gpu_meter: GpuMeter::default(),
            component_watches: Mutex::default(),
            new_orders: broadcast::Sender::new(64),
            cluster,
            metrics,
            readings_changed: watch::Sender::default(),
            lists: Lanes::default(),
            large_writes: Lanes::default(),
            term: Arc::new(()),
        }
    }

    /// These rules are in force now. The call takes the world's lock.
    pub fn rules(&self) -> Arc<Ruleset> {
        self.world().rules.clone()
    }

    /// Agents are answered until the result is dropped.
    pub fn begin_answering_agents(&self) -> Arc<()> {
        self.term.clone()
    }

    /// A lease must not be renewed once another replica may lead.
    pub fn answers_agents(&self) -> bool {
        Arc::strong_count(&self.term) > 1 && self.cluster.may_write()
    }

    fn is_large(&self, appwrapper: &Key) -> bool {
        let size = |it: &AppWrapper| it.spec.components.iter().map(|part| part.template.text().len()).sum::<usize>();
        self.world().appwrappers.get(appwrapper).is_some_and(|it| size(it) > LARGE)
    }

    pub fn reconfigure(&self, settings: Settings) {
        let (old, new) = (self.rules(), Arc::new(Ruleset::new(settings)));
        if old.settings == new.settings {
            return;
        }
        self.world().reconfigure(new.clone());
        let [old, new] = [&old, &new].map(|it| (&it.settings.autopilot, &it.settings.node_health, &it.settings.kinds));
        if old != new {
            self.readings_changed.send_replace(());
        }
    }

    /// Feeds the world with a collection until the watch is dropped.
    pub fn feed(&self, collection: Collection, resource: Resource) -> Watch {
        // The kind is a label of metrics.
        let (label, kind) = match &collection {
            Collection::AppWrappers => ("", names::KIND.to_owned()),
            Collection::Pods => (names::APPWRAPPER_LABEL, "Pod".into()),
            Collection::Components { kind, .. } => {
                (names::APPWRAPPER_LABEL, format!("{kind}.{}", resource.group()).trim_end_matches('.').into())
            }
            Collection::Placeholders => (placeholder::LABEL, "Placeholder".into()),
            Collection::Catalog(kind) => ("", <&str>::from(kind).into()),
            Collection::Nodes => ("", "Node".into()),
            Collection::NodeClaims => ("", "NodeClaim".into()),
            Collection::ResourceSlices => ("", "ResourceSlice".into()),
            Collection::Namespaces => ("", "Namespace".into()),
            Collection::Workloads => ("", "Workload".into()),
            Collection::Unwatched(resource) => ("", resource.plural.clone()),
        };
        let (shared, metrics) = (self.shared.clone(), self.metrics.clone());
        let [size, stale] =
            [&metrics.cached_objects, &metrics.stale_watches].map(|gauges| gauges.with_label_values(&[&kind]));
        let is_read_by_rules = matches!(collection, Collection::Nodes | Collection::Components { .. });
        let relists = is_read_by_rules.then(|| self.readings_changed.subscribe());
        Watch::start(&self.cluster, Subject { relists, ..Subject::all(resource).labelled(label) }, move |update| {
            let mut world = shared.lock();
            match update {
                Ok(update) => world.apply(&collection, update, Utc::now()),
                Err(interruption) => note_interruption(&mut world, &collection, &interruption),
            }
            stale.set(world.stale.contains(&collection).into());
            size.set(world.inventory(&collection).map_or(0, |store| store.count() as i64));
            metrics.awaiting_fence.set(world.awaiting_fence);
            for (phase, count) in world.phases.iter().filter(|_| collection == Collection::AppWrappers) {
                metrics.appwrappers.with_label_values(&[phase.name()]).set(*count);
            }
        })
    }

    async fn resource(&self, collection: &Collection) -> Result<Resource> {
        let kueue = || self.world().kueue.version.ok_or_else(|| ApiError::NoSuchKind("Kueue's API".into()));
        Ok(match collection {
            Collection::AppWrappers => resource::appwrappers(),
            Collection::Pods | Collection::Placeholders => resource::pods(),
            Collection::Components { api_version, kind } => match self.discovery.find(api_version, kind).await? {
                Some(served) if served.namespaced => served.resource,
                Some(_) => return Err(ApiError::ClusterScoped),
                None => return Err(ApiError::NoSuchKind(api_version.clone())),
            },
            Collection::Nodes => resource::nodes(),
            Collection::NodeClaims => resource::karpenter("nodeclaims"),
            Collection::ResourceSlices => resource::resource_slices(),
            Collection::Namespaces => resource::namespaces(),
            Collection::Workloads => kueue()?.workloads(),
            Collection::Catalog(kind) => kind.resource(kueue()?),
            Collection::Unwatched(resource) => resource.clone(),
        })
    }

    /// None where there can be no such object.
    async fn resource_if_any(&self, collection: &Collection) -> Result<Option<Resource>> {
        match self.resource(collection).await {
            Err(ApiError::NoSuchKind(_) | ApiError::ClusterScoped) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

/// After a long outage a Go controller waits up to a minute to watch again, and then as long again to list.
const CATCH_UP: Duration = Duration::from_mins(2);

fn note_interruption(world: &mut World, collection: &Collection, interruption: &Interruption) {
    let Interruption { error, pause, is_persistent } = interruption;
    let was_listed = world.inventory(collection).is_some();
    if error.is(Refusal::Forbidden) && was_listed && world.stale.insert(collection.clone()) {
        world.wake_all();
    }
    // No tenant can make the watch on pods fail, as one can that on a kind with a conversion webhook.
    if *is_persistent && error.suggests_outage() && *collection == Collection::Pods {
        let catching_up = CATCH_UP.mul_f64(pause.div_duration_f64(backoff::LONGEST).min(1.0));
        world.steady_since = world.steady_since.max(Utc::now() + catching_up);
    }
}

impl Io for ClusterIo {
    fn now(&self) -> Time {
        Utc::now()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn world(&self) -> impl DerefMut<Target = World> {
        self.shared.lock()
    }

    async fn watch(&self, collection: &Collection) -> Result<bool> {
        let Some(resource) = self.resource_if_any(collection).await? else { return Ok(true) };
        let start = |collection: &Collection| Arc::new(self.feed(collection.clone(), resource));
        let watch = lock(&self.component_watches).entry(collection.clone()).or_insert_with_key(start).clone();
        Ok(watch.settled().await && !self.world().stale.contains(collection))
    }

    async fn read<T>(&self, query: Query, decode: impl Fn(&str) -> serde_json::Result<T>) -> Result<Vec<T>> {
        match query {
            Query::Get(collection, key) => {
                let Some(resource) = self.resource_if_any(&collection).await? else { return Ok(Vec::new()) };
                let found = self.cluster.get(&resource, &key).await?;
                Ok(Vec::from_iter(found.map(|found| decode(found.json())).transpose()?))
            }
            Query::List(collection, selection) => {
                let _turn = self.lists.enter(&selection.namespace).await;
                self.cluster.list(&self.resource(&collection).await?, &selection, decode).await
            }
            Query::LogTail { pod, container, previous, lines, most_bytes } => {
                let (container, tail_lines, limit_bytes) = (Some(container), Some(lines), Some(most_bytes));
                let options = LogParams { container, previous, tail_lines, limit_bytes, ..LogParams::default() };
                Ok(vec![decode(&self.cluster.logs(&pod, &options).await?)?])
            }
            Query::LastLogTime { pod, container } => {
                let options = LogParams {
                    container: Some(container),
                    timestamps: true,
                    tail_lines: Some(1),
                    limit_bytes: Some(36),
                    ..LogParams::default()
                };
                Ok(vec![decode(&self.cluster.logs(&pod, &options).await?)?])
            }
        }
    }

    async fn write(&self, Write { collection, key, verb }: &Write) -> Result<Option<Raw>> {
        let resource = match verb {
            Verb::Delete { .. } => self.resource_if_any(collection).await?,
            _ => Some(self.resource(collection).await?),
        };
        let Some(resource) = resource else { return Ok(None) };
        let is_large = *collection == Collection::AppWrappers && self.is_large(key);
        let _turn = if is_large { self.large_writes.enter(key.namespace()).await } else { None };
        let answer = self.cluster.write(&resource, key, verb).await;
        // Its CRD may have gone.
        if matches!(verb, Verb::Create(_)) && answer.as_ref().is_err_and(|error| error.is(Refusal::NotFound)) {
            self.discovery.forget(&resource.api_version);
        }
        answer
    }

    async fn sleep(&self, pause: Duration) {
        tokio::time::sleep(pause).await;
    }

    fn report(&self, about: &AppWrapper, report: Report) {
        match report {
            Report::Event(event) => self.events.on_appwrapper(about, event),
            Report::PodReplaced(cause) => self.metrics.pod_replacements.with_label_values(&[<&str>::from(cause)]).inc(),
            Report::Recorded { receiver } => self.outbox.note_ends(receiver),
            Report::Stored(status) => {
                if let Some(notice) = Notice::of_change(about, status) {
                    let receiver = self.world().policy(&about.metadata).notify;
                    receiver.inspect(|receiver| self.outbox.post(receiver, &about.metadata.namespace, notice));
                }
                transitions::record(&self.metrics, about, status);
                if about.status.is_restarting_in_place() != status.is_restarting_in_place() {
                    let _ = self.new_orders.send(about.metadata.key());
                }
                if about.status.activity().is_some() && status.activity().is_none() {
                    self.gpu_meter.close(about, status, &self.rules().kinds, &self.metrics);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_outage_of_the_pod_watch_starts_the_graces_afresh() {
        for (collection, is_persistent, expected) in
            [(Collection::Pods, true, true), (Collection::Pods, false, false), (Collection::Nodes, true, false)]
        {
            let mut world = World::new(Arc::new(Ruleset::new(Settings::default())));
            let error = ApiError::Unanswered("connection reset".into());
            note_interruption(&mut world, &collection, &Interruption { error, pause: Duration::ZERO, is_persistent });
            assert_eq!(world.steady_since > Time::default(), expected, "{collection:?} {is_persistent}");
        }
    }
}
