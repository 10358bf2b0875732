//! `suspend` and `resume`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::{PLAIN, Page};
use super::session::{Name, Session};
use super::why::{Queueing, is_paused};
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::Phase;
use crate::model::patch::Patch;
use crate::model::resource::appwrappers;

pub(super) async fn run(session: &Session, name: &Name, suspend: bool) -> Result<ExitCode> {
    let appwrapper = session.appwrapper(name).await?;
    let (name, status) = (&name.name, &appwrapper.status);
    // Suspending ends the time for which a failed one's pods are kept.
    let has_ended = status.is_finished() || (status.phase == Phase::Failed && !suspend);
    ensure!(!has_ended, "{name} has {}; to run it again, delete it and apply it anew", status.phase.name());

    // Kueue would undo a change to spec.suspend, and teams may not edit its Workloads.
    let queued = !matches!(Queueing::read(session, &appwrapper).await, Queueing::NotQueued);
    let paused = format!("{ANNOTATION_PREFIX}paused");
    let mut patch = json!({"metadata": {"uid": appwrapper.metadata.uid}});
    if queued || !suspend {
        patch["metadata"]["annotations"] = json!({paused: suspend.then_some("true")});
    }
    if !queued {
        patch["spec"] = json!({"suspend": suspend});
    }
    session.cluster.patch(&appwrappers(), &appwrapper.metadata.key(), &Patch::Merge(patch)).await?;

    let was_suspended = is_paused(&appwrapper) || (!queued && appwrapper.spec.suspend);
    let done = match (suspend, was_suspended) {
        (true, false) => "is suspended: its pods are removed, and no retry is charged",
        (true, true) => "was suspended already",
        (false, true) if queued => "is back in its queue",
        (false, true) => "is resumed",
        (false, false) => "was not suspended by hand; `kubectl appwrapper status` says what it is doing",
    };
    let mut page = Page::new();
    page.paragraph(PLAIN, "", &format!("{name} {done}"));
    page.print()?;
    Ok(ExitCode::SUCCESS)
}
