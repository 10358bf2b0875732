//! The watch on ResourceSlices, which Kubernetes serves from 1.34.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::request::Collection;
use crate::model::resource::resource_slices;
use crate::operator::cluster_io::ClusterIo;

/// For a control plane that is upgraded under a running operator.
const LOOK_AGAIN: Duration = Duration::from_mins(10);

pub(super) async fn follow(io: Arc<ClusterIo>, known: watch::Sender<bool>) {
    while let Ok(None) = io.discovery.find(&resource_slices().api_version, "ResourceSlice").await {
        known.send_replace(true);
        tokio::time::sleep(LOOK_AGAIN).await;
    }
    let slices = io.feed(Collection::ResourceSlices, resource_slices());
    slices.settled().await;
    known.send_replace(true);
    known.closed().await;
}
