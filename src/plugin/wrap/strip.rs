//! Removes what a cluster wrote into a resource, and what would keep a wrapped copy of it from running.

use serde_json::Value;

use crate::api::names::{APPWRAPPER_LABEL, ATTEMPT, COMPONENT_INDEX, LAST_APPLIED, OWNER_UID, POD_SET_INDEX};
use crate::plugin::output::remark;
use crate::plugin::validate::title;
use crate::util::json::text;

const SERVERS_METADATA: [&str; 9] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
/// Labels and annotations that tie an object to its last owner or its last run.
const STALE_KEYS: [&str; 15] = [
    OWNER_UID,
    POD_SET_INDEX,
    ATTEMPT,
    APPWRAPPER_LABEL,
    COMPONENT_INDEX,
    LAST_APPLIED,
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
    "deployment.kubernetes.io/revision",
    "kueue.x-k8s.io/cluster-queue-name",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/workload",
];

pub(super) fn clean(resource: &mut Value) {
    if resource["metadata"]["uid"].is_string() {
        undo_the_cluster(resource);
    }
    remove(resource, "", &["status"]);
    remove(resource, "/metadata", &SERVERS_METADATA);
    drop_empty(resource);
    // Manifests written for Kueue say this, and nothing would ever resume a wrapped one.
    for spec in ["/spec", "/spec/runPolicy"] {
        if resource.pointer(spec).is_some_and(|spec| spec["suspend"] == true) {
            remove(resource, spec, &["suspend"]);
            remark("note: ", &format!("{}: left out `suspend: true`; the AppWrapper is what waits", title(resource)));
        }
    }
}

fn undo_the_cluster(resource: &mut Value) {
    remove(resource, "/metadata", &["finalizers"]);
    remove_stale_keys(resource);
    match (text(&resource["apiVersion"]), text(&resource["kind"])) {
        ("batch/v1", "Job") if resource["spec"]["manualSelector"] != true => remove(resource, "/spec", &["selector"]),
        ("v1", "Service") => {
            remove(resource, "/spec", &["clusterIPs", "healthCheckNodePort"]);
            if resource["spec"]["clusterIP"] != "None" {
                remove(resource, "/spec", &["clusterIP"]);
            }
            list(resource, "/spec/ports").for_each(|port| remove(port, "", &["nodePort"]));
        }
        ("v1", "PersistentVolumeClaim") => remove(resource, "/spec", &["volumeName"]),
        ("v1", "Pod") => {
            remove(resource, "/spec", &["nodeName", "priority", "preemptionPolicy", "ephemeralContainers"]);
            remove_token(resource, "/spec/volumes");
            for containers in ["/spec/containers", "/spec/initContainers"] {
                list(resource, containers).for_each(|container| remove_token(container, "/volumeMounts"));
            }
        }
        _ => {}
    }
}

/// From the resource's own metadata, and from that of each template in it.
fn remove_stale_keys(value: &mut Value) {
    remove(value, "/metadata/labels", &STALE_KEYS);
    remove(value, "/metadata/annotations", &STALE_KEYS);
    drop_empty(value);
    match value {
        Value::Object(map) => map.values_mut().for_each(remove_stale_keys),
        Value::Array(list) => list.iter_mut().for_each(remove_stale_keys),
        _ => {}
    }
}

fn drop_empty(value: &mut Value) {
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.retain(|_, member| member.as_object().is_none_or(|map| !map.is_empty()));
    }
}

/// The service account's token, which the API server mounts again.
fn remove_token(value: &mut Value, volumes: &str) {
    if let Some(Value::Array(volumes)) = value.pointer_mut(volumes) {
        volumes.retain(|volume| !text(&volume["name"]).starts_with("kube-api-access-"));
    }
}

fn list<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(map)) = value.pointer_mut(pointer) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
