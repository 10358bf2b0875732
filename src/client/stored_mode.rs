//! The ConfigMap in which the leader stores the Kueue mode that it has detected.

use serde_json::{Value, json};

use super::requests::Cluster;
use crate::api::meta::Key;
use crate::config::settings::Mode;
use crate::model::error::{Result, found};
use crate::model::patch::Patch;
use crate::model::resource::Resource;

const NAME: &str = "appwrapper-operator-state";
const ENTRY: &str = "kueueMode";

pub(crate) fn place(namespace: &str) -> (Resource, Key) {
    (Resource::new("v1", "configmaps"), Key::new(namespace, NAME))
}

pub(crate) fn decode(config_map: &str) -> serde_json::Result<Option<Mode>> {
    Ok(serde_json::from_str::<Value>(config_map)?["data"][ENTRY].as_str().and_then(Mode::named))
}

pub(crate) async fn read(cluster: &Cluster, namespace: &str) -> Result<Option<Mode>> {
    let (resource, key) = place(namespace);
    Ok(cluster.get(&resource, &key).await?.map(|stored| decode(stored.json())).transpose()?.flatten())
}

pub(crate) async fn write(cluster: &Cluster, namespace: &str, mode: Mode) -> Result<()> {
    let (resource, key) = place(namespace);
    let state =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": {ENTRY: mode.name()}});
    if found(cluster.patch(&resource, &key, &Patch::Merge(state.clone())).await)?.is_none() {
        cluster.create(&resource, namespace, &state).await?;
    }
    Ok(())
}
