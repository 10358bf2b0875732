//! Nothing finished is lost: work, data, verdicts and quota.

mod data;
mod differential;
mod quota;
mod unwatched;
mod work;

use sandbox::prelude::*;

use crate::plugin::shell::Shell;

const CLAIM: &str = "PersistentVolumeClaim";

/// The program saves and exits 0 when it is told to stop, which a Job takes for finished work.
fn saves_on_sigterm() -> Value {
    runs("trap 'exit 0' TERM; sleep infinity")
}

/// Returns once the API server knows, so that nothing which follows can be taken for the cause.
#[track_caller]
fn finish(s: &Scenario, pods: &[Value]) {
    pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    let has_ended = |pod: &Value| s.find("Pod", pod.name()).is_none_or(|now| now.uid() != pod.uid() || !now.is_live());
    s.wait_until("the pods to end", || pods.iter().all(has_ended));
}

fn evict(s: &Scenario, pod: &Value) {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", s.namespace(), pod.name());
    s.cluster().api().request("POST", &path, Some(&eviction)).unwrap();
}

#[track_caller]
fn restart(s: &Scenario, aw: &AppWrapper) {
    let attempt = |found: &Value| found["status"]["attempt"]["number"].as_u64();
    let before = attempt(&aw.wait_phase("Running"));
    Shell::admin(s).ok(&format!("kubectl appwrapper restart {}", aw.name()));
    aw.wait("to start again", |found| attempt(found) > before && found.phase() == "Running");
}

/// The pod spec mounts a volume of this name, which something else must supply.
fn mounting(pod_spec: Value, volume: &str) -> Value {
    pod_spec.with("/containers/0/volumeMounts/-", json!({"name": volume, "mountPath": "/data"}))
}

fn claim_policy(volume: &str) -> Value {
    json!({"templates": [{"metadata": {"name": volume}, "spec": volume_claim("")["spec"]}]})
}

fn reclaimed(workload: &Value) -> u64 {
    items(&workload["status"]["reclaimablePods"]).iter().filter_map(|pods| pods["count"].as_u64()).sum()
}
