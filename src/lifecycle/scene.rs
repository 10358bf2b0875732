//! Builds observations for table tests, from pods as a kubelet writes them.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::decide;
use super::object::Object;
use super::observation::{Creation, Gate, LogEvidence, Observation};
use super::plan::Plan;
use super::pod::Pod;
use super::pod_group::PodGroup;
use crate::api::appwrapper::AppWrapper;
use crate::api::policy::Policy;
use crate::api::settings::Settings;
use crate::api::status::Phase;
use crate::api::{Time, names};
use crate::nodes::fleet::Fleet;
use crate::nodes::node::Node;
use crate::nodes::rules::HealthRules;
use crate::workload::kinds::Kinds;

pub(super) fn at(second: i64) -> Time {
    "2030-01-01T00:00:00Z".parse::<Time>().unwrap() + TimeDelta::seconds(second)
}

/// A pod of the first attempt, on the node of its own name.
#[derive(Clone)]
pub(super) struct TestPod(pub Value);

/// It has run since second 0.
pub(super) fn pod(name: &str) -> TestPod {
    TestPod(json!({
        "metadata": {
            "name": name, "uid": name, "creationTimestamp": at(0),
            "annotations": {names::COMPONENT_INDEX: "0", names::ATTEMPT: "1"},
        },
        "spec": {"nodeName": name, "restartPolicy": "Never", "containers": [{"name": "main"}]},
        "status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {}}}]},
    }))
}

pub(super) fn end(code: i32, reason: &str, second: i64) -> Value {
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

    pub fn read(&self) -> Arc<Pod> {
        Arc::new(Pod::read(&self.0.to_string()).unwrap())
    }
}

pub(super) fn job(pods: i64) -> Value {
    wrapped("batch/v1", "Job", json!({"parallelism": pods, "completions": pods, "template": pod_template()}))
}

pub(super) fn deployment(pods: i64) -> Value {
    wrapped("apps/v1", "Deployment", json!({"replicas": pods, "template": pod_template()}))
}

pub(super) fn wrapped(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

pub(super) fn pod_template() -> Value {
    json!({"spec": {"containers": []}})
}

/// An AppWrapper of one component. Every node is well unless it is told otherwise.
pub(super) struct Scene {
    pub appwrapper: AppWrapper,
    pub pods: PodGroup,
    pub logs: LogEvidence,
    pub gate: Gate,
    pub live: bool,
    /// The last decision's.
    pub plan: Plan,
    component_status: Value,
    fleet: Fleet,
    kinds: Kinds,
    now: Time,
}

impl Scene {
    /// Deployed at second 0, with these pods running.
    pub fn new(template: Value, running: &[&str]) -> Self {
        let metadata = json!({"name": "aw", "uid": "aw", "finalizers": [names::FINALIZER]});
        let appwrapper = json!({"metadata": metadata, "spec": {"components": [{"template": template}]}});
        let mut scene = Self {
            appwrapper: serde_json::from_value(appwrapper).unwrap(),
            pods: PodGroup::default(),
            logs: LogEvidence::default(),
            gate: Gate::Open,
            live: true,
            plan: Plan::default(),
            component_status: json!({}),
            fleet: Fleet::new(Arc::new(HealthRules::new(&Settings::default())), true),
            kinds: Kinds::new(&[]),
            now: at(0),
        };
        for creation in [None, Some(&Creation { created: vec![0], error: None })] {
            scene.decide_with(creation);
        }
        running.iter().fold(scene, |scene, name| scene.sees(pod(name))).decides(0)
    }

    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.appwrapper.metadata.annotations.insert(format!("{}{name}", names::ANNOTATION_PREFIX), value.into());
        self
    }

    /// The watch reports this state of a pod.
    pub fn sees(mut self, mut pod: TestPod) -> Self {
        if self.appwrapper.status.component_status[0].is_pod() {
            pod.0["metadata"]["ownerReferences"] = json!([{"uid": "aw", "controller": true}]);
        }
        let pod = pod.read();
        self.pods.insert(pod.clone());
        match pod.node.as_deref().filter(|node| self.fleet.get(node).is_none()) {
            Some(node) => self.node(node, json!({})),
            None => self,
        }
    }

    pub fn loses(mut self, name: &str, second: i64) -> Self {
        self.pods.remove(name, at(second));
        self
    }

    pub fn node(mut self, name: &str, mut node: Value) -> Self {
        node["metadata"]["name"] = name.into();
        let node = Node::read(&node.to_string(), self.fleet.rules()).unwrap();
        self.fleet.update(name, Some(Arc::new(node)), self.now);
        self
    }

    pub fn reports(self, condition: &str, second: i64) -> Self {
        self.has_status(
            json!({"conditions": [{"type": condition, "status": "True", "lastTransitionTime": at(second)}]}),
        )
    }

    pub fn has_status(self, component_status: Value) -> Self {
        Self { component_status, ..self }
    }

    /// A new operator knows only the status, and the pods that still exist.
    pub fn restarts_operator(mut self) -> Self {
        self.pods = PodGroup::default().refreshed(self.pods.iter().cloned().map(Arc::new), self.now);
        self
    }

    /// Takes one decision at that second, and stores its status.
    pub fn decides(mut self, second: i64) -> Self {
        self.now = at(second);
        self.decide_with(None);
        self
    }

    /// The phase, and for an attempt that has ended: its reason, whose fault it was, the pod and the exit code.
    pub fn verdict(&self) -> String {
        let status = &self.appwrapper.status;
        let mut words = vec![status.phase.name().to_owned()];
        if let Some(failure) = status.failures.last() {
            words.extend([
                failure.reason.clone(),
                failure.disruption.map_or("Workload".into(), |kind| format!("{kind:?}")),
            ]);
            words.extend(failure.pod.clone().into_iter().chain(failure.exit_code.map(|code| code.to_string())));
        }
        words.join(" ")
    }

    fn decide_with(&mut self, creation: Option<&Creation>) {
        let status = &self.appwrapper.status;
        let deployed = status.component_status.iter().filter(|_| status.phase == Phase::Running);
        let objects = deployed.filter_map(|component| {
            if component.is_pod() {
                return self.pods.get(&component.name).map(Object::from);
            }
            let metadata = json!({"name": component.name, "ownerReferences": [{"uid": "aw", "controller": true}]});
            let object = json!({"metadata": metadata, "status": self.component_status}).to_string();
            Some(Object::read(&object, &component.api_version, &component.kind, &self.kinds).unwrap())
        });
        self.plan = decide(&Observation {
            appwrapper: &self.appwrapper,
            policy: &Policy::new(&Default::default(), &self.appwrapper.metadata.annotations),
            kinds: &self.kinds,
            fleet: &self.fleet,
            pods: &self.pods,
            objects: &objects.collect::<Vec<_>>(),
            live: self.live,
            gate: self.gate,
            creation,
            logs: self.logs,
            seed: 0,
            now: self.now,
        });
        self.appwrapper.status = self.plan.status.clone();
    }
}

/// Each case is a name, a scene, the second of its last decision, and the verdict.
#[track_caller]
pub(super) fn assert_verdicts(cases: impl IntoIterator<Item = (&'static str, Scene, i64, &'static str)>) {
    let wrong = cases.into_iter().filter_map(|(case, scene, second, expected)| {
        let found = scene.decides(second).verdict();
        (found != expected).then(|| format!("{case}: {found:?}, not {expected:?}"))
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
