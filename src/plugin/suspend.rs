//! `suspend` and `resume`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::session::Session;
use super::targets::{Outcome, Targets, has_ended};
use super::why::{Queueing, is_paused};
use crate::api::appwrapper::AppWrapper;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::Phase;
use crate::model::patch::Patch;
use crate::model::resource::appwrappers;

pub(super) async fn run(session: &Session, targets: &Targets, suspend: bool) -> Result<ExitCode> {
    targets.each(session, async |appwrapper| switch(session, appwrapper, suspend).await).await
}

async fn switch(session: &Session, appwrapper: &AppWrapper, suspend: bool) -> Result<Outcome> {
    // Suspending ends the time for which a failed one's pods are kept.
    if appwrapper.status.is_finished() || (appwrapper.status.phase == Phase::Failed && !suspend) {
        return Ok(has_ended(appwrapper));
    }

    // Kueue would undo a change to spec.suspend, and teams may not edit its Workloads.
    let queued = !matches!(Queueing::read(session, appwrapper).await, Queueing::NotQueued);
    let paused = format!("{ANNOTATION_PREFIX}paused");
    let mut patch = json!({"metadata": {"uid": appwrapper.metadata.uid}});
    if queued || !suspend {
        patch["metadata"]["annotations"] = json!({paused: suspend.then_some("true")});
    }
    if !queued {
        patch["spec"] = json!({"suspend": suspend});
    }
    session.cluster.patch(&appwrappers(), &appwrapper.metadata.key(), &Patch::Merge(patch)).await?;

    let was_suspended = is_paused(appwrapper) || (!queued && appwrapper.spec.suspend);
    Ok(Outcome::Done(match (suspend, was_suspended) {
        (true, false) => "is suspended: its pods are removed, and no retry is charged",
        (true, true) => "was suspended already",
        (false, true) if queued => "is back in its queue",
        (false, true) => "is resumed",
        (false, false) => "was not suspended by hand; `kubectl appwrapper status` says what it is doing",
    }))
}
