//! Finds out whether Kueue's own AppWrapper integration is on.
//!
//! Kueue installs the same webhooks either way, and its ConfigMap may be ahead of its process. The one live sign is
//! that only the real handler suspends a queue-labelled AppWrapper, so the leader asks with a dry run, and stores the
//! answer for the other replicas and for the times when Kueue is down.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracing::{debug, warn};

use crate::api::meta::Key;
use crate::api::names;
use crate::client::cache::{Cache, Subject};
use crate::client::requests::{Cluster, Result, found};
use crate::config::settings::Mode;
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::resource::Resource;
use crate::operator::context::{self, Context};
use crate::operator::index::Index;
use crate::operator::watches::kueue::Link;
use crate::operator::workers::backoff;

pub(crate) const PROBE_NAME: &str = "appwrapper-kueue-mode-probe";
const STATE_NAME: &str = "appwrapper-operator-state";
const MODE_KEY: &str = "kueueMode";
/// Between probes while queued AppWrappers come and go, and while none do.
const BUSY_INTERVAL: Duration = Duration::from_secs(3);
const IDLE_INTERVAL: Duration = Duration::from_secs(300);

pub(crate) struct StoredMode {
    key: Key,
    cache: Cache<Option<Mode>>,
}

fn config_maps() -> Resource {
    Resource::new("v1", "configmaps")
}

fn read(config_map: &str) -> serde_json::Result<Option<Mode>> {
    Ok(serde_json::from_str::<Value>(config_map)?["data"][MODE_KEY].as_str().and_then(Mode::named))
}

impl StoredMode {
    pub(crate) fn watch(cluster: &Cluster, namespace: &str, index: Arc<Index>) -> Self {
        let key = Key::new(namespace, STATE_NAME);
        Self {
            cache: Cache::watch(cluster, Subject::all(config_maps()).only(&key), read, move |_| {
                index.kueue_link_due.notify_one()
            }),
            key,
        }
    }

    pub async fn read_once(cluster: &Cluster, namespace: &str) -> Result<Option<Mode>> {
        let stored = cluster.get(&config_maps(), &Key::new(namespace, STATE_NAME)).await?;
        Ok(stored.map(|stored| read(stored.json())).transpose()?.flatten())
    }

    pub async fn settled(&self) {
        self.cache.settled().await;
    }

    fn get(&self) -> Option<Mode> {
        self.cache.get(&self.key).and_then(|mode| *mode)
    }

    async fn set(&self, cluster: &Cluster, mode: Mode) -> Result<()> {
        if self.get() == Some(mode) {
            return Ok(());
        }
        let state = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": STATE_NAME}, "data": {MODE_KEY: mode.name()}});
        let stored = match found(cluster.patch(&config_maps(), &self.key, state.clone()).await)? {
            Some(stored) => stored,
            None => cluster.create(&config_maps(), self.key.namespace(), &state).await?,
        };
        self.cache.note(&stored);
        Ok(())
    }
}

/// The mode in force; None while it is not known.
pub(crate) fn resolve(context: &Context, kueue_is_installed: bool) -> Option<Mode> {
    match (context.settings.kueue.mode, kueue_is_installed) {
        // Queued jobs must wait for Kueue, not run without quota.
        (Some(Mode::External), false) => None,
        (Some(pinned), _) => Some(pinned),
        (None, false) => Some(Mode::Off),
        (None, true) => {
            context.stored_mode.get().map(|found| match (found, context.settings.enable_kueue_integrations) {
                (Mode::External, Some(false)) => Mode::Off,
                _ => found,
            })
        }
    }
}

pub(crate) async fn probe_as_needed(context: &Context) {
    let mut failures = 0;
    while context.settings.kueue.mode.is_none() {
        let link = context.kueue.borrow().link.clone();
        if let Some(link) = link {
            match probe(context, &link).await {
                Ok(()) => failures = 0,
                Err(error) => {
                    failures += 1;
                    match failures {
                        8 => warn!(%error, "cannot tell Kueue's mode; keeping the last answer"),
                        _ => debug!(%error, "the probe of Kueue's mode failed"),
                    }
                    tokio::time::sleep(backoff(failures).min(BUSY_INTERVAL)).await;
                    continue;
                }
            }
            tokio::time::sleep(BUSY_INTERVAL).await;
        }
        let _ = tokio::time::timeout(IDLE_INTERVAL, context.index.kueue_in_use.notified()).await;
    }
}

async fn probe(context: &Context, link: &Link) -> Result<()> {
    // Kueue's webhook may skip some namespaces, but not one that has a queue.
    let queue = link.state().catalog.all(Kind::LocalQueue).map(|(key, _)| key.clone()).min();
    let namespace = queue.as_ref().map_or("default", Key::namespace);
    let mut answer = ask(context, namespace).await;
    // That namespace may be on its way out.
    if answer.as_ref().is_err_and(|error| matches!(error.code(), 403 | 404)) && queue.is_some() {
        answer = ask(context, "default").await;
    }
    context.stored_mode.set(&context.cluster, answer?).await
}

async fn ask(context: &Context, namespace: &str) -> Result<Mode> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": PROBE_NAME}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}});
    let probe = json!({
        "apiVersion": names::API_VERSION,
        "kind": names::KIND,
        "metadata": {"name": PROBE_NAME, "labels": {QUEUE_LABEL: PROBE_NAME}},
        "spec": {"suspend": false, "components": [{"template": pod}]},
    });
    let answer = context.cluster.dry_run(&context::appwrappers(), namespace, &probe).await?;
    Ok(if context::read_appwrapper(answer.json())?.spec.suspend { Mode::Builtin } else { Mode::External })
}
