//! The configuration as a client, the plugin, needs it.

use anyhow::Result;

use super::parse::{Parsed, parse};
use super::settings::Settings;

pub(crate) struct Installed {
    pub settings: Settings,
    /// None if webhooks are off.
    pub webhooks: Option<WebhookNames>,
}

pub(crate) struct WebhookNames {
    pub mutating: String,
    pub validating: String,
    pub secret: String,
    /// The Secret's, if not the operator's.
    pub namespace: Option<String>,
}

impl Installed {
    pub fn parse(text: &str) -> Result<Self> {
        parse(text).map(Self::new)
    }

    pub fn new(Parsed { config, .. }: Parsed) -> Self {
        let names = config.cert_management;
        let webhooks = config.webhooks_enabled.then_some(WebhookNames {
            mutating: names.mutating_webhook_config_name,
            validating: names.validating_webhook_config_name,
            secret: names.webhook_secret_name,
            namespace: names.namespace,
        });
        Self { settings: config.appwrapper, webhooks }
    }
}
