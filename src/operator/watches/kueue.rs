//! The watches on Kueue, which may be installed, upgraded or removed at any time.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Notify, watch};
use tracing::info;

use crate::api::meta::Key;
use crate::client::backoff::Backoff;
use crate::client::cache::Cache;
use crate::client::stored_state;
use crate::client::watch::{Subject, Watch};
use crate::config::settings::{Mode, Settings};
use crate::model::error::{ApiError, Result};
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::version::Version;
use crate::model::request::Collection;
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;
use crate::util::json::{items, text};

/// Discovery trails a change of the CRD, so it is asked again at these intervals after one.
const DISCOVERY_LAG: [Duration; 3] = [Duration::from_millis(300), Duration::from_secs(1), Duration::from_secs(5)];

pub(in crate::operator) struct KueueWatch {
    /// None until the first look has been taken, whatever came of it.
    pub found: watch::Sender<Option<Installation>>,
    /// Where the leader keeps the mode that it has detected.
    pub state_key: Key,
    stored_mode: Cache<Option<Mode>>,
    /// Kueue may have come, gone or changed its mode.
    due: Arc<Notify>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::operator) struct Installation {
    /// None while that is not known.
    mode: Option<Mode>,
    /// None without Kueue.
    pub version: Option<Version>,
}

/// The watches on one version of Kueue's API.
struct Feeds {
    version: Version,
    workloads: Watch,
    catalog: Vec<Watch>,
}

impl Feeds {
    fn open(io: &ClusterIo, version: Version) -> Self {
        let catalog =
            Kind::WATCHED_WITH_KUEUE.map(|kind| io.feed(Collection::Catalog(kind), kind.resource(version))).into();
        Self { version, workloads: io.feed(Collection::Workloads, version.workloads()), catalog }
    }

    /// A catalog that cannot be read blocks only the jobs that need it; without the Workloads nothing can be decided.
    async fn settle(&self) -> Result<()> {
        for watch in &self.catalog {
            watch.settled().await;
        }
        let listed = self.workloads.settled().await;
        listed.then_some(()).ok_or_else(|| ApiError::Unanswered("its Workloads cannot be listed".into()))
    }
}

impl KueueWatch {
    pub fn start(io: &Arc<ClusterIo>, namespace: &str) -> Arc<Self> {
        let ((config_maps, state_key), due) = (stored_state::place(namespace), Arc::new(Notify::new()));
        let (subject, notifier) = (Subject::all(config_maps).only(&state_key), due.clone());
        let stored_mode = Cache::watch(&io.cluster, subject, stored_state::decode_mode, move |_| notifier.notify_one());
        let watch = Arc::new(Self { found: watch::Sender::default(), state_key, stored_mode, due });
        tokio::spawn(watch.clone().follow(io.clone()));
        watch
    }

    pub fn stored_mode(&self) -> Option<Mode> {
        self.stored_mode.get(&self.state_key).and_then(|mode| *mode)
    }

    async fn follow(self: Arc<Self>, io: Arc<ClusterIo>) {
        let (due, shared) = (self.due.clone(), io.shared.clone());
        let crd = Cache::watch(&io.cluster, Subject::crd("workloads.kueue.x-k8s.io"), read_crd, move |change| {
            Arc::make_mut(&mut shared.lock().kueue.catalog).pod_set_limit = change.new.and_then(|crd| crd.1);
            due.notify_one();
        });
        self.stored_mode.settled().await;
        crd.settled().await;

        let (mut feeds, mut looks_again, mut backoff) = (None, [].iter(), Backoff::default());
        loop {
            let pause = match self.look(&io, &mut feeds).await {
                Ok(installation) => {
                    self.publish(&io, installation);
                    backoff = Backoff::default();
                    looks_again.next().copied().unwrap_or(Duration::MAX)
                }
                Err(error) => {
                    let last = self.found.borrow().unwrap_or_default();
                    self.publish(&io, last);
                    backoff.after("tell whether Kueue is installed", &error)
                }
            };
            if tokio::time::timeout(pause, self.due.notified()).await.is_ok() {
                looks_again = DISCOVERY_LAG.iter();
            }
        }
    }

    async fn look(&self, io: &ClusterIo, feeds: &mut Option<Feeds>) -> Result<Installation> {
        let settings = &io.rules().settings;
        let wanted = settings.kueue.mode != Some(Mode::Off) || !settings.slack_queue_name.is_empty();
        let version = if wanted { io.discovery.kueue().await? } else { None };
        if version != feeds.as_ref().map(|feeds| feeds.version) {
            *feeds = version.map(|version| Feeds::open(io, version));
        }
        if let Some(feeds) = feeds {
            feeds.settle().await?;
        }
        Ok(Installation { mode: mode_in_force(settings, version.is_some(), self.stored_mode()), version })
    }

    fn publish(&self, io: &ClusterIo, new: Installation) {
        if *self.found.borrow() == Some(new) {
            return;
        }
        for mode in Mode::ALL {
            io.metrics.kueue_mode.with_label_values(&[mode.name()]).set((new.mode == Some(mode)).into());
        }
        let api = new.version.map_or("none", Version::api_version);
        info!(mode = new.mode.map_or("unknown", Mode::name), api, "Kueue mode");
        let mut world = io.world();
        if world.kueue.version.is_some() && new.version.is_none() {
            let collections =
                Kind::WATCHED_WITH_KUEUE.map(Collection::Catalog).into_iter().chain([Collection::Workloads]);
            collections.for_each(|collection| world.clear(&collection, io.now()));
        }
        (world.kueue.mode, world.kueue.version) = (new.mode, new.version);
        world.wake_all();
        world.wakeups.monitors.extend([Monitor::SlackQueue, Monitor::KueueMode]);
        self.found.send_replace(Some(new));
    }
}

/// Its resource version, and the most pod sets that every version of the API takes.
fn read_crd(json: &str) -> serde_json::Result<(String, Option<usize>)> {
    let crd: Value = serde_json::from_str(json)?;
    let limit = "/schema/openAPIV3Schema/properties/spec/properties/podSets/maxItems";
    let limits = items(&crd["spec"]["versions"]).iter().filter_map(|version| version.pointer(limit)?.as_u64());
    Ok((text(&crd["metadata"]["resourceVersion"]).to_owned(), limits.min().map(|limit| limit as usize)))
}

/// None while it is not known.
fn mode_in_force(settings: &Settings, kueue_is_installed: bool, detected: Option<Mode>) -> Option<Mode> {
    match (settings.kueue.mode, kueue_is_installed, detected) {
        // Queued jobs must wait for Kueue, not run without quota.
        (Some(Mode::External), false, _) => None,
        (Some(pinned), ..) => Some(pinned),
        (None, false, _) => Some(Mode::Off),
        (None, true, Some(Mode::External)) if settings.enable_kueue_integrations == Some(false) => Some(Mode::Off),
        (None, true, detected) => detected,
    }
}
