//! Holds the kept logs to their bounds.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use crate::api::meta::Meta;
use crate::client::backoff::persist;
use crate::decide::kept_logs::surplus;
use crate::model::error::{Result, found};
use crate::model::request::Selection;
use crate::model::resource::kept_logs;
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;

/// A round lists every log's metadata, so the logs that follow one are gathered for this long.
const INTERVAL: Duration = Duration::from_secs(3);
const DELETES_AT_ONCE: usize = 16;

pub(in crate::operator) async fn run(io: &ClusterIo) {
    loop {
        persist("prune the kept logs", || prune(io)).await;
        tokio::time::sleep(INTERVAL).await;
        io.shared.due(Monitor::KeptLogs).notified().await;
    }
}

async fn prune(io: &ClusterIo) -> Result<()> {
    let (resource, all) = (&kept_logs(), Selection { metadata_only: true, ..Selection::default() });
    let logs = found(io.cluster.list(resource, &all, Meta::read).await)?.unwrap_or_default();
    let delete = |log: Meta| async move { io.cluster.delete(resource, &log.key(), &log.uid, false).await.map(drop) };
    stream::iter(surplus(logs)).map(delete).buffer_unordered(DELETES_AT_ONCE).try_collect().await
}
