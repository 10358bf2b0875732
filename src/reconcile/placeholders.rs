//! Creating and listing a gang's placeholders.

use serde_json::Value;

use super::io::Io;
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::config::policy::Policy;
use crate::model::components::affinity;
use crate::model::error::Result;
use crate::model::gang::placeholder::{LABEL, Shape};
use crate::model::request::{Collection, Query, Selection, Verb, Write};
use crate::model::resource::Resource;
use crate::model::ruleset::Ruleset;
use crate::model::store::Update;
use crate::util::json::text;

pub(super) async fn create(
    io: &impl Io,
    rules: &Ruleset,
    appwrapper: &AppWrapper,
    policy: &Policy,
    mut shapes: Vec<Shape>,
) -> Result<(), String> {
    let (namespace, scheduler_name, now) = (&appwrapper.metadata.namespace, &rules.settings.scheduler_name, io.now());
    let exclusions = io.world().exclusions(appwrapper, policy, now);
    for shape in &mut shapes {
        affinity::exclude(&mut shape.pod, &exclusions);
        if !scheduler_name.is_empty() && text(&shape.pod["spec"]["schedulerName"]).is_empty() {
            shape.pod["spec"]["schedulerName"] = scheduler_name.as_str().into();
        }
        for claim in std::mem::take(&mut shape.volume_claims) {
            shape.stay_near(&volume(io, &Key::new(namespace, &claim)).await.map_err(|error| error.to_string())?)?;
        }
    }
    let pods = shapes.iter().flat_map(|shape| shape.names.iter().map(|name| (Key::new(namespace, name), &shape.pod)));
    let creates = pods.map(|(key, pod)| create_one(io, key, pod)).collect();
    requests::side_by_side(creates).await.map(drop).map_err(|error| error.to_string())
}

pub(super) async fn refresh(io: &impl Io, namespace: &str, reservation: &str) -> Result<()> {
    let query =
        Query::List(Collection::Placeholders, Selection::labelled(namespace, &format!("{LABEL}={reservation}")));
    for placeholder in requests::read_for_world(io, &Collection::Placeholders, query).await? {
        requests::note(io, &Collection::Placeholders, Update::Replied(&placeholder));
    }
    Ok(())
}

async fn create_one(io: &impl Io, key: Key, pod: &Value) -> Result<()> {
    let mut pod = pod.clone();
    pod["metadata"]["name"] = key.name().into();
    requests::send(io, &Write { collection: Collection::Placeholders, key, verb: Verb::Create(pod) }).await
}

/// The PersistentVolume that a claim is bound to, or null.
async fn volume(io: &impl Io, claim: &Key) -> Result<Value> {
    let claim = requests::look_up(io, Resource::new("v1", "persistentvolumeclaims"), claim).await?;
    let volume = Key::cluster_wide(text(&claim["spec"]["volumeName"]));
    requests::look_up(io, Resource::new("v1", "persistentvolumes"), &volume).await
}
