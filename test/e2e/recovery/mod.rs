//! Recovery: whose fault a failure was, what is recorded of it, and where the retry goes.

mod avoidance;
mod causes;
mod comeback;
mod completion;
mod custom_kinds;
mod hidden_failures;
pub mod own_fleet;
mod record;
mod signals;
mod verdicts;

use sandbox::prelude::*;

/// Longer than any test waits, so a test that passes has not waited for it.
const NEVER: &str = "1h";

/// A Job whose one pod fills a node.
fn gpu_job(name: &str) -> Value {
    appwrapper(name, [job(name, runs_forever().gpus(8))])
}

pub fn on_node(pod_spec: Value, node: &str) -> Value {
    pod_spec.with("/nodeSelector/kubernetes.io~1hostname", node)
}

/// Through the eviction API, as `kubectl drain` does it.
fn evict(s: &Scenario, pod: &Value) {
    let api = s.cluster().api();
    let path = api.path("Pod", s.namespace(), pod.name()).unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    api.request("POST", &format!("{path}/eviction"), Some(&eviction)).unwrap();
}

fn failures(appwrapper: &Value) -> &[Value] {
    items(&appwrapper["status"]["failures"])
}

/// One field of each recorded failure.
fn recorded<'a>(appwrapper: &'a Value, field: &str) -> Vec<&'a str> {
    failures(appwrapper).iter().map(|failure| text(&failure[field])).collect()
}

/// The retries and the disruptions that have been charged.
fn charges(appwrapper: &Value) -> (u64, u64) {
    (appwrapper.retries(), appwrapper["status"]["disruptionCount"].as_u64().unwrap_or(0))
}

/// The nodes that a pod would rather not run on.
pub fn avoided_by(pod: &Value) -> Vec<&str> {
    let terms = items(&pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]);
    let expressions = terms.iter().flat_map(|term| items(&term["preference"]["matchExpressions"]));
    let by_name = expressions.filter(|found| found["key"] == "kubernetes.io/hostname" && found["operator"] == "NotIn");
    by_name.flat_map(|expression| items(&expression["values"])).map(text).collect()
}

fn wait_unschedulable(aw: &AppWrapper) -> Value {
    aw.wait("to be unschedulable", |aw| aw.message("PodsReady").starts_with("Unschedulable: "))
}

/// Kubernetes stores times in whole seconds, so this is what it takes for one event to be later than another.
fn let_a_second_pass(aw: &AppWrapper) {
    aw.stays_in("Running", 1);
}
