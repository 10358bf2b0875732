//! The operator's own writes to a pod. Tenants cannot write to its status, so what a mark says there can be believed.

use serde_json::json;

use super::pod::Pod;
use super::stops::Stop;
use super::wire::{JOB_TRACKING, NODE_FLAGGED, NODE_LEAVING, STOPPED};
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::names::{POD_FINALIZER, SPARE_GATE};
use crate::api::status::Disruption;
use crate::model::patch::{FINALIZERS_TO_DROP, Patch, add};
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
    write(pod, Verb::PatchStatus(patch.if_still(&pod.handles.version.to_string())))
}

/// Stores on the pod what only its events say.
pub(crate) fn mark_stopped(pod: &Pod, Stop { kind, time, message }: &Stop) -> Write {
    let reason = <&str>::from(kind);
    let mark =
        json!({"type": STOPPED, "status": "True", "reason": reason, "message": message, "lastTransitionTime": time});
    let patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [mark]}});
    write(pod, Verb::PatchStatus(Patch::Strategic(patch)))
}

/// The finalizer is in no template, where a controller would go on giving it to new pods after an uninstall.
pub(crate) fn hold(pod: &Pod) -> Write {
    write(pod, Verb::Patch(Patch::Strategic(json!({"metadata": {"uid": pod.uid, "finalizers": [POD_FINALIZER]}}))))
}

/// With `from_job`, the pod's Job does not count it from now on.
pub(crate) fn release(pod: &Pod, from_us: bool, from_job: bool) -> Write {
    let finalizers =
        Vec::from_iter(from_us.then_some(POD_FINALIZER).into_iter().chain(from_job.then_some(JOB_TRACKING)));
    write(pod, Verb::Patch(Patch::Strategic(json!({"metadata": {"uid": pod.uid, FINALIZERS_TO_DROP: finalizers}}))))
}

/// Lets a spare take a node.
pub(crate) fn ungate(pod: &Pod) -> Write {
    let gates = json!([{"name": SPARE_GATE, "$patch": "delete"}]);
    write(pod, Verb::Patch(Patch::Strategic(json!({"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": gates}}))))
}

fn write(pod: &Pod, verb: Verb) -> Write {
    Write { collection: Collection::Pods, key: Key::new(pod.appwrapper.namespace(), &pod.name), verb }
}
