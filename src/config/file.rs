//! The operator's configuration: one YAML entry in a ConfigMap.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::bind_address::BindAddress;
use super::scalars::{lenient, lenient_option, spelt};
use super::settings::Settings;

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map of configuration keys")]
pub(crate) struct Config {
    pub appwrapper: Settings,
    pub cert_management: CertManagement,
    pub controller_manager: ControllerManager,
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

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CertManagement {
    /// Where the webhook's Service and Secret are, if not in the operator's namespace.
    #[serde(deserialize_with = "spelt", skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub certificate_dir: PathBuf,
    #[serde(deserialize_with = "spelt")]
    pub certificate_name: String,
    #[serde(deserialize_with = "spelt")]
    pub certificate_org: String,
    #[serde(deserialize_with = "spelt")]
    pub mutating_webhook_config_name: String,
    #[serde(deserialize_with = "spelt")]
    pub validating_webhook_config_name: String,
    #[serde(deserialize_with = "spelt")]
    pub webhook_service_name: String,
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

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ControllerManager {
    pub metrics: MetricsEndpoint,
    pub health: HealthEndpoint,
    #[serde(deserialize_with = "lenient")]
    pub leader_election: bool,
    /// Where another install may hold a Lease, beside the namespaces that serve a webhook for AppWrappers.
    pub rival_namespaces: Vec<String>,
    #[serde(rename = "enableHTTP2", deserialize_with = "lenient")]
    pub enable_http2: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MetricsEndpoint {
    #[serde(deserialize_with = "lenient")]
    pub bind_address: BindAddress,
    /// Unless given, true except on a loopback address, where a sidecar expects plain HTTP.
    #[serde(deserialize_with = "lenient_option", skip_serializing_if = "Option::is_none")]
    pub secure_serving: Option<bool>,
}

impl Default for MetricsEndpoint {
    fn default() -> Self {
        Self { bind_address: BindAddress::everywhere(8443), secure_serving: None }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HealthEndpoint {
    #[serde(deserialize_with = "lenient")]
    pub bind_address: BindAddress,
}

impl Default for HealthEndpoint {
    fn default() -> Self {
        Self { bind_address: BindAddress::everywhere(8081) }
    }
}
