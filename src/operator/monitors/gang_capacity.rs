//! What the leader does for gang capacity beside the passes.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;

use crate::api::meta::{Key, Meta};
use crate::client::backoff::persist;
use crate::client::cache::Cache;
use crate::client::requests::Cluster;
use crate::client::watch::Subject;
use crate::decide::gang::check::{activation, pass_foreign_workload};
use crate::model::error::{Refusal, Result, found};
use crate::model::gang::fence::{self, FenceableNode};
use crate::model::gang::placeholder;
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::version::Version;
use crate::model::request::Selection;
use crate::model::resource::{nodes, pods};
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::operator::watches::kueue::KueueWatch;
use crate::reconcile::io::Io;
use crate::reconcile::requests;
use crate::util::json::text;

pub(in crate::operator) async fn run(io: &ClusterIo, kueue: &KueueWatch) {
    if !io.rules().settings.autoscaler.gang_capacity.enabled {
        return release_leftovers(&io.cluster).await;
    }
    let mut found = kueue.found.subscribe();
    loop {
        let version = found.borrow_and_update().and_then(|found| found.version);
        let serve = async {
            let Some(version) = version else { return std::future::pending().await };
            tokio::join!(activate_checks(io, version), answer_foreign_workloads(io));
        };
        tokio::select! {
            _ = found.changed() => {}
            () = serve => {}
        }
    }
}

async fn activate_checks(io: &ClusterIo, version: Version) {
    let (resource, changed) = (Kind::AdmissionCheck.resource(version), Arc::new(Notify::new()));
    let (read, notifier) = (|json: &str| serde_json::from_str::<Value>(json), changed.clone());
    let checks = Cache::watch(&io.cluster, Subject::all(resource.clone()), read, move |_| notifier.notify_one());
    loop {
        changed.notified().await;
        persist("activate an AdmissionCheck", || async {
            for check in checks.all() {
                let Some(patch) = activation(&check, io.now()) else { continue };
                let key = Key::cluster_wide(text(&check["metadata"]["name"]));
                found(io.cluster.patch_status(&resource, &key, &patch).await)?;
            }
            Ok(())
        })
        .await;
    }
}

async fn answer_foreign_workloads(io: &ClusterIo) {
    loop {
        persist("answer for a Workload that is no AppWrapper's", || async {
            let answers: Vec<_> = {
                let kueue = &io.world().kueue;
                let foreign = kueue.foreign_workloads.values();
                foreign.filter_map(|workload| pass_foreign_workload(workload, &kueue.catalog, io.now())).collect()
            };
            for answer in answers {
                requests::attempt(io, &answer).await?;
            }
            Ok(())
        })
        .await;
        io.shared.due(Monitor::ForeignWorkloads).notified().await;
    }
}

/// The check may have been on until this start, and a fence that nobody lifts keeps its node idle for ever.
async fn release_leftovers(cluster: &Cluster) {
    persist("look for placeholders and fences that were left behind", || async {
        // An operator with no right to nodes has fenced none.
        release_all(cluster).await.or_else(|error| if error.is(Refusal::Forbidden) { Ok(()) } else { Err(error) })
    })
    .await;
}

pub(in crate::operator) async fn release_all(cluster: &Cluster) -> Result<()> {
    for pod in cluster.list(&pods(), &Selection::labelled("", placeholder::LABEL), Meta::read).await? {
        cluster.delete(&pods(), &pod.key(), &pod.uid, false).await?;
    }
    for node in cluster.list(&nodes(), &Selection::labelled("", fence::LABEL), FenceableNode::read).await? {
        let lift = node.lift();
        found(cluster.write(&nodes(), &lift.key, &lift.verb).await)?;
    }
    Ok(())
}
