//! The ConfigMap that holds the configuration.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tracing::{info, warn};

use super::client::{lost_race, within};
use crate::config::file::Config;
use crate::config::parse::parse;

const DEADLINE: Duration = Duration::from_secs(10);

/// Reads the configuration, if its ConfigMap exists.
pub(in crate::runtime) async fn load(client: &Client, name: &str) -> Result<Option<Config>> {
    let config_maps = Api::<ConfigMap>::default_namespaced(client.clone());
    within(DEADLINE, async { config_maps.get_opt(name).await?.map(read_entry).transpose() })
        .await
        .with_context(|| format!("cannot load the ConfigMap {}/{name}", client.default_namespace()))
}

/// Reads the configuration, or stores the defaults for the admin to edit.
pub(in crate::runtime) async fn load_or_create(client: &Client, name: &str) -> Result<Config> {
    if let Some(config) = load(client, name).await? {
        return Ok(config);
    }
    let defaults = Config::default();
    let config_map = ConfigMap {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        data: Some([("config.yaml".into(), serde_saphyr::to_string(&defaults)?)].into()),
        ..ConfigMap::default()
    };
    let config_maps = Api::default_namespaced(client.clone());
    match within(DEADLINE, async { Ok(config_maps.create(&PostParams::default(), &config_map).await?) }).await {
        Ok(_) => {
            info!(name, "created the ConfigMap with the default configuration");
            Ok(defaults)
        }
        Err(error) if lost_race(&error) => Ok(load(client, name).await?.unwrap_or(defaults)),
        Err(error) => Err(error.context(format!("cannot create the ConfigMap {}/{name}", client.default_namespace()))),
    }
}

fn read_entry(config_map: ConfigMap) -> Result<Config> {
    if let Some(key) = config_map.binary_data.unwrap_or_default().keys().next() {
        bail!("{key} is under binaryData: save it as UTF-8 and put it under data");
    }
    let entries = config_map.data.unwrap_or_default();
    if entries.len() > 1 {
        bail!("expected one entry, found {:?}", entries.keys());
    }
    let parsed = parse(entries.values().next().map_or("", String::as_str))?;
    for key in parsed.unknown_keys {
        warn!(key, "ignoring an unknown configuration key");
    }
    Ok(parsed.config)
}
