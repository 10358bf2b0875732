//! The watch on NodeClaims. Karpenter may be installed or removed at any time.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use crate::api::meta::Key;
use crate::client::cache::{Cache, Subject};
use crate::model::nodes::node_claim::{Claim, condition};
use crate::model::resource::Resource;
use crate::operator::context::Context;

pub(crate) fn resource(plural: &str) -> Resource {
    Resource::new("karpenter.sh/v1", plural)
}

/// Keeps the fleet's departures true, on every replica.
pub(crate) async fn follow(context: Arc<Context>) {
    let (report, mut served) = watch::channel(false);
    let crds = Subject::all(Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions"));
    let crd = Cache::watch(
        &context.cluster,
        crds.only(&Key::cluster_wide("nodeclaims.karpenter.sh")),
        is_served,
        move |change| {
            report.send_replace(change.new.is_some_and(|served| **served));
        },
    );
    crd.settled().await;
    loop {
        let is_served = *served.borrow_and_update();
        let claims = is_served.then(|| watch_claims(&context));
        if let Some(claims) = &claims {
            claims.settled().await;
        }
        context.claims_known.send_replace(true);
        if served.wait_for(|served| *served != is_served).await.is_err() {
            return;
        }
        drop(claims);
        let mut world = context.index.world();
        world.fleet.departures.forget_claims();
        world.launches.clear();
    }
}

fn is_served(json: &str) -> serde_json::Result<bool> {
    let crd: Value = serde_json::from_str(json)?;
    let is_v1 = |version: &Value| version["name"] == "v1" && version["served"] == true;
    Ok(condition(&crd, "Established")["status"] == "True"
        && crate::util::json::items(&crd["spec"]["versions"]).iter().any(is_v1))
}

fn watch_claims(context: &Context) -> Cache<Claim> {
    let size = context.metrics.cached_objects.with_label_values(&["NodeClaim"]);
    let index = context.index.clone();
    Cache::watch(&context.cluster, Subject::all(resource("nodeclaims")).counted(size), Claim::read, move |change| {
        let mut world = index.world();
        world.fleet.departures.claim_changed(change.old, change.new);
        match change.new.and_then(|claim| claim.launch.as_deref()) {
            Some(launch) => world.launches.insert(change.key.clone(), launch.clone()),
            None => world.launches.remove(change.key),
        };
        change.new.or(change.old).inspect(|claim| index.wake_tenants(&world, &claim.node));
    })
}
