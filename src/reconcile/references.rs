//! Reading the runtimes and claims that templates name.

use futures::future::try_join_all;
use serde_json::Value;

use super::io::Io;
use super::requests::look_up;
use crate::model::components::references::{Kind, References};
use crate::model::error::{Refusal, Result};

/// Returns whether any was unread, in which case the work that asked for it must be done again.
pub(crate) async fn read(io: &impl Io, namespace: &str, references: &mut References) -> Result<bool> {
    let mut reads = Vec::new();
    for (reference, object) in references.unread() {
        reads.push(async move {
            // A job can run without its devices being known, as under a role that predates them.
            let is_optional = matches!(reference.kind, Kind::ResourceClaim | Kind::ResourceClaimTemplate);
            let found = match look_up(io, reference.resource(), &reference.key(namespace)).await {
                Err(error) if is_optional && error.is(Refusal::Forbidden) => Ok(Value::Null),
                found => found,
            };
            found.map(|found| *object = Some(found))
        });
    }
    Ok(!try_join_all(reads).await?.is_empty())
}
