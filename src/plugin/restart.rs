//! `restart`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::session::Session;
use super::targets::{Outcome, Targets, has_ended};
use crate::api::appwrapper::AppWrapper;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::Phase;
use crate::model::patch::Patch;
use crate::model::resource::appwrappers;

pub(super) async fn run(session: &Session, targets: &Targets) -> Result<ExitCode> {
    targets.each(session, async |appwrapper| ask(session, appwrapper).await).await
}

async fn ask(session: &Session, appwrapper: &AppWrapper) -> Result<Outcome> {
    let (metadata, attempt) = (&appwrapper.metadata, appwrapper.status.attempt.number);
    let done = match appwrapper.status.phase {
        Phase::Succeeded | Phase::Failed => return Ok(has_ended(appwrapper)),
        Phase::Resuming | Phase::Running => "restarts: it keeps its quota, and no retry is charged",
        Phase::Resetting => "starts again as soon as its pods are gone",
        phase => return Ok(Outcome::Unfit(format!("is {}, and so has nothing to restart", phase.name()))),
    };
    let request = json!({format!("{ANNOTATION_PREFIX}restartAttempt"): attempt.to_string()});
    let patch = Patch::Merge(json!({"metadata": {"uid": metadata.uid, "annotations": request}}));
    session.cluster.patch(&appwrappers(), &metadata.key(), &patch).await?;
    Ok(Outcome::Done(done))
}
