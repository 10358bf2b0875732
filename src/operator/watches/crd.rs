//! The watch on our own CRD. Another operator's manifests, or a partial upgrade, can put an older one in its place.

use std::sync::Arc;

use tokio::sync::watch;
use tracing::warn;

use crate::api::crd;
use crate::client::cache::Cache;
use crate::client::watch::Subject;
use crate::operator::cluster_io::ClusterIo;

/// Reports whether the CRD keeps all that the operator stores, until nobody listens.
pub(super) async fn follow(io: Arc<ClusterIo>, fits: watch::Sender<bool>) {
    let (read, report) = (|json: &str| Ok(crd::lacking_field(&serde_json::from_str(json)?)), fits.clone());
    let _watch = Cache::watch(&io.cluster, Subject::crd(&crd::name()), read, move |change| {
        if let Some(Some(field)) = change.new.as_deref() {
            warn!("not leading: the AppWrapper CRD would drop {field}; install this release's with `{}`", crd::INSTALL);
        }
        report.send_replace(change.new.is_some_and(|lacking| lacking.is_none()));
    });
    fits.closed().await;
}
