//! `restart` and `cancel`. Each is one annotation.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::session::Session;
use super::targets::{Outcome, Targets, has_ended};
use crate::api::appwrapper::AppWrapper;
use crate::api::names::{ANNOTATION_PREFIX, CARRIED};
use crate::api::status::Phase;
use crate::model::patch::Patch;
use crate::model::resource::appwrappers;

pub(super) async fn restart(session: &Session, targets: &Targets) -> Result<ExitCode> {
    let ask = async |appwrapper: &AppWrapper| {
        let done = match appwrapper.status.phase {
            Phase::Succeeded | Phase::Failed => return Ok(has_ended(appwrapper)),
            Phase::Resuming | Phase::Running | Phase::Resetting if appwrapper.is_dispatched() => {
                if !appwrapper.metadata.annotations.contains_key(CARRIED) {
                    return Ok(Outcome::Unfit(
                        "runs on another cluster, under Kueue's own integration; suspend and resume it".into(),
                    ));
                }
                "restarts by way of its queue, and no retry is charged"
            }
            Phase::Resuming | Phase::Running => "restarts: it keeps its quota, and no retry is charged",
            Phase::Resetting => "starts again as soon as its pods are gone",
            phase => return Ok(Outcome::Unfit(format!("is {}, and so has nothing to restart", phase.name()))),
        };
        annotate(session, appwrapper, "restartAttempt", &appwrapper.status.attempt.number.to_string(), done).await
    };
    targets.each(session, ask).await
}

pub(super) async fn cancel(session: &Session, targets: &Targets) -> Result<ExitCode> {
    let ask = async |appwrapper: &AppWrapper| match appwrapper.status.is_finished() {
        true => Ok(has_ended(appwrapper)),
        false => {
            annotate(session, appwrapper, "cancelled", "true", "is cancelled: its record, logs and claims stay").await
        }
    };
    targets.each(session, ask).await
}

async fn annotate(session: &Session, of: &AppWrapper, name: &str, value: &str, done: &'static str) -> Result<Outcome> {
    let request = json!({format!("{ANNOTATION_PREFIX}{name}"): value});
    let patch = Patch::Merge(json!({"metadata": {"uid": of.metadata.uid, "annotations": request}}));
    session.cluster.patch(&appwrappers(), &of.metadata.key(), &patch).await?;
    Ok(Outcome::Done(done))
}
