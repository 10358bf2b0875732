//! Removes what the operator has written and nobody else would take away.

use std::sync::Arc;

use serde_json::{Value, json};

use super::context;
use super::monitors::gang_capacity;
use super::monitors::kueue_mode::StoredMode;
use super::watches::kueue::{served_version, workloads};
use crate::api::meta::{Key, Meta};
use crate::api::names;
use crate::client::discovery::Discovery;
use crate::client::requests::{Cluster, Result, found};
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::slack;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::marks;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::resource::Resource;

pub(crate) async fn run(cluster: &Cluster, settings: &Settings, namespace: &str) -> Result<()> {
    drop_finalizers(cluster, &context::appwrappers(), names::FINALIZER, |_| true).await?;

    gang_capacity::release_all(cluster).await?;
    let rules = Arc::new(HealthRules::new(settings));
    for node in cluster.list(&context::nodes(), "", "", |node| Node::read(node.json(), &rules)).await? {
        if let Some(patch) = marks::removal(&node) {
            found(cluster.patch(&context::nodes(), &Key::cluster_wide(&node.name), patch).await)?;
        }
    }

    let Some(version) = served_version(&Discovery::new(cluster.clone())).await? else { return Ok(()) };
    if settings.kueue.mode.or(StoredMode::read_once(cluster, namespace).await?) == Some(Mode::External) {
        let is_ours = |workload: &Meta| workload.owner_references.iter().any(|owner| owner.is_appwrapper());
        drop_finalizers(cluster, &workloads(version), crate::model::kueue::names::FINALIZER, is_ours).await?;
    }
    if settings.slack_queue_name.is_empty() || !settings.autopilot.monitor_nodes {
        return Ok(());
    }
    let (api_version, plural) = Kind::ClusterQueue.resource(version);
    let (queues, key) = (Resource::new(api_version, plural), Key::cluster_wide(&settings.slack_queue_name));
    let queue = cluster.get(&queues, &key).await?.map(|queue| Kind::ClusterQueue.read(queue.json())).transpose()?;
    let lines = slack::lines(queue.as_ref(), &Catalog::default(), &Fleet::new(rules, false)).unwrap_or_default();
    let removals: Vec<Value> = lines.iter().flat_map(|line| line.operations(None)).collect();
    if !removals.is_empty() {
        cluster.patch(&queues, &key, removals.into()).await?;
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
    let places = cluster.list(resource, "", "", |object| Meta::read(object.json()).map(place_of)).await?;
    for (key, path) in places.into_iter().flatten() {
        let removal = json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]);
        found(cluster.patch(resource, &key, removal).await)?;
    }
    Ok(())
}
