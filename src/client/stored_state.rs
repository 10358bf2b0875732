//! The ConfigMap in which the leader stores the Kueue mode that it has detected, and the configuration in force.

use serde_json::{Value, json};

use super::requests::Cluster;
use crate::api::meta::Key;
use crate::config::settings::Mode;
use crate::model::error::{Result, found};
use crate::model::patch::Patch;
use crate::model::resource::{Resource, config_maps};

const NAME: &str = "appwrapper-operator-state";
pub(crate) const MODE: &str = "kueueMode";
pub(crate) const CONFIGURATION: &str = "configurationInForce";

pub(crate) fn place(namespace: &str) -> (Resource, Key) {
    (config_maps(), Key::new(namespace, NAME))
}

pub(crate) fn decode_mode(config_map: &str) -> serde_json::Result<Option<Mode>> {
    Ok(serde_json::from_str::<Value>(config_map)?["data"][MODE].as_str().and_then(Mode::named))
}

pub(crate) async fn mode(cluster: &Cluster, namespace: &str) -> Result<Option<Mode>> {
    Ok(read(cluster, namespace, MODE).await?.as_deref().and_then(Mode::named))
}

pub(crate) async fn read(cluster: &Cluster, namespace: &str, entry: &str) -> Result<Option<String>> {
    let (resource, key) = place(namespace);
    let Some(stored) = cluster.get(&resource, &key).await? else { return Ok(None) };
    Ok(serde_json::from_str::<Value>(stored.json())?["data"][entry].as_str().map(str::to_owned))
}

pub(crate) async fn write(cluster: &Cluster, namespace: &str, entry: &str, value: &str) -> Result<()> {
    let (resource, key) = place(namespace);
    let state = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": {entry: value}});
    if found(cluster.patch(&resource, &key, &Patch::Merge(state.clone())).await)?.is_none() {
        cluster.create(&resource, namespace, &state).await?;
    }
    Ok(())
}
