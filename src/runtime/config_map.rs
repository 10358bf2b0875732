//! The ConfigMap that holds the configuration.

use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::api::meta::Key;
use crate::client::requests::Cluster;
use crate::client::stored_state::{self, CONFIGURATION};
use crate::config::file::Config;
use crate::config::parse::{parse, parse_config_map};
use crate::model::resource::config_maps;

/// Reads the configuration, if its ConfigMap exists. In place of an invalid one, it takes the last that was in force.
pub(in crate::runtime) async fn load(client: &Client, name: &str) -> Result<Option<Config>> {
    let (cluster, key) = (Cluster::new(client.clone(), Arc::new(|| false)), Key::new(client.default_namespace(), name));
    let loading = async {
        let Some(found) = cluster.get(&config_maps(), &key).await? else { return Ok(None) };
        let invalid = match read(&serde_json::from_str(found.json())?) {
            Ok(config) => return Ok(Some(config)),
            Err(invalid) => invalid,
        };
        let last_good = stored_state::read(&cluster, key.namespace(), CONFIGURATION).await?;
        last_good.and_then(|text| parse(&text).ok()).map(|parsed| Some(parsed.config)).ok_or(invalid)
    };
    loading.await.with_context(|| format!("cannot load the ConfigMap {key}"))
}

/// Reads the configuration, or stores the defaults for the admin to edit.
pub(in crate::runtime) async fn load_or_create(client: &Client, name: &str) -> Result<Config> {
    if let Some(config) = load(client, name).await? {
        return Ok(config);
    }
    // As comments: the Go operator, which must be able to take the ConfigMap back, reads durations only as nanoseconds.
    let (defaults, namespace) = (Config::default(), client.default_namespace());
    let entry: String = serde_saphyr::to_string(&defaults)?.lines().map(|line| format!("# {line}\n")).collect();
    let config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"config.yaml": entry}});
    match Cluster::new(client.clone(), Arc::new(|| true)).create(&config_maps(), namespace, &config_map).await {
        Ok(_) => {
            info!(name, "created the ConfigMap with the default configuration");
            Ok(defaults)
        }
        Err(error) if error.lost_race() => Ok(load(client, name).await?.unwrap_or(defaults)),
        Err(error) => Err(error).with_context(|| format!("cannot create the ConfigMap {namespace}/{name}")),
    }
}

pub(super) fn read(config_map: &Value) -> Result<Config> {
    let parsed = parse_config_map(config_map)?;
    for key in parsed.unknown_keys {
        warn!(key, "ignoring an unknown configuration key");
    }
    Ok(parsed.config)
}
