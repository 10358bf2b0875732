//! The `uninstall` command: removes what would outlive the operator's manifests and get in the way.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::certificates::WebhookConfiguration;
use super::client::{unless_absent, within};
use super::config_map;
use super::election::{Candidate, Tenure};
use crate::config::file::Config;
use crate::operator::Operator;

const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
/// A pod's termination grace, and then the expiry of a Lease that it failed to release.
const HANDOVER_DEADLINE: Duration = Duration::from_secs(90);

pub(super) async fn run(client: Client, config_name: &str, deployment: &str) -> Result<()> {
    let config = config_map::load(&client, config_name).await?.unwrap_or_default();
    within(REQUEST_DEADLINE, scale_to_zero(&client, deployment)).await?;

    // Holding the Lease shows that no replica is left to put a finalizer back.
    let (tenure, resign) = (Tenure::new(), CancellationToken::new());
    // An uninstall stores no status, so any CRD will do.
    let (_, is_eligible) = tokio::sync::watch::channel(true);
    let campaign =
        tokio::spawn(Candidate::new(client.clone(), &config, tenure.clone(), is_eligible).campaign(resign.clone()));
    let outcome = match timeout(HANDOVER_DEADLINE, tenure.gained()).await {
        Ok(()) => clean_up(client, &config).await,
        Err(elapsed) => Err(elapsed).context("an operator still holds the Lease: stop it, then run this again"),
    };
    resign.cancel();
    campaign.await?;
    outcome
}

async fn scale_to_zero(client: &Client, name: &str) -> Result<()> {
    let resource = ApiResource::erase::<Deployment>(&());
    let deployments = Api::<DynamicObject>::default_namespaced_with(client.clone(), &resource);
    let no_replicas = Patch::Merge(json!({"spec": {"replicas": 0}}));
    unless_absent(deployments.patch(name, &PatchParams::default(), &no_replicas).await)
        .with_context(|| format!("cannot scale the Deployment {name} to zero"))
}

async fn clean_up(client: Client, config: &Config) -> Result<()> {
    // First, since with nobody to answer them the webhooks refuse the removal of a finalizer.
    for webhook in WebhookConfiguration::both(&client, &config.cert_management) {
        within(REQUEST_DEADLINE, webhook.delete()).await?;
    }
    Operator::uninstall(client, &config.appwrapper).await?;
    info!("uninstalled; the CRD, the AppWrappers and their workloads remain");
    Ok(())
}
