//! Telling a new attempt's Jobs what the earlier ones have finished. The component is suspended until they all know.

use std::time::Duration;

use serde_json::{Value, json};

use super::io::Io;
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::{ATTEMPT, OWNER_UID};
use crate::api::path;
use crate::api::status::ComponentStatus;
use crate::config::profile::Profile;
use crate::model::error::Result;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::util::json::text;

/// How long, and in what steps, to wait for a controller to make a Job.
const PATIENCE: (usize, Duration) = (50, Duration::from_millis(100));

/// The merge patch that suspends or resumes a component of this kind.
pub(super) fn suspension(profile: &Profile, suspend: bool) -> Value {
    let mut patch = json!({});
    if let Some(Ok(at)) = profile.suspend_path.as_deref().map(path::pointer) {
        let _ = at.assign(&mut patch, suspend);
    }
    patch
}

/// `jobs` are the names and statuses. Returns the name of one that has not been made yet, if there is one.
pub(super) async fn hand_over(
    io: &impl Io,
    owner: &AppWrapper,
    component: &ComponentStatus,
    profile: &Profile,
    jobs: Vec<(String, Value)>,
) -> Result<Option<String>> {
    for (name, status) in jobs {
        if !hand_to(io, &Key::new(&owner.metadata.namespace, &name), owner, &status).await? {
            return Ok(Some(name));
        }
    }
    let collection = Collection::of_kind(&component.api_version, &component.kind);
    let (key, verb) =
        (Key::new(&owner.metadata.namespace, &component.name), Verb::Patch(Patch::Merge(suspension(profile, false))));
    requests::send(io, &Write { collection, key, verb }).await.map(|()| None)
}

/// Returns whether the Job knows.
async fn hand_to(io: &impl Io, key: &Key, owner: &AppWrapper, status: &Value) -> Result<bool> {
    let (jobs, (tries, pause)) = (Collection::of_kind("batch/v1", "Job"), PATIENCE);
    for _ in 0..tries {
        let job = requests::get(io, &jobs, key).await?.map(|job| serde_json::from_str(job.json())).transpose()?;
        let job: Value = job.unwrap_or_default();
        // A Job of the last attempt may not have gone yet, and one that runs was told before the operator restarted.
        let stamp = &job["spec"]["template"]["metadata"]["annotations"];
        let is_ours =
            stamp[OWNER_UID] == owner.metadata.uid && text(&stamp[ATTEMPT]).parse() == Ok(owner.status.attempt.number);
        if !is_ours {
            io.sleep(pause).await;
            continue;
        }
        if job["spec"]["suspend"] != true || job["status"]["succeeded"].as_i64() >= status["succeeded"].as_i64() {
            return Ok(true);
        }
        let patch = Patch::Merge(json!({"status": status})).if_still(text(&job["metadata"]["resourceVersion"]));
        let write = Write { collection: jobs.clone(), key: key.clone(), verb: Verb::PatchStatus(patch) };
        match io.write(&write).await {
            Err(error) if error.lost_race() => {}
            answer => return answer.map(|_| true),
        }
    }
    Ok(false)
}
