//! Finds out whether Kueue's own AppWrapper integration is on.
//!
//! Kueue installs the same webhooks either way, and its ConfigMap may be ahead of its process. The one live sign is
//! that only the real handler suspends a queue-labelled AppWrapper, so the leader asks with a dry run, and stores the
//! answer for the other replicas and for the times when Kueue is down.

use std::time::Duration;

use serde_json::json;

use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names;
use crate::client::backoff::Backoff;
use crate::client::stored_state;
use crate::config::settings::Mode;
use crate::model::error::{Refusal, Result};
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::resource::appwrappers;
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::operator::watches::kueue::KueueWatch;
use crate::reconcile::io::Io;

pub(crate) const PROBE_NAME: &str = "appwrapper-kueue-mode-probe";
/// Between probes while queued AppWrappers come and go, and while none do.
const BUSY_INTERVAL: Duration = Duration::from_secs(3);
const IDLE_INTERVAL: Duration = Duration::from_secs(300);

pub(in crate::operator) async fn run(io: &ClusterIo, kueue: &KueueWatch) {
    let mut backoff = Backoff::default();
    while io.rules().settings.kueue.mode.is_none() {
        if io.world().kueue.version.is_some() {
            if let Err(error) = probe(io, kueue).await {
                tokio::time::sleep(backoff.after("tell Kueue's mode", &error).min(BUSY_INTERVAL)).await;
                continue;
            }
            backoff = Backoff::default();
            tokio::time::sleep(BUSY_INTERVAL).await;
        }
        let _ = tokio::time::timeout(IDLE_INTERVAL, io.shared.due(Monitor::KueueMode).notified()).await;
    }
}

async fn probe(io: &ClusterIo, kueue: &KueueWatch) -> Result<()> {
    // Kueue's webhook may skip some namespaces, but not one that has a queue.
    let queue = io.world().kueue.catalog.all(Kind::LocalQueue).map(|(key, _)| key.clone()).min();
    let mode = match ask(io, queue.as_ref().map_or("default", Key::namespace)).await {
        // The queue's namespace may be on its way out.
        Err(error) if queue.is_some() && matches!(error.refusal(), Some(Refusal::Forbidden | Refusal::NotFound)) => {
            ask(io, "default").await?
        }
        answer => answer?,
    };
    if kueue.stored_mode() != Some(mode) {
        stored_state::write(&io.cluster, kueue.state_key.namespace(), stored_state::MODE, mode.name()).await?;
    }
    Ok(())
}

async fn ask(io: &ClusterIo, namespace: &str) -> Result<Mode> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": PROBE_NAME}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}});
    let probe = json!({
        "apiVersion": names::API_VERSION,
        "kind": names::KIND,
        "metadata": {"name": PROBE_NAME, "labels": {QUEUE_LABEL: PROBE_NAME}},
        "spec": {"suspend": false, "components": [{"template": pod}]},
    });
    let answer = io.cluster.dry_run(&appwrappers(), namespace, &probe).await?;
    Ok(if AppWrapper::read(answer.json())?.spec.suspend { Mode::Builtin } else { Mode::External })
}
