//! Requests whose replies stand in for the watch until it catches up.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::io::Io;
use crate::api::meta::{Key, Meta};
use crate::model::error::Result;
use crate::model::request::{Collection, Query, Selection, Verb, Write};
use crate::model::resource::{self, Raw, Resource};
use crate::model::store::{Identity, Update};
use crate::util::text::is_dns_subdomain;

/// A gang's placeholders should reach Karpenter within one of its batches.
const WRITES_AT_ONCE: usize = 16;

pub(super) async fn get(io: &impl Io, collection: &Collection, key: &Key) -> Result<Option<Raw>> {
    let query = Query::Get(collection.clone(), key.clone());
    Ok(io.read(query, |json| serde_json::from_str(json)).await?.pop())
}

/// An object that is never cached, or null. Its name may be a user's text, or empty.
pub(super) async fn look_up(io: &impl Io, resource: Resource, key: &Key) -> Result<Value> {
    if !is_dns_subdomain(key.name()) {
        return Ok(Value::Null);
    }
    let query = Query::Get(Collection::Unwatched(resource), key.clone());
    Ok(io.read(query, |json| serde_json::from_str(json)).await?.pop().unwrap_or_default())
}

pub(super) async fn events(io: &impl Io, namespace: &str, fields: &str) -> Result<Vec<Value>> {
    let selection = Selection { first_page_only: true, ..Selection::by_fields(namespace, fields) };
    let query = Query::List(Collection::Unwatched(resource::events()), selection);
    io.read(query, |json| serde_json::from_str(json)).await
}

/// Reads an object live, and brings the world up to date with it.
pub(super) async fn refresh(io: &impl Io, collection: &Collection, key: &Key) -> Result<Option<Raw>> {
    let held = io.world().inventory(collection).and_then(|store| store.identity(key));
    let latest = read_for_world(io, collection, Query::Get(collection.clone(), key.clone())).await?.pop();
    if let Some(update) = latest.as_ref().map(Update::Replied).or(held.map(|held| Update::Gone(key, held))) {
        note(io, collection, update);
    }
    Ok(latest)
}

/// A list that overtakes a reply may have found its object gone, and no watch would ever take that away again.
pub(super) async fn read_for_world(io: &impl Io, collection: &Collection, query: Query) -> Result<Vec<Raw>> {
    loop {
        let before = lists(io, collection);
        let found = io.read(query.clone(), |json| serde_json::from_str(json)).await?;
        if lists(io, collection) == before {
            return Ok(found);
        }
    }
}

fn lists(io: &impl Io, collection: &Collection) -> Option<u32> {
    io.world().inventory(collection).map(|store| store.lists())
}

pub(super) fn note(io: &impl Io, collection: &Collection, update: Update) {
    let now = io.now();
    io.world().apply(collection, update, now);
}

/// Any refusal is an error.
pub(crate) async fn send(io: &impl Io, write: &Write) -> Result<()> {
    let before = lists(io, &write.collection);
    let reply = io.write(write).await?;
    if lists(io, &write.collection) != before {
        return refresh(io, &write.collection, &write.key).await.map(drop);
    }
    let metadata = || reply.as_ref().and_then(|reply| Meta::read(reply.json()).ok());
    let gone = match &write.verb {
        Verb::Delete { uid, .. } => metadata().is_none_or(|left| !left.is_deleting()).then(|| Identity::of(uid)),
        // The reply to the removal of the last finalizer does not say that the object went.
        Verb::Patch(_) => metadata()
            .filter(|left| {
                left.is_deleting() && left.finalizers.is_empty() && left.deletion_grace_period_seconds <= Some(0)
            })
            .map(|left| Identity::of(&left.uid)),
        Verb::Create(_) | Verb::PatchStatus(_) => None,
    };
    if let Some(update) = gone.map(|gone| Update::Gone(&write.key, gone)).or(reply.as_ref().map(Update::Replied)) {
        note(io, &write.collection, update);
    }
    Ok(())
}

/// Returns false, with the world brought up to date, if somebody else wrote first.
pub(crate) async fn attempt(io: &impl Io, write: &Write) -> Result<bool> {
    match send(io, write).await {
        Err(error) if error.lost_race() && write.deletes().is_none() => {
            refresh(io, &write.collection, &write.key).await.map(|_| false)
        }
        sent => sent.map(|()| true),
    }
}

pub(super) async fn side_by_side<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(requests).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}
