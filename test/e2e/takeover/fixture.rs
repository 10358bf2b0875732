//! Puts an AppWrapper, and all that belongs to it, into the state that a file in `fixtures/` describes.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use sandbox::prelude::*;
use serde::Deserialize;

use crate::faults::exclusive::with_webhooks_off;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    appwrapper: Value,
    /// The names of the components that have been created, from the first on.
    #[serde(default)]
    created: Vec<String>,
    #[serde(default)]
    pods: Pods,
    workload: Option<Value>,
}

#[derive(Default, Deserialize, PartialEq)]
enum Pods {
    #[default]
    Running,
    Succeeded,
    Failed,
    /// The components are deleted, and the pods stay until the test lets them die.
    Dying,
}

pub fn documents(file: &str) -> Vec<Value> {
    let yaml = std::fs::read_to_string(repository().join("test/e2e/takeover/fixtures").join(file)).unwrap();
    sandbox::json::from_yaml(&yaml).unwrap()
}

/// No operator may run meanwhile.
pub fn plant(s: &Scenario, file: &str) {
    with_webhooks_off(s, || {
        for document in documents(file) {
            let on_own_nodes = document.to_string().replace("fixture-node-", &format!("{}-node-", s.namespace()));
            serde_json::from_str::<State>(&on_own_nodes).unwrap().plant(s);
        }
    });
}

impl State {
    fn plant(mut self, s: &Scenario) {
        let mut status = self.appwrapper["status"].take();
        let is_deleted = self.appwrapper.is_being_deleted();
        let stored = s.create(self.appwrapper.clone().with("/metadata/deletionTimestamp", Value::Null));
        let aw = s.appwrapper(stored.name());
        if let Some(workload) = self.workload.take() {
            s.create(owned_by(&stored, workload.labelled("kueue.x-k8s.io/job-uid", stored.uid())));
            aw.wait_workload("to be considered", |workload| !workload.condition("QuotaReserved").is_null());
        }
        if !self.created.is_empty() {
            // As it was when they were created, so that the promises hold throughout.
            let reserved = json!({"type": "QuotaReserved", "status": "True", "reason": "Resuming", "message": ""});
            let reserved = reserved.with("/lastTransitionTime", stamp(Utc::now()));
            s.patch_status("AppWrapper", aw.name(), json!({"phase": "Resuming", "conditions": [reserved]}));
            self.create_components(s, &stored, &status);
        }
        let latest = times(&mut status).into_iter().map(|time| parse(time)).max();
        let age = latest.map_or(TimeDelta::zero(), |latest| Utc::now() - latest);
        times(&mut status).into_iter().for_each(|time| *time = stamp(parse(time) + age));
        s.patch_status("AppWrapper", aw.name(), status);
        if is_deleted {
            aw.delete();
        }
    }

    fn create_components(&self, s: &Scenario, owner: &Value, status: &Value) {
        let (mut objects, mut pod_count) = (Vec::new(), 0);
        for (index, name) in self.created.iter().enumerate() {
            let mut object = owner["spec"]["components"][index]["template"].clone().with("/metadata/name", &**name);
            for pod_set in items(&status["componentStatus"][index]["podSets"]) {
                let at = text(&pod_set["path"]).trim_start_matches("template").replace('.', "/");
                let template = object.pointer_mut(&at).unwrap();
                *template = template.take().labelled(names::APPWRAPPER_LABEL, owner.name());
                if let Some(attempt) = status["attempt"]["number"].as_u64() {
                    *template = template
                        .take()
                        .setting("component", &index.to_string())
                        .setting("attempt", &attempt.to_string());
                }
                if status["attempt"]["podsAreStamped"] == true {
                    *template = template.take().setting("uid", owner.uid());
                }
                pod_count += pod_set["replicas"].as_u64().unwrap_or(1) as usize;
            }
            objects.push(s.create(owned_by(owner, object.labelled(names::APPWRAPPER_LABEL, owner.name()))));
        }

        let aw = s.appwrapper(owner.name());
        let has_started = |pod: &&Value| matches!(pod.phase(), "Running" | "Succeeded");
        s.wait_until("the pods to start", || aw.pods().iter().filter(has_started).count() == pod_count);
        let pods = aw.running_pods();
        if self.pods == Pods::Dying {
            pods.iter().for_each(|pod| s.kubelet().refuse_to_die(pod));
            objects.iter().for_each(|object| s.delete(object.kind(), object.name()));
        } else if self.pods != Pods::Running {
            pods.iter().for_each(|pod| s.kubelet().exit(pod, (self.pods == Pods::Failed).into()));
        }
        s.wait_until("the pods to follow", || self.pods == Pods::Running || aw.running_pods().is_empty());
    }
}

fn owned_by(owner: &Value, object: Value) -> Value {
    let reference = json!({
        "apiVersion": names::API_VERSION, "kind": "AppWrapper", "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    object.with("/metadata/ownerReferences/-", reference)
}

/// They are moved together, so that the latest is now.
fn times(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(list) => list.iter_mut().flat_map(times).collect(),
        Value::Object(map) => map.values_mut().flat_map(times).collect(),
        _ if text(value).parse::<DateTime<Utc>>().is_ok() => vec![value],
        _ => Vec::new(),
    }
}

fn parse(time: &Value) -> DateTime<Utc> {
    text(time).parse().unwrap()
}

fn stamp(time: DateTime<Utc>) -> Value {
    time.to_rfc3339_opts(SecondsFormat::Secs, true).into()
}
