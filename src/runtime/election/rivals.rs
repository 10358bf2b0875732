//! Where another install could be. Any tenant can write a Lease, so only one that an admin vouches for counts.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::api::names::VALIDATING_PATH;

/// The configured namespaces, and those that serve a webhook for AppWrappers.
pub(super) async fn namespaces(client: &Client, configured: &[String]) -> Result<BTreeSet<String>> {
    let configurations =
        Api::<ValidatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()).await?;
    let services =
        configurations.into_iter().flat_map(|it| it.webhooks).flatten().flat_map(|hook| hook.client_config.service);
    let serving = services.filter(|service| service.path.as_deref() == Some(VALIDATING_PATH));
    Ok(serving.map(|service| service.namespace).chain(configured.iter().cloned()).collect())
}
