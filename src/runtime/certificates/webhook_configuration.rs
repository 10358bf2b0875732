//! The two objects that tell the API server how to reach and trust the webhooks.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tracing::info;

use crate::config::file::CertManagement;
use crate::runtime::client::unless_absent;

pub(in crate::runtime) struct WebhookConfiguration {
    pub(super) api: Api<DynamicObject>,
    pub(super) name: String,
}

impl WebhookConfiguration {
    pub fn both(client: &Client, config: &CertManagement) -> [Self; 2] {
        [
            ("MutatingWebhookConfiguration", &config.mutating_webhook_config_name),
            ("ValidatingWebhookConfiguration", &config.validating_webhook_config_name),
        ]
        .map(|(kind, name)| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind));
            Self { api: Api::all_with(client.clone(), &resource), name: name.clone() }
        })
    }

    /// Makes `authorities` every webhook's `caBundle`, and says whether that took a write.
    pub(super) async fn trust(&self, authorities: &str) -> Result<bool> {
        // During an install this object may arrive after the operator has started.
        let Some(stored) = self.api.get_opt(&self.name).await? else { return Ok(false) };
        let bundle = json!(ByteString(authorities.into()));
        let outdated: Vec<Value> = (stored.data["webhooks"].as_array().into_iter().flatten())
            .filter(|webhook| webhook["clientConfig"]["caBundle"] != bundle)
            .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}))
            .collect();
        if outdated.is_empty() {
            return Ok(false);
        }
        let patch = json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "webhooks": outdated});
        self.api.patch(&self.name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
        info!(name = self.name, "updated the caBundle");
        Ok(true)
    }

    pub async fn delete(&self) -> Result<()> {
        unless_absent(self.api.delete(&self.name, &DeleteParams::default()).await)
            .with_context(|| format!("cannot delete {}", self.name))
    }
}
