//! `validate --cluster`: what the cluster would say to an AppWrapper, to each of its components and to their pods.
//!
//! Policies and quotas may change before the job is admitted, so only what is invalid in itself is refused.

use anyhow::Result;
use serde_json::Value;

use super::session::Session;
use crate::api::appwrapper::AppWrapper;
use crate::client::trials;
use crate::decide::admission::findings::Findings;
use crate::model::components::kinds::Kinds;
use crate::model::components::trials::Trials;
use crate::model::error::Refusal;
use crate::model::resource;

/// Returns the AppWrapper too, as the cluster would store it.
pub(super) async fn ask(session: &Session, manifest: &Value, kinds: &Kinds) -> Result<(Findings, Option<AppWrapper>)> {
    let (mut findings, namespace) = (Findings::default(), manifest["metadata"]["namespace"].as_str());
    let namespace = namespace.unwrap_or(&session.namespace);
    let stored: AppWrapper = match session.cluster.dry_run(&resource::appwrappers(), namespace, manifest).await {
        Ok(stored) => serde_json::from_str(stored.json())?,
        Err(error) if error.suggests_outage() => return Err(error.into()),
        Err(error) => {
            findings.refuse("the cluster", error);
            return Ok((findings, None));
        }
    };
    let trials = Trials::of(&stored, kinds);
    for objection in trials::objections(&session.cluster, &session.discovery, namespace, &trials).await {
        let is_invalid = objection.error.is(Refusal::Invalid) && !objection.error.to_string().contains("denied");
        match is_invalid && objection.pod_set.is_none() {
            true => findings.refuse(&objection.field, &objection.error),
            false => findings.warn(&objection.field, &objection),
        }
    }
    let excesses = session.optional("ResourceQuotas", trials::excesses(&session.cluster, namespace, &trials).await);
    excesses.into_iter().flatten().for_each(|words| findings.warn("spec.components", words));
    Ok((findings, Some(stored)))
}
