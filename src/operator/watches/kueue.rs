//! The connection to Kueue, which may be installed, upgraded or removed at any time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tracing::{info, warn};

use crate::api::meta::Key;
use crate::client::cache::{Cache, Change, Subject};
use crate::client::discovery::Discovery;
use crate::client::requests::Result;
use crate::config::settings::Mode;
use crate::decide::gang::check::is_waiting_stranger;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::EVICTED;
use crate::model::kueue::parents::Claim;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::resource::Resource;
use crate::operator::context::Context;
use crate::operator::index::{self, Index};
use crate::operator::monitors::kueue_mode;
use crate::operator::queue::Urgency;
use crate::operator::workers;
use crate::util::lock;

/// Discovery trails a change of the CRD, so it is asked again at these intervals after one.
const DISCOVERY_LAG: [Duration; 3] = [Duration::from_millis(300), Duration::from_secs(1), Duration::from_secs(5)];

/// How things stand with Kueue.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    /// The first look has been taken, whatever came of it.
    pub looked: bool,
    /// None while that is not known.
    pub mode: Option<Mode>,
    /// None without Kueue.
    pub link: Option<Arc<Link>>,
}

impl Standing {
    pub fn read<T>(&self, reader: impl FnOnce(&State) -> T) -> T {
        match &self.link {
            Some(link) => reader(&link.state()),
            None => reader(&State::default()),
        }
    }
}

#[derive(Default)]
pub(crate) struct State {
    /// By AppWrapper.
    pub workloads: HashMap<Key, Vec<Arc<Workload>>>,
    /// Those of other kinds of job that wait for an admission check, by their own name.
    pub strangers: HashMap<Key, Arc<Workload>>,
    pub catalog: Catalog,
}

/// What is kept of a Workload.
#[derive(PartialEq)]
pub(crate) struct Held {
    /// Only of one that an AppWrapper owns, or that may be waiting for our admission check.
    pub whole: Option<Arc<Workload>>,
    claim: Option<Claim>,
}

impl Held {
    fn read(json: &str) -> serde_json::Result<Self> {
        let workload = Workload::read(json)?;
        let claim = Claim::new(&workload.metadata, &workload.status.conditions);
        let matters = workload.owner().is_some() || is_waiting_stranger(&workload);
        Ok(Self { whole: matters.then(|| Arc::new(workload)), claim })
    }
}

pub(crate) struct Link {
    pub version: Version,
    pub workloads: Cache<Held>,
    pub catalog: HashMap<Kind, Cache<Value>>,
    state: Arc<Mutex<State>>,
}

impl Link {
    fn open(context: &Context, version: Version) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let selects_namespaces = context.settings.kueue.managed_jobs_namespace_selector.is_some();
        let catalog = Kind::ALL.into_iter().filter(|kind| *kind != Kind::Namespace || selects_namespaces).map(|kind| {
            let (state, index, (api_version, plural)) = (state.clone(), context.index.clone(), kind.resource(version));
            let listener = move |change: Change<Value>| {
                lock(&state).catalog.update(kind, change.key, change.new.cloned());
                index.queue.unpark();
                index.slack_due.notify_one();
                index.strangers_due.notify_one();
            };
            (
                kind,
                Cache::watch(
                    &context.cluster,
                    Subject::all(Resource::new(api_version, plural)),
                    move |json| kind.read(json),
                    listener,
                ),
            )
        });
        let (shared, index) = (state.clone(), context.index.clone());
        let subject =
            Subject::all(workloads(version)).counted(context.metrics.cached_objects.with_label_values(&["Workload"]));
        let workloads = Cache::watch(&context.cluster, subject, Held::read, move |change| {
            workload_changed(&mut lock(&shared), &index, &change)
        });
        Self { version, workloads, catalog: catalog.collect(), state }
    }

    /// No cache of the link may be used while this is held: their listeners take it.
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn workload_resource(&self) -> Resource {
        workloads(self.version)
    }

    /// A catalog that cannot be read blocks only the jobs that need it; without the Workloads nothing can be decided.
    async fn is_usable(&self) -> bool {
        for cache in self.catalog.values() {
            cache.settled().await;
        }
        self.workloads.settled().await
    }
}

pub(crate) fn workloads(version: Version) -> Resource {
    Resource::new(version.api_version(), "workloads")
}

fn workload_changed(state: &mut State, index: &Index, change: &Change<Held>) {
    let [old_claim, new_claim] = [change.old, change.new].map(|held| held?.claim.as_ref());
    if old_claim != new_claim {
        state.catalog.parents.update(old_claim, new_claim);
        index.queue.unpark();
    }
    state.strangers.remove(change.key);
    if let Some(stranger) = change.new.and_then(|held| held.whole.clone()).filter(|whole| whole.owner().is_none()) {
        state.strangers.insert(change.key.clone(), stranger);
        index.strangers_due.notify_one();
    }
    let owned = |held: Option<&Arc<Held>>| {
        held.and_then(|held| held.whole.clone()).and_then(|workload| Some((workload.appwrapper()?, workload)))
    };
    if let Some((owner, old)) = owned(change.old) {
        index::remove_from(&mut state.workloads, &owner, &old);
        index.wake(change, &owner, Urgency::by_quota(old.holds_quota()));
    }
    match owned(change.new) {
        Some((owner, new)) => {
            index.wake(change, &owner, if new.holds_quota() { Urgency::of(new.is(EVICTED)) } else { Urgency::Arrival });
            // An admission or an eviction needs a job side, even if no AppWrapper changes.
            if old_claim != new_claim && !change.own {
                index.kueue_in_use.notify_one();
            }
            state.workloads.entry(owner).or_default().push(new);
        }
        // It may be a prebuilt one that somebody waits for.
        None if change.new.is_some() => index.queue.unpark(),
        None => {}
    }
}

pub(crate) async fn served_version(discovery: &Discovery) -> Result<Option<Version>> {
    for version in Version::NEWEST_FIRST {
        discovery.forget(version.api_version());
        if discovery.find(version.api_version(), "Workload").await?.is_some() {
            return Ok(Some(version));
        }
    }
    Ok(None)
}

/// Keeps `context.kueue` true, on every replica.
pub(crate) async fn follow(context: Arc<Context>) {
    let index = context.index.clone();
    let crds = Subject::all(Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions"));
    let version_of = |json: &str| Ok(serde_json::from_str::<crate::model::resource::Raw>(json)?.version());
    let crd = Cache::watch(
        &context.cluster,
        crds.only(&Key::cluster_wide("workloads.kueue.x-k8s.io")),
        version_of,
        move |_| index.kueue_link_due.notify_one(),
    );
    context.stored_mode.settled().await;
    crd.settled().await;

    let wanted = context.settings.kueue.mode != Some(Mode::Off) || !context.settings.slack_queue_name.is_empty();
    let (mut link, mut looks_again, mut failures): (Option<Arc<Link>>, _, u32) = (None, [].iter(), 0);
    loop {
        let served = if wanted { served_version(&context.discovery).await } else { Ok(None) };
        match &served {
            Ok(version) if *version == link.as_ref().map(|link| link.version) => {}
            Ok(version) => link = version.map(|version| Arc::new(Link::open(&context, version))),
            Err(error) if failures == 0 => {
                warn!(%error, "cannot tell whether Kueue is installed; keeping the last answer")
            }
            Err(_) => {}
        }
        let known = served.is_ok()
            && futures::future::OptionFuture::from(link.as_deref().map(Link::is_usable)).await != Some(false);
        failures = if known { 0 } else { failures + 1 };
        let mut standing = Standing { looked: true, ..context.kueue.borrow().clone() };
        if known {
            (standing.mode, standing.link) = (kueue_mode::resolve(&context, link.is_some()), link.clone());
        }
        publish(&context, standing);

        let retry = (!known).then(|| workers::backoff(failures)).or(looks_again.next().copied());
        if tokio::time::timeout(retry.unwrap_or(Duration::MAX), context.index.kueue_link_due.notified()).await.is_ok() {
            looks_again = DISCOVERY_LAG.iter();
        }
    }
}

fn publish(context: &Context, new: Standing) {
    let identity = |standing: &Standing| (standing.looked, standing.mode, standing.link.as_ref().map(Arc::as_ptr));
    if identity(&context.kueue.borrow()) == identity(&new) {
        return;
    }
    for mode in Mode::ALL {
        context.metrics.kueue_mode.with_label_values(&[mode.name()]).set((new.mode == Some(mode)).into());
    }
    let api = new.link.as_ref().map_or("none", |link| link.version.api_version());
    info!(mode = new.mode.map_or("unknown", Mode::name), api, "Kueue mode");
    context.kueue.send_replace(new);
    workers::wake_all(context);
    context.index.slack_due.notify_one();
    context.index.kueue_in_use.notify_one();
}
