//! Pods as a kubelet writes them, for table tests.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::api::{Time, names};

pub(crate) fn at(second: i64) -> Time {
    "2030-01-01T00:00:00Z".parse::<Time>().unwrap() + TimeDelta::seconds(second)
}

/// A pod of the first attempt, on the node of its own name.
#[derive(Clone)]
pub(crate) struct TestPod(pub Value);

/// The pod has run since second 0.
pub(crate) fn pod(name: &str) -> TestPod {
    TestPod(json!({
        "metadata": {
            "name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": at(0),
            "annotations": {names::COMPONENT_INDEX: "0", names::ATTEMPT: "1", names::OWNER_UID: "aw"},
        },
        "spec": {"nodeName": name, "restartPolicy": "Never", "containers": [{"name": "main"}]},
        "status": {"phase": "Running", "conditions": [], "containerStatuses": [{"name": "main", "state": {"running": {}}}]},
    }))
}

pub(crate) fn end(code: i32, reason: &str, second: i64) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": at(second)}})
}

impl TestPod {
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn main(self, phase: &str, state: Value, last_state: Value) -> Self {
        let main = json!({"name": "main", "state": state, "lastState": last_state});
        self.with(json!({"status": {"phase": phase, "containerStatuses": [main]}}))
    }

    pub fn ended(mut self, code: i32, reason: &str, second: i64) -> Self {
        self.0["status"]["containerStatuses"][0]["state"] = end(code, reason, second);
        self.with(json!({"status": {"phase": if code == 0 { "Succeeded" } else { "Failed" }}}))
    }

    pub fn exited(self, code: i32, second: i64) -> Self {
        self.ended(code, if code == 0 { "Completed" } else { "Error" }, second)
    }

    pub fn saying(mut self, message: &str) -> Self {
        self.0["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = message.into();
        self
    }

    pub fn restarted(self, code: i32, reason: &str, second: i64) -> Self {
        let pod = self.main("Running", json!({"running": {}}), end(code, reason, second));
        pod.with(json!({"spec": {"restartPolicy": "OnFailure"}}))
    }

    pub fn waiting(self, reason: &str, message: &str) -> Self {
        self.main("Pending", json!({"waiting": {"reason": reason, "message": message}}), json!({}))
    }

    pub fn created(self, second: i64) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": at(second)}}))
    }

    pub fn ready(self) -> Self {
        self.with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
    }

    pub fn with_gpu(self) -> Self {
        self.with(json!({"spec": {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}}))
    }

    pub fn deleted(self, second: i64) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": at(second + 30), "deletionGracePeriodSeconds": 30}}))
    }

    /// As after the kubelet's own last delete, or after any delete of a pod that has ended.
    pub fn removed(self, second: i64) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": at(second), "deletionGracePeriodSeconds": 0}}))
    }

    pub fn targeted(self, reason: &str, second: i64) -> Self {
        let target =
            json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(second)});
        self.with(json!({"status": {"conditions": [target]}}))
    }

    pub fn evicted(self, second: i64) -> Self {
        self.targeted("EvictionByEvictionAPI", second).deleted(second)
    }

    pub fn ended_by_kubelet(self, reason: &str, message: &str) -> Self {
        self.with(json!({"status": {"reason": reason, "message": message}}))
    }

    pub fn shut_down(self, code: i32, second: i64) -> Self {
        self.exited(code, second).targeted("TerminationByKubelet", second).ended_by_kubelet("Terminated", "shutdown.")
    }

    /// A Job's pod, which the Job still tracks or has counted.
    pub fn of_job(self, tracked: bool) -> Self {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "controller": true});
        let finalizers = Vec::from_iter(tracked.then_some("batch.kubernetes.io/job-tracking"));
        self.with(json!({"metadata": {"ownerReferences": [owner], "finalizers": finalizers}}))
    }

    /// The pod writes to a claim.
    pub fn writing(mut self) -> Self {
        self.0["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data"}]);
        self.with(json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {}}]}}))
    }

    /// The pod has an agent, and an address that follows from its name.
    pub fn supervised(mut self) -> Self {
        let main = crate::util::json::map_at(&mut self.0["spec"]["containers"][0], &[]);
        crate::util::json::list_at(main, "volumeMounts").push(json!({"name": names::AGENT}));
        let number = crate::util::json::text(&self.0["metadata"]["name"]).as_bytes()[0];
        self.with(json!({"status": {"podIP": format!("10.0.0.{number}")}}))
    }

    pub fn read(&self) -> Arc<Pod> {
        Arc::new(Pod::read(&self.0.to_string()).unwrap())
    }
}
