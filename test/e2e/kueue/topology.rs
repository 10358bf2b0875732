//! Topology-aware scheduling.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::external_kueue;

pub const RACK: &str = "example.com/rack";

/// A flavor, a topology and queues, all called `name`, over a rack of one node and a rack of two.
pub fn create_racks(s: &Scenario, name: &str) {
    create_racks_from(s, name, 3);
}

/// Its nodes are numbered from `first`.
pub fn create_racks_from(s: &Scenario, name: &str, first: usize) {
    for (number, rack) in (first..).zip(["small", "large", "large"]) {
        s.add_node(node(&s.node(number), 8).labelled(RACK, rack).labelled("example.com/site", name));
    }
    let levels = [RACK, "kubernetes.io/hostname"].map(|label| json!({"nodeLabel": label}));
    s.create(kueue_object("Topology", name, json!({"levels": levels})));
    s.create(resource_flavor(name, json!({"example.com/site": name})).with("/spec/topologyName", name));
    s.create(cluster_queue(name, &[(name, 24)]));
    s.create(local_queue(name, name));
}

pub fn placed(job: Value, how: &str, value: &str) -> Value {
    job.with(&format!("/spec/template/metadata/annotations/kueue.x-k8s.io~1podset-{how}"), value)
}

#[test]
fn pods_are_gated_until_kueue_has_pinned_them_to_one_rack() {
    let s = external_kueue();
    create_racks(&s, s.namespace());
    let gang = job("job", runs_forever().gpus(8)).ranks(2);
    let aw = s.submit(
        appwrapper("aw", [placed(gang, "required-topology", RACK)]).labelled(names::QUEUE_LABEL, s.namespace()),
    );

    let pods = aw.wait_running_pods(2);
    let request = json!({"required": RACK, "podIndexLabel": "batch.kubernetes.io/job-completion-index"});
    assert_eq!(workload_of(&aw)["spec"]["podSets"][0]["topologyRequest"], request);
    assert_eq!(
        s.get("Job", "job")["spec"]["template"]["spec"]["schedulingGates"],
        json!([{"name": "kueue.x-k8s.io/topology"}])
    );
    for pod in pods {
        assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/hostname"], pod.node());
        assert_eq!(s.get("Node", pod.node()).label(RACK), "large");
    }
}

#[test]
fn a_malformed_annotation_is_named_and_gives_no_workload() {
    let s = external_kueue();
    let aw =
        s.submit(appwrapper("aw", [placed(job("job", runs_forever()), "unconstrained-topology", "maybe")]).queued());
    assert!(text(&aw.wait_event("WorkloadBlocked")["message"]).contains("podset-unconstrained-topology"));
    assert_eq!(aw.workloads(), [] as [Value; 0]);
}
