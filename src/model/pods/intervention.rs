//! The operator's own writes to a pod's status. Tenants cannot write there, so what it says can be believed.

use serde_json::json;

use super::pod::Pod;
use super::wire::{JOB_TRACKING, NODE_FLAGGED, NODE_LEAVING};
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::status::Disruption;
use crate::model::patch::{Patch, add};
use crate::model::request::{Collection, Verb, Write};

/// The step before deleting a pod that is to be replaced.
///
/// A Job counts only pods that have its finalizer, whether as failed or as finished. So without it the pod uses none
/// of a `backoffLimit`, and its work is done again even if it exits 0. The condition is for a `podFailurePolicy`.
pub(crate) fn mark_for_eviction(pod: &Pod, disruption: Option<Disruption>, message: &str, now: Time) -> Write {
    let target = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": if disruption == Some(Disruption::NodeFlagged) { NODE_FLAGGED } else { NODE_LEAVING },
        "message": message,
        "lastTransitionTime": now.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
    });
    let condition = match pod.handles.target {
        Some(index) => json!({"op": "replace", "path": format!("/status/conditions/{index}"), "value": target}),
        None => add("/status/conditions/-", target),
    };
    let untrack =
        pod.handles.tracking.map(|index| json!({"op": "remove", "path": format!("/metadata/finalizers/{index}")}));
    patch_status(pod, Patch::Json(untrack.into_iter().chain([condition]).collect()))
}

/// So that its controller counts it. Its kubelet stops nothing for this, and may soon call it Running again.
pub(crate) fn mark_succeeded(pod: &Pod) -> Write {
    patch_status(pod, Patch::Merge(json!({"status": {"phase": "Succeeded"}})))
}

fn patch_status(pod: &Pod, patch: Patch) -> Write {
    let (key, version) = (Key::new(pod.appwrapper.namespace(), &pod.name), pod.handles.version.to_string());
    Write { collection: Collection::Pods, key, verb: Verb::PatchStatus(patch.if_still(&version)) }
}

/// For a pod that is being deleted with its Job. The Job's controller would release it, but only some twenty a second.
pub(crate) fn release_from_job(pod: &Pod) -> Option<Write> {
    pod.deletion.as_ref().filter(|deletion| deletion.finalizers == [JOB_TRACKING])?;
    // Nobody can add a finalizer to what is being deleted, so this needs no resource version.
    let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid, "finalizers": null}}));
    Some(Write {
        collection: Collection::Pods,
        key: Key::new(pod.appwrapper.namespace(), &pod.name),
        verb: Verb::Patch(patch),
    })
}
