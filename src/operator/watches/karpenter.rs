//! The watch on NodeClaims. Karpenter may be installed or removed at any time.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use crate::client::cache::Cache;
use crate::client::watch::Subject;
use crate::model::nodes::node_claim::condition;
use crate::model::request::Collection;
use crate::model::resource::karpenter;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;

pub(super) async fn follow(io: Arc<ClusterIo>, known: watch::Sender<bool>) {
    let (report, mut served) = watch::channel(false);
    let crd = Cache::watch(&io.cluster, Subject::crd("nodeclaims.karpenter.sh"), is_served, move |change| {
        report.send_replace(change.new.is_some_and(|served| *served));
    });
    crd.settled().await;
    loop {
        let is_served = *served.borrow_and_update();
        let claims = is_served.then(|| io.feed(Collection::NodeClaims, karpenter("nodeclaims")));
        if let Some(claims) = &claims {
            claims.settled().await;
        }
        known.send_replace(true);
        if served.wait_for(|served| *served != is_served).await.is_err() {
            return;
        }
        drop(claims);
        io.world().clear(&Collection::NodeClaims, io.now());
    }
}

fn is_served(json: &str) -> serde_json::Result<bool> {
    let crd: Value = serde_json::from_str(json)?;
    let is_v1 = |version: &Value| version["name"] == "v1" && version["served"] == true;
    Ok(condition(&crd, "Established")["status"] == "True"
        && crate::util::json::items(&crd["spec"]["versions"]).iter().any(is_v1))
}
