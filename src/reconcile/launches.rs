//! Asking Karpenter why placeholders have no node.

use std::sync::Arc;

use tracing::debug;

use super::io::Io;
use super::requests::{events, look_up};
use crate::api::meta::Key;
use crate::decide::gang::explanation;
use crate::model::error::Result;
use crate::model::gang::placeholder::Placeholder;
use crate::model::resource::karpenter;

/// Empty if Karpenter has not said, or cannot be asked.
pub(super) async fn explain(io: &impl Io, namespace: &str, waiting: &[Arc<Placeholder>]) -> String {
    if waiting.is_empty() {
        return String::new();
    }
    let answer = ask(io, namespace, waiting).await;
    answer.inspect_err(|error| debug!(%error, "cannot read Karpenter's reasons")).unwrap_or_default()
}

async fn ask(io: &impl Io, namespace: &str, waiting: &[Arc<Placeholder>]) -> Result<String> {
    let launches = explanation::launches_for(waiting, io.world().launches.values());
    let pool = Key::cluster_wide(launches.first().map_or("", |launch| launch.offer.pool()));
    let pool = look_up(io, karpenter("nodepools"), &pool).await?;
    let mut reasons = Vec::from_iter(explanation::of_launches(&launches, &pool));
    let complaints = events(io, "default", "source=karpenter,reason=NoCompatibleInstanceTypes").await?;
    for (name, why) in explanation::empty_pools(&complaints, io.now()) {
        let pool = look_up(io, karpenter("nodepools"), &Key::cluster_wide(name)).await?;
        reasons.extend(explanation::of_empty_pool(&pool, why, waiting));
    }
    let refusals = events(io, namespace, "source=karpenter,involvedObject.kind=Pod").await?;
    reasons.extend(explanation::of_refusals(&refusals, &waiting.iter().map(|held| held.pod.uid.as_str()).collect()));
    Ok(reasons.join(". "))
}
