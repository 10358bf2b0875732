//! Removes what the operator has written and nobody else would take away.

use serde_json::json;

use super::monitors::gang_capacity;
use crate::api::meta::{Key, Meta};
use crate::api::names;
use crate::client::discovery::Discovery;
use crate::client::requests::Cluster;
use crate::client::stored_state;
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::slack;
use crate::model::error::{Result, found};
use crate::model::kueue::catalog::Kind;
use crate::model::nodes::marks;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::patch::Patch;
use crate::model::pods::intervention::release;
use crate::model::pods::pod::Pod;
use crate::model::request::Selection;
use crate::model::resource::{self, Resource};

pub(crate) async fn run(cluster: &Cluster, settings: &Settings, namespace: &str) -> Result<()> {
    let held = |json: &str| Pod::read(json).map(|pod| pod.held.then(|| release(&pod, true, false)));
    // Every pod is looked at, since one may have lost its label.
    let (pods, all) = (resource::pods(), Selection { metadata_only: true, ..Selection::default() });
    for write in cluster.list(&pods, &all, held).await?.into_iter().flatten() {
        found(cluster.write(&pods, &write.key, &write.verb).await)?;
    }
    drop_finalizers(cluster, &resource::appwrappers(), names::FINALIZER, |_| true).await?;

    gang_capacity::release_all(cluster).await?;
    let rules = HealthRules::new(settings);
    for node in cluster.list(&resource::nodes(), &Selection::default(), |json| Node::read(json, &rules)).await? {
        if let Some(patch) = marks::removal(&node) {
            found(cluster.patch(&resource::nodes(), &Key::cluster_wide(&node.name), &Patch::Merge(patch)).await)?;
        }
    }

    let Some(version) = Discovery::new(cluster.clone()).kueue().await? else { return Ok(()) };
    if settings.kueue.mode.or(stored_state::mode(cluster, namespace).await?) == Some(Mode::External) {
        let is_ours = |workload: &Meta| workload.owner_references.iter().any(|owner| owner.is_appwrapper());
        drop_finalizers(cluster, &version.workloads(), crate::model::kueue::names::FINALIZER, is_ours).await?;
    }
    if settings.slack_queue_name.is_empty() || !settings.autopilot.monitor_nodes {
        return Ok(());
    }
    let (queues, key) = (Kind::ClusterQueue.resource(version), Key::cluster_wide(&settings.slack_queue_name));
    let queue = cluster.get(&queues, &key).await?.map(|queue| Kind::ClusterQueue.read(queue.json())).transpose()?;
    let removals = queue.as_ref().map(slack::clearing).unwrap_or_default();
    if !removals.is_empty() {
        cluster.patch(&queues, &key, &Patch::Json(removals)).await?;
    }
    Ok(())
}

async fn drop_finalizers(
    cluster: &Cluster,
    resource: &Resource,
    finalizer: &str,
    is_ours: impl Fn(&Meta) -> bool,
) -> Result<()> {
    let place_of = |metadata: Meta| {
        let position = metadata.finalizers.iter().position(|held| held == finalizer).filter(|_| is_ours(&metadata))?;
        Some((metadata.key(), format!("/metadata/finalizers/{position}")))
    };
    let places = cluster.list(resource, &Selection::default(), |json| Meta::read(json).map(place_of)).await?;
    for (key, path) in places.into_iter().flatten() {
        let removal =
            vec![json!({"op": "test", "path": path, "value": finalizer}), json!({"op": "remove", "path": path})];
        found(cluster.patch(resource, &key, &Patch::Json(removal)).await)?;
    }
    Ok(())
}
