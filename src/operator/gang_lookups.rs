//! What gang capacity reads only now and then, and so keeps no cache of.

use std::sync::Arc;

use chrono::Utc;
use serde_json::Value;
use tracing::debug;

use super::context::Context;
use super::watches::karpenter;
use crate::api::meta::Key;
use crate::client::requests::{Cluster, Result};
use crate::decide::gang::explanation;
use crate::model::gang::placeholder::Placeholder;
use crate::model::resource::Resource;
use crate::util::json::{items, text};
use crate::util::text::is_dns_subdomain;

/// The PersistentVolume that a claim is bound to, or null.
pub(crate) async fn volume(cluster: &Cluster, claim: &Key) -> Result<Value> {
    let claim = object(cluster, &Resource::new("v1", "persistentvolumeclaims"), claim).await?;
    object(cluster, &Resource::new("v1", "persistentvolumes"), &Key::cluster_wide(text(&claim["spec"]["volumeName"])))
        .await
}

/// Why Karpenter has given these placeholders no node. Empty if it has not said, or cannot be asked.
pub(crate) async fn explain(context: &Context, gang: &Key, waiting: &[Arc<Placeholder>]) -> String {
    if waiting.is_empty() {
        return String::new();
    }
    let answer = ask_karpenter(context, gang.namespace(), waiting).await;
    answer.inspect_err(|error| debug!(%error, "cannot read Karpenter's reasons")).unwrap_or_default()
}

async fn ask_karpenter(context: &Context, namespace: &str, waiting: &[Arc<Placeholder>]) -> Result<String> {
    let (cluster, pools) = (&context.cluster, karpenter::resource("nodepools"));
    let launches = explanation::launches_for(waiting, context.index.world().launches.values());
    let pool = Key::cluster_wide(launches.first().map_or("", |launch| launch.offer.pool()));
    let mut reasons = Vec::from_iter(explanation::of_launches(&launches, &object(cluster, &pools, &pool).await?));
    let complaints = events(cluster, "default", "reason%3DNoCompatibleInstanceTypes").await?;
    for (name, why) in explanation::empty_pools(&complaints, Utc::now()) {
        let pool = object(cluster, &pools, &Key::cluster_wide(name)).await?;
        reasons.extend(explanation::of_empty_pool(&pool, why, waiting));
    }
    let uids = waiting.iter().map(|held| held.pod.uid.as_str()).collect();
    reasons.extend(explanation::of_refusals(&events(cluster, namespace, "involvedObject.kind%3DPod").await?, &uids));
    Ok(reasons.join(". "))
}

async fn events(cluster: &Cluster, namespace: &str, fields: &str) -> Result<Vec<Value>> {
    let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector=source%3Dkarpenter,{fields}");
    Ok(items(&serde_json::from_str::<Value>(&cluster.read_path(&path).await?)?["items"]).to_vec())
}

/// Null if there is none. The name may be a user's text, or empty.
async fn object(cluster: &Cluster, resource: &Resource, key: &Key) -> Result<Value> {
    let found = if is_dns_subdomain(key.name()) { cluster.get(resource, key).await? } else { None };
    Ok(found.map(|found| serde_json::from_str(found.json())).transpose()?.unwrap_or_default())
}
