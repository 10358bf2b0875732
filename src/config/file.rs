//! The operator's configuration: one YAML entry in a ConfigMap.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bind_address::BindAddress;
use super::scalars::{lenient, lenient_option, spelt};
use super::settings::Settings;

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map of configuration keys")]
pub(crate) struct Config {
    /// What governs workloads.
    pub appwrapper: Settings,
    /// The webhooks' certificate. RBAC names the Secret and the webhook configurations, so rename them in `config/rbac`
    /// too.
    pub cert_management: CertManagement,
    /// What governs the process.
    pub controller_manager: ControllerManager,
    /// With `false`, also delete both webhook configurations.
    #[serde(deserialize_with = "lenient")]
    pub webhooks_enabled: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            appwrapper: Settings::default(),
            cert_management: CertManagement::default(),
            controller_manager: ControllerManager::default(),
            webhooks_enabled: true,
        }
    }
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CertManagement {
    /// Where the webhook's Service and Secret are, if not in the operator's namespace.
    #[serde(deserialize_with = "spelt", skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Where `--external-certificates` finds `tls.crt` and `tls.key`, which are read again every 5 s.
    pub certificate_dir: PathBuf,
    /// The common name of the CA.
    #[serde(deserialize_with = "spelt")]
    pub certificate_name: String,
    /// The organization of the CA.
    #[serde(deserialize_with = "spelt")]
    pub certificate_org: String,
    /// The operator keeps this configuration's `caBundle` right.
    #[serde(deserialize_with = "spelt")]
    pub mutating_webhook_config_name: String,
    /// The operator keeps this configuration's `caBundle` right.
    #[serde(deserialize_with = "spelt")]
    pub validating_webhook_config_name: String,
    /// The name in the certificate.
    #[serde(deserialize_with = "spelt")]
    pub webhook_service_name: String,
    /// Where the certificate is kept.
    #[serde(deserialize_with = "spelt")]
    pub webhook_secret_name: String,
}

impl Default for CertManagement {
    fn default() -> Self {
        Self {
            namespace: None,
            certificate_dir: "/tmp/k8s-webhook-server/serving-certs".into(),
            certificate_name: "appwrapper-ca".into(),
            certificate_org: "appwrapper".into(),
            mutating_webhook_config_name: "appwrapper-mutating-webhook-configuration".into(),
            validating_webhook_config_name: "appwrapper-validating-webhook-configuration".into(),
            webhook_service_name: "appwrapper-webhook-service".into(),
            webhook_secret_name: "appwrapper-webhook-server-cert".into(),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ControllerManager {
    /// `/metrics`.
    pub metrics: MetricsEndpoint,
    /// `/healthz` and `/readyz`.
    pub health: HealthEndpoint,
    /// The shipped Deployment turns this on with `--leader-elect`.
    #[serde(deserialize_with = "lenient")]
    pub leader_election: bool,
    /// Where another install may hold a Lease, beside the namespaces that serve a webhook for AppWrappers.
    pub rival_namespaces: Vec<String>,
    /// The webhooks and the metrics are also served by HTTP/2.
    #[serde(rename = "enableHTTP2", deserialize_with = "lenient")]
    pub enable_http2: bool,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MetricsEndpoint {
    /// `0` turns it off.
    #[serde(deserialize_with = "lenient")]
    #[schemars(with = "String")]
    pub bind_address: BindAddress,
    /// `false` is plain HTTP without authentication. That is the default only on loopback, where a sidecar expects it.
    #[serde(deserialize_with = "lenient_option", skip_serializing_if = "Option::is_none")]
    pub secure_serving: Option<bool>,
}

impl Default for MetricsEndpoint {
    fn default() -> Self {
        Self { bind_address: BindAddress::everywhere(8443), secure_serving: None }
    }
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HealthEndpoint {
    /// `0` turns them off.
    #[serde(deserialize_with = "lenient")]
    #[schemars(with = "String")]
    pub bind_address: BindAddress,
}

impl Default for HealthEndpoint {
    fn default() -> Self {
        Self { bind_address: BindAddress::everywhere(8081) }
    }
}
