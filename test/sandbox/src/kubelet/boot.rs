//! Boots the nodes that Karpenter's KWOK provider makes, which come with no status to speak of.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::nodes::condition;
use crate::api::Transport;
use crate::api::watch::{self, Change};
use crate::cluster::control_plane::ControlPlane;
use crate::json::items;
use crate::names::{BOOT_SECONDS_LABEL, BOOTING_TAINT};
use crate::object::Object;

const MERGE_PATCH: &str = "application/merge-patch+json";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn boot_launched_nodes(plane: &ControlPlane) {
    let (transport, tasks, mut booted) = (plane.api.transport.clone(), plane.host.tasks.clone(), HashSet::new());
    let launched = "/api/v1/nodes?labelSelector=kwok.x-k8s.io/node".to_owned();
    plane.host.tasks.spawn(watch::follow(transport.clone(), launched, move |change| {
        let nodes = match change {
            Change::Stored(node) => vec![node],
            Change::Listed { objects, .. } => objects,
            Change::Deleted(_) => Vec::new(),
        };
        for node in nodes {
            if booted.insert(node.uid().to_owned()) {
                tasks.spawn(boot(transport.clone(), node));
            } else if node.is("Ready") && items(&node["spec"]["taints"]).iter().any(is_boot_taint) {
                tasks.spawn(lift_boot_taint(transport.clone(), node));
            }
        }
    }));
}

async fn boot(transport: Transport, node: Value) {
    let path = format!("/api/v1/nodes/{}", node.name());
    // The provider's capacity holds only what the first pods asked for, which would falsify a pool's limits.
    let capacity = json!({"status": {"capacity": node["status"]["allocatable"]}});
    let ready = json!({"status": {"conditions": [condition("Ready", "True", "KubeletReady")]}});
    let status = format!("{path}/status");
    while !is_settled(transport.json("PATCH", &status, MERGE_PATCH, Some(&capacity)).await).await {}
    let boot_time = node.label(BOOT_SECONDS_LABEL).parse().ok().map(Duration::from_secs);
    tokio::time::sleep(boot_time.unwrap_or_default()).await;
    while !is_settled(transport.json("PATCH", &status, MERGE_PATCH, Some(&ready)).await).await {}
}

fn is_boot_taint(taint: &Value) -> bool {
    taint["key"] == BOOTING_TAINT
}

/// Whenever it shows: a Karpenter whose cache is behind registers a node again, and puts the taint back.
async fn lift_boot_taint(transport: Transport, node: Value) {
    let path = format!("/api/v1/nodes/{}", node.name());
    let others: Vec<_> = items(&node["spec"]["taints"]).iter().filter(|taint| !is_boot_taint(taint)).collect();
    let patch = json!({"metadata": {"resourceVersion": node.revision().to_string()}, "spec": {"taints": others}});
    while !is_settled(transport.json("PATCH", &path, MERGE_PATCH, Some(&patch)).await).await {}
}

/// Returns false, after a pause, if the request is worth another try. A conflict brings a new event instead.
async fn is_settled(answer: crate::api::Answer) -> bool {
    let is_settled = answer.map_or_else(|error| [404, 409].contains(&error.code), |_| true);
    if !is_settled {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    is_settled
}
