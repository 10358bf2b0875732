//! Making and finding a TrainJob's own copy of its runtime.

use serde_json::Value;

use super::io::Io;
use super::requests::look_up;
use crate::api::appwrapper::AppWrapper;
use crate::model::components::{own_claims, runtime_copy};
use crate::model::error::Result;
use crate::model::request::{Collection, Verb, Write};

/// Returns null if there is neither a copy nor a runtime to make one from.
pub(super) async fn copy_of(io: &impl Io, appwrapper: &AppWrapper, index: usize, job: &Value) -> Result<Value> {
    let (metadata, original) = (&appwrapper.metadata, runtime_copy::original(job));
    let copy = runtime_copy::reference(metadata, index);
    let (resource, key) = (copy.resource(), copy.key(&metadata.namespace));
    let made = look_up(io, resource.clone(), &key).await?;
    if !made.is_null() {
        return Ok(made);
    }
    let runtime = match original.among(&appwrapper.spec.components) {
        Some(wrapped) => wrapped,
        None => look_up(io, original.resource(), &original.key(&metadata.namespace)).await?,
    };
    if runtime.is_null() {
        return Ok(runtime);
    }
    let object = runtime_copy::object(&runtime, job, own_claims::lasting_name(job, metadata), metadata, index);
    io.write(&Write { collection: Collection::Unwatched(resource), key, verb: Verb::Create(object.clone()) }).await?;
    Ok(object)
}
