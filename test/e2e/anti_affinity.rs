//! Keeping GPU pods off nodes that Autopilot has flagged.

use sandbox::prelude::*;

use crate::clusters::plain;

const TERMS: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const PREFERENCES: &str = "/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";

/// The pod spec as the webhook stores it.
fn stored(pod_spec: Value) -> Value {
    let aw = plain().create(appwrapper("aw", [pod("pod", pod_spec)]).with("/spec/suspend", true));
    aw["spec"]["components"][0]["template"]["spec"].clone()
}

/// The health verdicts that a node selector term rules out, sorted.
fn excluded(term: &Value) -> Vec<&str> {
    let is_exclusion = |rule: &&Value| rule["key"] == names::GPU_HEALTH_LABEL && rule["operator"] == "NotIn";
    let exclusions = items(&term["matchExpressions"]).iter().filter(is_exclusion);
    let mut verdicts: Vec<_> = exclusions.flat_map(|rule| items(&rule["values"])).map(text).collect();
    verdicts.sort_unstable();
    verdicts
}

fn list_at<'a>(pod_spec: &'a Value, pointer: &str) -> &'a [Value] {
    items(pod_spec.pointer(pointer).unwrap_or(&Value::Null))
}

#[test]
fn a_gpu_pod_must_avoid_bad_nodes_and_prefers_to_avoid_doubtful_ones() {
    let spec = stored(runs_forever().gpus(1));
    let ([term], [preference]) = (list_at(&spec, TERMS), list_at(&spec, PREFERENCES)) else { panic!("{spec}") };
    assert_eq!(excluded(term), ["ERR", "EVICT", "TESTING"]);
    assert_eq!(excluded(&preference["preference"]), ["WARN"]);
    assert_eq!(preference["weight"], 50);
}

#[test]
fn only_a_request_or_limit_above_zero_counts_in_any_container() {
    assert_eq!(stored(runs_forever().gpus(0))["affinity"], Value::Null);
    let init = container("init", "exit 0").with("/resources/limits", json!({names::GPU: "1"}));
    assert_eq!(list_at(&stored(runs_forever().with("/initContainers/-", init)), TERMS).len(), 1);
}

#[test]
fn every_existing_term_gets_what_it_lacks() {
    let in_zone = json!({"key": "zone", "operator": "In", "values": ["a"]});
    let not_evicted = json!({"key": names::GPU_HEALTH_LABEL, "operator": "NotIn", "values": ["EVICT"]});
    let terms = json!([{"matchExpressions": [in_zone]}, {"matchExpressions": [not_evicted]}]);
    let spec = stored(runs_forever().gpus(1).with(TERMS, terms));
    let [first, second] = list_at(&spec, TERMS) else { panic!("{spec}") };
    assert_eq!(first["matchExpressions"][0], in_zone);
    assert_eq!([excluded(first), excluded(second)], [["ERR", "EVICT", "TESTING"]; 2]);
}

#[test]
fn the_scheduler_honours_them_and_nothing_is_injected_twice() {
    let s = plain();
    s.set_gpu_health(&s.node(1), "TESTING");
    s.set_gpu_health(&s.node(2), "WARN");
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever().gpus(1)).ranks(4)]));
    let pods = aw.wait_running_pods(4);
    assert!(pods.iter().all(|pod| pod.node() == s.node(2)));
    let template = &aw.get()["spec"]["components"][0]["template"]["spec"]["template"];
    assert_eq!(pods[0]["spec"]["affinity"], template["spec"]["affinity"]);
}
