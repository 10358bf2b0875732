//! The operator's own pods, and the faults of real nodes.

use std::fs;

use sandbox::prelude::*;
use sandbox::real_nodes::SHARED_FOLDER;

use crate::cluster::real;

#[test]
#[ignore = "needs root"]
fn the_chart_runs_two_replicas_of_the_image() {
    let s = real(1);
    let (api, namespace) = (s.cluster().api(), s.cluster().operator().namespace());
    assert_eq!(api.list("Secret", namespace, "owner%3Dhelm").unwrap().len(), 1);
    let replicas = api.list("Pod", namespace, "").unwrap();
    let images: Vec<_> = replicas.iter().map(|pod| text(&pod["status"]["containerStatuses"][0]["image"])).collect();
    assert_eq!(images, [concat!("registry.example.com/appwrapper-operator:", env!("CARGO_PKG_VERSION")); 2]);

    let aw = s.submit(appwrapper("aw", [job("job", runs("echo $((6 * 7)) items").gpus(8))]));
    aw.wait_phase("Succeeded");
    assert_eq!(api.log(s.namespace(), aw.pods()[0].name()).unwrap(), "42 items\n");
}

#[test]
#[ignore = "needs root"]
fn a_pod_that_is_cut_off_runs_on_beside_the_next_attempt_under_a_lower_number() {
    let s = real(3);
    let name = s.unique("ticks");
    let script =
        format!("while true; do echo >> /shared/{name}-$APPWRAPPER_ATTEMPT-$JOB_COMPLETION_INDEX; sleep 1; done");
    let ticking = (runs(&script).gpus(8).with("/terminationGracePeriodSeconds", 1))
        .with("/volumes/-", json!({"name": "shared", "hostPath": {"path": SHARED_FOLDER}}))
        .with("/containers/0/volumeMounts/-", json!({"name": "shared", "mountPath": "/shared"}));
    let aw = s.submit(appwrapper("aw", [job("job", ticking).ranks(2)]));
    let ranks = aw.wait_running_pods(2);
    let ticks =
        |attempt| fs::read(s.real_nodes().shared_folder().join(format!("{name}-{attempt}-1"))).map_or(0, |it| it.len());
    aw.wait_ready();
    // A new node can run pods for ten seconds before it has one.
    let lease = || s.cluster().api().get("coordination.k8s.io/v1/Lease", "kube-node-lease", ranks[1].node()).unwrap();
    s.wait_for("the node's first Lease", lease);

    // Rank 0 gives up on its peer.
    s.real_nodes().partition(ranks[1].node()).unwrap();
    s.real_nodes().crash(&ranks[0]).unwrap();
    aw.wait_event("RetryRefunded");
    s.wait_until("the second attempt to write", || ticks(2) > 0);
    let so_far = ticks(1);
    s.wait_until("the first to write after it", || ticks(1) > so_far);
    let (stored, node) = (aw.get(), ranks[1].node());
    let record = &stored["status"]["failures"][0];
    assert_eq!((stored.retries(), text(&record["disruption"]), text(&record["node"])), (0, "NodeLost", node));
    assert!(text(&record["message"]).contains("Lease"), "{record}");

    s.real_nodes().reconnect(node).unwrap();
    let mut last = (ticks(1), ticks(2));
    s.wait_until("the kubelet to stop the old pod", || {
        last = if ticks(1) > last.0 { (ticks(1), ticks(2)) } else { last };
        ticks(2) > last.1 + 5
    });
}
